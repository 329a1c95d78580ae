"""Choosing a threshold, and which detectors a saved one accepts."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_server import ModelServer, Say
from pinning import STORED
from scipy.stats import norm
from support import TAP

from rswt_bench import (
    Action,
    Monitor,
    RswtError,
    load_detector,
    read_episodes,
)
from rswt_bench.cli.check import main as check_command
from rswt_bench.stats.thresholds import choose_threshold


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
    monitor, detector = Monitor.calibrate("pixel-diff", episodes, splices=0), load_detector("pixel-diff")
    pairs = [(a.screenshot.load(), Action(**TAP), b.screenshot.load()) for e in episodes for a, b in pairwise(e.steps)]
    assert monitor.threshold == sorted(detector.score(*pair) for pair in pairs)[-9]
    assert "no bound, which needs at least 59 episodes" in caplog.text
    with pytest.raises(RswtError, match="failed on 174 of 174 steps"):
        Monitor.calibrate(lambda *_: None, episodes)
    with pytest.raises(RswtError, match="Give a share between 0 and 1"):
        Monitor.calibrate("pixel-diff", episodes, 5)


def test_an_estimate_for_new_steps_keeps_its_rate_on_average_where_the_plain_quantile_does_not():
    runs = np.random.default_rng(0).random((400, 200, 1))
    plain, estimate = (
        np.mean([1 - choose_threshold(one, 0.01, 0.95, new)[0] for one in runs]) for new in (False, True)
    )
    assert estimate == pytest.approx(2 / 201, abs=0.001)
    assert plain == pytest.approx(3 / 201, abs=0.001)


def test_a_rate_for_a_task_is_divided_among_its_steps(logs, tmp_path):
    saved = tmp_path / "monitor.json"
    words = ["--detector", "pixel-diff", "--calibrate", str(logs), "--splices", "0", "--save", str(saved)]
    assert check_command([*words, "--false-alarm-rate", "0.4", "--task-steps", "4"]) == 0
    monitor = Monitor.load(saved, "pixel-diff")
    assert monitor.threshold == Monitor.calibrate("pixel-diff", read_episodes(logs), 0.1, splices=0).threshold
    assert "at most 40% of tasks of 4 steps, and in about 88% of tasks of 20" in str(monitor.calibration)
    assert check_command([*words, "--task-steps", "0"]) == 2


def test_too_few_steps_for_a_task_s_rate_are_told_how_many_more_to_record(logs):
    calibration = Monitor.calibrate("pixel-diff", read_episodes(logs), task_steps=20, splices=0).calibration
    assert "210 steps say nothing about that rate, which needs 400. Record at least 190 more" in calibration.weakness


def test_a_threshold_that_could_never_flag_is_refused(corpus):
    with (
        ModelServer(lambda call: Say('{"consistency": 0}')) as server,
        pytest.raises(RswtError, match="nothing could ever"),
    ):
        Monitor.calibrate(
            load_detector("openai/harsh", base_url=server.url()), read_episodes(corpus.fill(0, 1).write())
        )


def test_a_threshold_is_for_one_training_split(bench, corpus, tmp_path):
    corpus.fill(9, 9).write()
    other = STORED / "bench"
    monitor = Monitor.calibrate("context-only", read_episodes(corpus.folder), bench=bench, allow_weak=True, splices=0)
    monitor.save(tmp_path / "monitor.json")
    assert Monitor.load(tmp_path / "monitor.json", "context-only", bench=bench).calibration.episodes == 18
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load(tmp_path / "monitor.json", "context-only", bench=other)
    with pytest.raises(RswtError, match="nothing was checked"):
        Monitor("random", 1).review([])


def width(before, action, after):
    return after.width


def height(before, action, after):
    return after.height


def constant(value, before, action, after):
    return value


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (width, height),
        (partial(width), partial(height)),
        (partial(constant, 1), partial(constant, 2)),
        (
            lambda before, action, after: 1,
            lambda before, action, after: 2,
        ),
    ],
    ids=["functions", "partials", "bound arguments", "lambdas"],
)
def test_a_threshold_for_one_python_function_refuses_any_other(saved, other, corpus, tmp_path):
    Monitor.calibrate(saved, read_episodes(corpus.fill(0, 1).write()), allow_weak=True).save(tmp_path / "monitor.json")
    assert Monitor.load(tmp_path / "monitor.json", saved).calibration.steps == 3
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load(tmp_path / "monitor.json", other)


def test_calibration_says_what_it_will_catch_and_warns_of_a_useless_guard(corpus, caplog):
    episodes = list(read_episodes(corpus.fill_forks(apps=44, each=1).write()))
    real = {(one.steps[0].action, one.steps[1].screenshot.load().tobytes()) for one in episodes}

    def knowing(before, action, after):
        return float((action, after.tobytes()) not in real)

    recall = Monitor.calibrate(knowing, episodes).calibration.recall
    assert recall.caught == 1
    assert recall.splices == 120
    assert 0.9 < recall.ci[0] < 1
    assert "the app's sign-in page (22 of 22)" in str(recall)
    assert "nearly useless" not in caplog.text
    assert Monitor.calibrate("pixel-diff", episodes).calibration.recall.caught < 0.25
    assert "nearly useless" in caplog.text


def test_the_bound_over_apps_needs_apps_and_is_more_cautious(corpus):
    for number in range(300):
        # Each app's steps have a score of their own, so its episodes are not independent.
        action = TAP | {"x": number % 60 / 60}
        corpus.add(
            corpus.step(action=action, app=f"app{number % 60}"), corpus.step(action=None, app=f"app{number % 60}")
        )
    episodes = list(read_episodes(corpus.write()))

    def calibrated(episodes, **options):
        return Monitor.calibrate(lambda before, action, after: action.x, episodes, 0.1, splices=0, **options)

    same, new = calibrated(episodes), calibrated(episodes, new_apps=True)
    assert new.calibration.bounded is True
    assert new.threshold > same.threshold
    few = calibrated([one for one in episodes if one.steps[0].action.x < 0.2], new_apps=True).calibration
    assert few.bounded is False
    assert "needs at least 29 apps" in str(few)
