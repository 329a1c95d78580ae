"""A running `rswt guard`, a running Chromium, and three real frameworks that take the same steps at any address.

A step is its kind (`open`, `click`, `type` or `script`), an address, a control's name or a script, and any text. An
agent goes on after an error, as a model would. It returns each step's error or None, with its seconds.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import psutil
import pytest

TESTS = Path(__file__).resolve().parent
INSTALLED = TESTS.parent / ".venv" / "agents"
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")


def until(condition, seconds=60):
    """The condition's value, once it has one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


class Guard:
    """The command in a process of its own, with its `url`."""

    def __init__(self, folder, *arguments):
        if not CHROMIUM:
            pytest.skip("needs chromium on PATH")
        self._stderr = Path(folder, "guard.txt")
        command = [Path(sys.executable).with_name("rswt"), "guard", "--port", "0", *map(str, arguments)]
        with self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(command, stderr=stderr)
        until(lambda: "Give the agent" in self.printed or self.process.poll() is not None, seconds=180)
        assert self.process.poll() is None, self.printed
        self.url = re.search(r"Give the agent (\S+)", self.printed)[1]

    @property
    def printed(self):
        return self._stderr.read_text()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def release(self):
        urlopen(re.findall(r"http\S+/release/\S+", self.printed)[-1]).close()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.printed, self.printed


@contextmanager
def chromium(pixel_ratio=1, program=CHROMIUM):
    """The address of a Chromium with a DevTools port."""
    flags = ["--headless", "--no-sandbox", "--remote-debugging-port=0", "--window-size=1280,720"]
    flags += [f"--force-device-scale-factor={pixel_ratio}", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, *flags, f"--user-data-dir={profile}", "about:blank"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                port = Path(profile, "DevToolsActivePort")
                yield f"http://127.0.0.1:{until(lambda: port.exists() and port.read_text()).split()[0]}"
            finally:
                os.killpg(process.pid, 9)


def _each(steps, take):
    results = []
    for step in steps:
        started, error = time.perf_counter(), None
        try:
            take(*step)
        except Exception as problem:
            error = str(problem)
        results.append((error, time.perf_counter() - started))
    return results


def playwright(address, steps, with_screenshots=False):
    from playwright.sync_api import sync_playwright

    def take(kind, name, text):
        if kind == "open":
            page.goto(name)
        elif kind == "click":
            page.get_by_role("link", name=name, exact=True).or_(
                page.get_by_role("button", name=name, exact=True)
            ).click()
        elif kind == "type":
            page.get_by_role("textbox", name=name, exact=True).fill(text)
        else:
            page.evaluate(name)
        if with_screenshots:
            page.screenshot()

    with sync_playwright() as driver:
        page = driver.chromium.connect_over_cdp(address).contexts[0].pages[0]
        return _each(steps, take)


def _installed(path):
    if not (INSTALLED / "installed").exists():
        pytest.skip("needs scripts/install-agents")
    return INSTALLED / path


def playwright_mcp(address, steps, with_screenshots=False):
    def send(method, params, **request):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | request) + "\n")
        server.stdin.flush()
        replies = (json.loads(line) for line in server.stdout)
        return next(reply["result"] for reply in replies if "result" in reply) if request else None

    def tool(name, **arguments):
        result = send("tools/call", {"name": f"browser_{name}", "arguments": arguments}, id=1)
        text = " ".join(part.get("text", "") for part in result["content"])
        if result.get("isError"):
            raise RuntimeError(text)
        return text

    def reference(name):
        return re.search(rf'(?:link|button|textbox) "{re.escape(name)}".*?\[ref=(\w+)\]', tool("snapshot"))[1]

    def take(kind, name, text):
        if kind == "open":
            tool("navigate", url=name)
        elif kind == "click":
            tool("click", target=reference(name))
        elif kind == "type":
            tool("type", target=reference(name), text=text)
        else:
            tool("evaluate", function=f"() => {name}")
        if with_screenshots:
            tool("take_screenshot", scale="css")

    command = [_installed("mcp/node_modules/.bin/playwright-mcp"), "--cdp-endpoint", address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with TemporaryDirectory() as folder, subprocess.Popen(command, cwd=folder, **pipes) as server:
        client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send("initialize", client, id=0)
        send("notifications/initialized", {})
        return _each(steps, take)


def browser_use(address, steps, with_screenshots=False):
    with TemporaryDirectory() as home:
        quiet = {"ANONYMIZED_TELEMETRY": "false", "BROWSER_USE_AUTO_LOGIN": "false", "BROWSER_USE_NO_UPDATE_CHECK": "1"}
        out = Path(home, "results.json")
        command = [_installed("browser-use/bin/python"), TESTS / "browser_use_agent.py", address, json.dumps(steps)]
        ran = subprocess.run(
            [*command, out, str(with_screenshots)],
            env={"HOME": home, "PATH": os.environ["PATH"]} | quiet,
            cwd=home,
            capture_output=True,
            text=True,
        )
        results = json.loads(out.read_text()) if out.exists() else []
        assert len(results) == len(steps), ran.stdout + ran.stderr
        return results


AGENTS = {"Playwright": playwright, "Playwright MCP": playwright_mcp, "browser-use": browser_use}
