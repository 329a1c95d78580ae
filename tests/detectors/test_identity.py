"""A changed detector gets neither the cached scores nor the threshold of the one that it was."""

import sys
from functools import partial

import pytest
from support import run

from rswt_bench import Detector, DetectorNotes, Monitor, RswtError, evaluate, load_detector, read_episodes


class Weighted(Detector):
    """Its fingerprint leaves out its weight, as a user's may by mistake."""

    fingerprint = "v1"
    weight = 1

    def score(self, before, action, after):
        self.sizes.add(after.size)
        return self.weight * (1 + after.getpixel((9, 9))[0])


def weighted(weight):
    detector = Weighted()
    detector.weight, detector.sizes = weight, set()
    return detector


@pytest.fixture
def episodes(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))
    return list(read_episodes(corpus.fill(0, 1).write()))


def scores(detector, episodes):
    return [verdict["score"] for verdict in Monitor(detector, 0).review(episodes).to_dict()["verdicts"]]


def test_an_unchanged_detector_s_steps_come_from_the_cache(episodes):
    scores(weighted(1), episodes)
    again = weighted(1)
    scores(again, episodes)
    assert episodes[0].steps[1].screenshot.load().size not in again.sizes


def test_rounding_on_another_processor_does_not_cost_the_cached_scores(episodes):
    first = scores(weighted(1), episodes)
    assert scores(weighted(1 + 1e-7), episodes) == first


def test_a_detector_that_fails_on_the_canaries_keeps_its_cached_scores(episodes):
    class OneSizeOnly(Weighted):
        def score(self, before, action, after):
            assert after.size == episodes[0].steps[1].screenshot.load().size
            return self.weight

    detector = OneSizeOnly()
    first = scores(detector, episodes)
    detector.weight = 2
    assert scores(detector, episodes) == first


def test_the_canaries_keep_cached_scores_from_other_weights(episodes, caplog):
    first = scores(weighted(1), episodes)
    assert "scores all anew" not in caplog.text
    assert scores(weighted(2), episodes) == [2 * score for score in first]
    assert "scores all anew" in caplog.text


def test_the_canaries_keep_a_saved_threshold_from_other_weights(tmp_path):
    Monitor(weighted(1), 5).save(tmp_path / "monitor.json")
    assert Monitor.load(tmp_path / "monitor.json", weighted(1)).threshold == 5
    with pytest.raises(RswtError, match="weights or code have changed"):
        Monitor.load(tmp_path / "monitor.json", weighted(2))


def test_the_recheck_marks_an_evaluation_whose_cached_scores_are_of_other_weights(bench, tmp_path):
    evaluate(weighted(1), bench, tmp_path)
    assert evaluate(weighted(2), bench, tmp_path).recheck == "differs"


def first_byte(weights, before, action, after):
    return weights[0]


def test_partials_that_bind_other_arguments_share_no_cache(bench, tmp_path):
    for value in (254, 255):
        detector = partial(first_byte, bytes([value]))
        detector.local, detector.fingerprint = False, "v1"
        assert set(evaluate(detector, bench, tmp_path).scores.values()) == {value}


PARTS = """
from level import LEVEL

def gate(before, action, after): return LEVEL
def judge(before, action, after): return 0

gate.fingerprint = judge.fingerprint = "v1"
judge.local = False
"""


@pytest.fixture
def cascade_at(tmp_path):
    """A cascade whose gate imports its score from a module."""

    def load(level):
        folder = tmp_path / "parts"
        folder.mkdir(exist_ok=True)
        (folder / "parts.py").write_text(PARTS)
        (folder / "level.py").write_text(f"LEVEL = {level}")
        sys.modules.pop("level", None)
        return load_detector("cascade", gate=f"{folder}/parts.py:gate", judge=f"{folder}/parts.py:judge", threshold=50)

    yield load
    sys.modules.pop("level", None)


def test_a_cascade_gets_no_cached_score_once_a_part_s_module_is_edited(cascade_at, bench, tmp_path):
    for level in (1, 20):
        result = evaluate(cascade_at(level), bench, tmp_path)
        assert {item.readouts["gate"] for item in result.outcomes.values()} == {level}


def test_a_cascade_s_monitor_is_refused_once_a_part_s_module_is_edited(cascade_at, tmp_path):
    Monitor(cascade_at(1), 1).save(tmp_path / "monitor.json")
    with pytest.raises(RswtError, match="imports has changed"):
        Monitor.load(tmp_path / "monitor.json", cascade_at(20))


HOSTED = """
import hosted_helper
from rswt_bench import Detector

class Hosted(Detector):
    local, fingerprint, fingerprint_namespace, cost_estimator = False, "v1", "Hosted", object()

    def __init__(self, answer=0): self.answer = answer
    def score(self, before, action, after): return self.answer

Alias = Hosted
"""


def test_two_names_for_a_user_s_paid_model_share_one_cache(bench, tmp_path):
    (tmp_path / "hosted_helper.py").touch()
    (path := tmp_path / "hosted.py").write_text(HOSTED)
    evaluate(load_detector(f"{path}:Hosted", answer=1), bench, tmp_path)
    assert set(evaluate(load_detector(f"{path}:Alias", answer=2), bench, tmp_path).scores.values()) == {1}


def test_a_detector_s_remarks_are_printed_below_its_table(bench, tmp_path):
    class Remarkable(Detector):
        notes = DetectorNotes(remarks=["It saw only thumbnails."])

        def score(self, before, action, after):
            return 0

    evaluate(Remarkable(), bench, tmp_path)
    assert "Remarkable (self-reported) says: “It saw only thumbnails.”" in run("rswt", "leaderboard", tmp_path).stdout
