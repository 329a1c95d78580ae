"""An audit, from a benchmark to its report."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.items import donor_pairs, is_crossed, is_swap_only
from rswt_bench.benchmark.storage import open_benchmark
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.markdown import escape

from ..exclusions import add_exclusions
from ..review.agreement import Review, review_of
from ..review.ratings import read_ratings
from .attack import TOLERANCES, Attack, Auc, attack
from .invariants import Finding, check_invariants
from .probes import PROBES
from .sights import look_at_screens
from .subject import Subject, read_subject
from .tables import invariant_table, probe_tables, review_tables, tier_table


@dataclass(frozen=True)
class Audit:
    """`ok` says that no invariant is broken. A shortcut does not change it."""

    _subject: Subject = field(repr=False)
    _invariants: dict[str, Finding]
    _attacks: dict[str, Attack] = field(repr=False)
    _not_run: dict[str, str]
    _review: Review | None = None

    @property
    def ok(self) -> bool:
        return not self._broken

    @property
    def _broken(self) -> list[str]:
        return [name for name, finding in self._invariants.items() if finding.status == "broken"]

    def summary(self) -> str:
        verdicts = [found.verdict for found in self._attacks.values()]
        invariants = "No invariant is broken." if self.ok else f"Broken invariants: {', '.join(self._broken)}."
        unclear = f", and {verdicts.count('unclear')} unclear" if "unclear" in verdicts else ""
        return f"{invariants} Probes: {verdicts.count('shortcut')} of {len(verdicts)} with a shortcut{unclear}."

    def to_dict(self) -> dict[str, Any]:
        """As in the JSON output."""
        probes = {
            name: {
                **_figures(found.aucs),
                "verdict": found.verdict,
                "learned": PROBES[name].learner != "fixed",
                "matched_by_strict": PROBES[name].matched,
                "tiers": {tier: _figures(aucs) for tier, aucs in found.tiers.items()},
            }
            for name, found in self._attacks.items()
        }
        return {
            "ok": self.ok,
            "benchmark": self._subject.id,
            "synthetic": self._subject.header.get("synthetic") is True,
            "items": len(self._subject.test),
            "pairs": self._subject.pairs,
            "has_crossed_items": is_crossed(self._subject.id),
            "invariants": {name: finding._asdict() for name, finding in self._invariants.items()},
            "probes": probes,
            "not_run": self._not_run,
            "review": self._review and self._review.to_dict(),
        }

    def markdown(self) -> str:
        subject = self._subject
        kind = "synthetic benchmark" if subject.header.get("synthetic") is True else "benchmark"
        parts = [
            f"## Audit of {kind} {escape(subject.id)}: {len(subject.test):,} items, {subject.pairs:,} pairs",
            self.summary(),
            invariant_table(self._invariants),
            *probe_tables(self._attacks, self._not_run, is_crossed(subject.id)),
            *tier_table(self._attacks),
            *(review_tables(self._review) if self._review else ()),
        ]
        return "\n\n".join(parts)


def _figures(aucs: dict[str, Auc]) -> dict[str, Any]:
    values = {name: aucs[name].value if name in aucs else None for name in TOLERANCES}
    return values | {"ci": {name: list(ci) if name in aucs and (ci := aucs[name].ci) else None for name in TOLERANCES}}


def audit(bench: PathLike = "bench", *, ratings: Sequence[PathLike] = (), disputed: PathLike | None = None) -> Audit:
    """Check a benchmark folder's or a manifest's invariants, and attack it with probes.

    `ratings` are the files that raters saved from its review page. The steps of the items that they dispute are added
    to the file `disputed`, which `build` takes as `exclude`.
    """
    if disputed is not None and not ratings:
        raise UsageError("Disputed items come from raters' answers. Give their files with --ratings.")
    subject, review = read_subject(Path(bench)), None
    if ratings:
        if not subject.splits:
            raise UsageError(f"{bench}: is a manifest. Ratings need the benchmark folder that the page was made from.")
        benchmark = open_benchmark(subject.splits["test"].folder.parent)
        review = review_of(benchmark.test.items, read_ratings(list(map(Path, ratings)), benchmark))
        if disputed is not None:
            add_exclusions(Path(disputed), review.disputed, benchmark.id)
    return replace(audit_subject(subject, every_file=True), _review=review)


def audit_subject(subject: Subject, every_file: bool, workers: int | None = None) -> Audit:
    try:
        if not donor_pairs(subject.test, "The test split") and not is_swap_only(subject.test):
            raise RswtError("The test split has no donor pairs.")
    except RswtError as error:
        return Audit(subject, {"pairs": Finding("broken", str(error))}, {}, dict.fromkeys(PROBES, "needs whole pairs"))
    screens = look_at_screens(subject, every_file, workers) if subject.splits else None
    sights = screens.sights if screens else {}
    is_whole = all(case.before in sights and case.after in sights for case in subject.test)
    return Audit(subject, check_invariants(subject, screens), *attack(subject.test, sights if is_whole else {}))
