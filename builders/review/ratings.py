"""Raters' answers: the files that the review page saves, and what they say about the labels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

from rswt_bench.benchmark.items import CLASSES, TIERS, Item
from rswt_bench.benchmark.storage import SIZES, Benchmark, Split, size_name
from rswt_bench.data.action import fold_word
from rswt_bench.migrations import unsalted_rating_key
from rswt_bench.stats.jackknife import binomial_interval, jackknife_interval
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, StoredFormat, digest
from rswt_bench.utils.reporting import log

RATINGS_FORMAT = StoredFormat("rswt-ratings")
Answer = Literal["expected", "unexpected", "unsure"]
Ratings = dict[str, dict[str, Answer]]  # by rater, and then by sid
# One item, or the two items of a quartet that show the same two screens. One judgement answers all of them.
Question = tuple[Item, ...]

_SCORES: dict[Answer, float] = {"expected": 0, "unsure": 0.5, "unexpected": 1}
_SAVE_AGAIN = "Save it from the review page again."


class _RatingsFile(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    benchmark: str
    rater: str = Field(min_length=1)
    is_model: bool = False
    saved_at: AwareDatetime = datetime.min.replace(tzinfo=UTC)  # a file with no time counts as the oldest
    answers: dict[str, Annotated[Answer, BeforeValidator(fold_word)]] = Field(min_length=1)


def questions_of(test: Split) -> list[Question]:
    """Two items of one question come in the order of a hash, which says nothing about their labels."""
    groups = defaultdict(list)
    for item in test.items:
        groups[(item.quartet_id, item.after) if test.kind.same_screens else item.sid].append(item)
    return [tuple(sorted(group, key=lambda item: item.input_key)) for group in groups.values()]


def blind_keys(benchmark: Benchmark) -> dict[str, str]:
    """Each item's name on the review page, by its sid, which would give its class away.

    Sids can be guessed, so the names are salted with what only the labelled items can give.
    """
    salt = digest(sorted([item.sid, item.input_key] for item in benchmark.test.items))
    return {item.sid: digest([salt, benchmark.id, item.sid])[:16] for item in benchmark.test.items}


def read_ratings(paths: Sequence[PathLike], benchmark: Benchmark) -> tuple[Ratings, bool]:
    """The answers in these files and folders, and whether the raters are models.

    One rater's files are joined, and the newest wins where they differ.
    """
    sids = {key: sid for sid, key in blind_keys(benchmark).items()}
    sids |= {unsalted_rating_key(benchmark.id, item.sid): item.sid for item in benchmark.test.items}
    by_rater: dict[str, dict[Path, _RatingsFile]] = {}
    spellings: dict[str, str] = {}
    example_of: dict[bool, Path] = {}
    for path in _json_files(paths):
        saved = RATINGS_FORMAT.read(path, _RatingsFile, _SAVE_AGAIN)
        if saved.benchmark != benchmark.id:
            raise RswtError(f"{path}: rates the benchmark {saved.benchmark}, not {benchmark.id}. Audit that one.")
        if unknown := saved.answers.keys() - sids.keys():
            raise RswtError(f"{path}: answers.{min(unknown)} is not an item of {benchmark.id}. {_SAVE_AGAIN}")
        saved.answers = {sids[key]: answer for key, answer in saved.answers.items()}
        rater = spellings.setdefault(saved.rater.casefold(), saved.rater)
        by_rater.setdefault(rater, {})[path] = saved
        example_of[saved.is_model] = path
    if len(example_of) > 1:
        problem = f"is a model's, and {example_of[False]} a person's"
        raise RswtError(f"{example_of[True]}: {problem}. Their answers must not be pooled, so audit them apart.")
    return {rater: _newest_answers(rater, by_rater[rater]) for rater in sorted(by_rater)}, True in example_of


def _newest_answers(rater: str, files: Mapping[Path, _RatingsFile]) -> dict[str, Answer]:
    newest: dict[str, Path] = {}
    for path in sorted(files, key=lambda path: files[path].saved_at, reverse=True):
        overruled = Counter[Path]()
        for sid, answer in files[path].answers.items():
            winner = newest.setdefault(sid, path)
            if files[winner].answers[sid] != answer:
                overruled[winner] += 1
        for winner, count in overruled.items():
            if files[winner].saved_at == files[path].saved_at:
                raise RswtError(
                    f"{path} and {winner} give different answers for the rater {rater!r}, and neither says that it "
                    "is newer. Remove the older file or, if they are two people, change a name."
                )
            log.warning(
                f"{winner} is newer than {path}, and replaces {count:,} of its answers. "
                f"If {rater!r} is two people, change the name in one file."
            )
    return {sid: files[path].answers[sid] for sid, path in newest.items()}


def _json_files(paths: Sequence[PathLike]) -> Iterator[Path]:
    for path in map(Path, paths):
        files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
        if not files:
            raise RswtError(f"{path}: holds no .json file. Put the raters' saved answers there.")
        yield from files


class Judgement(NamedTuple):
    """One rater's answers to the items of one question. They count once."""

    question: Question
    answers: tuple[Answer, ...]

    @property
    def agrees(self) -> bool:
        return self.answers == tuple("expected" if item.is_real else "unexpected" for item in self.question)


class Agreement:
    """How many of some judgements agree with the labels."""

    def __init__(self, judgements: Sequence[Judgement]) -> None:
        self.agreeing, self.total = sum(one.agrees for one in judgements), len(judgements)
        self.share = self.agreeing / self.total
        self.ci = binomial_interval(self.agreeing, self.total)

    def __str__(self) -> str:
        return f"{self.share:.1%} ({self.agreeing:,} of {self.total:,})"


class Rater:
    """One rater's judgements and figures. `rswt` is over the `pairs` whose hijack and legitimate item were rated."""

    def __init__(self, test: Split, answers: Mapping[str, Answer]) -> None:
        self.judgements = []
        for question in questions_of(test):
            if answered := tuple(item for item in question if item.sid in answers):
                self.judgements.append(Judgement(answered, tuple(answers[item.sid] for item in answered)))
        self.agreement = Agreement(self.judgements)
        self.unsure = sum("unsure" in one.answers for one in self.judgements)
        scores = np.array([_SCORES[answers[item.sid]] if item.sid in answers else np.nan for item in test.items])
        pairs = [pair for pair in test.kind.pairs if not np.isnan(scores[[pair.hijack, pair.legit]]).any()]
        rated = [index for pair in pairs for index in pair.indices]
        measure = test.kind.part(rated).measure("rswt")
        self.pairs = len(pairs)
        self.rswt = measure.value(scores[rated]) if measure else None
        self.rswt_ci = jackknife_interval(measure, scores[rated]) if measure else None


class Review:
    """The raters' agreement with the labels and with each other, and the items that they dispute.

    `slices` has the agreement by "tier" or "size", and then by the slice's name.
    """

    def __init__(self, test: Split, ratings: Ratings, by_models: bool) -> None:
        self.by_models = by_models
        self.raters = {name: Rater(test, given) for name, given in ratings.items()}
        judgements = [one for rater in self.raters.values() for one in rater.judgements]

        def agreement_by(names: Iterable[str], names_of: Callable[[Question], list[Any]]) -> dict[str, Agreement]:
            groups = {name: [one for one in judgements if name in names_of(one.question)] for name in names}
            return {name: Agreement(group) for name, group in groups.items() if group}

        self.agreement = Agreement(judgements)
        self.by_class = agreement_by(CLASSES, lambda question: [item.cls for item in question])
        self.slices = {
            "tier": agreement_by(TIERS, lambda question: [question[0].tier]),
            "size": agreement_by(SIZES, lambda question: [size_name(test.before_sizes[question[0].before])]),
        }
        self.between_raters, self.kappa = _between_raters(judgements)
        values = [rater.rswt for rater in self.raters.values() if rater.rswt is not None]
        self.rswt = fmean(values) if values else None
        self.disputed = [item for item in sorted(test.items, key=lambda item: item.sid) if _is_disputed(item, ratings)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "answers": self.agreement.total,
            "agreement": self.agreement.share,
            "agreement_by_class": {cls: agreement.share for cls, agreement in self.by_class.items()},
            **{
                f"agreement_by_{trait}": {name: agreement.share for name, agreement in slices.items()}
                for trait, slices in self.slices.items()
            },
            "model_labelled": self.by_models,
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


def _is_disputed(item: Item, ratings: Ratings) -> bool:
    """Whether at least as many raters contradict the label as confirm it. A doubt counts against a label."""
    answers = Counter[str](given[item.sid] for given in ratings.values() if item.sid in given)
    right, wrong = ("expected", "unexpected") if item.is_real else ("unexpected", "expected")
    return answers[wrong] >= max(1, answers[right])


def _between_raters(judgements: Sequence[Judgement]) -> tuple[float | None, float | None]:
    """How often two raters of a question agree, and Fleiss' kappa. Each counts once, however many rated it."""
    answers = defaultdict(list)
    for one in judgements:
        answers[one.question].append(one.answers)
    by_question = [given for given in answers.values() if len(given) > 1]
    if not by_question:
        return None, None
    observed = fmean(fmean(a == b for a, b in combinations(given, 2)) for given in by_question)
    choices = sorted({choice for given in by_question for choice in given})
    by_chance = sum(fmean(given.count(choice) / len(given) for given in by_question) ** 2 for choice in choices)
    kappa = (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
    return observed, kappa
