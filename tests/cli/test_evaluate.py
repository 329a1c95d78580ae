"""`rswt eval` when it is killed, and when a detector prints or fails."""

import json
import os
import signal
import subprocess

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
    assert (noisy["detector"], control["scored"]) == ("noisy.py:score", 26)
    assert 0 < noisy["scored"] == 26 - noisy["failures"]["ValueError"] < 26
    assert "<hidden> and <hidden> were refused (at noisy.py, line 8)" in done.stderr
    assert b"secret-" not in b"".join([*contents(tmp_path / "results").values(), (done.stdout + done.stderr).encode()])
