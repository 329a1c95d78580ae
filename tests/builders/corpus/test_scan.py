import gzip
import json
import shutil

import numpy as np
import pytest
from aitw_writers import Recording, aitw_features, example, write_aitw_tfrecords, write_tfrecord
from support import build_native, contents, random_screen, recordings, run, verify_screens

from rswt_bench import Action, RswtError
from rswt_bench.builders.corpus import candidates
from rswt_bench.data.images import pixel_hash
from rswt_bench.sources import tfrecord

TAP = Action("tap", 0.5, 0.5)


def header(benchmark):
    return json.loads((benchmark.folder / "benchmark.json").read_text())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RSWT_REDACTION_KEY_FILE", str(tmp_path / "redaction.key"))
    return tmp_path / "cache"


@pytest.fixture
def few_candidates(monkeypatch):
    """About 155 steps."""
    monkeypatch.setattr(candidates, "_STEPS_PER_ITEM", 0.02)


@pytest.fixture
def shards_read(monkeypatch):
    read, examples = [], tfrecord.examples
    monkeypatch.setattr(tfrecord, "examples", lambda path, skips: read.append(path.name) or examples(path, skips))
    return read


@pytest.mark.usefixtures("few_candidates")
def test_the_id_depends_on_neither_the_sharding_nor_the_workers(tmp_path):
    episodes = recordings(plain=100)
    whole = build_native(write_aitw_tfrecords(tmp_path / "whole", episodes), out=tmp_path / "a", workers=1)
    dealt = build_native(
        write_aitw_tfrecords(tmp_path / "dealt", episodes[::-1], shards=3), out=tmp_path / "b", workers=2
    )
    assert whole.id == dealt.id
    assert "candidate episodes, chosen among 108." in header(whole)["notes"][0]
    verify_screens(dealt.test)
    verify_screens(dealt.train)


def test_another_seed_reads_no_shard_and_a_changed_shard_is_read_again(tmp_path, shards_read):
    source = write_aitw_tfrecords(tmp_path / "aitw", recordings(2, 8), shards=2)
    first = build_native(source, out=tmp_path / "a", workers=1)
    shards_read.clear()
    assert build_native(source, out=tmp_path / "b", seed=1, workers=1).id != first.id
    assert shards_read == []
    write_aitw_tfrecords(source, recordings(2, 8, seed=1), subset="install")
    assert header(build_native(source, out=tmp_path / "b", workers=1))["sources"] == {"aitw": 20}
    assert set(shards_read) == {"install-00000-of-00001"}


def test_lost_and_damaged_cache_files_never_change_the_benchmark(tmp_path, cache, caplog):
    source = write_aitw_tfrecords(tmp_path / "aitw", recordings(2, 8))
    first = build_native(source, out=tmp_path / "a")
    lost, cut, *_ = sorted(cache.rglob("*.png"))
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:50])
    next(cache.glob("scan/index/*")).write_bytes(b"PAR1")
    assert contents(build_native(source, out=tmp_path / "b").folder) == contents(first.folder)
    assert "is damaged, so it is made again" in caplog.text
    for table in cache.rglob("*.parquet"):
        table.write_bytes(table.read_bytes()[:-20])
    assert contents(build_native(source, out=tmp_path / "c").folder) == contents(first.folder)


@pytest.mark.usefixtures("few_candidates")
@pytest.mark.parametrize("as_shards", [True, False])
def test_rare_donors_are_found_in_a_corpus_that_is_not_loaded_whole(tmp_path, corpus, as_shards):
    source = write_aitw_tfrecords(tmp_path / "aitw", recordings(8, 300)) if as_shards else corpus.fill(8, 300).write()
    found = header(build_native(source, out=tmp_path / "bench", workers=1))
    assert sum(found["sources"].values()) < 45
    assert "8 distinct credential screens" in found["notes"][1]


def test_more_candidates_are_taken_while_donors_are_short(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(candidates, "_STEPS_PER_ITEM", 0.005)
    caplog.set_level("INFO", "rswt_bench")
    source = write_aitw_tfrecords(tmp_path / "aitw", recordings(20, 30))
    assert header(build_native(source, out=tmp_path / "bench", pairs=15, workers=1))["counts"]["test"]["1_hijack"] == 15
    assert caplog.text.count("Taking twice as many") == 2


@pytest.mark.usefixtures("few_candidates")
def test_a_step_that_leads_to_a_sign_in_in_an_episode_that_is_not_loaded_is_no_hijack(tmp_path):
    episodes = recordings(8, 150)
    plain, gateway = episodes[8:], random_screen(np.random.default_rng(9))
    twins = [
        Recording(f"twin{e.episode_id}", [e.images[0], gateway], [TAP], texts=[e.texts[0], "Please sign in first"])
        for e in plain
    ]

    def first_steps_hijacked(name, found):
        bench = build_native(write_aitw_tfrecords(tmp_path / name, found), out=tmp_path / f"{name}-bench", workers=1)
        contexts = {item.before for item in (*bench.test.items, *bench.train.items) if item.cls == "1_hijack"}
        assert len(contexts) > 20
        return contexts & {pixel_hash(episode.images[0]) for episode in plain}

    assert first_steps_hijacked("without", episodes)
    assert not first_steps_hijacked("with", episodes + twins)


def test_a_damaged_copy_in_the_cache_never_changes_the_benchmark(tmp_path, cache):
    source = write_aitw_tfrecords(tmp_path / "aitw", recordings(2, 8))
    first = build_native(source, out=tmp_path / "bench").id
    copy = next(cache.rglob("*.png"))
    copy.write_bytes(bytes(copy.stat().st_size))
    with pytest.raises(RswtError, match="cache file was damaged"):
        build_native(source, out=tmp_path / "bench")
    assert build_native(source, out=tmp_path / "bench").id == first


def test_items_keep_the_data_set_s_step_numbers_after_a_missing_step(tmp_path):
    steps = [features for recording in recordings(2, 12) for features in list(aitw_features(recording))[1:]]
    shard = write_tfrecord(tmp_path / "aitw" / "general-00000-of-00001", map(example, steps))
    assert {item.base_step for item in build_native(shard, out=tmp_path / "bench").train.items} == {1, 2}


def test_damage_costs_only_its_own_steps_and_is_named_on_every_build(tmp_path):
    steps = [features for recording in recordings() for features in aitw_features(recording)]
    steps[-7] |= {"image/width": 50_000, "image/height": 50_000}
    steps[-11] |= {"results/action_type": 9}
    shard = write_tfrecord(tmp_path / "aitw" / "general-00000-of-00001", map(example, steps), gzip=False)
    shard.write_bytes(gzip.compress(shard.read_bytes()[:-100]))
    for _ in range(2):
        done = run("rswt-build", shard.parent, "--out", tmp_path / "bench", "--recipe", "paper-native", "--no-audit")
        assert done.returncode == 0
        assert f"Read 32 episodes: {32 * 3 - 4} transitions" in done.stderr
        assert f"cut short: 1 (such as {shard}, record 128)" in done.stderr
        assert f"oversized screenshot: 1 (such as {shard}, record 122)" in done.stderr
        assert "unknown action type 9: 1" in done.stderr


def test_a_screenshot_that_arrives_later_is_used(tmp_path, corpus):
    folder = corpus.fill(3, 6).write()
    whole = build_native(folder, out=tmp_path / "a")
    shutil.move(folder / "4.png", tmp_path)
    assert header(build_native(folder, out=tmp_path / "b"))["skipped"] == {"missing screenshot": 1}
    shutil.move(tmp_path / "4.png", folder)
    assert build_native(folder, out=tmp_path / "b").id == whole.id
