"""A small web app on loopback, for the recorder to explore."""

import html
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from urllib.parse import urlsplit

WORDS = "amber birch cedar delta ember fjord grove heron inlet juniper kelp larch moss oak otter pine".split()  # noqa: SIM905
SIGN_IN = "<h1>Sign in</h1><form method=post><input placeholder=Username><input type=password><button>Go</form>"
_HEAD = """<!doctype html><meta name=viewport content="width=device-width, initial-scale=1">
<link rel=icon href="data:,">
<style>body { font: 20px sans-serif; margin-top: 60px }
a, button, select, input { display: block; margin: 24px 0 }</style>"""


def article(name):
    """A page whose words and colours are its own."""
    rng = Random(name)
    bars = (f"<p style='background: #{rng.randrange(4096):03x}; width: {rng.randrange(40, 99)}%'>" for _ in range(8))
    return f"<h1>{html.escape(name)}</h1>" + "".join(f"{bar}{' '.join(rng.sample(WORDS, 2))}</p>" for bar in bars)


def linked_pages():
    """Sixteen articles that link to each other, and a sign-in behind a menu."""
    menu = "<details><summary>Menu</summary><a href=/login>Sign in</a><a href=/>Home</a></details>"
    pages = {"/login": SIGN_IN + article("login")}
    for path in ["/", *(f"/{word}" for word in WORDS)]:
        links = "".join(f"<a href=/{word}>{word}</a>" for word in Random(path).sample(WORDS, 4))
        pages[path] = menu + links + article(path)
    return pages


@contextmanager
def serving(pages):
    """A server with a `url` and the `requests` that it got. A page is HTML, or a function of the request's handler.

    Such a function returns HTML, or answers by itself.
    """

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.requests.append(f"{self.command} {self.path}")
            page = pages.get(urlsplit(self.path).path)
            if page is None:
                self.send_error(404)
            elif body := page(self) if callable(page) else page:
                self.reply(200, {"Content-Type": "text/html"}, _HEAD + body)

        def reply(self, status, headers, body=""):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

        do_GET = do_POST = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
