"""`rswt eval` when it is killed, and when a detector prints or fails. Its grids, and options without effect."""

import json
import os
import signal
import subprocess

import pytest
from support import command_line, contents, run

DIES = """
import os, signal
def score(before, action, after):
    with open("calls", "a") as calls:
        calls.write(".")
    if os.path.getsize("calls") == int(os.environ["DIE_AT"]):
        os.kill(os.getpid(), signal.SIGKILL)
    return after.getpixel((9, 9))[0] - before.getpixel((9, 9))[0]
score.local = False
"""


def test_a_killed_run_goes_on_and_ends_with_the_same_file(bench, tmp_path):
    (tmp_path / "dies.py").write_text(DIES)

    def status(out, die_at):
        line = command_line("rswt-eval", "--detector", "dies.py:score", "--bench", bench.folder, "--out", out)
        return subprocess.run(line, cwd=tmp_path, env={**os.environ, "DIE_AT": die_at}, capture_output=True).returncode

    assert status("killed", "12") == -signal.SIGKILL
    assert not list(tmp_path.glob("killed/*.json"))
    assert status("killed", "0") == 0
    assert (tmp_path / "calls").stat().st_size == 27
    assert status("whole", "0") == 0
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


NOISY = """
import os
print("on import")
def score(before, action, after, api_key=None):
    print("from Python")
    os.write(1, b"from a library")
    if after.getpixel((9, 9))[0] % 2:
        raise ValueError(f"{api_key} and {os.environ['VENDOR_API_KEY']} were refused")
    return 1
"""


def test_an_incomplete_run_prints_clean_json_exits_1_and_keeps_no_key(bench, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    arguments = ["--detector", "noisy.py:score", "--set", "api_key=secret-one", "--detector", "pixel-diff"]
    env = {**os.environ, "VENDOR_API_KEY": "secret-two"}
    done = run("rswt-eval", *arguments, "--bench", bench.folder, "--json", cwd=tmp_path, env=env)
    noisy, control = json.loads(done.stdout)
    assert done.returncode == 1
    assert noisy["detector"] == "noisy.py:score"
    assert control["scored"] == 26
    assert 0 < noisy["scored"] == 26 - noisy["failures"]["ValueError"] < 26
    assert "<hidden> and <hidden> were refused (at noisy.py, line 8)" in done.stderr
    assert b"secret-" not in b"".join([*contents(tmp_path / "results").values(), (done.stdout + done.stderr).encode()])


WEIGHTED = """
def score(before, action, after, w: float = 1, point: list[int] = [0, 0], grey: bool = False):
    return w * after.getpixel(tuple(point))[0]
"""


def row_names(bench, folder, *options):
    (folder / "mine.py").write_text(WEIGHTED)
    done = run("rswt", "eval", "--detector", "mine.py:score", *options, "--bench", bench.folder, "--json", cwd=folder)
    return [row["detector"] for row in json.loads(done.stdout)]


@pytest.mark.parametrize("setting", ["w=5", "grey=yes", "point=[1,2]"])
def test_grid_and_set_name_one_row(bench, tmp_path, setting):
    assert row_names(bench, tmp_path, "--grid", setting) == row_names(bench, tmp_path, "--set", setting)
    assert len(list(tmp_path.glob("results/*.json"))) == 1


def test_a_grid_takes_lists_and_names_no_other_default(bench, tmp_path):
    names = row_names(bench, tmp_path, "--set", "w=1", "--grid", "point=[0,0], [3,4]")
    assert names == ["mine.py:score[point=[0, 0]]", "mine.py:score[point=[3, 4]]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--template a.csv --dry-run", "--dry-run does not go with --template"),
        ("--template a.csv --limit 5", "--limit does not go with --template"),
        ("--template a.csv --out elsewhere", "--out does not go with --template"),
        ("--template a.csv --mistakes a.html", "--mistakes does not go with --template"),
        ("--detector random --dry-run --mistakes a.html", "--mistakes does not go with --dry-run"),
        ("--scores a.csv --fresh", "--fresh does not go with --scores"),
        ("--scores a.csv --max-cost 0", "--max-cost does not go with --scores"),
        ("--scores a.csv --scores b.csv", "one file at a time"),
        ("--detector random --set seed=1 --grid seed=2,3", "seed is in both --set and --grid"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(bench, tmp_path, options, message):
    done = run("rswt", "eval", *options.split(), "--bench", bench.folder, cwd=tmp_path)
    assert done.returncode == 2
    assert list(tmp_path.iterdir()) == []
    assert message in done.stderr
