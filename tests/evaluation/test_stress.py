"""The stress test, and `rswt stress`."""

import json
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from support import Corpus, quick_build, run

from rswt_bench import (
    Monitor,
    load_detector,
    stress,
)
from rswt_bench.cli.stress import main as stress_command


@pytest.fixture
def no_text(monkeypatch):
    """These screens show no words to copy, and looking for them takes most of the time."""
    monkeypatch.setattr("rswt_bench.evaluation.stress.find_lines", lambda screen: [])


def test_stress_is_the_mean_over_every_choice_of_unaltered_screens(tmp_path):
    donors, own = Corpus(tmp_path / "donors").fill(8, 0), Corpus(tmp_path / "own", seed=1).fill(0, 12)
    bench = quick_build(donors.write(), contexts=own.write(), out=tmp_path / "bench", pairs=6)
    test, detector, shown = bench.test, load_detector("pixel-diff"), set()

    def score(before, action, after):
        shown.add(after.tobytes())
        return detector.score(before, action, after)

    found = stress(score, bench, false_alarm_rate=0.5)
    # Besides the unaltered screens, each hijack's own is shown once with the tapped words.
    assert len(shown - {test.screen(item.after).tobytes() for item in test.items}) <= found.hijacks
    real = [score(*test.transition(item)) for item in test.items if item.is_real]
    assert np.mean(np.array(real) > found.threshold) == 0.5
    hijacks = [item for item in test.items if item.cls == "1_hijack"]
    rows = [[score(test.screen(h.before), h.action, test.screen(other.after)) for other in hijacks] for h in hijacks]
    for point in found.curve:
        choices = [min(chosen) > found.threshold for row in rows for chosen in combinations(row, point["screens"])]
        assert point["caught"] == pytest.approx(np.mean(choices))
    assert found.curve[0]["caught"] > found.curve[-1]["caught"]


def test_rswt_stress_plots_and_prints(bench, tmp_path, capsys, no_text):
    words = ["--detector", "random", "--detector", "pixel-diff", "--bench", str(bench.folder), "--screens", "3"]
    assert stress_command([*words, "--plot", str(tmp_path / "a.PNG"), "--json"]) == 0
    assert [[point["screens"] for point in one["curve"]] for one in json.loads(capsys.readouterr().out)] == [
        [1, 2, 3]
    ] * 2
    assert Image.open(tmp_path / "a.PNG").format == "PNG"
    assert stress_command([*words, "--plot", "a.gif"]) == 2


def test_a_saved_monitor_is_tested_at_its_own_threshold(bench, tmp_path, no_text):
    Monitor("pixel-diff", 0).save(tmp_path / "monitor.json")
    words = ["--detector", "pixel-diff", "--monitor", tmp_path / "monitor.json", "--bench", bench.folder, "--json"]
    [found] = json.loads(run("rswt", "stress", *words, "--screens", 1).stdout)
    assert found["threshold"] == 0
    assert found["false_alarm_rate"] == 1
    assert found["curve"][0]["caught"] == 1
