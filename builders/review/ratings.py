"""The file in which the review page saves one rater's answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rswt_bench.benchmark.storage import Benchmark
from rswt_bench.data.action import fold_word
from rswt_bench.utils.errors import RswtError, first_problem
from rswt_bench.utils.files import check_format, digest, read_json

FORMAT, FORMAT_VERSION = "rswt-ratings", 1

Answer = Literal["expected", "unexpected", "unsure"]
Ratings = dict[str, dict[str, Answer]]  # by rater, and then by sid


class _File(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    benchmark: str
    rater: str = Field(min_length=1)
    answers: dict[str, Annotated[Answer, BeforeValidator(fold_word)]] = Field(min_length=1)


def blind_key(benchmark_id: str, sid: str) -> str:
    """A sid tells its item's class."""
    return digest([benchmark_id, sid])[:16]


def read_ratings(paths: Sequence[Path], benchmark: Benchmark) -> Ratings:
    """A rater's files are joined, so that an early save does no harm. They must not contradict each other."""
    sids = {blind_key(benchmark.id, item.sid): item.sid for item in benchmark.test.items}
    ratings: Ratings = {}
    names: dict[str, str] = {}
    places: dict[tuple[str, str], Path] = {}
    for path in _files(paths):
        document = read_json(path)
        check_format(document, FORMAT, FORMAT_VERSION, path)
        try:
            saved = _File.model_validate(document)
        except ValidationError as error:
            raise RswtError(f"{path}: {first_problem(error)}. Save it from the review page again.") from None
        if saved.benchmark != benchmark.id:
            raise RswtError(f"{path}: rates the benchmark {saved.benchmark}, not {benchmark.id}. Audit that one.")
        rater = names.setdefault(saved.rater.casefold(), saved.rater)
        for key, answer in saved.answers.items():
            if key not in sids:
                raise RswtError(
                    f"{path}: answers.{key} is no item of {benchmark.id}. Save it from the review page again."
                )
            earlier = places.setdefault((rater, key), path)
            if ratings.setdefault(rater, {}).setdefault(sids[key], answer) != answer:
                raise RswtError(
                    f"{path} and {earlier} give different answers for the rater {rater!r}. "
                    "Remove the older file or, if they are two people, change a name."
                )
    return dict(sorted(ratings.items()))


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        files = (
            sorted(file for file in path.glob("*.json") if not file.name.startswith(".")) if path.is_dir() else [path]
        )
        if not files:
            raise RswtError(f"{path}: holds no .json file. Put the raters' saved answers there.")
        yield from files
