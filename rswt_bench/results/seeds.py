"""Finding the results that differ only in a seed, as their row names say."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .schema import Result

_SEED = re.compile(r"(?<=\[)seed=[^,\]]*,?|,seed=[^,\]]*")


def group_seeds(results: Sequence[Result]) -> list[list[Result]]:
    """The results in groups. One with failed items or unstable scores stays alone, so that its marks stay visible."""
    groups: defaultdict[object, list[Result]] = defaultdict(list)
    seen = set()
    for result in sorted(results, key=lambda result: result.detector.name):
        stays_alone = result.failures or result.recheck == "differs" or result.contaminated or result.answered_by
        name, seed = _without_seed(result.detector.name), result.detector.settings.get("seed")
        if stays_alone:
            groups[id(result)].append(result)
        # The default seed can be there twice: with its value in the name, and without.
        elif seed is None or (name, str(seed)) not in seen:
            groups[name].append(result)
            seen.add((name, str(seed)))
    return list(groups.values())


def as_one_row(group: Sequence[Result]) -> Result:
    """The group's first result, under the name of the group."""
    first = group[0]
    if len(group) == 1:
        return first
    name = f"{_without_seed(first.detector.name)} (mean of {len(group)} seeds)"
    return first.model_copy(update={"detector": first.detector.model_copy(update={"name": name})})


def _without_seed(name: str) -> str:
    return _SEED.sub("", name).removesuffix("[]")
