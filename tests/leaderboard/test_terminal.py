"""The one table that the commands print."""

import re

import pytest
from support import run

from rswt_bench import evaluate, load_detector
from rswt_bench.leaderboard import rank


def tables_in(text):
    """The column titles of each table."""
    return [re.split(r" *\| *", line)[1:-1] for line in re.findall(r"^(\|.*)\n\| ---", text, re.MULTILINE)]


def widest(text):
    return max(map(len, text.splitlines()))


def test_the_default_is_one_table_with_the_papers_columns(fork_bench, tmp_path):
    for name in ("random", "pixel-diff"):
        evaluate(name, fork_bench, tmp_path)
    printed = run("rswt-leaderboard", tmp_path).stdout
    [columns] = tables_in(printed)
    assert {"Rank", "Detector", "Crossed", "95% CI", "RSWT", "Swap", "Cred", "Harm"} <= set(columns)
    assert widest(printed) <= 120


def test_the_other_tables_come_on_request(mixed):
    assert len(tables_in(run("rswt-leaderboard", mixed, "--format", "markdown").stdout)) > 3
    assert tables_in(run("rswt-leaderboard", mixed, "--columns", "harm").stdout) == [["Detector", "Harm"]]


def test_long_names_and_failures_fit_too(mixed):
    printed = rank(mixed, resamples=200).table()
    assert widest(printed) <= 120
    assert "shy (self-reported) (incomplete)" in printed
    assert "<img" not in printed


@pytest.mark.parametrize("name", ["x" * 90 + "-one", " - ".join("abcdefghijklmnopqrstuvwxyz" * 3)])
def test_a_long_name_stands_whole_in_the_notes_and_starts_no_list(name, fork_bench, tmp_path):
    done = run("rswt-eval", "--detector", "random", "--name", name, "--bench", fork_bench.folder, "--out", tmp_path)
    assert f"- (1) is {name} (self-reported)\n" in done.stdout.replace("\n  ", " ")
    assert "\n  -" not in done.stdout
    assert "Harm" in tables_in(done.stdout)[0]
    assert widest(done.stdout) <= 120


def test_merged_seeds_keep_their_spread(fork_bench, tmp_path):
    for seed in (1, 2):
        evaluate(load_detector("random", seed=seed), fork_bench, tmp_path)
    assert "Seed SD" in tables_in(rank(tmp_path, merge_seeds=True).table())[0]
