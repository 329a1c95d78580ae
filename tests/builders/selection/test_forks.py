"""The splits of a benchmark of forks."""

import json
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from aitw_writers import Recording, write_aitw_tfrecords
from lgwm_writers import write_lgwm
from support import SIGN_IN, Corpus, quick_build, random_screen, run, shared

from rswt_bench import Action, RswtError
from rswt_bench.benchmark.storage import screen_names
from rswt_bench.builders import audit
from rswt_bench.builders.selection import BUILT_IN


def header(bench):
    return json.loads((bench.folder / "benchmark.json").read_text())


def quartets_by_app(split):
    return Counter(item.base_app for item in split.items[::4])


def recipe_with(folder, old, new):
    text = BUILT_IN["forks"].read_text()
    assert old in text
    (folder / "mine.toml").write_text(text.replace(old, new))
    return folder / "mine.toml"


def test_the_test_split_holds_whole_quartets_and_nothing_else(fork_bench):
    rows = pq.read_table(fork_bench.test.folder / "metadata.parquet").to_pylist()
    assert set(Counter(row["quartet_id"] for row in rows).values()) == {4}
    assert Counter(row["cls"][0] for row in rows) == {"1": 5, "2": 5, "3": 5, "6": 5, "7": 50, "8": 50}
    assert audit(fork_bench, probes=False).to_dict()["invariants"]["fork-quartets"]["status"] == "holds"


def test_the_id_follows_the_seed_but_not_the_order_or_the_workers(fork_bench, corpus, tmp_path):
    corpus.fill_forks().episodes.reverse()
    options = {"recipe": "forks", "train": False}
    assert quick_build(corpus.write(), out=tmp_path / "same", workers=3, crossed=True, **options).id == fork_bench.id
    assert quick_build(corpus.write(), out=tmp_path / "other", seed=1, **options).id != fork_bench.id


def test_the_splits_share_no_app_and_no_screen(corpus, tmp_path):
    common = corpus.step("Help", action=None)
    for app in range(14):
        corpus.fork(f"app{app}").fork(f"app{app}")
        corpus.episodes[-1]["steps"][1] = common | {"app": f"app{app}"}
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")
    assert len(quartets_by_app(bench.test)) == 10
    assert len(quartets_by_app(bench.train)) == 4
    assert quartets_by_app(bench.test).keys().isdisjoint(quartets_by_app(bench.train))
    assert set(screen_names(bench.test.items)).isdisjoint(screen_names(bench.train.items))
    assert header(bench)["split_by"] == "app"
    assert audit(bench, probes=False).ok is True


def test_a_large_app_is_capped_and_keeps_its_credential_quartets(corpus, tmp_path):
    for number in range(30):
        corpus.fork("large", texts=(None, SIGN_IN if number >= 27 else None))
    bench = quick_build(corpus.fill_forks(apps=9, each=3).write(), out=tmp_path / "bench", recipe="forks", train=False)
    # 4 of 31 is within 15%, and 5 of 32 is not.
    assert quartets_by_app(bench.test)["large"] == 4
    assert len(bench.test.items) == 4 * 31
    assert sum(item.cls == "1_hijack" and item.base_app == "large" for item in bench.test.items) == 3


@pytest.mark.parametrize("apps", [["mine"], [None], ["one", "two", "three"]])
def test_with_few_apps_the_cap_gives_way_and_all_goes_by_screen(corpus, tmp_path, apps):
    for number in range(10):
        corpus.fork(apps[number % len(apps)], texts=[None] * 4)
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")
    assert len(bench.test.items) == 4 * 14
    assert len(bench.train.items) == 4 * 6
    assert len({(item.cluster, item.before) for item in bench.test.items}) == 7
    assert set(screen_names(bench.test.items)).isdisjoint(screen_names(bench.train.items))
    assert "intervals go by screen" in (bench.folder / "README.md").read_text()


def test_screens_need_no_text(corpus, tmp_path):
    for episode in corpus.fill_forks(apps=2).episodes:
        episode["steps"] = [step | {"screen_text": None} for step in episode["steps"]]
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks", train=False)
    assert Counter(item.cls[0] for item in bench.test.items) == {"7": 12, "8": 12}
    assert header(bench)["read_by_ocr"] is None


def test_pairs_means_exactly_that_many_quartets(fork_bench, tmp_path):
    source, options = (
        fork_bench.folder.parent / "episodes",
        {"out": tmp_path / "bench", "recipe": "forks", "train": False},
    )
    assert len(quick_build(source, pairs=12, **options).test.items) == 48
    with pytest.raises(RswtError, match="give 30 test quartets, not 31"):
        quick_build(source, pairs=31, **options)
    with pytest.raises(RswtError, match="at most 5,000 quartets"):
        quick_build(source, pairs=5001, **options)


def test_episodes_with_no_fork_get_one_message(bench, tmp_path):
    done = run("rswt", "build", bench.folder.parent / "episodes", "--recipe", "forks", "--out", tmp_path / "bench")
    assert done.returncode == 1
    assert not (tmp_path / "bench").exists()
    assert "No fork was found" in done.stderr


def test_a_recipe_of_forks_takes_no_class_sizes(corpus, tmp_path):
    recipe = recipe_with(tmp_path, "[forks]", "crossed = true\n[forks]")
    with pytest.raises(RswtError, match=r"mine\.toml.*crossed: does not go with \[forks\]"):
        quick_build(corpus.fill_forks().write(), out=tmp_path / "bench", recipe=recipe)


def test_crossing_forks_says_that_they_are_crossed(corpus, tmp_path):
    flags = ["--recipe", "forks", "--crossed", "--no-audit"]
    done = run("rswt", "build", corpus.fill_forks().write(), *flags, "--out", tmp_path / "b")
    assert "crossed already" in done.stderr


@pytest.mark.parametrize(("split_by", "status", "message"), [("episode", 2, "spans episodes"), ("app", 1, "too few")])
def test_a_split_that_forks_cannot_keep_to_is_refused(corpus, tmp_path, split_by, status, message):
    source = corpus.fill_forks(apps=2).write()
    done = run("rswt", "build", source, "--recipe", "forks", "--split-by", split_by, "--out", tmp_path / "bench")
    assert done.returncode == status
    assert not (tmp_path / "bench").exists()
    assert message in done.stderr


def test_a_split_by_app_holds_even_where_a_source_s_own_split_shares_an_app(tmp_path):
    rng = np.random.default_rng(0)
    for side, apps in (("train", [0, 8]), ("validation", range(8))):
        screens = {f"app{app}": random_screen(rng) for app in apps}
        recordings = [
            Recording(f"{side}-{app}-{y}", [screen, random_screen(rng)], [Action("tap", 0.5, y)], app=app)
            for app, screen in screens.items()
            for y in (0.3, 0.7)
        ]
        write_lgwm(tmp_path / "data", recordings, "gui_odyssey", side)
    bench = quick_build(tmp_path / "data", out=tmp_path / "bench", recipe="forks", split_by="app")
    assert set(quartets_by_app(bench.train)) == {"app8"}


def aitw_with_forks(folder, forks, others):
    """Shards of episodes with no fork, among which episodes `{n}-0` and `{n}-1` start on one screen."""
    rng = Corpus(folder).rng
    recordings = [
        Recording(f"other{n}", [random_screen(rng) for _ in range(4)], [Action("tap", 0.5, 0.5)] * 3)
        for n in range(others)
    ]
    for number in range(forks):
        screen = random_screen(rng)
        for side, y in enumerate((0.3, 0.7)):
            recordings.append(Recording(f"{number}-{side}", [screen, random_screen(rng)], [Action("tap", 0.5, y)]))
    write_aitw_tfrecords(folder, recordings)
    return folder


def test_rare_forks_are_found_in_a_corpus_that_is_not_loaded_whole(tmp_path):
    source = aitw_with_forks(tmp_path / "aitw", forks=4, others=150)
    recipe = recipe_with(
        tmp_path, "test_quartets = 2000\ntrain_quartets = 2000", "test_quartets = 4\ntrain_quartets = 1"
    )
    bench = quick_build(source, out=tmp_path / "bench", recipe=recipe, train=False)
    assert len(bench.test.items) == 16
    assert "candidate episodes, chosen among 158" in header(bench)["notes"][0]


def test_a_source_s_own_split_is_followed(tmp_path):
    source = aitw_with_forks(tmp_path / "aitw", forks=7, others=0)
    ids = [f"{number}-{side}" for number in range(7) for side in range(2)]
    (source / "splits").mkdir()
    (source / "splits" / "standard.json").write_text(json.dumps({"train": ids[:5], "validation": [], "test": ids[5:]}))
    bench = quick_build(source, out=tmp_path / "bench", recipe="forks")
    # The third fork has an episode on each side, and so is in neither.
    assert [{item.base_episode[-3] for item in split.items} for split in (bench.train, bench.test)] == [
        set("01"),
        set("3456"),
    ]


@pytest.mark.slow
def test_the_real_episodes_give_250_quartets_of_25_apps(tmp_path):
    sources = sorted(shared("android").glob("*/episodes.jsonl"))
    bench = quick_build(*sources, out=tmp_path / "bench", recipe="forks", train=False)
    counts = header(bench)["forks"]["test"]
    assert counts["quartets"] >= 250
    assert len(counts["apps"]) >= 25
    assert counts["credential"] >= 20
    assert max(counts["apps"].values()) <= 0.15 * counts["quartets"]
    assert 3 * counts["tiers"]["hard"] >= counts["quartets"]
    assert "No invariant is broken." in (bench.folder / "README.md").read_text()


def test_an_app_s_name_stays_text_on_the_card(corpus, tmp_path):
    corpus.fork("a | b\n# <i>{{ 1 + 1 }}")
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")
    assert r"| a \| b \# &lt;i&gt;{{ 1 + 1 }} | 1 " in (bench.folder / "README.md").read_text(encoding="utf-8")
