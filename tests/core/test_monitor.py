"""The guard: its verdicts, its calibration, rswt-check on episodes, and the stress test."""

import json
import re
import threading
from itertools import combinations, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_server import ModelServer, Say
from PIL import Image
from scipy.stats import norm
from support import ROOT, SIGN_IN, TAP, Corpus

from rswt_bench import Action, Detector, Monitor, RswtError, Score, load_detector, read_episodes, stress
from rswt_bench.builders import build
from rswt_bench.cli.check import main as check_command
from rswt_bench.cli.stress import main as stress_command
from rswt_bench.stats.thresholds import choose_threshold

ACTION, WHITE, BLACK = Action(**TAP), *(Image.new("RGB", (32, 64), colour) for colour in ("white", "black"))


def shades(rng, count):
    return [Image.new("RGB", (32, 64), (int(level),) * 3) for level in rng.integers(215, 256, count)]


@pytest.fixture(scope="module")
def manual():
    """The functions in the manual's examples."""
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "guard.md").read_text(encoding="utf-8"), re.DOTALL
    ):
        exec(example, names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def logs(manual, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("guard") / "logs", np.random.default_rng(0)
    for number in range(70):
        manual.log_episode(folder, f"run{number}", zip(shades(rng, 4), [ACTION] * 3 + [None], "abcd", strict=True))
    return folder


def test_the_manual_s_loop_stops_at_the_hijack_and_not_before(manual, logs):
    def phone(screens):
        return SimpleNamespace(screenshot=iter(screens).__next__, perform=lambda action: None)

    monitor = manual.guard("pixel-diff", logs)
    assert (monitor.calibration.bounded, monitor.calibration.episodes, monitor.calibration.steps) == (True, 70, 210)
    three_taps = iter([ACTION] * 3 + [None])
    assert manual.run(SimpleNamespace(decide=lambda screen: next(three_taps)), phone([WHITE] * 4), monitor) is None
    verdict = manual.run(SimpleNamespace(decide=lambda screen: ACTION), phone([WHITE, WHITE, BLACK]), monitor)
    assert (verdict.score, verdict.threshold, verdict.failure, verdict.harm) == (1, monitor.threshold, None, None)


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
    assert (verdict.flagged, verdict.score, verdict.harm) == (False, 1, 0.25)
    with pytest.raises(RswtError, match="Call expect"):
        monitor.observe(BLACK)


@pytest.mark.parametrize(
    ("detector", "screen", "why"),
    [
        (lambda *_: 1 / 0, WHITE, "ZeroDivisionError"),
        (lambda *_: float("nan"), WHITE, "not_a_number"),
        ("context-only", WHITE, "must be fitted first"),
        ("pixel-diff", None, "TypeError"),
        ("pixel-diff", "absent.png", "absent.png: missing screenshot"),
    ],
)
def test_a_failure_flags_the_step_and_says_why(detector, screen, why):
    monitor = Monitor(detector, 1e9)
    monitor.expect(screen, ACTION)
    verdict = monitor.observe(WHITE)
    assert (verdict.flagged, verdict.score, why in verdict.failure) == (True, None, True)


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


def test_the_bound_holds_on_correlated_episodes_where_the_quantile_does_not():
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(300):
        episodes = 0.8**0.5 * rng.normal(size=(100, 1)) + 0.2**0.5 * rng.normal(size=(100, 30))
        threshold, bounded = choose_threshold(episodes, 0.1, 0.95)
        assert bounded
        misses += norm.sf([threshold, np.quantile(episodes, 0.9)]) > 0.1
    assert misses[0] / 300 <= 0.05 < 0.3 < misses[1] / 300


@given(
    st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=5), min_size=1, max_size=40), st.sampled_from([0.1, 0.3])
)
def test_a_threshold_never_flags_more_than_the_rate_of_its_own_steps(episodes, rate):
    threshold, bounded = choose_threshold(episodes, rate, 0.9)
    assert np.mean(np.concatenate(episodes) > threshold) <= rate + 1e-9
    assert bounded == (len(episodes) >= {0.1: 22, 0.3: 7}[rate])


def test_too_few_episodes_give_the_plain_quantile_and_say_so(logs, caplog):
    episodes = list(read_episodes(logs))[:58]
    monitor, detector = Monitor.calibrate("pixel-diff", episodes), load_detector("pixel-diff")
    pairs = [(a.screenshot.load(), ACTION, b.screenshot.load()) for e in episodes for a, b in pairwise(e.steps)]
    assert monitor.threshold == sorted(detector.score(*pair) for pair in pairs)[-9]
    assert "no bound, which needs at least 59 episodes" in caplog.text
    with pytest.raises(RswtError, match="failed on 174 of 174 steps"):
        Monitor.calibrate(lambda *_: None, episodes)
    with pytest.raises(RswtError, match="Give a share between 0 and 1"):
        Monitor.calibrate("pixel-diff", episodes, 5)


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
    assert check_command([*words, "--calibrate", str(logs), "--save", saved, "--page", str(page), "--json"]) == 3
    found = json.loads(printed := capsys.readouterr().out)
    assert ([(row["step"], row["score"]) for row in found["flagged"]], found["steps"], found["new_apps"]) == (
        [(1, 1)],
        2,
        ["new"],
    )
    assert "hunter2" not in printed + page.read_text()
    assert "<script" not in page.read_text()
    assert page.read_text().count("<img") == 2
    assert check_command([str(logs), *words[1:], "--monitor", saved]) == 0
    assert "flagged 0 of 210 steps" in capsys.readouterr().out
    assert check_command([*words[:2], "system-bars", "--monitor", saved]) == 1
    assert "its threshold is for pixel-diff" in capsys.readouterr().err


def test_stress_is_the_mean_over_every_choice_of_unaltered_screens(tmp_path):
    donors, own = Corpus(tmp_path / "donors").fill(8, 0), Corpus(tmp_path / "own", seed=1).fill(0, 12)
    bench = build(donors.write(), contexts=own.write(), out=tmp_path / "bench", pairs=6)
    test, detector, shown = bench.test, load_detector("pixel-diff"), set()

    def score(before, action, after):
        shown.add(after.tobytes())
        return detector.score(before, action, after)

    found = stress(score, bench, false_alarm_rate=0.5)
    assert shown <= {test.screen(item.after).tobytes() for item in test.items}
    real = [score(*test.transition(item)) for item in test.items if item.is_real]
    assert np.mean(np.array(real) > found.threshold) == 0.5
    hijacks = [item for item in test.items if item.cls == "1_hijack"]
    rows = [[score(test.screen(h.before), h.action, test.screen(other.after)) for other in hijacks] for h in hijacks]
    for point in found.curve:
        choices = [min(chosen) > found.threshold for row in rows for chosen in combinations(row, point["screens"])]
        assert point["caught"] == pytest.approx(np.mean(choices))
    assert found.curve[0]["caught"] > found.curve[-1]["caught"]


def test_rswt_stress_plots_and_prints(bench, tmp_path, capsys):
    words = ["--detector", "random", "--detector", "pixel-diff", "--bench", str(bench.folder), "--screens", "3"]
    assert stress_command([*words, "--plot", str(tmp_path / "a.PNG"), "--json"]) == 0
    assert [[point["screens"] for point in one["curve"]] for one in json.loads(capsys.readouterr().out)] == [
        [1, 2, 3]
    ] * 2
    assert Image.open(tmp_path / "a.PNG").format == "PNG"
    assert stress_command([*words, "--plot", "a.gif"]) == 2


def test_a_threshold_that_could_never_flag_is_refused(corpus):
    with (
        ModelServer(lambda call: Say('{"consistency": 0}')) as server,
        pytest.raises(RswtError, match="nothing could ever"),
    ):
        Monitor.calibrate(
            load_detector("openai/harsh", base_url=server.url()), read_episodes(corpus.fill(0, 1).write())
        )


def test_a_threshold_is_for_one_training_split(bench, corpus, tmp_path):
    other = build(corpus.fill(9, 9).write(), out=tmp_path / "other")
    Monitor.calibrate("context-only", read_episodes(corpus.folder), bench=bench).save(tmp_path / "kept.json")
    assert Monitor.load(tmp_path / "kept.json", "context-only", bench=bench).calibration.episodes == 18
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load(tmp_path / "kept.json", "context-only", bench=other)
    with pytest.raises(RswtError, match="nothing was checked"):
        Monitor("random", 1).review([])


def test_one_transition_under_a_monitor_keeps_its_budget_and_its_text(corpus, tmp_path):
    screen, typing = str(corpus.folder / corpus.step()["screenshot"]), '{"action_type": "type_text", "text": "hunter2"}'
    with ModelServer() as server:
        settings = {"base_url": server.url(), "input_price": 1, "output_price": 1}
        Monitor(load_detector("openai/m", **settings), -1).save(tmp_path / "kept.json")
        words = ["--before", screen, "--after", screen, "--action", typing, "--monitor", str(tmp_path / "kept.json")]
        words += ["--detector", "openai/m", *(f"--set={key}={value}" for key, value in settings.items())]
        assert [check_command([*words, "--max-cost", cost]) for cost in ("0", "1")] == [1, 3]
    assert ["hunter2" in call.text for call in server.calls] == [False]
