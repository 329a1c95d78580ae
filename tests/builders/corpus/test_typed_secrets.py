"""What is typed on a sign-in in a shard reaches neither the scan cache nor the benchmark."""

import gzip
import hashlib
import json
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from aitw_writers import write_aitw_tfrecords
from support import build_native, recordings

from rswt_bench import Action, RswtError
from rswt_bench.builders.corpus.candidates import SourceLoader
from rswt_bench.builders.corpus.workers import Workers
from rswt_bench.data.redaction import RedactionKey
from rswt_bench.utils.reporting import Skips

PIN = "4711"
UNKEYED = f"<redacted {hashlib.blake2b(PIN.encode(), digest_size=4).hexdigest()}>"


@pytest.fixture(autouse=True)
def key_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RSWT_REDACTION_KEY_FILE", str(tmp_path / "config" / "key"))
    return tmp_path / "config" / "key"


def shard(folder, typed_elsewhere):
    """The PIN is typed on each sign-in, and the other episodes begin by typing each of `typed_elsewhere` in turn."""
    episodes = recordings(3, 10)
    for episode in episodes[:3]:
        episode.images.append(episode.images[0].rotate(180))
        episode.texts.append("Welcome")
        episode.actions = [*episode.actions, Action("type_text", text=PIN)]
    for number, episode in enumerate(episodes[3:]):
        text = typed_elsewhere[number % len(typed_elsewhere)]
        episode.actions = [Action("type_text", text=text), *episode.actions[1:]]
    return write_aitw_tfrecords(folder / "aitw", episodes)


def stored_tables(folder):
    return repr([pq.read_table(path).to_pylist() for path in folder.rglob("*.parquet")])


def keyed_digests(folder):
    return set(re.findall(r"<redacted hmac:\w+>", stored_tables(folder / "cache")))


def typed_texts(bench):
    return {item.action.text for item in (*bench.test.items, *bench.train.items)}


def test_neither_a_secret_nor_a_hash_that_a_guess_could_match_is_stored(tmp_path, key_file):
    build_native(shard(tmp_path, ["shoes"]), out=tmp_path / "bench")
    stored = stored_tables(tmp_path)
    assert "shoes" in stored
    assert f'"{PIN}"' not in stored
    assert f"'{PIN}'" not in stored
    assert UNKEYED not in stored
    assert len(keyed_digests(tmp_path)) == 1
    assert key_file.stat().st_mode & 0o077 == 0
    assert repr(RedactionKey.load()) == "RedactionKey()"


def test_a_secret_is_hidden_wherever_else_it_was_typed_even_after_the_key_is_lost(tmp_path, key_file):
    source = shard(tmp_path, [PIN, "shoes"])
    first = build_native(source, out=tmp_path / "bench")
    assert typed_texts(first) == {None, "shoes", "<redacted>"}
    key_file.unlink()
    assert build_native(source, out=tmp_path / "bench").id == first.id
    assert len(keyed_digests(tmp_path)) == 2


def test_a_build_deletes_the_cached_tables_that_hold_unkeyed_hashes(tmp_path):
    unkeyed = tmp_path / "cache" / "scan" / "kept" / f"{'0' * 32}.parquet"
    unkeyed.parent.mkdir(parents=True)
    pq.write_table(pa.table({"action": [json.dumps({"action_type": "type_text", "text": UNKEYED})]}), unkeyed)
    build_native(shard(tmp_path, ["shoes"]), out=tmp_path / "bench")
    assert UNKEYED not in stored_tables(tmp_path / "cache")


def test_a_key_file_that_is_something_else_or_cannot_be_made_gets_one_message(key_file, monkeypatch):
    key_file.parent.mkdir()
    key_file.write_text("my notes")
    with pytest.raises(RswtError, match="is not a redaction key"):
        RedactionKey.load()
    assert key_file.read_text() == "my notes"
    monkeypatch.setenv("RSWT_REDACTION_KEY_FILE", str(key_file / "key"))
    with pytest.raises(RswtError, match=r"cannot hold the redaction key.*RSWT_REDACTION_KEY_FILE"):
        RedactionKey.load()


def test_text_typed_on_a_textless_screen_waits_for_the_screening(tmp_path):
    [episode] = recordings(0, 1)
    episode.texts, episode.actions = [None] * 4, [Action("type_text", text="shoes")] * 3
    loader = SourceLoader([write_aitw_tfrecords(tmp_path / "aitw", [episode])], (), True, Workers(1), Skips())
    assert next(loader.candidates(10, lambda _, among: among.nonzero()[0])).episodes[0].steps[0].action.text == "shoes"


def test_the_copy_of_a_target_s_name_lacks_what_was_typed(tmp_path):
    box = SimpleNamespace(x_min=0, x_max=20, y_min=0, y_max=20)
    suggestion = SimpleNamespace(text=f"Use {PIN}", bbox_pixels=box)
    written = [{"action_type": "input_text", "text": PIN}, {"action_type": "click", "index": 0}]
    screens = [np.asarray(image) for image in recordings(0, 1)[0].images]
    columns = {
        "before_screenshot": screens[:2],
        "after_screenshot": screens[1:3],
        "before_element_list": [[suggestion]] * 2,
        "action_output": [f"Action: {json.dumps(one)}" for one in written],
    }
    log = tmp_path / "Task_0.pkl.gz"
    log.write_bytes(gzip.compress(pickle.dumps([{"goal": "g", "episode_data": columns}])))
    loader = SourceLoader([log], (), True, Workers(1), Skips())
    [episode] = next(loader.candidates(10, lambda _, among: among.nonzero()[0])).episodes
    assert episode.steps[1].target.name == "Use <redacted>"
