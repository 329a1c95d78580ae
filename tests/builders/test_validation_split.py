"""Building a validation split from the apps that a split file lists for it."""

import json
import shutil
from dataclasses import replace

import pytest
from support import SIGN_IN, Corpus, quick_build

from rswt_bench import RswtError, open_benchmark
from rswt_bench.benchmark.storage import screen_names, write_items
from rswt_bench.builders import audit
from rswt_bench.builders.selection import BUILT_IN


def apps(split):
    return {int(item.base_app.removeprefix("app")) for item in split.items}


def rebuilt(bench, out, **options):
    return quick_build(bench.folder.parent / "episodes", out=out, **{"recipe": "forks"} | options)


def broken(bench):
    invariants = audit(bench, probes=False).to_dict()["invariants"]
    return {name for name, finding in invariants.items() if finding["status"] == "broken"}


def test_each_split_has_the_apps_that_are_listed_for_it(split_bench):
    found = [apps(split) for split in (split_bench.test, split_bench.validation, split_bench.train)]
    assert found == [set(range(7)), {7, 8, 9, 10}, {11, 12}]


def test_the_header_counts_the_validation_split(split_bench):
    header = json.loads((split_bench.folder / "benchmark.json").read_text())
    assert header["forks"]["validation"]["quartets"] == 12
    assert sum(header["counts"]["validation"].values()) == 48


def test_datasets_loads_all_three_splits(split_bench, tmp_path):
    datasets = pytest.importorskip("datasets")
    loaded = datasets.load_dataset(str(split_bench.folder), cache_dir=str(tmp_path))
    assert loaded.num_rows == {"test": 84, "validation": 48, "train": 24}


@pytest.mark.parametrize("options", [{"train": False}, {"pairs": 14}, {"crossed": True}])
def test_the_other_splits_options_leave_validation_as_it_is(split_bench, tmp_path, options):
    assert rebuilt(split_bench, tmp_path / "bench", **options).validation.items == split_bench.validation.items


def test_a_recipe_that_gives_no_size_for_validation_builds_it_too(split_bench, tmp_path):
    lines = BUILT_IN["forks"].read_text().splitlines()
    (tmp_path / "mine.toml").write_text("\n".join(line for line in lines if "validation" not in line))
    assert rebuilt(split_bench, tmp_path / "bench", recipe=tmp_path / "mine.toml").id == split_bench.id


def test_a_build_without_validation_removes_the_folder_of_one_with_it(split_bench, tmp_path):
    folder = shutil.copytree(split_bench.folder, tmp_path / "bench")
    rebuilt(split_bench, folder, split="none")
    assert not (folder / "validation").exists()


def test_a_screen_that_several_apps_show_is_in_one_split_only(corpus, tmp_path):
    in_test, in_validation = corpus.step("Help", action=None), corpus.step("About", action=None)
    for app, common in [(0, in_test), (1, in_test), (1, in_validation), (2, in_validation)]:
        corpus.fork(f"app{app}").fork(f"app{app}")
        corpus.episodes[-1]["steps"][1] = common | {"app": f"app{app}"}
    corpus.split_by_app(test=[0], validation=[1], train=[2])
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")
    splits = (bench.test, bench.validation, bench.train)
    assert [len(split.items) // 4 for split in splits] == [2, 3, 1]
    names = [name for split in splits for name in screen_names(split.items)]
    assert len(names) == len(set(names))


def test_an_app_that_another_source_gives_to_the_test_split_leaves_validation(corpus, tmp_path):
    corpus.fill_forks(apps=4).split_by_app(test=[0], validation=[1, 2], train=[3])
    other = Corpus(tmp_path / "other", seed=1).fork("app1")
    for episode in other.episodes:
        episode |= {"source": "other", "episode_id": f"other-{episode['episode_id']}"}
    bench = quick_build(corpus.write(), other.write(), out=tmp_path / "bench", recipe="forks", train=False)
    assert apps(bench.validation) == {2}


def test_validation_apps_without_a_fork_are_reported(corpus, tmp_path, caplog):
    corpus.fill_forks(apps=2).fork("app2", texts=[None]).split_by_app(test=[0], validation=[2], train=[1])
    quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")
    assert "There is no validation split" in caplog.text


def test_a_benchmark_of_pairs_uses_no_validation_app(corpus, tmp_path, caplog):
    corpus.fill(sign_ins=12, plain=24, apps=3).split_by_app(test=[0], validation=[1], train=[2])
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="paper-native")
    used = {app for item in bench.test.items + bench.train.items for app in (item.base_app, item.outcome_app)}
    assert used == {"app0", "app2"}
    assert "validation episode, which only forks can use: 12" in caplog.text


def test_an_app_is_listed_whatever_its_letter_case_and_the_spaces_around_it(corpus, tmp_path):
    corpus.fill_forks(apps=2).split_by_app(test=[0], validation=[1], train=[])
    path = corpus.folder / "split-by-app.json"
    path.write_text(path.read_text().replace("app1", " App1"))
    assert apps(quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks").validation) == {1}


def test_an_app_that_is_listed_for_validation_and_another_side_is_refused(corpus, tmp_path):
    corpus.fork("app0", texts=(None, SIGN_IN)).split_by_app(test=[0], validation=[1], train=[1])
    with pytest.raises(RswtError, match="'app1' on both sides, train and validation"):
        quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")


def test_a_benchmark_that_lost_its_validation_split_is_refused(split_bench, tmp_path):
    folder = shutil.copytree(split_bench.folder, tmp_path / "bench", ignore=shutil.ignore_patterns("validation"))
    with pytest.raises(RswtError, match="no longer match the id"):
        open_benchmark(folder)


def test_the_audit_finds_a_changed_validation_screen(split_bench, tmp_path):
    bench = open_benchmark(shutil.copytree(split_bench.folder, tmp_path / "bench"))
    first, second, *_ = map(bench.validation.screen_path, screen_names(bench.validation.items))
    shutil.copyfile(first, second)
    assert broken(bench) == {"files"}


@pytest.mark.parametrize("other", ["test", "train"])
@pytest.mark.parametrize(
    ("field", "expected"), [("base_app", {"validation-apps"}), ("after", {"split-screens", "fork-quartets"})]
)
def test_the_audit_finds_what_validation_shares_with_another_split(split_bench, tmp_path, other, field, expected):
    folder = shutil.copytree(split_bench.folder, tmp_path / "bench")
    first, *rest = split_bench.validation.items
    shared = getattr(getattr(split_bench, other).items[0], field)
    write_items([replace(first, **{field: shared}), *rest], folder / "validation" / "metadata.parquet")
    assert broken(folder) >= expected
