import json
import os
import random

import pyarrow.parquet as pq
import pytest
from aitw_writers import (
    aitw_features,
    example,
    framed,
    write_aitw_parquet,
    write_aitw_tfrecords,
    write_aitz,
    write_seeclick,
    write_tfrecord,
)
from lgwm_release import REPOSITORY, serving
from log_writers import skipped
from other_writers import write_android_control, write_guiodyssey_v2
from PIL import Image
from support import build_native, contents, quick_build, recordings, run, run_in_subprocess, shared

from rswt_bench import Action, RswtError, read_episodes
from rswt_bench.data.images import pixel_hash
from rswt_bench.sources import read_sources
from rswt_bench.sources.base import SplitList
from rswt_bench.utils.reporting import Skips

QUICKLY = "--no-audit", "--recipe", "paper-native"
SHARD = "general-00000-of-00001"


def transitions(*sources):
    return {
        (episode.episode_id, pixel_hash(step.screenshot.load()), pixel_hash(following.screenshot.load()))
        for episode in read_episodes(*sources)
        for step, following in zip(episode.steps, episode.steps[1:], strict=False)
        if step.action
    }


def recorded_transitions(recorded):
    return [
        (recording.episode_id, pixel_hash(recording.images[step]), pixel_hash(recording.images[step + 1]))
        for recording in recorded
        for step in range(len(recording.actions))
    ]


def records_of(recorded):
    return [example(features) for recording in recorded for features in aitw_features(recording)]


def split_lists(*sources):
    parts = (part for part in read_sources(sources, Skips()) if isinstance(part, SplitList))
    return {(part.source, part.name, part.side, *part.episode_ids) for part in parts}


def test_steps_may_come_in_any_order_across_shards_of_any_name(tmp_path):
    recorded = recordings(0, 5)
    records = records_of(recorded)
    random.Random(0).shuffle(records)
    write_tfrecord(tmp_path / "a.tfrecord", records[:9], gzip=False)
    write_tfrecord(tmp_path / "b" / "part", records[9:])
    assert transitions(tmp_path) == set(recorded_transitions(recorded))


def test_a_corrupt_record_costs_the_two_transitions_that_touch_it(tmp_path, caplog):
    recorded = recordings(0, 2)
    frames = [bytearray(framed(record)) for record in records_of(recorded)]
    frames[1][2000] ^= 1
    (tmp_path / SHARD).write_bytes(b"".join(frames))
    assert transitions(tmp_path) == set(recorded_transitions(recorded)[2:])
    assert f"corrupt record: 1 (such as {tmp_path / SHARD}, record 2)" in caplog.text


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.6, 0.99])
def test_a_shard_that_is_cut_short_gives_what_came_before_the_cut(tmp_path, caplog, share):
    recorded = recordings(0, 20)
    whole = write_tfrecord(tmp_path / SHARD, records_of(recorded)).read_bytes()
    (tmp_path / SHARD).write_bytes(whole[: int(share * len(whole))])
    found = transitions(tmp_path)
    assert found == set(recorded_transitions(recorded)[: len(found)])
    assert len(found) >= share * 60 - 6
    assert f"rest of a shard that is cut short: 1 (such as {tmp_path / SHARD}" in caplog.text


def test_an_unknown_action_or_an_image_bomb_costs_only_its_own_steps(tmp_path):
    steps = [features for recording in recordings() for features in aitw_features(recording)]
    steps[-2]["results/action_type"] = 9
    steps[-5] |= {"image/width": 10**5, "image/height": 10**5}
    write_tfrecord(tmp_path / "aitw" / SHARD, map(example, steps))
    done = run("rswt-build", tmp_path / "aitw", "--out", tmp_path / "bench", "--workers", 1, *QUICKLY)
    assert done.returncode == 0
    assert f"unknown action type 9: 1 (such as {tmp_path / 'aitw' / SHARD}, record 127)" in done.stderr
    assert f"oversized screenshot: 1 (such as {tmp_path / 'aitw' / SHARD}, record 124)" in done.stderr
    assert "94 transitions" in done.stderr


@pytest.mark.parametrize("name", ["image/width", "image/height", "image/channels"])
def test_a_record_s_size_is_never_guessed(tmp_path, name):
    features = next(aitw_features(recordings(0, 1)[0]))
    del features[name]
    write_tfrecord(tmp_path / SHARD, [example(features)])
    assert skipped(tmp_path).unchecked() == {"record that is not an AITW step": 1}


def test_a_mirror_that_lacks_a_column_of_points_gives_no_step(tmp_path):
    [path] = write_aitw_parquet(tmp_path, recordings(0, 1)).rglob("*.parquet")
    pq.write_table(pq.read_table(path).drop_columns("results_yx_lift"), path)
    assert list(skipped(tmp_path).unchecked()) == ["record that is not an AITW step"]


def test_real_steps_read_as_their_converted_copy(tmp_path):
    folder, records = shared("native/aitw"), []
    for step in json.loads((folder / "sample_raw.json").read_text()):
        pixels = Image.open(next(folder.rglob(f"{step['image/encoded'].rpartition('/')[2]}.png"))).convert("RGB")
        boxes = [value for box in step["image/ui_annotations_positions"] for value in box]
        # The sample's exporter spelled the action's code out.
        code = {"dual-point gesture": 4}[step["results/action_type"]]
        restored = {"image/encoded": pixels.tobytes(), "image/ui_annotations_positions": boxes}
        records.append(example(step | restored | {"results/action_type": code}))
    (episode,) = read_episodes(write_tfrecord(tmp_path / SHARD, records))
    (converted,) = read_episodes(shared("android/aitw"))
    for step, wanted in zip(episode.steps[:2], converted.steps, strict=False):
        assert step.action.to_dict() == pytest.approx(wanted.action.to_dict(), abs=1e-3)
    assert episode.steps[2].action is None


def test_a_half_downloaded_mirror_file_is_named_and_the_rest_is_read(tmp_path, caplog):
    recorded = recordings(0, 4)
    write_aitw_parquet(tmp_path, recorded[:2], split="test")
    cut = write_aitw_parquet(tmp_path, recorded[2:], split="train") / "standard" / "train-00000-of-00001.parquet"
    cut.write_bytes(cut.read_bytes()[:3000])
    assert transitions(tmp_path) == set(recorded_transitions(recorded[:2]))
    assert f"cut short or corrupt: 1 (such as {cut}" in caplog.text


@pytest.mark.parametrize("write", [write_aitw_parquet, write_aitz])
def test_a_redistribution_s_own_split_is_followed(write, tmp_path):
    held_out, training = recordings(6, 10, seed=1), recordings(6, 10, seed=2)
    write(tmp_path / "source", held_out, split="test")
    bench = build_native(write(tmp_path / "source", training, split="train"), out=tmp_path / "bench", workers=1)
    for split, prefix in ((bench.test, "1-"), (bench.train, "2-")):
        assert {name[:2] for item in split.items for name in (item.base_episode, item.outcome_episode)} == {prefix}


@pytest.mark.slow
def test_a_mirror_streamed_from_the_hub_gives_the_local_benchmark_and_is_fetched_once(tmp_path):
    mirror = write_aitw_parquet(tmp_path / "mirror", recordings(6, 10, seed=1), split="test")
    write_aitw_parquet(mirror, recordings(6, 10, seed=2), split="train")
    local = build_native(mirror, out=tmp_path / "local", workers=1)
    with serving(mirror) as hub:
        # The hub's client reads these when it is imported, so only a new process follows them.
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path / "hf")}
        arguments = "rswt-build", f"hf://{REPOSITORY}/standard", "--out", tmp_path / "streamed", *QUICKLY
        hub.fault = lambda request: request.server == "cdn" and "train" in request.path and (403, {})
        refused = run_in_subprocess(*arguments, "--workers", 1, env=env)
        assert refused.returncode == 1
        assert "HTTP 403" in refused.stderr
        assert "secret" not in refused.stderr
        hub.fault = lambda request: None
        assert run_in_subprocess(*arguments, env=env).returncode == 0
        assert contents(tmp_path / "streamed") == contents(local.folder)
        hub.sent.clear()
        assert run_in_subprocess(*arguments, "--seed", 1, "--workers", 1, env=env).returncode == 0
        assert not [path for path, _ in hub.sent if "train" in path and "/api/" not in path]


def test_a_snapshot_in_the_hub_s_cache_is_read_through_its_links(tmp_path):
    recorded, home = recordings(0, 2), tmp_path / "datasets--owner--name"
    snapshot = write_guiodyssey_v2(home / "snapshots" / "abc", recorded)
    (home / "blobs").mkdir()
    for number, path in enumerate([path for path in snapshot.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(home / "blobs" / str(number)))
    assert transitions(snapshot) == set(recorded_transitions(recorded))


def test_seeclick_never_pairs_across_a_step_that_its_list_leaves_out(tmp_path):
    recorded = recordings(0, 1)
    path = write_seeclick(tmp_path, recorded, "val") / "aitw_data_val.json"
    subsets = json.loads(path.read_text())
    del subsets["general"][0][1]
    (tmp_path / "annotations").mkdir()
    path.rename(tmp_path / "annotations" / path.name).write_text(json.dumps(subsets))
    assert transitions(tmp_path) == set(recorded_transitions(recorded)[2:])
    assert split_lists(tmp_path) == {("aitw", "seeclick", "test", "0-0")}
    with pytest.raises(RswtError, match="has no screenshots"):
        transitions(tmp_path / "annotations")


def test_a_broken_aitz_episode_costs_only_itself(tmp_path, caplog):
    recorded = recordings(0, 2)
    broken = next(write_aitz(tmp_path, recorded).rglob("GENERAL-0-1.json"))
    broken.write_text(broken.read_text()[:20])
    assert transitions(tmp_path) == set(recorded_transitions(recorded[:1]))
    assert f"broken AITZ episode: 1 (such as {broken})" in caplog.text


def test_each_data_set_s_split_files_are_read(tmp_path):
    (recording,) = recordings(0, 1)
    recording.episode_id, recording.actions = "5", [Action("key", text="back")] * 3
    write_android_control(tmp_path, [recording])
    (tmp_path / "splits.json").write_text('{"train": [5], "validation": [6]}')
    (tmp_path / "device_split.json").write_text('{"test": ["0048230462316085.json"]}')
    (tmp_path / "unseen_verb.json").write_text('{"val": [18375519518960921438]}')
    assert split_lists(tmp_path) == {
        ("android_control", "standard", "train", "5"),
        ("android_control", "standard", "test", "6"),
        ("gui_odyssey", "device", "test", "0048230462316085"),
        ("aitw", "unseen_verb", "test", "18375519518960921438"),
    }


@pytest.mark.parametrize("text", ["", '{"train": ["1", "2', "{}", '{"tarin": []}', "<html>"])
def test_a_damaged_split_file_stops_the_build(tmp_path, text):
    (write_aitw_tfrecords(tmp_path, recordings(0, 1)) / "standard.json").write_text(text)
    with pytest.raises(RswtError, match=r"standard\.json"):
        quick_build(tmp_path, out=tmp_path / "bench")


def actions(source):
    return [[step.action for step in episode.steps] for episode in read_episodes(source)]


def aitz_step(number, code, touch=(-1, -1), lift=(-1, -1), text=""):
    return {
        "episode_id": "7",
        "step_id": number,
        "image_path": f"general/GENERAL-7/GENERAL-7_{number}.png",
        "result_action_type": code,
        "result_action_text": text,
        "result_touch_yx": json.dumps(touch),
        "result_lift_yx": json.dumps(lift),
    }


def test_aitz_steps_are_ordered_turned_to_x_y_and_never_joined_across_a_gap(tmp_path):
    steps = [
        aitz_step(1, 4, (0.8, 0.5), (0.2, 0.5)),
        aitz_step(0, 4, (0.9, 0.1), (0.91, 0.1)),
        aitz_step(2, 6),
        aitz_step(4, 3, text="shoes"),
        aitz_step(5, 5),
        aitz_step(6, 10),
    ]
    (tmp_path / "GENERAL-7.json").write_text(json.dumps(steps))
    swipe = Action("swipe", 0.5, 0.8, 0.5, 0.2, direction="up")
    typed, back = Action("type_text", text="shoes"), Action("key", text="back")
    assert actions(tmp_path) == [[Action("tap", 0.1, 0.9), swipe, None, typed, back, None]]


def test_real_aitz_files_give_screens_and_actions():
    episodes = list(read_episodes(shared("native/aitz")))
    assert episodes
    for episode in episodes:
        assert all(step.screenshot.load().height > 100 for step in episode.steps)
        assert episode.steps[0].action
        assert episode.steps[-1].action is None
