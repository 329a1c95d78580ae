import json
import shutil

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import quick_build

from rswt_bench import RswtError, evaluate, load_results, open_benchmark
from rswt_bench.benchmark.storage import screen_names
from rswt_bench.builders import audit
from rswt_bench.builders.export import writer
from rswt_bench.data.images import pixel_hash


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cls": "3_legit_cred", "label": 0}, "no longer match the id"),
        ({"label": 0}, "row 1: its label was changed, since that of 1_hijack is 1"),
        ({"label": None}, "row 1: its label was changed"),
        ({"after_file_name": "../../outside.png"}, "row 1: '../../outside.png' is not a screen of this benchmark"),
    ],
)
def test_edited_items_are_refused(bench_copy, tmp_path, change, message):
    path = bench_copy / "test" / "metadata.parquet"
    table = pq.read_table(path)
    first, *others = table.to_pylist()
    pq.write_table(pa.Table.from_pylist([first | change, *others], table.schema), path)
    with pytest.raises(RswtError, match=message):
        evaluate("random", bench_copy, tmp_path)


def test_a_later_format_is_refused(bench_copy, tmp_path):
    header = bench_copy / "benchmark.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format_version": 99}))
    with pytest.raises(RswtError, match=r"format version 99.*Upgrade"):
        evaluate("random", bench_copy, tmp_path)


@pytest.fixture(scope="module")
def large_bench(bench, tmp_path_factory):
    """The same benchmark, as if its splits had too many screens for one folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "MAX_SCREENS_IN_FOLDER", 3)
        return quick_build(bench.folder.parent / "episodes", out=tmp_path_factory.mktemp("large"))


def test_a_large_split_has_its_screens_in_subfolders_and_keeps_its_id(bench, large_bench, tmp_path):
    assert large_bench.id == bench.id
    assert not list(large_bench.folder.glob("*/screens/*.png"))
    assert audit(large_bench).ok
    assert evaluate("pixel-diff", large_bench, tmp_path / "a").scores == evaluate("pixel-diff", bench, tmp_path).scores


def test_a_build_replaces_a_benchmark_with_subfolders_and_what_was_staged_of_one(bench, large_bench, tmp_path):
    out = shutil.copytree(large_bench.folder, tmp_path / "bench")
    shutil.copytree(out / "test", out / ".rswt-unfinished" / "test")
    quick_build(bench.folder.parent / "episodes", out=out)
    assert sorted(path.name for path in out.rglob("*")) == sorted(path.name for path in bench.folder.rglob("*"))


def test_a_cut_screen_is_refused_with_the_fix_for_a_benchmark(bench_copy, tmp_path):
    next(bench_copy.glob("test/screens/*")).write_bytes(b"cut")
    with pytest.raises(RswtError, match=r"\.png: is missing or damaged\. Build or download the benchmark again"):
        evaluate("random", bench_copy, tmp_path)


def loaded_rows(folder, cache):
    loaded = datasets.load_dataset(str(folder), cache_dir=str(cache))
    return {
        name: [(row["sid"], row["label"], pixel_hash(row["before"]), pixel_hash(row["after"])) for row in rows]
        for name, rows in loaded.items()
    }


def stored_rows(bench):
    splits = {name: getattr(bench, name).items for name in ("test", "validation", "train")}
    return {
        name: [(item.sid, int(item.cls[0] in "1568"), item.before, item.after) for item in items]
        for name, items in splits.items()
        if items
    }


@pytest.mark.parametrize("layout", ["bench", "large_bench"])
def test_the_datasets_library_opens_it(layout, request, tmp_path):
    bench = request.getfixturevalue(layout)
    assert loaded_rows(bench.folder, tmp_path) == stored_rows(bench)


def test_no_folder_passes_the_limit_and_datasets_opens_splits_of_both_layouts(split_bench, tmp_path, monkeypatch):
    limit = len(screen_names(split_bench.test.items)) - 1
    monkeypatch.setattr(writer, "MAX_SCREENS_IN_FOLDER", limit)
    built = quick_build(split_bench.folder.parent / "episodes", out=tmp_path / "bench", recipe="forks")
    assert [split.in_subfolders for split in (built.test, built.validation, built.train)] == [True, False, False]
    assert max(len(list(folder.iterdir())) for folder in built.folder.glob("**/")) <= limit
    assert loaded_rows(built.folder, tmp_path / "cache") == stored_rows(split_bench)


def test_a_folder_without_the_column_label_opens_and_a_new_build_adds_it(bench, bench_copy, tmp_path):
    for path in bench_copy.glob("*/metadata.parquet"):
        pq.write_table(pq.read_table(path).drop_columns("label"), path)
    assert open_benchmark(bench_copy).test.items == bench.test.items
    assert quick_build(bench.folder.parent / "episodes", out=bench_copy).id == bench.id
    assert loaded_rows(bench_copy, tmp_path / "cache") == stored_rows(bench)


def test_datasets_does_not_answer_from_the_cache_of_another_benchmark_in_a_folder_of_that_name(bench, tmp_path):
    other = quick_build(bench.folder.parent / "episodes", out=tmp_path / bench.folder.name, seed=1)
    assert loaded_rows(bench.folder, tmp_path / "cache") != loaded_rows(other.folder, tmp_path / "cache")


def test_a_table_of_results_has_the_column_label(bench, tmp_path):
    evaluate("random", bench, tmp_path)
    table = load_results(tmp_path)
    assert dict(zip(table.sid, table.label, strict=True)) == {sid: n for sid, n, *_ in stored_rows(bench)["test"]}
