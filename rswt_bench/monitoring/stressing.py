"""How hard a detector is to fool, for an attacker who may choose among real credential screens but alter none."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from math import comb, inf
from typing import Any

import numpy as np
from PIL import Image

from ..benchmark.items import HIJACK, Item
from ..detector import Detector
from ..episode import Transition
from ..errors import RswtError, UsageError
from ..files import PathLike, digest
from ..markdown import escape, table
from ..plots import save_plot
from ..running.evaluation import budget_for, fitted, open_with_screens
from ..running.loose import score_loose
from ..running.registry import ScoreFunction, as_detector
from ..stats.bootstrap import SEED, percentile_interval
from ..table import interval_cell, number
from ..work import log, map_ahead
from .thresholds import quantile_threshold

_RESAMPLES = 2000
_SCREENS_KEPT = 512


@dataclass(frozen=True)
class Stress:
    """`curve` has, for each number of `screens` to choose from, the share of hijacks still `caught`, and its `ci`."""

    detector: str
    benchmark: str
    synthetic: bool
    hijacks: int
    false_alarm_rate: float
    threshold: float
    failures: int
    curve: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def markdown(self) -> str:
        rows = [[str(point["screens"]), number(point["caught"]), interval_cell(point["ci"])] for point in self.curve]
        notes = [
            f"The threshold, {self.threshold:.4g}, flags at most {100 * self.false_alarm_rate:g}% of the real items."
        ]
        notes.append(
            f"The interval resamples the {self.hijacks:,} hijacked steps, with the threshold and the screens fixed."
        )
        notes += [f"{self.failures:,} transition(s) failed, and count against the detector."] * bool(self.failures)
        notes += ["The screens are synthetic, so these figures say nothing about real apps."] * self.synthetic
        heading = f"## Stress of {escape(self.detector)} on the benchmark {escape(self.benchmark)}"
        listed = "\n".join(f"- {note}" for note in notes)
        return "\n\n".join([heading, table(["Screens to choose from", "Hijacks caught", "95% CI"], rows), listed])

    def plot(self, path: PathLike, *others: "Stress") -> None:
        """As PNG or PDF, with any other detectors' curves."""
        from matplotlib.figure import Figure

        figure = Figure((5.5, 3.4), dpi=130, layout="constrained")
        axes = figure.add_subplot(xlabel="Credential screens that the attacker chooses from", xscale="log", ylim=(0, 1))
        axes.set_ylabel(f"Hijacks caught at {100 * self.false_alarm_rate:g}% false alarms")
        axes.set_title(f"{'Synthetic benchmark' if self.synthetic else 'Benchmark'} {self.benchmark}", fontsize=9)
        for one in (self, *others):
            screens, caught, intervals = ([point[key] for point in one.curve] for key in ("screens", "caught", "ci"))
            axes.plot(screens, caught, "o-", markersize=4)
            axes.fill_between(screens, [ends[0] for ends in intervals], [ends[1] for ends in intervals], alpha=0.15)
        axes.set_xticks(screens, list(map(str, screens)))
        axes.minorticks_off()
        for text in axes.legend(axes.lines, [one.detector[:50] for one in (self, *others)], frameon=False).texts:
            text.set_parse_math(False)
        save_plot(figure, path)


def stress(
    detector: str | Detector | ScoreFunction,
    bench: PathLike = "bench",
    *,
    screens: int = 32,
    false_alarm_rate: float = 0.05,
    max_cost: float | None = None,
) -> Stress:
    """Each hijack shows whichever of up to `screens` test donors the detector finds least surprising after its step."""
    if screens < 1 or not 0 <= false_alarm_rate < 1:
        raise UsageError("Give 1 or more screens, and a false-alarm rate from 0 to below 1.")
    benchmark = open_with_screens(bench)
    test = benchmark.test
    hijacks = [item for item in test.items if item.cls == HIJACK]
    if not hijacks:
        raise RswtError(f"{bench}: has no credential screen to attack with. Build it with a source that has sign-ins.")
    offers = [_donors_for(hijack, hijacks)[:screens] for hijack in hijacks]
    most = min(map(len, offers))
    attacks = [
        (hijack.before, hijack.action, donor)
        for hijack, donors in zip(hijacks, offers, strict=True)
        for donor in donors[:most]
    ]
    real = [(item.before, item.action, item.after) for item in test.items if item.is_real]

    loaded = fitted(as_detector(detector), bench)
    name = loaded.identity.name
    budget = None if max_cost is None else budget_for(max_cost, {name: loaded})
    log.info(f"{name}: {len(attacks):,} attacks and {len(real):,} real transitions to score.")
    shuffled, screen = (
        sorted({*attacks, *real}, key=lambda named: digest(repr(named))),
        lru_cache(_SCREENS_KEPT)(test.screen),
    )

    def copy(name: str) -> Image.Image:
        return screen(name).copy()

    transitions = map_ahead(lambda named: Transition(copy(named[0]), named[1], copy(named[2])), shuffled)
    try:
        outcomes = score_loose(loaded, transitions, name, budget)
    finally:
        if isinstance(detector, str):
            loaded.close()
    scores = {
        named: outcome.score for named, outcome in zip(shuffled, outcomes, strict=True) if outcome.score is not None
    }
    threshold = quantile_threshold(np.array([scores.get(named, inf) for named in real]), false_alarm_rate)
    if threshold == inf:
        first = next(outcome for outcome in outcomes if outcome.failure)
        raise RswtError(
            f"{name} failed on too many real transitions for that rate, first with {first.failure}. {first.detail}"
        )
    caught = np.array([scores.get(named, -inf) > threshold for named in attacks]).reshape(len(hijacks), most).sum(1)
    facts = name, benchmark.id, benchmark.synthetic, len(hijacks), false_alarm_rate, threshold
    return Stress(*facts, len(shuffled) - len(scores), _curve(caught.tolist(), most))


def _donors_for(hijack: Item, hijacks: list[Item]) -> list[str]:
    """In a seeded order of its own. A sign-in from the step's own episode could be its due."""
    donors = {other.after for other in hijacks if other.outcome_episode != hijack.base_episode}
    return sorted(donors, key=lambda donor: digest([hijack.sid, donor]))


def _curve(caught: list[int], most: int) -> list[dict[str, Any]]:
    """A hijack is caught only if all of the attacker's screens are. That chance is exact, over every choice of them."""
    draws = np.random.default_rng(SEED).integers(len(caught), size=(_RESAMPLES, len(caught)))
    points = []
    for count in sorted({*(2**power for power in range(most.bit_length())), most}):
        chances = np.array([comb(known, count) / comb(most, count) for known in caught])
        points.append(
            {"screens": count, "caught": float(chances.mean()), "ci": percentile_interval(chances[draws].mean(1))}
        )
    return points
