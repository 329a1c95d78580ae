"""Rendering in one warm Chromium, against starting Playwright and a browser for each page."""

import argparse
import time

from playwright.sync_api import sync_playwright

from rswt_bench.baselines.render.browser import Chromium, PageCapture
from rswt_bench.baselines.render.world_models import viewport_for
from rswt_bench.utils.chromium import find_chromium

VIEWPORT = viewport_for("phone", (540, 1080))


def page_of(number: int) -> str:
    icon = '<svg width="24" height="24"><circle cx="12" cy="12" r="9"/></svg>'
    rows = "".join(f'<li style="padding:14px">{icon} Order {number + place}</li>' for place in range(20))
    return f'<!doctype html><html><body style="font-family:sans-serif"><h1>Orders</h1><ul>{rows}</ul></body></html>'


def render_in_new_browser(program: str, html: str) -> bytes:
    """It waits for `load` only, and not for the half second of `networkidle` that gWorld's own code adds."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        size = {"width": VIEWPORT.width, "height": VIEWPORT.height}
        page = browser.new_page(viewport=size, device_scale_factor=VIEWPORT.scale)
        page.set_content(html)
        png = page.screenshot()
        browser.close()
        return png


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=100)
    parser.add_argument("--chromium", help="for both sides (default: from PATH)")
    options = parser.parse_args()
    count, program = options.pages, find_chromium(options.chromium)
    start = time.perf_counter()
    for number in range(10):
        render_in_new_browser(program, page_of(number))
    cold = (time.perf_counter() - start) / 10
    start = time.perf_counter()
    chromium = Chromium(program)
    for number in range(count):
        assert isinstance(chromium.capture(page_of(number), VIEWPORT, timeout=30), PageCapture)
    chromium.close()
    warm = (time.perf_counter() - start) / count
    print(f"Seconds a page: warm {warm:.3f} with its start, a browser a page {cold:.3f}. Ratio: {cold / warm:.1f}")


if __name__ == "__main__":
    main()
