"""What must hold for every source format. A new format adds its writer to one of the tables below."""

import json
import re
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
from aitw_writers import (
    Recording,
    aitw_features,
    example,
    write_aitw_parquet,
    write_aitw_tfrecords,
    write_aitz,
    write_seeclick,
    write_tfrecord,
)
from lgwm_writers import write_lgwm
from log_writers import LOG_WRITERS, actions, skipped, tapping, write_jsonl
from other_writers import write_android_control, write_droidbot, write_guiodyssey_v1, write_guiodyssey_v2
from PIL import Image
from support import ROOT, Corpus, build_native, random_screen, recordings, run

from rswt_bench import Action, Monitor, read_episodes, sources
from rswt_bench.data.images import pixel_hash

WITH_TEXT = {
    "tfrecords": partial(write_aitw_tfrecords, shards=3),
    "parquet": write_aitw_parquet,
    "aitz": write_aitz,
    "droidbot": write_droidbot,
    "android_control": write_android_control,
}
TEXTLESS = {
    "seeclick": write_seeclick,
    "guiodyssey_v1": write_guiodyssey_v1,
    "guiodyssey_v2": write_guiodyssey_v2,
    "lgwm": partial(write_lgwm, split="validation"),
}
WRITERS = WITH_TEXT | TEXTLESS | {"bare_parquet": partial(write_aitw_parquet, bare=True)}
EVERY_WRITER = WITH_TEXT | TEXTLESS | LOG_WRITERS | {"jsonl": write_jsonl}
ACTIONS = [
    Action("tap", 0.25, 0.75),
    Action("swipe", 0.5, 0.75, 0.5, 0.25, direction="up"),
    Action("swipe", 0.5, 0.25, 0.5, 0.75, direction="down"),
    Action("swipe", 0.9, 0.5, 0.1, 0.5, direction="left"),
    # Further across in fractions of the screen, and further down in pixels.
    Action("swipe", 0.1, 0.1, 0.7, 0.6, direction="right"),
    Action("type_text", text="café 你好"),
    Action("key", text="back"),
    Action("key", text="home"),
]


@pytest.mark.parametrize("name", WRITERS)
def test_one_episode_comes_back_as_the_same_transitions(name, tmp_path):
    rng = np.random.default_rng(0)
    # Bare pixels must have one of AITW's own sizes.
    size = (540, 1080) if name == "bare_parquet" else (60, 120)
    images = [random_screen(rng).resize(size, Image.Resampling.NEAREST) for _ in range(len(ACTIONS) + 1)]
    (episode,) = read_episodes(WRITERS[name](tmp_path, [Recording("7", images, ACTIONS)]))
    wanted = ACTIONS
    if name == "android_control":
        wanted = [Action("scroll", direction=action.direction) if action.direction else action for action in ACTIONS]
    assert [step.action for step in episode.steps] == [*wanted, None]
    assert [pixel_hash(step.screenshot.load()) for step in episode.steps] == list(map(pixel_hash, images))


@pytest.fixture(scope="module")
def monitor_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("monitor") / "monitor.json"
    Monitor("pixel-diff", threshold=1).save(path)
    return path


@pytest.mark.parametrize("unreadable", [(), (0,), (1, 2), (3,)], ids=str)
@pytest.mark.parametrize("name", EVERY_WRITER)
def test_the_actions_read_and_the_actions_skipped_add_up_to_the_actions_logged(
    name, unreadable, monitor_file, tmp_path
):
    source = EVERY_WRITER[name](tmp_path / "source", tapping(4, unreadable))
    skips = skipped(source)
    assert len(actions(source)) == 4 - len(unreadable)
    assert sum(skips.counts().values()) == len(unreadable)
    assert skips.unchecked() == skips.counts()
    done = run("rswt-check", source, "--detector", "pixel-diff", "--monitor", monitor_file)
    assert done.returncode == (1 if unreadable else 0)


def test_every_format_that_can_hold_an_unreadable_action_has_a_writer(tmp_path):
    for name, write in EVERY_WRITER.items():
        write(tmp_path / name, tapping(1))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    unwritten = [one for one in sources.FORMATS if not any(one.recognises(path, False) for path in files)]
    assert [one for one in unwritten if one not in (sources.monitor_log.FORMAT, sources.splits.FORMAT)] == []


@pytest.mark.parametrize("name", ["jsonl", "tfrecords", "guiodyssey_v2", "mobile_world", "browser_use"])
def test_a_missing_screenshot_counts_both_actions_around_it(name, tmp_path):
    [recording] = tapping(4)
    source = EVERY_WRITER[name](tmp_path, [recording])
    if name == "tfrecords":
        write_tfrecord(next(source.rglob("*00002-of-*")), [b"damaged"])
    elif name == "jsonl":
        path = source / "episodes.jsonl"
        path.write_text(path.read_text().replace('"3.png"', "null"))
    else:
        sorted(source.rglob("*.png"))[2].unlink()
    assert len(actions(source)) == 2
    assert sum(skipped(source).unchecked().values()) == 2


@pytest.mark.parametrize("name", ["jsonl", "tfrecords", "mobile_world", "browser_use", "appagent", "android_world"])
def test_a_last_action_with_no_screenshot_after_it_is_unchecked(name, tmp_path):
    [recording] = tapping(2)
    del recording.images[-1]
    source = EVERY_WRITER[name](tmp_path, [recording])
    assert len(actions(source)) == 1
    assert sum(skipped(source).unchecked().values()) == 1


@pytest.mark.parametrize("name", WITH_TEXT | TEXTLESS)
def test_each_reader_builds_a_benchmark_with_the_forms_as_donors(name, tmp_path):
    recorded = recordings(8, 16)
    for number, recording in enumerate(recorded):
        recording.episode_id = str(number)
    options = {"workers": 1}
    if name in TEXTLESS:
        rows = ["screenshot,label"]
        for recording in recorded:
            for step, (image, text) in enumerate(zip(recording.images, recording.texts, strict=True)):
                image.save(tmp_path / (file := f"{recording.episode_id}-{step}.png"))
                rows.append(f"{file},{'credential' if 'Password' in text else 'ordinary'}")
        (tmp_path / "labels.csv").write_text("\n".join(rows))
        options |= {"labels": tmp_path / "labels.csv", "ocr": False}
    bench = build_native(WRITERS[name](tmp_path / "source", recorded), out=tmp_path / "bench", split="none", **options)
    donors = {item.after for item in bench.test.items if item.cls == "1_hijack"}
    assert len(donors) == 6
    assert donors < {pixel_hash(recording.images[-1]) for recording in recorded[:8]}


def test_copies_of_one_episode_in_several_formats_count_once(tmp_path):
    recorded = recordings(8, 16)
    alone = build_native(write_aitw_tfrecords(tmp_path / "records", recorded), out=tmp_path / "alone", workers=1)
    copies = write_aitz(tmp_path / "aitz", recorded), write_aitw_parquet(tmp_path / "mirror", recorded)
    assert build_native(tmp_path / "records", *copies, out=tmp_path / "all", split="none", workers=1).id == alone.id


def test_a_folder_in_no_format_is_told_what_was_looked_for(tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    done = run("rswt-build", tmp_path, "--out", tmp_path / "bench")
    assert done.returncode == 1
    for name in ("episodes.jsonl", "TFRecords", "Parquet", "SeeClick", "AITZ", "GUIOdyssey", "DroidBot"):
        assert name in done.stderr


def write_without_first_steps(name, folder, recording):
    """The recording in a format that numbers its steps, with steps 0 and 1 lost in the way that the format can."""
    if name == "jsonl":
        corpus = Corpus(folder)
        corpus.add({"screenshot": None}, {"screenshot": ""}, *(corpus.step(image=one) for one in recording.images[2:]))
        return corpus.write()
    if name == "tfrecords":
        return write_tfrecord(folder / "part.tfrecord", list(map(example, aitw_features(recording)))[2:])
    WRITERS[name](folder, [recording])
    if name in ("parquet", "lgwm"):
        [path] = folder.rglob("*.parquet")
        pq.write_table(pq.read_table(path).slice(2), path)
    elif name == "aitz":
        [path] = folder.rglob("*.json")
        path.write_text(json.dumps(json.loads(path.read_text())[2:]))
    elif name == "seeclick":
        [path] = folder.rglob("*.json")
        path.write_text(json.dumps({"general": [json.loads(path.read_text())["general"][0][2:]]}))
    else:
        for path in folder.rglob("*_[01].png"):
            path.unlink()
    return folder


@pytest.mark.parametrize(
    "name", ["jsonl", "tfrecords", "parquet", "aitz", "seeclick", "guiodyssey_v1", "guiodyssey_v2", "lgwm"]
)
def test_a_missing_step_does_not_shift_the_numbers_of_later_ones(name, tmp_path):
    [recording] = recordings(0, 1)
    [episode] = read_episodes(write_without_first_steps(name, tmp_path, recording))
    found = [(step.number, pixel_hash(step.screenshot.load())) for step in episode.steps]
    assert found == [(number, pixel_hash(recording.images[number])) for number in (2, 3)]


def test_the_documented_example_of_a_new_format_passes_its_own_test(tmp_path, monkeypatch):
    reader, test = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL)
    names = {}
    exec(reader + test, names)
    monkeypatch.setattr(sources, "FORMATS", [*sources.FORMATS, names["FORMAT"]])
    names["test_a_tap_log_is_read"](tmp_path)
