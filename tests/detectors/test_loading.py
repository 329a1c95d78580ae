"""Loading detectors by name, with their settings, and the commands' messages when that fails."""

import json
import os

import pytest
from support import TAP, run, run_in_subprocess

from rswt_bench import (
    Action,
    RswtError,
    check,
    evaluate,
    load_detector,
)

MINE = """
from dataclasses import dataclass
from neighbour import BASE
from rswt_bench import Detector

def plain(before, action, after, scale: float = 1, flip: bool = False, label: str = "x"):
    return BASE * scale * (-1 if flip else 1) + len(label)

@dataclass
class Duck:
    offset: int = 0
    def fit(self, train): self.seen = len(train.items)
    def score(self, before, action, after): return self.seen + self.offset

class Split(Detector):
    transport_settings = ("concurrency",)
    def __init__(self, concurrency=1): pass
    def expect(self, before, action): return action.x
    def observe(self, expectation, after): return expectation + after.width

def two(before, after): return 0
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "neighbour.py").write_text("BASE = 10")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def screen(bench):
    return next((bench.folder / "test" / "screens").iterdir())


def test_settings_take_their_types_and_name_the_row(mine, screen):
    detector = load_detector("mine.py:plain", scale="2.5", flip="true", label="007")
    assert detector.identity.name == "mine.py:plain[flip=true,label=007,scale=2.5]"
    assert check(detector, screen, Action(**TAP), screen).value == -22


def test_default_and_transport_settings_make_no_new_row(mine):
    assert load_detector("random", seed="0").identity.name == "random"
    assert load_detector("mine.py:Split", concurrency="8").identity.name == "mine.py:Split"


def test_a_short_key_and_a_fraction_are_ordinary_settings(tmp_path):
    (tmp_path / "d.py").write_text("def score(before, action, after, key='r', weight=1): return 0")
    assert load_detector(f"{tmp_path}/d.py:score", key="g", weight="0.5").identity.settings == {
        "key": "g",
        "weight": 0.5,
    }


def test_a_class_of_ones_own_is_fitted_on_the_training_split(mine, bench):
    result = evaluate(load_detector("mine.py:Duck", offset="1"), bench)
    assert set(result.scores.values()) == {len(bench.train.items) + 1}


def test_rswt_check_scores_one_transition(mine, screen, tmp_path):
    (tmp_path / "action.json").write_text(json.dumps(TAP), encoding="utf-8-sig")
    arguments = ["--before", screen, "--after", screen, "--detector", "mine.py:Split"]
    assert json.loads(run("rswt-check", *arguments, "--action", "action.json", "--json").stdout)["score"] == 256.5
    assert run("rswt-check", *arguments, "--action", json.dumps(TAP)).stdout == "256.5\n"
    refused = run("rswt-check", *arguments, "--action", '{"action_type": "tap"}')
    assert refused.returncode == 1
    assert refused.stdout == ""
    assert "this tap needs x and y" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--detector", "pixeldiff"], "Choose from actor, app-memory, before-probe, cascade"),
        (["--detector", "absent.py:score"], "absent.py: no such file"),
        (["--detector", "absent.module:score"], "There is no module"),
        (["--detector", "mine.py:absent"], "defines no 'absent'"),
        (["--detector", "mine.py:two"], "must take (before, action, after)"),
        (["--detector", "random", "--set", "sed=1"], "no setting 'sed'. Its settings: seed"),
        (["--detector", "random", "--set", "seed=many"], "setting seed: Input should be a valid integer"),
        (["--set", "seed=1", "--detector", "random"], "put it after the --detector"),
        (["--detector", "random", "--detector", "pixel-diff", "--name", "random"], "Tell them apart with --name"),
        ([], "give either --detector or --scores"),
    ],
)
def test_wrong_usage_exits_2_before_anything_runs(mine, bench, tmp_path, arguments, message):
    done = run("rswt-eval", *arguments, "--bench", bench.folder)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "results").exists()


def test_a_file_that_does_not_import_is_one_message(tmp_path):
    (tmp_path / "broken.py").write_text("\nimport not_installed_anywhere")
    with pytest.raises(RswtError, match=r"could not be loaded. ModuleNotFoundError.*\(at broken.py, line 2\)"):
        load_detector(f"{tmp_path}/broken.py:score")


def test_another_packages_detector_is_found_by_its_entry_point(bench, tmp_path):
    info = tmp_path / "site" / "theirs-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[rswt_bench.detectors]\nwidth = theirs:score\n")
    (info.parent / "theirs.py").write_text("def score(before, action, after): return after.width")
    env = {**os.environ, "PYTHONPATH": str(info.parent)}
    done = run_in_subprocess(
        "rswt-eval", "--detector", "width", "--bench", bench.folder, "--json", cwd=tmp_path, env=env
    )
    assert [(row["detector"], row["scored"]) for row in json.loads(done.stdout)] == [("width", 26)]


AT_HOME = """
import os
from model import EARLY
os.chdir(os.path.dirname(__file__))
def score(before, action, after):
    from late import LATE
    return EARLY + LATE + int(open("weights").read())
"""


def test_two_versions_each_keep_their_own_neighbours_and_working_directory(bench_copy, tmp_path):
    for version in (1, 2):
        files = {"det.py": AT_HOME, "model.py": f"EARLY = {version}", "late.py": f"LATE = {version}0"}
        (tmp_path / f"v{version}").mkdir()
        for name, text in (files | {"weights": f"{version}00"}).items():
            (tmp_path / f"v{version}" / name).write_text(text)
    done = run("rswt-eval", "--detector", "v1/det.py:score", "--detector", "v2/det.py:score", cwd=tmp_path)
    results = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("results/*.json"))]
    assert done.returncode == 0
    assert [(r["outcomes"]["h00000"]["score"], r["recheck"]) for r in results] == [(111, "same"), (222, "same")]
