"""Visiting a site in real Chromium, from its files or from a server."""

from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from unittest import mock

import numpy as np
import pytest
from PIL import Image

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 664}
both_sizes = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
# For a test or a fixture whose site needs no PDF files, which take longer than all the rest of it.
without_figures = mock.patch("rswt_bench.leaderboard.site.figures.write_figures", mock.Mock(return_value=[]))


@contextmanager
def served(folder):
    """The site's address. GitHub serves a repository's site from a subfolder."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder.parent)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{folder.name}/"
        server.shutdown()


def visiting(browser):
    """An error, a request outside the site, or a console message other than that of a cut request fails the test."""
    problems, context = [], browser.new_context()
    context.set_default_timeout(10_000)

    def visit(address, size=DESKTOP, cut=None, held=None):
        """Requests like `cut` fail. Those like `held` wait in `page.held`."""
        page, folder = context.new_page(), address.rpartition("/")[0]
        page.set_viewport_size(size)
        page.on("console", lambda message: "net::ERR_FAILED" in message.text or problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith(folder) or problems.append(sent.url))
        if cut:
            page.route(cut, lambda route: route.abort())
        if held:
            page.held = []
            page.route(held, lambda route: page.held.append(route))
        page.goto(address, wait_until="domcontentloaded" if held else "load")
        return page

    yield visit
    context.close()
    assert problems == []


def settle(page):
    """Wait for the data and the pictures that the page has asked for."""
    page.locator("#items").wait_for()
    page.evaluate("Promise.allSettled(loads.values())")
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")


def red_pixels(element):
    """How many of the pixels that the browser draws for an element are red."""
    pixels = np.asarray(Image.open(BytesIO(element.screenshot())).convert("RGB"), int)
    return int((pixels[..., 0] - pixels[..., 1:].max(axis=-1) > 20).sum())
