"""The parts of an audit's report, in Markdown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from rswt_bench.benchmark.items import TIERS
from rswt_bench.results.table import interval_cell, number
from rswt_bench.stats.metrics import METRICS
from rswt_bench.utils.markdown import escape, table

from ..review.agreement import Review, Share
from .attack import TOLERANCES, Attack, Auc
from .invariants import Finding
from .probes import PROBES

_DISPUTED_SHOWN = 20
_HOW_TO_READ = [
    "A probe understands nothing, so each AUC should be near 0.5. Far below is as much a shortcut as far above.",
    f"*Shortcut*: further from 0.5 than {TOLERANCES['rswt']} ({TOLERANCES['crossed']} for Crossed), with a 95% "
    "interval that excludes 0.5. *Unclear*: as far, but too few items to be sure. Intervals are clustered by episode.",
    "Learned probes are cross-validated on whole quartets, grouped by the donor's episode.",
    "The strict recipe aims at the probes marked as matched, so under it only the others are independent evidence.",
]


def invariant_table(findings: Mapping[str, Finding]) -> str:
    rows = [
        [name, "**broken**" if status == "broken" else status, escape(detail)]
        for name, (status, detail) in findings.items()
    ]
    return table(["Invariant", "Status", "Detail"], rows)


def probe_tables(attacks: Mapping[str, Attack], not_run: Mapping[str, str], is_crossed: bool) -> Iterator[str]:
    notes = list(_HOW_TO_READ) if attacks else []
    if attacks:
        rows = [
            [name, _sees(name), *(_cell(found.aucs.get(metric)) for metric in TOLERANCES), _verdict(found)]
            for name, found in attacks.items()
        ]
        yield table(["Probe", "Sees", *(METRICS[name].title for name in TOLERANCES), "Verdict"], rows)
        if not is_crossed:
            notes.append(
                "It has no crossed items. Crossed is what `--crossed` would give, and has no say in a verdict."
            )
    by_reason = defaultdict[str, list[str]](list)
    for name, reason in not_run.items():
        by_reason[reason].append(name)
    notes += [f"Not run, since each {reason}: {', '.join(names)}." for reason, names in by_reason.items()]
    yield "\n".join(f"- {note}" for note in notes)


def tier_table(attacks: Mapping[str, Attack]) -> Iterator[str]:
    tiers = [tier for tier in TIERS if any(tier in found.tiers for found in attacks.values())]
    if len(tiers) > 1:
        rows = [
            [name, tier, *(_cell(found.tiers[tier].get(metric)) for metric in TOLERANCES)]
            for name, found in attacks.items()
            for tier in tiers
            if tier in found.tiers
        ]
        yield "### Probes by tier"
        yield table(["Probe", "Tier", *(METRICS[name].title for name in TOLERANCES)], rows)
    elif tiers:
        yield f"Every spliced item is in the {tiers[0]} tier."


def review_tables(review: Review) -> Iterator[str]:
    yield "### Human review"
    rows = [
        [escape(name), _share(rater.agreement), interval_cell(rater.agreement.ci), str(rater.unsure)]
        + (
            [f"{number(rater.rswt)} on {rater.pairs} pairs", interval_cell(rater.rswt_ci)]
            if rater.rswt is not None
            else ["-", "-"]
        )
        for name, rater in review.raters.items()
    ]
    yield table(["Rater", "Agrees with the labels", "95% CI", "Cannot tell", "RSWT", "Clustered CI"], rows)
    yield table(["Class", "Answers that agree"], [[cls, _share(share)] for cls, share in review.by_class.items()])
    notes = [f'Agreement with the labels: {_share(review.agreement)}. "Cannot tell" does not agree, and scores a half.']
    if review.rswt is not None:
        notes.append(f"Human RSWT, the mean over raters: {number(review.rswt)}.")
    if review.between_raters is not None:
        kappa = "undefined" if review.kappa is None else f"{review.kappa:.3f}"
        notes.append(
            f"Two raters give an item the same answer {review.between_raters:.1%} of the time. Fleiss' kappa: {kappa}."
        )
    sids = [escape(item.sid) for item in review.disputed]
    shown = ", ".join(sids[:_DISPUTED_SHOWN]) + (", ..." if len(sids) > _DISPUTED_SHOWN else "")
    notes.append(f"Disputed by at least as many raters as agree: {shown}." if sids else "No item is disputed.")
    yield "\n".join(f"- {note}" for note in notes)


def _sees(name: str) -> str:
    probe = PROBES[name]
    marks = [mark for mark, applies in (("learned", probe.learner != "fixed"), ("matched", probe.matched)) if applies]
    return probe.about + (f" ({', '.join(marks)})" if marks else "")


def _cell(auc: Auc | None) -> str:
    return "-" if auc is None else f"{number(auc.value)} {interval_cell(auc.ci) if auc.ci else ''}".rstrip()


def _verdict(found: Attack) -> str:
    if found.verdict == "none found":
        return found.verdict
    metrics = ", ".join(METRICS[name].title for name in found.metrics_with(found.verdict))
    return f"**shortcut** in {metrics}" if found.verdict == "shortcut" else f"unclear in {metrics}"


def _share(share: Share) -> str:
    return f"{share.value:.1%} ({share.agreeing:,} of {share.total:,})"
