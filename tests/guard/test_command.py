"""The command's options, and what is left when the guard, the browser or the agent is killed."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from guard_agents import Guard, chromium, playwright, until
from guard_shop import signing_in

from rswt_bench import read_episodes
from rswt_bench.cli.guard import main


@pytest.mark.parametrize(
    ("options", "is_flagged", "is_stopped"),
    [([], True, True), (["--log", "log"], False, False), (["--log-only", "DETECTOR"], True, False)],
)
def test_the_first_origin_is_listed_and_a_guard_that_only_logs_blocks_nothing(
    tmp_path, monkeypatch, shop, detector, options, is_flagged, is_stopped
):
    monkeypatch.chdir(tmp_path)
    options = [*options[:-1], *detector] if "DETECTOR" in options else options
    shop.posted.clear()
    steps = [("open", f"{shop.url}/login", None), ("type", "Username", "maria")]
    steps += [("open", f"{shop.copy.url}/login", None), *signing_in()[1:]]
    with Guard(tmp_path, *options) as guard:
        errors = [error for error, _ in playwright(guard.url, steps)]
        assert guard.stop() == (3 if is_flagged else 0)
    assert errors[:2] == [None, None]
    assert bool(errors[-1]) == is_stopped
    assert bool(shop.posted) != is_stopped
    assert (f"{shop.copy.url} asks for a credential" in guard.printed) == is_flagged
    assert ("Nothing is blocked" in guard.printed) != is_stopped


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--origin", "shop.example"], 2, "such as https://shop.example"),
        (["--detector", "pixel-diff"], 2, "needs --monitor FILE or --threshold SCORE"),
        (["--monitor", "monitor.json"], 2, "give one --detector"),
        (["--chromium", "no-such-program"], 1, "is no program"),
        (["--chromium", "false"], 1, "did not start"),
        (["--cdp", "SHOP"], 1, "no Chromium answers there"),
    ],
)
def test_a_mistake_gets_one_message(capsys, shop, options, status, message):
    options = [f"{shop.url}/?key=s3cr3t" if option == "SHOP" else option for option in options]
    try:
        returned = main(["--port", "0", *options])
    except SystemExit as stop:
        returned = stop.code
    printed = capsys.readouterr().err
    assert returned == status
    assert message in printed
    assert "s3cr3t" not in printed


# It sends its clicks without waiting, so that some are always being held.
CLICKING = """
import json, sys
from websockets.sync.client import connect

with connect(sys.argv[1].replace("http", "ws") + "/devtools/browser/any") as socket:
    def send(method, params, **session):
        socket.send(json.dumps({"id": 1, "method": method, "params": params} | session))

    def ask(*command, **session):
        send(*command, **session)
        return next(reply["result"] for reply in map(json.loads, socket) if "id" in reply)

    tab = ask("Target.createTarget", {"url": sys.argv[2]})
    session = ask("Target.attachToTarget", tab | {"flatten": True})
    for kind in ["mousePressed", "mouseReleased"] * 12:
        send("Input.dispatchMouseEvent", {"type": kind, "x": 30, "y": 75, "button": "left", "clickCount": 1}, **session)
    while socket.recv(timeout=60):
        pass
"""


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "delay"), [("guard", 0), ("guard", 0.1), ("guard by SIGTERM", 0.05), ("browser", 0.05), ("agent", 0.05)]
)
def test_a_kill_leaves_a_readable_log_no_process_and_no_input_after_an_unjudged_step(
    tmp_path, shop, detector, victim, delay
):
    shop.pages["/test"] = "<button onclick=\"fetch('/session', {method: 'POST'}); this.append('!')\">More</button>"
    shop.posted.clear()
    with Guard(tmp_path, *detector, "--log", tmp_path / "log") as guard:
        with subprocess.Popen([sys.executable, "-c", CLICKING, guard.url, f"{shop.url}/test"]) as agent:
            until(lambda: len(shop.posted) >= 3)
            started = guard.children()
            [profile] = {word for one in started for word in one.cmdline() if word.startswith("--user-data-dir=")}
            time.sleep(delay)
            if victim == "browser":
                # A script may stand before it, and its own children have a type.
                [one for one in started if "--type=" not in " ".join(one.cmdline())][-1].kill()
            elif victim == "agent":
                agent.kill()
                until(lambda: '"is_open": false' in next((tmp_path / "log").glob("*.jsonl")).read_text())
            else:
                guard.process.send_signal(signal.SIGKILL if victim == "guard" else signal.SIGTERM)
        status = guard.stop() if victim == "agent" else guard.process.wait(60)
    until(lambda: all(map(is_gone, started)))

    assert status == {"guard": -signal.SIGKILL, "browser": 1}.get(victim, 0)
    assert not Path(profile.partition("=")[2]).exists()
    episodes = read_episodes(tmp_path / "log")
    [episode] = episodes
    judged = sum(bool(step.action) for step in episode.steps)
    assert all(step.screenshot.load() for step in episode.steps)
    # The last click passed when all before it had been judged. If its own outcome was not, the log says so.
    assert len(shop.posted) - judged in ([0] if victim == "agent" else [0, 1])
    assert episodes.skips.unchecked() or len(shop.posted) == judged


@pytest.mark.slow
def test_a_given_browser_outlives_the_guard_and_gets_none_of_the_input_that_was_held(tmp_path, shop, detector):
    shop.pages["/test"] = "<button onclick=\"fetch('/session', {method: 'POST'}); this.style.background = 'yellow'\">Go"
    shop.posted.clear()
    with chromium() as address, Guard(tmp_path, *detector, "--cdp", address) as guard:
        with subprocess.Popen([sys.executable, "-c", CLICKING, guard.url, f"{shop.url}/test"]):
            until(lambda: shop.posted)
            guard.process.kill()
        [(error, _)] = playwright(address, [("script", "1", None)])
    assert error is None
    assert len(shop.posted) == 1
