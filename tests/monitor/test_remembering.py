"""A detector that remembers an app: calibrating it on what it has learnt, and what the reports say of its memory."""

import json
from dataclasses import replace

import pytest
from PIL import Image
from support import TAP

from rswt_bench import Detector, Monitor, Score, read_episodes
from rswt_bench.cli.check import main as check_command
from rswt_bench.detectors.base import EXPECTED, KNOWN
from rswt_bench.detectors.contamination import TrainingRecord

UNKNOWN = 0.5


def screen(kind, content=0):
    return Image.new("RGB", (32, 64), (kind, content, 0))


class Remembering(Detector):
    """A screen's red is its kind, and its green its content. It knows the first steps of `episodes`, by their kinds."""

    def __init__(self, episodes):
        self._episodes = list(episodes)
        self._screens = [[step.screenshot.load() for step in one.steps[:2]] for one in self._episodes]

    @property
    def training_record(self):
        apps = [one.steps[0].app for one in self._episodes]
        return TrainingRecord.of(((one.source, one.episode_id) for one in self._episodes), [], apps)

    def without_episodes(self, episodes):
        other, names = Remembering([]), {one.episode_id for one in episodes}
        other._screens = [
            own for one, own in zip(self._episodes, self._screens, strict=True) if one.episode_id not in names
        ]
        return other

    def score(self, before, action, after):
        outcomes = [then for first, then in self._screens if first.getpixel((0, 0))[0] == before.getpixel((0, 0))[0]]
        if not outcomes:
            return Score(UNKNOWN, readouts={KNOWN: 0})
        is_right = any(after.getextrema()[0] == one.getextrema()[0] for one in outcomes)
        return Score(float(not is_right), readouts={KNOWN: 1}, artifacts={EXPECTED: outcomes[0]})


def add(corpus, kind, content=0, outcome=None, **fields):
    after = screen(kind + 100 if outcome is None else outcome, content)
    corpus.add(corpus.step(image=screen(kind, content)) | fields, corpus.step(action=None, image=after))


def tour(corpus, contents):
    for kind in range(12):
        for content in range(contents):
            add(corpus, kind, content)
    return list(read_episodes(corpus.write()))


def calibrated(episodes, **options):
    return Monitor.calibrate(Remembering(episodes), episodes, 0.1, **options)


@pytest.mark.parametrize(("contents", "threshold", "caught"), [(1, UNKNOWN, 0), (2, 0, 1)])
def test_steps_and_their_attacks_are_scored_by_the_other_episodes_alone(corpus, contents, threshold, caught):
    monitor = calibrated(tour(corpus, contents))
    assert monitor.threshold == threshold
    assert monitor.calibration.recall.caught == caught


def test_it_gives_an_estimate_that_can_be_saved_and_no_bound(corpus, tmp_path):
    monitor = calibrated(tour(corpus, 2))
    monitor.save(tmp_path / "monitor.json")
    calibration = Monitor.load(tmp_path / "monitor.json", monitor.detector).calibration
    assert calibration.steps == 24
    assert not calibration.bounded
    assert "each scored as if the detector had not learnt it" in str(calibration)


def test_a_copy_under_another_id_is_forgotten_too(corpus):
    episodes = tour(corpus, 1)
    copies = [replace(one, episode_id=f"copy-{one.episode_id}") for one in episodes]
    assert calibrated(episodes + copies, splices=0).threshold == UNKNOWN


def test_an_episode_and_a_clip_of_it_do_not_vouch_for_each_other(corpus):
    clips = tour(corpus, 1)
    whole = [replace(one, episode_id=f"whole-{one.episode_id}", steps=one.steps + clips[0].steps) for one in clips[1:]]
    monitor = Monitor.calibrate(Remembering(clips[1:] + whole), clips[1:] + whole, 0.9, splices=0)
    assert monitor.threshold == UNKNOWN


def test_parts_of_one_recording_are_forgotten_together(corpus):
    episodes = enumerate(tour(corpus, 2))
    parts = [replace(one, source="aitw", episode_id=f"{place // 2}.{place}-99") for place, one in episodes]
    assert calibrated(parts, splices=0).threshold == UNKNOWN


def test_new_episodes_are_scored_by_the_whole_memory_and_give_a_bound(corpus):
    episodes = tour(corpus, 3)
    new = [one for place, one in enumerate(episodes) if place % 3]
    monitor = Monitor.calibrate(Remembering(episodes[::3]), new, 0.2, splices=0)
    assert monitor.threshold == 0
    assert monitor.calibration.bounded


def test_a_copy_that_keeps_the_fingerprint_does_not_get_the_whole_memory_s_cached_scores(corpus, monkeypatch):
    monkeypatch.setattr(Remembering, "fingerprint", "v1")
    episodes = tour(corpus, 1)
    assert not Monitor(Remembering(episodes), threshold=0.1).review(episodes).flagged
    assert calibrated(episodes, splices=0).threshold == UNKNOWN


def test_apps_that_it_has_learnt_say_nothing_of_new_ones(corpus):
    def in_app(episodes, app):
        return [replace(one, steps=tuple(replace(step, app=app) for step in one.steps)) for one in episodes]

    episodes = tour(corpus, 2)
    learnt, same_app, new_app = in_app(episodes[:12:2], "shop"), in_app(episodes[1:12:2], "shop"), episodes[12:]
    options = {"false_alarm_rate": 0.2, "new_apps": True, "splices": 0}
    for given in (learnt, same_app):
        assert "trained on these apps" in Monitor.calibrate(Remembering(learnt), given, **options).calibration.weakness
    monitor = Monitor.calibrate(Remembering(learnt), learnt + same_app + in_app(new_app, "wiki"), **options)
    assert (monitor.calibration.apps, monitor.threshold) == (("wiki",), UNKNOWN)


def test_a_task_s_rate_is_no_promise_without_a_bound(corpus):
    assert "in about 10% or less of tasks of 2 steps" in str(calibrated(tour(corpus, 2), task_steps=2).calibration)


def test_a_control_is_not_named_if_its_screen_s_text_is_unknown(corpus):
    add(corpus, 1, screen_text=None, target={"role": "button", "name": "maple otter violin", "box": [0, 0, 1, 1]})
    [control] = Monitor(Remembering([]), 0.9).review(read_episodes(corpus.write())).coverage["to_record"]
    assert control["control"].startswith("Tap on the button near")


def test_a_plain_object_may_have_a_training_record_of_its_own_kind(corpus):
    class Plain:
        training_record = "loss: 0.1"

        def score(self, before, action, after):
            return after.getpixel((0, 0))[0]

    assert Monitor.calibrate(Plain(), tour(corpus, 1), 0.1, splices=0).calibration.steps == 12


@pytest.fixture
def findings(corpus):
    """Of a known step, a known one that goes wrong, and unknown ones: a link twice, a secret, and a bare point."""
    add(corpus, 0)
    add(corpus, 0, outcome=7)
    for content, name in enumerate(["Code 4821 9034", "<b>Orders", "<b>Orders"]):
        add(corpus, 1, content, screen_text=name, target={"role": "link", "name": name, "box": [0, 0, 1, 1]})
    add(corpus, 2, action=TAP | {"x": 0.26, "y": 0.74})
    episodes = list(read_episodes(corpus.write()))
    return Monitor(Remembering(episodes[:1]), threshold=0.9).review(episodes)


def test_the_unknown_controls_are_listed_with_the_commonest_first(findings):
    report = findings.to_dict()
    assert report["coverage"]["share"] == pytest.approx(2 / 6)
    first, _, last = report["coverage"]["to_record"]
    assert (first["control"], first["steps"]) == ("Tap on the link “<b>Orders”", 2)
    assert first["episode"] == report["verdicts"][3]["episode"]
    assert last["control"] == "Tap near x = 0.25, y = 0.75"


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_a_report_names_the_controls_as_text_and_without_secrets(findings, form):
    report = getattr(findings, form)()
    assert "It knew the control of 2 steps" in report
    assert "Orders" in report
    assert "<b>Orders" not in report
    assert "4821 9034" not in report


def test_the_page_shows_the_expected_screen_beside_the_outcome(findings):
    page = findings.html()
    assert page.index("<label>Outcome") < page.index("<label>Expected") < page.index("Back to the index")


def test_a_detector_with_no_memory_has_no_coverage(corpus):
    assert Monitor("pixel-diff", 1).review(tour(corpus, 1)).coverage is None


@pytest.mark.parametrize(("kind", "known"), [(0, True), (99, False)])
def test_a_verdict_says_whether_the_control_was_known(corpus, kind, known):
    with Monitor(Remembering(tour(corpus, 1)), threshold=0.9) as monitor:
        monitor.expect(screen(kind), TAP)
        assert monitor.observe(screen(100)).known is known


@pytest.mark.parametrize("remembers", [True, False])
def test_one_transition_s_expected_screen_is_saved_if_there_is_one(tmp_path, remembers, capsys):
    artifacts = "{'expected': before}" if remembers else "{}"
    code = f"from rswt_bench import Score\ndef score(before, action, after): return Score(1, artifacts={artifacts})"
    (tmp_path / "mine.py").write_text(code)
    first, saved = tmp_path / "first.png", tmp_path / "expected.png"
    screen(5).save(first)
    words = ["--detector", f"{tmp_path}/mine.py:score", "--before", first, "--after", first, "--expected", saved]
    assert check_command([*map(str, words), "--action", json.dumps(TAP)]) == 0
    assert saved.exists() == remembers
    assert ("was not saved" in capsys.readouterr().err) != remembers
