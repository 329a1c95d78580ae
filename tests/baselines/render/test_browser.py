"""Pages that misbehave, in real Chromium. Every file and server that they reach for is the test's own."""

import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import pytest
from PIL import Image

from rswt_bench import Failure
from rswt_bench.baselines.render import browser
from rswt_bench.baselines.render.world_models import Viewport

BLUE, GREEN = (0, 0, 255), (0, 128, 0)


@pytest.fixture(scope="module")
def unlisted():
    """A TCP and a UDP socket that nothing may reach."""
    with socket.create_server(("127.0.0.1", 0)) as stream, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        yield stream, datagrams


@pytest.fixture(scope="module")
def listed(unlisted):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(302 if self.path == "/away.css" else 200)
            self.send_header("Location", f"http://127.0.0.1:{unlisted[0].getsockname()[1]}/")
            self.send_header("Content-Type", "text/css")
            self.end_headers()
            self.wfile.write(b"html { background: green !important }")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module", params=["chromium-headless-shell", "chromium"])
def render(listed, request, warm_chromium):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param} on PATH")
    chromium = warm_chromium(program)

    def render(body, seconds=120):
        """The failure's name, or the page's colours and how many of its requests were blocked."""
        html = f"<html style='background:blue'><body>{body}</body></html>"
        page = chromium.capture(html, Viewport(200, 200), timeout=seconds, style_hosts=[listed.host])
        if isinstance(page, Failure):
            return page.reason
        colours = Image.open(BytesIO(page.png)).convert("RGB").getcolors(10**5)
        return {colour for _, colour in colours}, len(page.blocked)

    return render


@pytest.mark.parametrize(
    ("script", "seconds", "reason"),
    [
        ("for (;;);", 1, "render_timeout"),
        ("const kept = []; for (;;) kept.push(new Uint8Array(1e8).fill(1));", 120, "render_memory"),
        ("const kept = []; for (;;) kept.push(new Array(1e6).fill(0.5));", 120, "render_crash"),
    ],
)
def test_a_page_that_overruns_fails_and_the_next_is_rendered(render, monkeypatch, script, seconds, reason):
    if reason == "render_memory":
        monkeypatch.setattr(browser, "_MAX_PAGE_MEMORY", 2**28)
    assert render(f"<script>{script}</script>", seconds) == reason
    monkeypatch.undo()
    assert render("") == ({BLUE}, 0)


def test_dialogs_and_pop_ups_hold_nothing_up(render):
    script = "alert(1); confirm(1); prompt(1); print(); open('about:blank'); onbeforeunload = () => 'stay';"
    assert render(f"<script>{script} document.documentElement.style.background = 'green'</script>") == ({GREEN}, 0)


def test_no_page_sees_what_another_stored(render):
    page = """<script>if (localStorage.a || document.cookie) document.write("seen");
    localStorage.a = document.cookie = "a=1"</script>"""
    assert render(page) == render(page) == ({BLUE}, 0)


def test_no_file_is_read(render, tmp_path):
    Image.new("RGB", (50, 50), "red").save(picture := tmp_path / "own.png")
    (sheet := tmp_path / "own.css").write_text("html { background: red !important }")
    page = f"<img src='{picture.as_uri()}' alt=''><link rel=stylesheet href='{sheet.as_uri()}'>"
    page += f"<iframe style='border:0' src='{picture.as_uri()}'></iframe>"
    assert render(page) == ({BLUE}, 2)
    assert render(f"<script>location = '{picture.as_uri()}'</script>") == ({BLUE}, 1)


def test_no_unlisted_server_is_reached_by_any_means(render, listed, unlisted):
    host, stun = (f"127.0.0.1:{own.getsockname()[1]}" for own in unlisted)
    page = f"""<img src="http://{host}/a" alt=""><link rel=stylesheet href="http://{host}/b">
    <link rel=stylesheet href="http://{listed.host}@{host}/c"><link rel=stylesheet href="http://{listed.host}/away.css">
    <link rel=preconnect href="http://{host}"><link rel=prefetch href="http://{host}/d">
    <script type=speculationrules>{{"prefetch": [{{"urls": ["http://{host}/e"]}}]}}</script>
    <script>
    fetch("http://{host}/f"); navigator.sendBeacon("http://{host}/g"); new WebSocket("ws://{host}/h");
    const peer = new RTCPeerConnection({{iceServers: [
        {{urls: "stun:{stun}"}}, {{urls: "turn:{host}?transport=tcp", username: "a", credential: "b"}}]}});
    peer.createDataChannel("a"); peer.setLocalDescription();
    const start = Date.now(); (function wait() {{
        if (Date.now() < start + 700) document.body.append(Object.assign(new Image(0, 0), {{onload: wait, src:
            "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' id='" + Math.random() + "'/>"}}));
    }})();
    </script>"""
    colours, blocked = render(page)
    assert colours == {BLUE}
    assert blocked >= 6
    assert render(f"<script>location = 'http://{host}/i'</script>") == ({BLUE}, 1)
    for own in unlisted:
        own.setblocking(False)
        with pytest.raises(BlockingIOError):
            own.accept() if own.type == socket.SOCK_STREAM else own.recv(1)


def test_a_listed_style_sheet_is_fetched_once_and_nothing_else_from_its_host(render, listed, monkeypatch, tmp_path):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path))
    listed.asked.clear()
    page = f"<link rel=stylesheet href='http://{listed.host}/own.css'><img alt='' src='http://{listed.host}/own.png'>"
    assert render(page) == render(page) == ({GREEN}, 1)
    assert listed.asked == ["/own.css"]
    [entry] = (tmp_path / "styles").iterdir()
    assert entry.read_bytes() == b"text/css\nhtml { background: green !important }"
    entry.write_bytes(b"text/c")
    assert render(page) == ({GREEN}, 1)
    assert listed.asked == ["/own.css"] * 2
