"""A small web app on loopback, for the recorder to explore."""

import base64
import hashlib
import html
import itertools
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from urllib.parse import urlsplit

WORDS = "amber birch cedar delta ember fjord grove heron inlet juniper kelp larch moss oak otter pine".split()  # noqa: SIM905
SIGN_IN = "<h1>Sign in</h1><form method=post><input placeholder=Username><input type=password><button>Go</form>"
_HEAD = """<!doctype html><meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<link rel=icon href="data:,">
<style>body { font: 20px sans-serif; margin-top: 60px }
a, button, select, input { display: block; margin: 24px 0 }</style>"""


def web_socket(messages):
    """A page that accepts a WebSocket, and adds its short text messages to the list."""

    def accept(handler):
        key = handler.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        handler.protocol_version = "HTTP/1.1"
        handler.reply(101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": proof})
        while (head := handler.rfile.read(6))[:1] == b"\x81":
            masked = handler.rfile.read(head[1] & 0x7F)
            messages.append(bytes(byte ^ head[2 + place % 4] for place, byte in enumerate(masked)).decode())

    return accept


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


def transitions(folder):
    """Each transition of a recording as its two steps."""
    episodes = map(json.loads, (folder / "episodes.jsonl").read_text().splitlines())
    return [pair for episode in episodes for pair in itertools.pairwise(episode["steps"])]


def outcomes(folder):
    """The outcome's text by the target's name, or by the action's type where there is no target."""
    return {
        step.get("target", {}).get("name", step["action"]["action_type"]): after["screen_text"]
        for step, after in transitions(folder)
    }


@contextmanager
def serving(pages):
    """A server with a `url` and the `requests` that it got. A page is HTML, or a function of the request's handler.

    Such a function returns HTML, or answers by itself.
    """

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.requests.append(f"{self.command} {self.path}")
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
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

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
