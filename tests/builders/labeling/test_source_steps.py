"""What a source knows of a step, such as its target and origin, reaches labelling and changes no id."""

from dataclasses import dataclass, replace

import pytest
from support import TAP, Corpus, build_native

from rswt_bench import Action
from rswt_bench.builders.corpus.scan_cache import TableEntry, copied_steps
from rswt_bench.builders.corpus.workers import Workers
from rswt_bench.builders.labeling.labeler import LabeledCorpus
from rswt_bench.data.episode import Step, Target
from rswt_bench.data.images import Box, RawScreen
from rswt_bench.data.redaction import RedactionKey
from rswt_bench.sources.base import StepRecord
from rswt_bench.sources.splits import episode_key

ORIGIN = "https://shop.example"
TARGET = Target("link", "Orders", Box(0.1, 0.2, 0.3, 0.4))
FIELDS = {"origin": ORIGIN, "target": {"role": TARGET.role, "name": TARGET.name, "box": TARGET.box}}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))


@dataclass
class OneStepShard:
    record: StepRecord

    def steps(self, skips):
        yield self.record


def test_the_copy_of_a_shard_s_step_keeps_every_field():
    screenshot = RawScreen("shard, record 1", bytes(12), 2, 2)
    step = Step(
        screenshot, Action(**TAP), "shop", "Orders", False, "A list", target=TARGET, origin=ORIGIN, flagged=True
    )
    record = StepRecord("shop", "e1", "See the orders", 3, 5, step)
    wanted = OneStepShard(record), TableEntry.of("index", "stamp"), [episode_key("shop", "e1")]
    [copy] = copied_steps([wanted], RedactionKey(bytes(32)), Workers(1))
    assert str(copy.step.screenshot) == str(screenshot)
    assert vars(replace(copy.step, screenshot=screenshot)) == vars(step)
    assert copy._replace(step=step) == record


def test_a_transition_has_its_step_s_target_and_origin_but_no_second_copy_of_its_action(corpus, tmp_path, monkeypatch):
    labeled, label = [], LabeledCorpus.label
    monkeypatch.setattr(LabeledCorpus, "label", lambda self: labeled.append(self) or label(self))
    corpus.fill(3, 6).episodes[0]["steps"][0] |= FIELDS
    build_native(corpus.write(), out=tmp_path / "bench")
    step = labeled[-1].recorded[0].before.source_step
    assert step.target == TARGET
    assert step.origin == ORIGIN
    assert step.action is None


def test_a_copy_of_an_episode_with_targets_and_origins_is_a_duplicate(tmp_path):
    plain = build_native(Corpus(tmp_path / "plain").fill(3, 6).write(), out=tmp_path / "a")
    detailed = Corpus(tmp_path / "detailed").fill(3, 6)
    for episode in detailed.episodes:
        episode["steps"][0] |= FIELDS
    assert build_native(detailed.write(), out=tmp_path / "b").id == plain.id
    assert build_native(detailed.folder, tmp_path / "plain", out=tmp_path / "c").id == plain.id
