"""A paid detector with no fingerprint: a stopped run resumes, and a finished run leaves no score behind."""

from contextlib import suppress

import pytest
from toy_detectors import Paid

from rswt_bench import Failure, Monitor, RswtError, evaluate, read_episodes, stress
from rswt_bench.detectors.base import RunContext
from rswt_bench.detectors.loading import LoadedDetector
from rswt_bench.evaluation.score_cache import one_run
from rswt_bench.evaluation.scoring import score_all


class Unnamed(Paid):
    fingerprint = None


def interrupted_at(stop):
    def answer(call):
        if call == stop:
            raise KeyboardInterrupt

    return Unnamed(answer)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def transitions(bench):
    return [bench.test.transition(item) for item in bench.test.items]


def score(detector, transitions, **context):
    return [result.score for result in score_all(LoadedDetector(detector), transitions, "", RunContext(**context))]


@pytest.mark.parametrize("command", ["calibrate", "review", "stress"])
def test_a_run_that_is_interrupted_at_its_last_call_pays_only_for_that_one(command, bench, corpus):
    episodes = list(read_episodes(corpus.fill(2, 4).write()))
    run = {
        "calibrate": lambda detector: Monitor.calibrate(detector, episodes),
        "review": lambda detector: Monitor(detector, threshold=1).review(episodes),
        "stress": lambda detector: stress(detector, bench.folder, screens=2),
    }[command]
    whole, resumed, later = Unnamed(), Unnamed(), Unnamed()
    run(whole)
    with pytest.raises(KeyboardInterrupt):
        run(interrupted_at(whole.calls))
    run(resumed)
    run(later)
    assert resumed.calls == 1
    assert later.calls == whole.calls > 1


def test_the_stages_of_one_run_are_kept_until_all_of_it_is_done(transitions, tmp_path):
    calls = []
    for saves in (False, True, True):
        detector = Unnamed()
        with suppress(OSError), one_run():
            score(detector, transitions[:10])
            score(detector, transitions[10:])
            (tmp_path / ("" if saves else "missing") / "monitor.json").touch()
        calls.append(detector.calls)
    assert calls == [26, 0, 26]
    assert not list(tmp_path.glob("cache/**/*.jsonl"))


def test_only_the_steps_that_failed_are_asked_again(transitions):
    score(Unnamed(lambda call: Failure("busy") if call == 3 else None), transitions)
    again = Unnamed()
    assert None not in score(again, transitions)
    assert again.calls == 1


def test_a_run_on_other_transitions_neither_takes_nor_drops_a_stopped_run_s_scores(transitions):
    with pytest.raises(KeyboardInterrupt):
        score(interrupted_at(11), transitions)
    assert set(score(Unnamed(lambda call: 7), transitions[1:])) == {7}
    resumed = Unnamed()
    score(resumed, transitions)
    assert resumed.calls == 16


def test_fresh_ignores_a_stopped_run_and_says_how_to_go_on(transitions, caplog):
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            score(interrupted_at(11), transitions, fresh=True)
    assert caplog.text.count("Leave out --fresh") == 2


def test_a_result_that_could_not_be_saved_is_not_paid_for_again(bench, tmp_path, monkeypatch):
    def full_disk(*_):
        raise RswtError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setitem(evaluate.__globals__, "save_result", full_disk)
        with pytest.raises(RswtError, match="disk is full"):
            evaluate(Unnamed(), bench, tmp_path)
    again = Unnamed()
    evaluate(again, bench, tmp_path)
    assert again.calls == 0
