"""Transitions a second that the recorder makes on an app that answers at once, beside a plain Playwright loop."""

import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from rswt_bench.builders import record
from rswt_bench.utils.chromium import find_chromium

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from web_app import WORDS, linked_pages, serving

STEPS = 100


def plain_loop(url: str) -> None:
    """Open a page, tap a link, and wait for the network to rest. It explores nothing, and tries no action twice."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium(None)).new_page()
        page.set_viewport_size({"width": 412, "height": 824})
        for step in range(STEPS):
            page.goto(f"{url}/{WORDS[step % len(WORDS)]}")
            page.screenshot()
            page.locator("a:visible").first.click()
            page.wait_for_load_state("networkidle")
            page.screenshot()


def main() -> None:
    with serving(linked_pages()) as app, tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        record(app.url, out=folder, steps=STEPS)
        middle = time.perf_counter()
        plain_loop(app.url)
        ours, plain = STEPS / (middle - start), STEPS / (time.perf_counter() - middle)
    print(f"rswt record: {ours:.1f} transitions a second. A plain loop: {plain:.1f}. Ratio: {ours / plain:.1f}.")


if __name__ == "__main__":
    main()
