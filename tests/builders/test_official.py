"""Building from a local copy, and what may be called official."""

import json
import shutil
from dataclasses import replace
from functools import partial
from unittest import mock

import pyarrow.parquet as pq
import pytest
from lgwm_release import TEST, TRAIN, assert_items_are_the_manifests, write_data_set, write_manifest
from lgwm_writers import write_index
from support import shared

from rswt_bench import Action, RswtError, evaluate, import_scores
from rswt_bench.benchmark.answer_key import read_key
from rswt_bench.benchmark.items import labels_digest
from rswt_bench.benchmark.storage import content_id, open_benchmark, write_items
from rswt_bench.builders import build_official
from rswt_bench.builders.cli import main
from rswt_bench.builders.export.writer import write_audited_benchmark
from rswt_bench.builders.fetching.lgwm_data import SHA256
from rswt_bench.leaderboard import rank
from rswt_bench.leaderboard.load import load_files, select_results
from rswt_bench.utils.files import file_digest

OFFICIAL_ID = "official-5f22f4848b522197"


def build_without_probes(**options):
    """The audit's probes take most of the time of a build from the real manifest."""
    write = partial(write_audited_benchmark, with_probes=False)
    with mock.patch("rswt_bench.builders.official.write_audited_benchmark", write):
        return build_official(**options)


@pytest.fixture
def small(tmp_path):
    manifests = write_manifest(tmp_path / TEST, "validation"), write_manifest(tmp_path / TRAIN, "train", pairs=2)
    return {"manifest": manifests[0], "data": write_data_set(tmp_path / "data", *manifests), "out": tmp_path / "bench"}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The real test manifest, with stand-ins for all else and their checksums in place of the published ones."""
    folder = tmp_path_factory.mktemp("release")
    test, train = shutil.copyfile(shared(f"official/{TEST}"), folder / TEST), write_manifest(folder / TRAIN, "train")
    data = write_data_set(folder / "data", test, train, frame_bytes=0)
    with pytest.MonkeyPatch.context() as patch:
        for path in [train, *data.rglob("*.parquet")]:
            patch.setitem(SHA256, path.name, file_digest(path))
        yield {"manifest": test, "data": data}


@pytest.fixture(scope="module")
def official(released, tmp_path_factory):
    return build_without_probes(**released, out=tmp_path_factory.mktemp("official"))


@pytest.fixture
def rows_only(official, tmp_path):
    return shutil.copytree(official.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("screens"))


def edit_json(path, change):
    path.write_text(json.dumps(json.loads(path.read_text()) | change))


def import_constant(bench, out, name):
    scores = out.with_name(f"{name}.csv")
    scores.write_text("sid,score\n" + "".join(f"{label.sid},0.5\n" for label in read_key(bench).labels))
    return import_scores(scores, bench, out, name=name)[0]


def test_the_pinned_checksum_is_that_of_the_real_manifest():
    assert file_digest(shared(f"official/{TEST}")) == SHA256[TEST]
    assert f"official-{SHA256[TEST][:16]}" == OFFICIAL_ID


def results_on(folder, bench):
    return [result for _, result in select_results(load_files([folder]), read_key(bench))]


def test_a_verified_build_shares_a_table_with_the_bare_manifest(released, official, tmp_path):
    assert_items_are_the_manifests(official.test, released["manifest"])
    assert_items_are_the_manifests(official.train, released["manifest"].with_name(TRAIN))
    assert "**Official.**" in (official.folder / "README.md").read_text()
    without_train = build_without_probes(**released, out=tmp_path / "bench", train=False)
    assert not (without_train.folder / "train").exists()

    results = tmp_path / "results"
    evaluate("random", official, results)
    import_constant(without_train.folder, results, "no-train")
    import_constant(released["manifest"], results, "bare")
    board = rank(results, bench=released["manifest"], resamples=200)
    assert [(row["benchmark"], row["official"], len(row["p"])) for row in board.rows()] == [(OFFICIAL_ID, True, 2)] * 3
    assert "nofficial" not in board.markdown()
    assert len(results_on(results, official.folder)) == 3


@pytest.mark.slow
def test_the_crossed_official_benchmark_counts_on_the_official_board(released, official, tmp_path):
    built = build_without_probes(**released, out=tmp_path / "bench", crossed=True, train=False)
    assert built.id == f"{OFFICIAL_ID}-crossed"
    assert len(built.test.items) == 1188
    assert built.test.items[:966] == official.test.items
    import_constant(built.folder, tmp_path / "results", "crossed")
    for bench in (released["manifest"], official.folder):
        [result] = results_on(tmp_path / "results", bench)
        assert result.benchmark.id == OFFICIAL_ID
        assert result.benchmark.official is True
        assert len(result.labels) == 966


@pytest.mark.slow
def test_one_file_that_differs_makes_the_real_manifest_unofficial(released, official, tmp_path, monkeypatch):
    monkeypatch.setitem(SHA256, "gui_odyssey_train.parquet", "0" * 64)
    built = build_without_probes(**released, out=tmp_path)
    assert built.id.startswith("unofficial-")
    assert built.test.items == official.test.items
    assert "checksum: gui_odyssey_train.parquet. Do not" in (tmp_path / "README.md").read_text()
    edit_json(tmp_path / "benchmark.json", {"id": OFFICIAL_ID, "official": True})
    with pytest.raises(RswtError, match="no longer match the id"):
        open_benchmark(tmp_path)


@pytest.mark.parametrize("change", [{"action": Action("wait")}, {"before": "0" * 32}, {"tier": "medium"}])
@pytest.mark.parametrize("split", ["test", "train"])
def test_an_edited_official_folder_is_refused(official, rows_only, split, change):
    first, *others = getattr(official, split).items
    write_items([replace(first, **change), *others], rows_only / split / "metadata.parquet")
    with pytest.raises(RswtError, match="no longer match the id"):
        open_benchmark(rows_only)


def test_a_content_hash_that_was_made_to_fit_does_not_carry_the_official_id(official, rows_only, tmp_path):
    def rewrite(**change):
        items = [replace(official.test.items[0], **change), *official.test.items[1:]]
        write_items(items, rows_only / "test" / "metadata.parquet")
        edit_json(rows_only / "benchmark.json", {"content_id": content_id(items, official.train.items, False)})

    rewrite(tier="medium")
    with pytest.raises(RswtError, match="no longer match the id"):
        open_benchmark(rows_only)
    rewrite(action=Action("wait"))
    import_constant(official.folder, tmp_path / "results", "genuine")
    import_constant(rows_only, tmp_path / "results", "edited")
    with pytest.raises(RswtError, match="scored on other screens or actions"):
        rank(tmp_path / "results")


def test_a_result_on_other_labels_cannot_bear_the_official_id(small, tmp_path):
    result = import_constant(small["manifest"], tmp_path / "results", "other")
    claimed = {"id": OFFICIAL_ID, "synthetic": False, "items": 9, "labels_sha256": labels_digest(result.labels)}
    edit_json(next((tmp_path / "results").glob("*.json")), {"benchmark": claimed})
    with pytest.raises(RswtError, match="its labels are not those of the benchmark official-"):
        rank(tmp_path / "results")


def test_other_data_builds_and_is_unofficial_everywhere(small, tmp_path, capsys):
    assert main(["--official", *(f"--{name}={value}" for name, value in small.items())]) == 0
    built = open_benchmark(small["out"])
    assert_items_are_the_manifests(built.test, small["manifest"])
    assert built.id.startswith("unofficial-")
    assert "This benchmark is unofficial" in capsys.readouterr().err
    assert "**Unofficial.**" in (built.folder / "README.md").read_text()
    header = (built.folder / "benchmark.json").read_text()
    assert json.loads(header)["official"] is False
    assert str(tmp_path) not in header
    evaluate("pixel-diff", built, tmp_path / "results")
    board = rank(tmp_path / "results", resamples=200)
    assert [(row["benchmark"], row["official"]) for row in board.rows()] == [(built.id, False)]
    assert "- Unofficial: " in board.markdown()


def test_a_training_manifest_that_is_not_beside_the_test_one_is_reported(small, caplog):
    small["manifest"].with_name(TRAIN).unlink()
    assert not build_official(**small).train.items
    assert f"There is no {TRAIN} beside" in caplog.text
    assert "The training split was left out" in (small["out"] / "README.md").read_text()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows[2:], "lacks 1 of the manifest's transitions, such as gui_odyssey/validation-base0/1"),
        (lambda rows: rows + rows, "has two rows for"),
        (lambda rows: [row | {"shard": "../a.tar"} for row in rows], "item h0: shard outside the data set's folder"),
        (lambda rows: [row | {"action_type": 40} for row in rows], "item h0: unknown action type 40"),
        (lambda rows: [row | {"off_t": 10**9} for row in rows], "past the end of its shard"),
        (lambda rows: [row | {"shard": "gone.tar"} for row in rows], r"gone\.tar, byte \d+: missing screenshot"),
    ],
)
def test_an_item_that_cannot_be_read_stops_the_build(small, edit, message):
    rows = pq.read_table(next(small["data"].rglob("gui_odyssey_validation.parquet"))).to_pylist()
    write_index(small["data"], edit(rows), "gui_odyssey", "validation")
    with pytest.raises(RswtError, match=message):
        build_official(**small)
    assert not small["out"].exists()


def test_a_copy_needs_exactly_one_whole_index_of_each_name(small):
    index = next(small["data"].rglob("gui_odyssey_train.parquet"))
    second = shutil.copyfile(index, small["data"] / "index" / index.name)
    with pytest.raises(RswtError, match="has both"):
        build_official(**small)
    index.unlink()
    second.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(RswtError, match="is not a whole index"):
        build_official(**small)
    second.unlink()
    with pytest.raises(RswtError, match=r"has no gui_odyssey_train\.parquet"):
        build_official(**small)
    assert build_official(**small, train=False).test.items


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--official", "episodes"], "takes no SOURCE"),
        (["--official", "--seed", "0"], "--seed does not go with --official"),
        (["--official", "--split-by", "app"], "--split-by does not go with --official"),
        (["--manifest", "m.jsonl"], "--manifest is for --official"),
        (["--data", "folder"], "--data is for --official"),
    ],
)
def test_flags_that_make_no_sense_together_are_a_usage_error(flags, message, tmp_path, capsys):
    # Were the flags let through, an output that is a file would stop the build before any download.
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="2"):
        main([*flags, "--out", str(tmp_path / "file")])
    assert message in capsys.readouterr().err
