"""A synthetic benchmark that release 0.2 built, whose figures must not pass for real ones. Never regenerate it."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from support import run

from rswt_bench import evaluate, open_benchmark
from rswt_bench.builders import audit

SYNTHETIC = Path(__file__).parent / "stored" / "v2" / "synthetic"
CROSSED = {"pixel-diff": 0.7075, "outcome-only": 0.5, "random": 0.31}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SYNTHETIC, tmp_path / "synthetic"))


def leaderboard(*options):
    done = run("rswt", "leaderboard", "results", "--bench", "bench", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_opens_whole():
    benchmark = open_benchmark(Path("bench"))
    assert benchmark.id == "e8bd8720f06da848-crossed"
    assert benchmark.synthetic
    assert len(benchmark.test.items) == 46


@pytest.mark.parametrize("detector", CROSSED)
def test_it_gives_the_stored_scores_in_a_result_marked_as_synthetic(detector):
    [path] = Path("results").glob(f"{detector}-*.json")
    released = {sid: outcome["score"] for sid, outcome in json.loads(path.read_text())["outcomes"].items()}
    result = evaluate(detector, "bench", "again")
    assert result.scores == pytest.approx(released)
    assert result.benchmark.synthetic


def test_it_passes_an_audit_that_marks_it_as_synthetic():
    report = audit("bench").to_dict()
    assert report["ok"]
    assert report["synthetic"]


def test_its_results_give_the_same_figures():
    rows = json.loads(leaderboard("--format", "json"))
    assert {row["detector"]: row["metrics"]["crossed"]["value"] for row in rows} == pytest.approx(CROSSED)


@pytest.mark.parametrize("form", ["markdown", "latex", "method"])
def test_its_text_is_marked_as_synthetic(form):
    assert "synthetic" in leaderboard("--format", form).lower()


def test_its_json_rows_are_marked_as_synthetic():
    assert [row["synthetic"] for row in json.loads(leaderboard("--format", "json"))] == [True] * 3


def test_its_csv_rows_are_marked_as_synthetic():
    assert [row["synthetic"] for row in csv.DictReader(leaderboard("--format", "csv").splitlines())] == ["True"] * 3


def test_its_site_data_is_marked_as_synthetic():
    leaderboard("--site", "site", "--no-screens")
    [script] = Path("site").rglob("board.js")
    # The data is JSON inside a string of JavaScript.
    assert r"\"synthetic\":true" in script.read_text()
