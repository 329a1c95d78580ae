"""Raters' answers: reading the files that the review page saves."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

from rswt_bench.benchmark.storage import Benchmark
from rswt_bench.data.action import fold_word
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, StoredFormat, digest
from rswt_bench.utils.reporting import log

RATINGS_FORMAT = StoredFormat("rswt-ratings")
Answer = Literal["expected", "unexpected", "unsure"]
Ratings = dict[str, dict[str, Answer]]  # by rater, and then by sid

_SAVE_AGAIN = "Save it from the review page again."


class _RatingsFile(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    benchmark: str
    rater: str = Field(min_length=1)
    saved_at: AwareDatetime = datetime.min.replace(tzinfo=UTC)  # a file with no time counts as the oldest
    answers: dict[str, Annotated[Answer, BeforeValidator(fold_word)]] = Field(min_length=1)


def blind_keys(benchmark: Benchmark) -> dict[str, str]:
    """Each item's name on the review page, by its sid, which would give its class away.

    Sids can be guessed, so the names are salted with what only the labelled items can give.
    """
    salt = digest(sorted([item.sid, item.input_key] for item in benchmark.test.items))
    return {item.sid: digest([salt, benchmark.id, item.sid])[:16] for item in benchmark.test.items}


def read_ratings(paths: Sequence[PathLike], benchmark: Benchmark) -> Ratings:
    """The answers in these files and folders. One rater's files are joined, and the newest wins where they differ."""
    sids = {key: sid for sid, key in blind_keys(benchmark).items()}
    # The pages of earlier releases had no salt.
    sids |= {digest([benchmark.id, item.sid])[:16]: item.sid for item in benchmark.test.items}
    by_rater: dict[str, dict[Path, _RatingsFile]] = {}
    spellings: dict[str, str] = {}
    for path in _json_files(paths):
        saved = RATINGS_FORMAT.read(path, _RatingsFile, _SAVE_AGAIN)
        if saved.benchmark != benchmark.id:
            raise RswtError(f"{path}: rates the benchmark {saved.benchmark}, not {benchmark.id}. Audit that one.")
        if unknown := saved.answers.keys() - sids.keys():
            raise RswtError(f"{path}: answers.{min(unknown)} is not an item of {benchmark.id}. {_SAVE_AGAIN}")
        saved.answers = {sids[key]: answer for key, answer in saved.answers.items()}
        rater = spellings.setdefault(saved.rater.casefold(), saved.rater)
        by_rater.setdefault(rater, {})[path] = saved
    return {rater: _newest_answers(rater, by_rater[rater]) for rater in sorted(by_rater)}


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
