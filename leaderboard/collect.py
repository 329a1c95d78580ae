"""Gathering result files, and refusing a set of them that would make a wrong table."""

from collections.abc import Iterator
from pathlib import Path

from rswt_bench.benchmark.answer_key import AnswerKey
from rswt_bench.benchmark.items import is_crossed, parent_id
from rswt_bench.results.schema import BenchmarkRecord, Result, for_parent
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import log

from .holdings import Holdings


def collect_results(holdings: Holdings, key: AnswerKey | None) -> list[tuple[Path, Result]]:
    """With a `key`, only its benchmark's results. A trial is left out once its detector has a full run."""
    rows: dict[tuple[str, str, bool], tuple[Path, Result]] = {}
    benchmarks = {key.id: ("the benchmark given", BenchmarkRecord.of(key))} if key else {}
    inputs = {key.id: ("the benchmark given", key.inputs_sha256)} if key and key.inputs_sha256 else {}
    for path, result in _on_their_boards(holdings, key):
        benchmark, name = result.benchmark, result.detector.name
        if key and benchmark.id != key.id:
            log.warning(f"Left out {path}: it is for the benchmark {benchmark.id}, not {key.id}.")
            continue
        place, known = benchmarks.setdefault(benchmark.id, (str(path), benchmark))
        if not known.has_labels_of(benchmark):
            raise RswtError(f"{path}: has the id of {place}, but other labels. Run rswt-eval again to rewrite it.")
        if benchmark.inputs_sha256:
            place, checksum = inputs.setdefault(benchmark.id, (str(path), benchmark.inputs_sha256))
            if checksum != benchmark.inputs_sha256:
                raise RswtError(
                    f"{path}: has the id of {place}, but was scored on other screens or actions. "
                    "Build the benchmark again, and run rswt-eval on that."
                )
        earlier_path, earlier = rows.setdefault((benchmark.id, name, result.trial), (path, result))
        if earlier.scores != result.scores:
            raise RswtError(
                f"{path} and {earlier_path} give {name!r} different scores. "
                "Remove one, or run it again with another --name."
            )
    return [entry for (*row, trial), entry in rows.items() if not trial or (*row, False) not in rows]


def _on_their_boards(holdings: Holdings, key: AnswerKey | None) -> Iterator[tuple[Path, Result]]:
    """A crossed run also counts on its parent's board, where that is shown and lacks a run of that name."""
    found = [(path, result) for path, result, _ in holdings.results]
    labelled = {table.id for _, table in holdings.label_tables}
    shown = {key.id} if key else labelled | {result.benchmark.id for _, result in found if not result.trial}
    runs = {(result.benchmark.id, result.detector.name) for _, result in found if not result.trial}
    for path, result in found:
        parent = parent_id(result.benchmark.id)
        counts_twice = is_crossed(result.benchmark.id) and not result.trial and parent in shown
        if counts_twice and (parent, result.detector.name) not in runs:
            yield path, for_parent(result)
        if not (counts_twice and key):
            yield path, result
