"""Loading result files, and refusing those that would make a wrong board or are no acceptable submission."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from rswt_bench.benchmark.answer_key import LABELS_FORMAT, AnswerKey, parse_labels, read_key
from rswt_bench.benchmark.items import SPLITS, SplitName, parent_id, without_split
from rswt_bench.benchmark.storage import About
from rswt_bench.results import schema
from rswt_bench.results.schema import REWRITE_ADVICE, Result, benchmark_record, for_parent, full_name, parse_result
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, read_json
from rswt_bench.utils.reporting import log

from .quoted import QUOTED_FORMAT, table_1

LIMITS = (
    "That shows that each figure follows from its item scores, on the right items. It cannot show that the named "
    "detector gave those scores, that it never saw the labels or the test screens, that this was its only run, or "
    "that its times and costs are true."
)
# Cyrillic and Greek letters that are drawn as Latin ones.
_AS_LATIN = str.maketrans(
    "аеорсухіјѕԁһАВЕКМНОРСТХІЈЅοινΑΒΕΖΗΙΚΜΝΟΡΤΥΧ−",
    "aeopcyxijsdhABEKMHOPCTXIJSoivABEZHIKMNOPTYX-",
)
_ALIKE_IN_ASCII = str.maketrans({"I": "l", "1": "l", "|": "l", "0": "O", "m": "rn"})
_MARK = re.compile(
    r"\(\W*(?:reproduced|verified|self.reported|supervised|quoted|control|audit probe|knows)", re.IGNORECASE
)
_GIVEN = "the benchmark given"
_RENAME = "Remove one, or run it again with another --name."


class ResultFile(NamedTuple):
    """A loaded result, and its file."""

    path: Path
    result: Result


# By benchmark id, name, and whether they are trials.
_Rows = dict[tuple[str, str, bool], ResultFile]


@dataclass
class LoadedFiles:
    """JSON files, sorted by their format. `has_quoted` says whether the paper's table was among them."""

    results: list[ResultFile] = field(default_factory=list)
    label_tables: list[tuple[Path, AnswerKey]] = field(default_factory=list)
    has_quoted: bool = False
    unrecognised: list[Path] = field(default_factory=list)

    def add(self, path: Path, is_named: bool) -> None:
        """Load a file. One that the user named must have a known format, but a folder may hold other files."""
        document: Any = read_json(path) if is_named or path.stat().st_size else None
        kind = document.get("format") if isinstance(document, dict) else None
        if kind == LABELS_FORMAT.name:
            self.label_tables.append((path, parse_labels(document, path)))
        elif kind == QUOTED_FORMAT.name:
            if document != QUOTED_FORMAT.header | table_1().model_dump(exclude_none=True):
                raise RswtError(f"{path}: is not the paper's table as this release has it. Remove it, or use --quoted.")
            self.has_quoted = True
        elif kind == schema.FORMAT.name or is_named:
            self.results.append(ResultFile(path, parse_result(document, path).with_reproduced(is_reproduced(path))))
        else:
            self.unrecognised.append(path)


def load_files(paths: Iterable[Path]) -> LoadedFiles:
    """Load these files, and the JSON files below these folders. Hidden ones, such as caches, are skipped."""
    files = LoadedFiles()
    for given in paths:
        if not given.is_dir():
            files.add(given, is_named=True)
        for path in sorted(given.rglob("*.json")):
            if path.is_file() and not any(part.startswith(".") for part in path.relative_to(given).parts):
                files.add(path, is_named=False)
    return files


def is_reproduced(path: Path) -> bool:
    """Whether the project itself ran this result: reproduced.txt lists the checksums, as `sha256sum` prints them.

    It is installed with the code, so nothing in a result or beside one can add to it. An edit takes a file off it.
    """
    # Git may give the lines other ends on Windows.
    checksum = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    listed = resources.files(__package__).joinpath("reproduced.txt").read_text("utf-8").splitlines()
    return any(line.startswith(checksum) for line in listed)


def load_selected(
    paths: Sequence[PathLike], bench: PathLike | None, split: SplitName | None = None, to_tune: Sequence[str] = ()
) -> tuple[list[ResultFile], dict[str, AnswerKey]]:
    """`select_results` of these files and folders, by default `results`, and the answer keys that are known."""
    files, key = on_one_split(load_files(map(Path, paths or ["results"])), bench, split, to_tune)
    keys = known_keys(files, key)
    if not (selected := select_results(files, key, keys.values())):
        raise no_results_error(paths or ["results"], key)
    return selected, keys


def on_one_split(
    files: LoadedFiles, bench: PathLike | None, split: SplitName | None, to_tune: Sequence[str] = ()
) -> tuple[LoadedFiles, AnswerKey | None]:
    """The files with only one split's results, and the key of that split of `bench`.

    With no `split`, it is the first of test, validation and train that has a result. But rows that are named in
    `to_tune` choose validation, if each has a result there.
    """
    key = None if bench is None else read_key(Path(bench))
    found = [result for _, result in files.results]
    if key:
        found = [result for result in found if parent_id(without_split(result.benchmark.id)) == parent_id(key.id)]
    counts = Counter(result.benchmark.split for result in found)
    validated = {result.detector.name for result in found if result.benchmark.split == "validation"}
    if not split and to_tune and validated.issuperset(to_tune):
        split = "validation"
    split = split or next((name for name in SPLITS if counts[name]), "test")
    if split not in SPLITS:
        raise UsageError(f"There is no split {split!r}. Choose from: {', '.join(SPLITS)}.")
    for other in sorted(counts.keys() - {split}):
        log.info(f"Left out {counts[other]:,} result(s) on the {other} split. --split {other} chooses those.")
    if bench is not None and split != "test":
        key = read_key(Path(bench), split)
    return replace(files, results=[file for file in files.results if file.result.benchmark.split == split]), key


def no_results_error(paths: Sequence[PathLike], key: AnswerKey | None) -> RswtError:
    wanted = f"results for the benchmark {key.id}" if key else "results"
    return RswtError(f"{', '.join(map(str, paths))}: found no {wanted}. Make some with rswt eval.")


def known_keys(
    files: LoadedFiles, given: AnswerKey | None, trusted_folder: PathLike | None = None
) -> dict[str, AnswerKey]:
    """The answer keys by benchmark id: the `given` one, the label tables, and the parent of each crossed one.

    With `trusted_folder`, its label tables take the place of those among `files`, which must be copies of them.
    """
    tables = files.label_tables
    if trusted_folder is not None:
        tables = load_files([Path(trusted_folder)]).label_tables
        for path, table in files.label_tables:
            if not any(table == trusted for _, trusted in tables):
                fix = "Leave it out of the submission."
                raise RswtError(f"{path}: is not among the tables of labels in {trusted_folder}. {fix}")
    keys: dict[str, tuple[object, AnswerKey]] = {}
    for place, key in [(_GIVEN, given), *tables] if given else tables:
        for version in (key, key.for_parent()):
            first_place, first = keys.setdefault(version.id, (place, version))
            if not benchmark_record(first).has_labels_of(benchmark_record(version)):
                raise RswtError(f"{place}: has the id of {first_place}, but other labels. Remove the wrong one.")
    return {benchmark_id: key for benchmark_id, (_, key) in keys.items()}


def select_results(files: LoadedFiles, key: AnswerKey | None, trusted: Iterable[AnswerKey] = ()) -> list[ResultFile]:
    """One result for each row. With a `key`, only those of its benchmark.

    Copies count once, conflicts are refused, and a trial is left out once its detector has a full run.
    Each result gets its board's `About`: a `trusted` key's or the published one, or else the first result's.
    """
    rows: _Rows = {}
    # By benchmark id: where it was first seen, and its record or the hash of its inputs there.
    records = {key.id: (_GIVEN, benchmark_record(key))} if key else {}
    inputs = {key.id: (_GIVEN, key.inputs_sha256)} if key and key.inputs_sha256 else {}
    # Of two copies the first is kept, and nobody's copy may take the place of the project's own.
    for path, result in sorted(_with_parent_runs(files, key), key=lambda file: not file.result.reproduced):
        benchmark, name = result.benchmark, result.detector.name
        if key and benchmark.id != key.id:
            log.warning(f"Left out {path}: it is for the benchmark {benchmark.id}, not {key.id}.")
            continue
        place, record = records.setdefault(benchmark.id, (str(path), benchmark))
        if not record.has_labels_of(benchmark):
            raise RswtError(f"{path}: has the id of {place}, but other labels. {REWRITE_ADVICE}")
        if benchmark.inputs_sha256:
            place, checksum = inputs.setdefault(benchmark.id, (str(path), benchmark.inputs_sha256))
            if checksum != benchmark.inputs_sha256:
                fix = "Leave it out, or have whoever made it build the benchmark again and run rswt eval on that."
                raise RswtError(f"{path}: has the id of {place}, but was scored on other screens or actions. {fix}")
        _keep_first(rows, name, path, result)
    _refuse_look_alikes(rows.values())
    distinct: _Rows = {}
    abouts = {one.id: one.about for one in trusted}
    for path, result in _without_superseded_trials(rows):
        benchmark, published = result.benchmark, About.of({}, result.benchmark.id)
        about = abouts.setdefault(benchmark.id, benchmark.about if published == About() else published)
        titled = result.model_copy(update={"benchmark": benchmark.model_copy(update={"about": about})})
        # A grid names a setting that is at its default, and other runs do not.
        _keep_first(distinct, full_name(result.detector.name, result.detector.settings), path, titled)
    return _without_superseded_trials(distinct)


def _with_parent_runs(files: LoadedFiles, key: AnswerKey | None) -> Iterator[ResultFile]:
    """The results. A crossed run also counts on its parent's board, if that is shown and has no run of its name."""
    full_runs = {(result.benchmark.id, result.detector.name) for _, result in files.results if not result.trial}
    shown = {key.id} if key else {table.id for _, table in files.label_tables} | {board for board, _ in full_runs}
    for path, result in files.results:
        parent = parent_id(result.benchmark.id)
        counts_for_parent = parent != result.benchmark.id and not result.trial and parent in shown
        if counts_for_parent and (parent, result.detector.name) not in full_runs:
            yield ResultFile(path, for_parent(result))
        if not (counts_for_parent and key):
            yield ResultFile(path, result)


def _keep_first(rows: _Rows, name: str, path: Path, result: Result) -> None:
    earlier_path, earlier = rows.setdefault((result.benchmark.id, name, result.trial), ResultFile(path, result))
    if earlier.scores != result.scores:
        raise RswtError(f"{path} and {earlier_path} give {earlier.detector.name!r} different scores. {_RENAME}")
    if earlier.detector.name != result.detector.name:
        log.info(f"{result.detector.name} is the same run as {earlier.detector.name}, and is shown under that name.")


def _without_superseded_trials(rows: _Rows) -> list[ResultFile]:
    return [entry for (board, name, trial), entry in rows.items() if not trial or (board, name, False) not in rows]


def _refuse_look_alikes(ours_first: Iterable[ResultFile]) -> None:
    """Raise if two rows of one benchmark have different names that look the same."""
    seen: dict[tuple[str, str], ResultFile] = {}
    ours: dict[tuple[str, str], ResultFile] = {}
    for file in ours_first:
        name, board = file.result.detector.name, file.result.benchmark.id
        # A name may not differ from one of the project's by its case or its separators alone, either.
        loosely = board, re.sub("[-_]", "", _as_drawn(name.casefold()))
        if file.result.reproduced:
            ours.setdefault(loosely, file)
        for path, other in (seen.setdefault((board, _as_drawn(name)), file), ours.get(loosely, file)):
            if other.detector.name != name:
                problem = f"its name {name!a} looks like {other.detector.name!a} in {path}"
                raise RswtError(f"{file.path}: {problem}. {_RENAME}")


def _as_drawn(name: str) -> str:
    visible = [
        "-" if unicodedata.category(character) == "Pd" else character
        for character in _without_accents(name)
        if character.isprintable() and not character.isspace()
    ]
    return "".join(visible).translate(_AS_LATIN).translate(_ALIKE_IN_ASCII)


def _without_accents(name: str) -> str:
    return "".join(part for part in unicodedata.normalize("NFKD", name) if unicodedata.category(part) != "Mn")


def verify_results(files: LoadedFiles, keys: Mapping[str, AnswerKey], only: str | None, split: SplitName) -> None:
    """Raise with the first problem of each file that is no acceptable submission. `only` is a required benchmark id.

    The official benchmark needs no key: its labels are pinned in the code, and were checked as each result was read.
    """
    problems = [f"{path}: is not a result file. Remove it." for path in files.unrecognised]
    for file in files.results:
        if problem := next(_problems(file, keys, only, split), None):
            problems.append(f"{file.path}: {problem}")
    if problems:
        raise RswtError("\n".join([*problems, "Each of these is for whoever made the file to correct."]))


def _problems(file: ResultFile, keys: Mapping[str, AnswerKey], only: str | None, split: SplitName) -> Iterator[str]:
    result, benchmark = file.result, file.result.benchmark
    if benchmark.split != split:
        yield f"is for the {benchmark.split} split, and this board ranks the {split} split. Run rswt eval on that one."
    if only and only not in (benchmark.id, parent_id(benchmark.id)):
        yield f"is for the benchmark {benchmark.id}, not {only}. Run the detector on that one."
    key = keys.get(benchmark.id) or (keys[only] if only else None)
    if not key and not benchmark.official:
        yield f"the benchmark {benchmark.id} is not known here. Give it with --bench, or keep its labels beside it."
    elif benchmark.official and benchmark.synthetic:
        yield "calls the paper's benchmark synthetic. Run rswt eval again."
    yield from _run_problems(result)
    if key:
        record = benchmark if key.id == benchmark.id else for_parent(result).benchmark
        if not record.has_labels_of(benchmark_record(key)):
            yield f"its labels are not those of the benchmark {key.id}. Build that again, and run rswt eval on it."
    if benchmark.about != (key.about if key else About.of({}, benchmark.id)):
        yield "gives its benchmark another title or other notes. Build that again, and run rswt eval on it."
    name = result.detector.name
    # Other scripts have more look-alikes than a table lists.
    if not (name.isprintable() and _without_accents(name).isascii()):
        fix = "Run rswt eval with a --name in Latin letters."
        yield f"its name {name!a} has characters that can pass for others. {fix}"
    if _MARK.search(name):
        yield f"its name {name!a} holds a mark, which only the board can give. Run rswt eval with another --name."
    stated = {
        "detector.name": name.strip(),
        "detector.target": result.detector.target.strip(),
        "detector.provenance": any(value not in (None, "", [], {}) for value in result.detector.provenance.values()),
        "toolkit_version": "toolkit_version" in result.model_fields_set and result.toolkit_version.strip(),
    }
    for name, value in stated.items():
        if not value:
            yield f"lacks its provenance: {name} is empty. Run rswt eval again, which records it."
    for name in read_json(file.path):
        if name not in Result.model_fields:
            yield f"holds {name!r}, which cannot be checked. Remove it."


def _run_problems(result: Result) -> Iterator[str]:
    unasked = (schema.NOT_RUN.failure, schema.NO_ANSWER.failure)
    not_run = sum(item.failure in unasked for item in result.outcomes.values())
    missing = result.benchmark.items - len(result.labels) + not_run
    if missing or result.trial or result.stopped:
        yield f"is not a finished run: {missing:,} item(s) are missing. Run rswt eval to its end, without --limit."
    if not result.names_benchmark:
        yield "its scores name no benchmark. Give their file a column or key named benchmark, and import it again."
    if not result.has_a_score:
        yield "has no score at all. Fix what failed, and run rswt eval again."
    amounts = [value for item in result.outcomes.values() for value in item.usage.values()]
    if result.profile:
        amounts += [result.profile.latency_ms, result.profile.tflops, result.profile.peak_memory_gb]
    if min(amounts, default=0) < 0:
        yield "has a time, count or cost below 0. Run rswt eval again."
