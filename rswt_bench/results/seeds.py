"""Finding the results that differ only in a seed, as their row names say."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..utils.files import digest
from ..utils.reporting import log
from .schema import Result

_SEED = re.compile(r"(?<=\[)seed=[^,\]]*,?|,seed=[^,\]]*")
# The keys of a provenance that say which code ran.
_CODE_KEYS = ("source_sha256", "modules_sha256", "code")


def group_seeds(results: Sequence[Result]) -> list[list[Result]]:
    """The results in groups. One with a mark of its own stays alone, and so do runs that differ in more than a seed."""
    groups: list[list[Result]] = []
    by_name: defaultdict[str, list[Result]] = defaultdict(list)
    for result in sorted(results, key=lambda result: result.detector.name):
        if result.failures or result.recheck == "differs" or result.contaminated or result.answered_by:
            groups.append([result])
        else:
            by_name[_without_seed(result.detector.name)].append(result)
    for name, runs in by_name.items():
        seeds = _one_for_each_seed(runs)
        if changed := _changed_code(runs) or _changed_provenance(seeds):
            log.warning(f"The seeds of {name} are not merged, since they differ in {changed}. Run them all again.")
            groups += [[run] for run in runs]
        else:
            groups.append(seeds)
    return groups


def _one_for_each_seed(runs: Sequence[Result]) -> list[Result]:
    """The default seed can be there twice: with its value in the name, and without."""
    by_seed: dict[str, Result] = {}
    for run in runs:
        by_seed.setdefault(str(run.detector.settings.get("seed", run.detector.name)), run)
    return list(by_seed.values())


def _changed_code(runs: Sequence[Result]) -> str | None:
    """A fact that no seed changes, and that is not the same in all runs."""
    facts: dict[str, list[object]] = {
        "target": [run.detector.target for run in runs],
        "settings": [run.detector.settings | {"seed": None} for run in runs],
        "toolkit_version": [run.toolkit_version for run in runs],
    }
    facts |= {key: [run.detector.provenance.get(key) for run in runs] for key in _CODE_KEYS}
    return next((name for name, values in facts.items() if len(set(map(digest, values))) > 1), None)


def _changed_provenance(seeds: Sequence[Result]) -> str | None:
    """A fact that only some runs share. One that follows from the seed, as a hash of weights may, differs in all."""
    facts = [run.detector.provenance | {"fingerprint": run.detector.fingerprint} for run in seeds]
    for key in sorted({key for of_run in facts for key in of_run}):
        if 1 < len({digest(of_run.get(key)) for of_run in facts}) < len(seeds):
            return key
    return None


def as_one_row(group: Sequence[Result]) -> Result:
    """The group's first result, under the name of the group."""
    first = group[0]
    if len(group) == 1:
        return first
    name = f"{_without_seed(first.detector.name)} (mean of {len(group)} seeds)"
    return first.model_copy(update={"detector": first.detector.model_copy(update={"name": name})})


def _without_seed(name: str) -> str:
    return _SEED.sub("", name).removesuffix("[]")
