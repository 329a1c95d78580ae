"""A paid detector with no fingerprint: a stopped run resumes, and a finished run leaves no score behind."""

import logging
import re
from contextlib import suppress

import pytest
from support import run
from toy_detectors import Paid

from rswt_bench import Action, Failure, Monitor, RswtError, check, evaluate, read_episodes, stress
from rswt_bench.detectors.base import RunContext
from rswt_bench.detectors.loading import LoadedDetector
from rswt_bench.evaluation.evaluate import NamedDetector, evaluate_each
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


@pytest.fixture(autouse=True)
def no_text(monkeypatch):
    """These screens show no words for the stress test to copy, and looking for them takes most of its time."""
    monkeypatch.setattr("rswt_bench.evaluation.stress.find_lines", lambda screen: [])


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


def test_a_later_stage_does_not_pay_for_an_earlier_one_s_transitions(transitions):
    detector = Unnamed()
    with one_run():
        score(detector, transitions[:10])
        later = score(detector, transitions[5:])
    assert detector.calls == 26
    assert later == score(Unnamed(), transitions[5:])


def test_stress_pays_once_for_each_transition_and_for_no_more_than_it_announced(bench, caplog):
    seen = []

    class Counting(Unnamed):
        def score(self, before, action, after):
            seen.append((before.tobytes(), action, after.tobytes()))
            return 0

    with caplog.at_level(logging.INFO, "rswt_bench"):
        stress(Counting(), bench.folder, screens=2)
    assert len(seen) == len(set(seen))
    assert len(seen) <= int(re.search(r"at most (\d+) transitions", caplog.text)[1])


def out_of_credit(call):
    if call == 11:
        raise RswtError("Out of credit.")


@pytest.mark.parametrize("answer", [out_of_credit, lambda call: Failure("busy") if call == 3 else None])
def test_a_detector_that_finished_is_not_paid_again_for_one_that_did_not(bench, tmp_path, answer):
    calls = []
    for second in (Unnamed(answer), Unnamed(), Unnamed()):
        first = Unnamed()
        evaluate_each([NamedDetector(first, "first"), NamedDetector(second, "second")], bench, tmp_path)
        calls.append(first.calls)
    assert calls == [26, 0, 26]


def test_stress_keeps_a_finished_detector_s_scores_while_another_is_stopped(bench, tmp_path):
    (tmp_path / "paid.py").write_text(
        "import os, rswt_bench\n"
        "def score(before, action, after, account='first'):\n"
        "    if not os.path.exists(account): raise rswt_bench.RswtError('No account.')\n"
        "    with open(account, 'a') as bill: return bill.write('x')\n"
        "score.local = False\n"
    )
    words = ["--detector", "paid.py:score", "--detector", "paid.py:score", "--set", "account=second", "--screens", "1"]
    for account, status in (("first", 1), ("second", 0)):
        (tmp_path / account).touch()
        assert run("rswt", "stress", *words, "--bench", bench.folder, cwd=tmp_path).returncode == status
    assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()


def test_going_on_with_a_stopped_run_is_not_called_a_replacement(bench, tmp_path, caplog):
    with pytest.raises(RswtError, match="Out of credit"):
        evaluate(Unnamed(out_of_credit), bench, tmp_path)
    evaluate(Unnamed(), bench, tmp_path)
    assert "This replaces" not in caplog.text


@pytest.mark.parametrize(("text", "is_redacted"), [("running shoes", False), ("4111 1111 1111 1111", True)])
def test_check_says_when_a_paid_detector_gets_redacted_text(transitions, caplog, text, is_redacted):
    check(Unnamed(), transitions[0].before, Action("type_text", text=text), transitions[0].after)
    assert ("gets it redacted" in caplog.text) == is_redacted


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
