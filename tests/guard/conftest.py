import json
from contextlib import contextmanager

import pytest
from guard_agents import Guard, until
from guard_shop import shop as serving_shop

DETECTOR = '''
import time


def colours(before, action, after):
    """Flags magenta, is slow about yellow, and fails on cyan."""
    shown = {colour for _, colour in after.getcolors(after.width * after.height)}
    if (0, 255, 255) in shown:
        raise ValueError("no cyan, please")
    if (255, 255, 0) in shown:
        time.sleep(1)
    return float((255, 0, 255) in shown)
'''


@pytest.fixture(scope="module")
def shop():
    with serving_shop() as server:
        yield server


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """The options of a guard whose detector goes by colours."""
    path = tmp_path_factory.mktemp("detector") / "toy.py"
    path.write_text(DETECTOR)
    return ["--detector", f"{path}:colours", "--threshold", 0.5]


@pytest.fixture(scope="module")
def guard(tmp_path_factory, detector, shop):
    folder = tmp_path_factory.mktemp("guard")
    with Guard(folder, *detector, "--origin", shop.url, "--log", folder / "log") as running:
        running.log = folder / "log"
        yield running


@pytest.fixture(scope="module")
def driver():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture
def visit(guard, driver, shop):
    """An episode on a page of this HTML. It yields the page, whose `steps` are then those of the log."""

    @contextmanager
    def episode(html, **context):
        shop.pages["/test"] = html
        shop.posted.clear()
        earlier = set(guard.log.glob("*.jsonl"))
        with driver.chromium.connect_over_cdp(guard.url) as browser:
            page = browser.new_context(**context).new_page()
            page.goto(f"{shop.url}/test")
            yield page
        [page.log] = set(guard.log.glob("*.jsonl")) - earlier
        until(lambda: '"is_open": false' in page.log.read_text())
        page.steps = [json.loads(line) for line in page.log.read_text().splitlines()[1:]]

    yield episode
    if guard.printed.rfind("Stopped") > guard.printed.rfind("Released"):
        guard.release()
