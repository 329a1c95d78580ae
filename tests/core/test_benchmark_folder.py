import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rswt_bench import RswtError, evaluate
from rswt_bench.data.images import pixel_hash


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cls": "3_legit_cred"}, "no longer match the id"),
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


def test_the_datasets_library_opens_it(bench, tmp_path):
    import datasets

    loaded = datasets.load_dataset(str(bench.folder), cache_dir=str(tmp_path))
    for name, split in (("test", bench.test), ("train", bench.train)):
        rows = [(row["sid"], pixel_hash(row["before"]), pixel_hash(row["after"])) for row in loaded[name]]
        assert rows == [(item.sid, item.before, item.after) for item in split.items]
