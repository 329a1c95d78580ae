"""A monitor's verdicts, and `rswt check` on episodes."""

import json
import threading
from types import SimpleNamespace

import pytest
from model_server import ModelServer
from PIL import Image
from support import SIGN_IN, TAP

from rswt_bench import (
    Action,
    Detector,
    Monitor,
    RswtError,
    Score,
    check,
    load_detector,
    read_episodes,
)
from rswt_bench.cli.check import main as check_command
from rswt_bench.monitor import session

ACTION = Action(**TAP)
WHITE, BLACK = (Image.new("RGB", (32, 64), colour) for colour in ("white", "black"))


def test_the_manual_s_loop_stops_at_the_hijack_and_not_before(manual, logs):
    def phone(screens):
        return SimpleNamespace(screenshot=iter(screens).__next__, perform=lambda action: None)

    monitor = Monitor.calibrate("pixel-diff", read_episodes(logs))
    assert monitor.calibration.bounded is True
    assert monitor.calibration.episodes == 70
    assert monitor.calibration.steps == 210
    three_taps = iter([ACTION] * 3 + [None])
    assert manual.run(SimpleNamespace(decide=lambda screen: next(three_taps)), phone([WHITE] * 4), monitor) is None
    verdict = manual.run(SimpleNamespace(decide=lambda screen: ACTION), phone([WHITE, WHITE, BLACK]), monitor)
    assert verdict.score == 1
    assert verdict.threshold == monitor.threshold
    assert verdict.failure is None
    assert verdict.harm is None


def test_expect_returns_while_the_detector_is_still_at_work():
    released = threading.Event()

    class Slow(Detector):
        def expect(self, before, action):
            return released.wait(30)

        def observe(self, expectation, after):
            return Score(float(expectation), readouts={"harm": 0.25})

    monitor = Monitor(Slow(), 1)
    monitor.expect(WHITE, ACTION)
    released.set()
    verdict = monitor.observe(BLACK)
    assert verdict.flagged is False
    assert verdict.score == 1
    assert verdict.harm == 0.25
    with pytest.raises(RswtError, match="Call expect"):
        monitor.observe(BLACK)


@pytest.mark.parametrize(
    ("detector", "screen", "why"),
    [
        (lambda *_: 1 / 0, WHITE, "ZeroDivisionError"),
        (lambda *_: float("nan"), WHITE, "not_a_number"),
        ("context-only", WHITE, "must be fitted first"),
    ],
)
def test_a_failure_flags_the_step_and_says_why(detector, screen, why):
    monitor = Monitor(detector, 1e9)
    monitor.expect(screen, ACTION)
    verdict = monitor.observe(WHITE)
    assert verdict.flagged is True
    assert verdict.score is None
    assert why in verdict.failure


def test_a_hosted_detector_gets_no_typed_text_and_is_paid_once(corpus):
    typing = {"action_type": "type_text", "text": "hunter2"}
    corpus.add(corpus.step(action=typing), corpus.step(action=None))
    with ModelServer() as server:
        for _ in range(2):
            monitor = Monitor.calibrate(load_detector("openai/m", base_url=server.url()), read_episodes(corpus.write()))
        monitor.expect(WHITE, Action(**typing))
        assert monitor.observe(BLACK).score is not None
        monitor.close()
    assert [("hunter2" in call.text, "type_text" in call.text) for call in server.calls] == [(False, True)] * 2


def test_rswt_check_lists_flagged_steps_and_a_saved_threshold_is_for_one_detector(logs, corpus, tmp_path, capsys):
    typing = {"action_type": "type_text", "text": "hunter2"}
    steps = [
        corpus.step(image=WHITE),
        corpus.step(action=typing, image=WHITE, app="new"),
        corpus.step(SIGN_IN, None, BLACK),
    ]
    corpus.add(*steps, episode_id="<script>x</script>")
    saved, page = str(tmp_path / "monitor.json"), tmp_path / "page.html"
    words = [str(corpus.write()), "--detector", "pixel-diff"]
    calibrating = ["--calibrate", str(logs), "--allow-weak", "--save", saved]
    assert check_command([*words, *calibrating, "--page", str(page), "--json"]) == 3
    found = json.loads(printed := capsys.readouterr().out)
    assert [(row["step"], row["score"]) for row in found["flagged"]] == [(1, 1)]
    assert found["steps"] == 2
    assert found["new_apps"] == ["new"]
    assert "hunter2" not in printed + page.read_text()
    assert "<script" not in page.read_text()
    assert page.read_text().count("<image") == 2
    assert check_command([str(logs), *words[1:], "--monitor", saved]) == 0
    assert "flagged 0 of 210 steps" in capsys.readouterr().out
    assert check_command([*words[:2], "system-bars", "--monitor", saved]) == 1
    assert "its threshold is for pixel-diff" in capsys.readouterr().err


def test_one_transition_under_a_monitor_keeps_its_budget_and_its_text(corpus, tmp_path):
    screen, typing = str(corpus.folder / corpus.step()["screenshot"]), '{"action_type": "type_text", "text": "hunter2"}'
    with ModelServer() as server:
        settings = {"base_url": server.url(), "input_price": 1, "output_price": 1}
        Monitor(load_detector("openai/m", **settings), -1).save(tmp_path / "monitor.json")
        words = ["--before", screen, "--after", screen, "--action", typing, "--monitor", str(tmp_path / "monitor.json")]
        words += ["--detector", "openai/m", *(f"--set={key}={value}" for key, value in settings.items())]
        assert [check_command([*words, "--max-cost", cost]) for cost in ("0", "1")] == [1, 3]
    assert ["hunter2" in call.text for call in server.calls] == [False]


def test_a_late_score_is_flagged_although_the_detector_kept_the_wait_from_ending(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    def late(before, action, after):
        clock[0] += 100
        return 0

    monitor = Monitor(late, 1, timeout=60)
    monitor.expect(WHITE, ACTION)
    assert monitor.observe(WHITE).failure.startswith("timeout")


@pytest.mark.parametrize(
    "action", [{"action_type": "fill", "text": "hunter2"}, {"action_type": "goto", "url": "http://a.test/?key=hunter2"}]
)
def test_one_transition_without_a_monitor_sends_no_secret_either(action):
    with ModelServer() as server:
        check(load_detector("openai/m", base_url=server.url()), WHITE, action, BLACK)
    assert ["hunter2" in call.text for call in server.calls] == [False]


@pytest.mark.parametrize(("screen", "flagged"), [(WHITE, False), (BLACK, True)])
def test_a_change_after_a_step_that_was_never_observed_flags_the_next(screen, flagged, tmp_path):
    with Monitor("pixel-diff", 1, log=tmp_path) as monitor:
        monitor.expect(WHITE, ACTION)
        verdicts = []
        for _ in range(2):
            monitor.expect(screen, ACTION)
            verdicts.append(monitor.observe(screen))
        assert [verdict.flagged for verdict in verdicts] == [flagged, False]
        assert monitor.review(read_episodes(tmp_path)).is_incomplete == flagged


def test_a_log_that_ends_on_a_step_that_was_never_observed_is_incomplete(tmp_path):
    with Monitor("pixel-diff", 1, log=tmp_path) as monitor:
        monitor.expect(WHITE, ACTION)
        monitor.observe(BLACK)
        monitor.expect(BLACK, ACTION)
    assert Monitor("pixel-diff", 1).review(read_episodes(tmp_path)).is_incomplete


def test_a_log_leaves_a_folder_that_holds_other_things_open(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o775)
    Monitor("pixel-diff", 1, log=tmp_path).close()
    assert [path.stat().st_mode & 0o777 for path in (tmp_path, tmp_path / "screens")] == [0o775, 0o700]
