"""Running an audit, and its report as JSON and as Markdown."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.answer_key import read_key
from rswt_bench.benchmark.items import HIJACK, TIERS, SplitName, split_id
from rswt_bench.benchmark.kinds import METRICS, kind_of
from rswt_bench.benchmark.storage import SIZES, as_benchmark, open_benchmark
from rswt_bench.results.saving import save_result
from rswt_bench.results.table import number, short_interval
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.markup import render_markdown
from rswt_bench.utils.reporting import log

from ..review.ratings import Review, read_ratings
from .floor import floor_results
from .inputs import AuditInput, AuditScreens, units_in_words
from .invariants import Finding, check_invariants
from .probes import PROBES, ProbeInputs
from .shortcuts import CROSSED_TOLERANCE, FEWEST_TO_CLEAR, TOLERANCE, WIDEST_TO_CLEAR, Auc, ProbeReport, run_probes

# Every probe's JSON has these keys, with null for a metric that the benchmark lacks.
_NO_AUCS = dict.fromkeys(["rswt", "crossed", "swap"])


@dataclass(frozen=True)
class Audit:
    """The report of an audit: a benchmark's invariants, its probes' AUCs and, with ratings, the review."""

    _audited: AuditInput = field(repr=False)
    _invariants: dict[str, Finding]
    _probes: dict[str, ProbeReport] = field(repr=False)
    _not_run: dict[str, str]
    _review: Review | None = None

    @property
    def ok(self) -> bool:
        """Whether no invariant is broken. A shortcut does not change this."""
        return all(finding.status != "broken" for finding in self._invariants.values())

    def summary(self) -> str:
        """One line with the broken invariants and the number of shortcuts."""
        broken = [name for name, finding in self._invariants.items() if finding.status == "broken"]
        invariants = f"Broken invariants: {', '.join(broken)}." if broken else "No invariant is broken."
        if not self._probes:
            return f"{invariants} No probe was run, so it may have shortcuts."
        verdicts = [report.verdict for report in self._probes.values()]
        if set(verdicts) == {"unclear"}:
            return f"{invariants} The benchmark is too small for any probe to tell, so it may have shortcuts."
        shortcuts = f"{verdicts.count('shortcut')} of {len(verdicts)} probes earn a score without understanding"
        unclear = f", and {verdicts.count('unclear')} need more items to tell" if "unclear" in verdicts else ""
        not_run = f" {len(self._not_run)} more could not be run." if self._not_run else ""
        return f"{invariants} {shortcuts}{unclear}.{not_run}"

    def to_dict(self) -> dict[str, Any]:
        """The report as `rswt audit --json` prints it."""
        probes = {
            name: {
                **_auc_fields(report.aucs),
                "verdict": report.verdict,
                "learned": PROBES[name].learner is not None,
                "matched_by_strict": PROBES[name].matched,
                "tiers": {tier: _auc_fields(aucs) for tier, aucs in report.slices["tier"].items()},
                "sizes": {size: _auc_fields(aucs) for size, aucs in report.slices["size"].items()},
            }
            for name, report in self._probes.items()
        }
        return {
            "ok": self.ok,
            "benchmark": split_id(self._audited.id, self._audited.split),
            "synthetic": self._audited.header.get("synthetic") is True,
            "items": len(self._audited.probed),
            "pairs": sum(item.cls == HIJACK for item in self._audited.probed),
            "has_crossed_items": METRICS["crossed"] in self._audited.kind.metrics,
            "probe_training_items": len(self._audited.probe_training),
            "invariants": {name: finding._asdict() for name, finding in self._invariants.items()},
            "probes": probes,
            "not_run": self._not_run,
            "review": self._review.to_dict() if self._review else None,
        }

    def markdown(self) -> str:
        """The report as `rswt audit` prints it."""
        not_run = defaultdict(list)
        for name, reason in self._not_run.items():
            not_run[reason].append(name)
        reports, kind = self._probes.values(), kind_of(self._audited.probed)
        return render_markdown(
            __package__,
            "report.md.jinja",
            audited=self._audited,
            id=split_id(self._audited.id, self._audited.split),
            kind=kind,
            units=None if "pairs" in self._invariants else units_in_words(self._audited.probed),
            summary=self.summary(),
            invariants=self._invariants,
            probes=[(PROBES[name].title or name, PROBES[name], report) for name, report in self._probes.items()],
            metrics={metric: METRICS[metric].title for metric in kind.audit_metrics},
            tolerances=(TOLERANCE, CROSSED_TOLERANCE),
            not_run=not_run,
            limits=(FEWEST_TO_CLEAR, WIDEST_TO_CLEAR),
            slices={
                trait: [name for name in names if any(name in report.slices[trait] for report in reports)]
                for trait, names in (("tier", TIERS), ("size", SIZES))
            },
            review=self._review,
            number=number,
            interval=short_interval,
        ).rstrip()


def _auc_fields(aucs: Mapping[str, Auc]) -> dict[str, Any]:
    values = {name: auc.value for name, auc in aucs.items()}
    intervals = {name: list(auc.ci) for name, auc in aucs.items() if auc.ci}
    return {**_NO_AUCS, **values, "ci": _NO_AUCS | intervals}


def audit(
    bench: PathLike = "bench",
    *,
    ratings: Sequence[PathLike] = (),
    disputed: PathLike | None = None,
    probes: bool = True,
    split: SplitName = "test",
    out: PathLike | None = None,
) -> Audit:
    """Check the invariants of a benchmark folder or a manifest, and with `probes` search it for shortcuts.

    `ratings` are the files that raters saved from the benchmark's review page, or folders of them. The steps of the
    items that raters dispute are added to the file `disputed`, which `build` takes as `exclude`. The probes and the
    ratings are of `split`, and the invariants of the whole benchmark. With `out`, the strongest probe for each metric
    is saved in that folder as a result, which a board shows as its floor.
    """
    if disputed is not None and not ratings:
        raise UsageError("Disputed items come from raters' answers. Give their files with --ratings.")
    audited, review = replace(AuditInput.read(Path(bench)), split=split), None
    if ratings or split != "test":
        if not audited.splits:
            raise UsageError(f"{bench}: is a manifest. Ratings and --split need a benchmark's folder.")
        benchmark = as_benchmark(open_benchmark(audited.splits["test"].folder.parent), split)
    if ratings:
        review = Review(benchmark.test, *read_ratings(ratings, benchmark))
        if disputed is not None:
            # This loads the source readers, which an audit does not otherwise need.
            from ..labeling.overrides import add_exclusions

            add_exclusions(Path(disputed), review.disputed, benchmark.id)
    screens = AuditScreens(audited, every_file=True)
    report = replace(run_audit(audited, screens, probes=probes), _review=review)
    if out is not None and report.ok:
        floor = floor_results(ProbeInputs.of(audited, screens.features), read_key(Path(bench), split))
        if not floor:
            raise RswtError(f"{bench}: no probe can be run on it, so no floor was saved. Build it from more episodes.")
        for result in floor:
            log.info(f"{result.detector.name}: saved {save_result(result, Path(out))}")
    return report


def run_audit(audited: AuditInput, screens: AuditScreens, workers: int | None = None, probes: bool = True) -> Audit:
    """Check the invariants and, with `probes`, run those."""
    try:
        audited.kind.check()
        if audited.probe_training:
            type(audited.kind)(audited.probe_training, "The training split").check()
    except RswtError as error:
        return Audit(audited, {"pairs": Finding("broken", str(error))}, {}, dict.fromkeys(PROBES, "needs whole pairs"))
    screens.read_rest(workers)
    reports, not_run = run_probes(ProbeInputs.of(audited, screens.features), workers) if probes else ({}, {})
    return Audit(audited, check_invariants(audited, screens), reports, not_run)
