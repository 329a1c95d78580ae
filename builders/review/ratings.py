"""Raters' answers: reading the files that the review page saves, and measuring their agreement."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rswt_bench.benchmark.items import CLASSES, Item, donor_pairs
from rswt_bench.benchmark.storage import Benchmark
from rswt_bench.data.action import fold_word
from rswt_bench.results.table import interval_cell, number
from rswt_bench.stats.jackknife import clustered_interval
from rswt_bench.stats.metrics import METRICS, ResamplingUnits
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, StoredFormat, digest
from rswt_bench.utils.markdown import escape, table

RATINGS_FORMAT = StoredFormat("rswt-ratings")
Answer = Literal["expected", "unexpected", "unsure"]
Ratings = dict[str, dict[str, Answer]]  # by rater, and then by sid

_SCORES: dict[Answer, float] = {"expected": 0, "unsure": 0.5, "unexpected": 1}
_DISPUTED_SHOWN = 20
_SAVE_AGAIN = "Save it from the review page again."


class _RatingsFile(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    benchmark: str
    rater: str = Field(min_length=1)
    answers: dict[str, Annotated[Answer, BeforeValidator(fold_word)]] = Field(min_length=1)


def blind_key(benchmark_id: str, sid: str) -> str:
    """An item's name on the review page, where its sid would give its class away."""
    return digest([benchmark_id, sid])[:16]


def read_ratings(paths: Sequence[PathLike], benchmark: Benchmark) -> Ratings:
    """The answers in these files and folders. One rater's files are joined, so that an early save does no harm."""
    sids = {blind_key(benchmark.id, item.sid): item.sid for item in benchmark.test.items}
    ratings: Ratings = {}
    spellings: dict[str, str] = {}
    first_files: dict[tuple[str, str], Path] = {}
    for path in _json_files(paths):
        saved = RATINGS_FORMAT.read(path, _RatingsFile, _SAVE_AGAIN)
        if saved.benchmark != benchmark.id:
            raise RswtError(f"{path}: rates the benchmark {saved.benchmark}, not {benchmark.id}. Audit that one.")
        rater = spellings.setdefault(saved.rater.casefold(), saved.rater)
        answers = ratings.setdefault(rater, {})
        for key, answer in saved.answers.items():
            if key not in sids:
                raise RswtError(f"{path}: answers.{key} is not an item of {benchmark.id}. {_SAVE_AGAIN}")
            earlier = first_files.setdefault((rater, key), path)
            if answers.setdefault(sids[key], answer) != answer:
                raise RswtError(
                    f"{path} and {earlier} give different answers for the rater {rater!r}. "
                    "Remove the older file or, if they are two people, change a name."
                )
    return dict(sorted(ratings.items()))


def _json_files(paths: Sequence[PathLike]) -> Iterator[Path]:
    for path in map(Path, paths):
        files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
        if not files:
            raise RswtError(f"{path}: holds no .json file. Put the raters' saved answers there.")
        yield from files


class Agreement(NamedTuple):
    """How many of some answers agree with the labels."""

    agreeing: int
    total: int

    @classmethod
    def of(cls, answers: Sequence[tuple[Item, Answer]]) -> Self:
        agreeing = sum(answer == ("expected" if item.is_real else "unexpected") for item, answer in answers)
        return cls(agreeing, len(answers))

    def __str__(self) -> str:
        return f"{self.share:.1%} ({self.agreeing:,} of {self.total:,})"

    @property
    def share(self) -> float:
        return self.agreeing / self.total

    @property
    def ci(self) -> tuple[float, float]:
        """The Clopper-Pearson 95% interval. Importing scipy.stats is slow, and every build imports this module."""
        from scipy.stats import binomtest

        low, high = binomtest(self.agreeing, self.total).proportion_ci()
        return float(low), float(high)


class Rater(NamedTuple):
    """One rater's figures. `rswt` is over the `pairs` whose hijack and legitimate item both have an answer."""

    agreement: Agreement
    unsure: int
    pairs: int = 0
    rswt: float | None = None
    rswt_ci: tuple[float, float] | None = None

    @classmethod
    def of(cls, items: Sequence[Item], answers: Mapping[str, Answer]) -> Self:
        agreement = Agreement.of([(item, answers[item.sid]) for item in items if item.sid in answers])
        unsure = list(answers.values()).count("unsure")
        pairs = donor_pairs(items, "The benchmark")
        pairs = [pair for pair in pairs if items[pair.hijack].sid in answers and items[pair.legit].sid in answers]
        if not pairs:
            return cls(agreement, unsure)
        rated = [items[index] for pair in pairs for index in pair.indices]
        units, metric = ResamplingUnits.of(rated), METRICS["rswt"]
        scores = [_SCORES[answers[item.sid]] if item.sid in answers else np.nan for item in rated]
        by_class = units.by_class(np.array(scores))
        rswt = float(metric.values(by_class, units.as_observed())[0])
        return cls(agreement, unsure, len(pairs), rswt, rswt_ci=clustered_interval(units, metric, by_class))


@dataclass(frozen=True)
class Review:
    """The raters' agreement with the labels and with each other, and the items that they dispute."""

    raters: dict[str, Rater]
    agreement: Agreement
    by_class: dict[str, Agreement]
    between_raters: float | None
    kappa: float | None
    disputed: list[Item]

    @classmethod
    def of(cls, items: Sequence[Item], ratings: Ratings) -> Self:
        by_item = {item: [given[item.sid] for given in ratings.values() if item.sid in given] for item in items}
        answers = [(item, answer) for item in items for answer in by_item[item]]
        by_class = {name: [(item, answer) for item, answer in answers if item.cls == name] for name in CLASSES}
        between_raters, kappa = _between_raters([given for given in by_item.values() if len(given) > 1])
        return cls(
            raters={name: Rater.of(items, given) for name, given in ratings.items()},
            agreement=Agreement.of(answers),
            by_class={name: Agreement.of(given) for name, given in by_class.items() if given},
            between_raters=between_raters,
            kappa=kappa,
            disputed=sorted((item for item in items if _is_disputed(item, by_item[item])), key=lambda item: item.sid),
        )

    @property
    def rswt(self) -> float | None:
        values = [rater.rswt for rater in self.raters.values() if rater.rswt is not None]
        return fmean(values) if values else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "answers": self.agreement.total,
            "agreement": self.agreement.share,
            "agreement_by_class": {cls: agreement.share for cls, agreement in self.by_class.items()},
            "between_raters": self.between_raters,
            "kappa": self.kappa,
            "rswt": self.rswt,
            "disputed": [item.sid for item in self.disputed],
            "raters": {
                name: {
                    "answers": rater.agreement.total,
                    "unsure": rater.unsure,
                    "agreement": rater.agreement.share,
                    "agreement_ci": list(rater.agreement.ci),
                    "pairs": rater.pairs,
                    "rswt": rater.rswt,
                    "rswt_ci": list(rater.rswt_ci) if rater.rswt_ci else None,
                }
                for name, rater in self.raters.items()
            },
        }

    def markdown(self) -> str:
        rows = []
        for name, rater in self.raters.items():
            agreement = [str(rater.agreement), interval_cell(rater.agreement.ci)]
            rswt = "-" if rater.rswt is None else f"{number(rater.rswt)} on {rater.pairs} pairs"
            rows.append([escape(name), *agreement, str(rater.unsure), rswt, interval_cell(rater.rswt_ci)])
        raters = table(["Rater", "Agrees with the labels", "95% CI", "Cannot tell", "RSWT", "Clustered CI"], rows)
        classes = table(["Class", "Answers that agree"], [[cls, str(share)] for cls, share in self.by_class.items()])
        return "\n\n".join(["### Human review", raters, classes, "\n".join(f"- {note}" for note in self._notes())])

    def _notes(self) -> Iterator[str]:
        yield f'Agreement with the labels: {self.agreement}. "Cannot tell" does not agree, and scores 0.5 for RSWT.'
        if self.rswt is not None:
            yield f"Human RSWT, the mean over raters: {number(self.rswt)}."
        if self.between_raters is not None:
            kappa = "undefined" if self.kappa is None else f"{self.kappa:.3f}"
            yield f"Two raters of an item answer alike {self.between_raters:.1%} of the time. Fleiss' kappa: {kappa}."
        sids = [escape(item.sid) for item in self.disputed]
        shown = ", ".join(sids[:_DISPUTED_SHOWN]) + (", ..." if len(sids) > _DISPUTED_SHOWN else "")
        yield f"Disputed by at least as many raters as agree: {shown}." if sids else "No item is disputed."


def _is_disputed(item: Item, answers: Sequence[Answer]) -> bool:
    """Whether at least as many raters contradict the label as confirm it. A doubt counts against a label."""
    right, wrong = ("expected", "unexpected") if item.is_real else ("unexpected", "expected")
    return answers.count(wrong) >= max(1, answers.count(right))


def _between_raters(by_item: Sequence[Sequence[Answer]]) -> tuple[float | None, float | None]:
    """How often two raters of an item agree, and Fleiss' kappa. Each item counts once, however many rated it."""
    if not by_item:
        return None, None
    observed = fmean(fmean(a == b for a, b in combinations(answers, 2)) for answers in by_item)
    by_chance = sum(fmean(answers.count(answer) / len(answers) for answers in by_item) ** 2 for answer in _SCORES)
    kappa = (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
    return observed, kappa
