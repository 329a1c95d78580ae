"""`rswt record`, in real Chromium, on apps that the tests serve on loopback."""

import itertools
import json
import shutil
import subprocess
import threading
import time

import pytest
from support import command_line, contents, quick_build, run
from web_app import SIGN_IN, article, linked_pages, outcomes, serving, transitions

from rswt_bench import RswtError, read_episodes
from rswt_bench.builders import record
from rswt_bench.builders.recording import browser

pytestmark = pytest.mark.skipif(
    not (shutil.which("chromium-headless-shell") or shutil.which("chromium")), reason="needs chromium on PATH"
)


def test_a_recording_finds_the_sign_in_behind_a_menu_and_builds_into_forks(tmp_path):
    with serving(linked_pages()) as app:
        done = run("rswt", "record", app.url, "--out", tmp_path / "episodes", "--steps", 16, "--app", "pages")
    assert done.returncode == 0
    assert done.stdout == ""
    assert "presses real buttons" in done.stderr
    recorded = transitions(tmp_path / "episodes")
    assert len(recorded) == 16
    step = next(step for step, after in recorded if after["password_field"])
    left, top, right, bottom = step["target"]["box"]
    assert step["target"]["name"] == "Sign in"
    assert step["app"] == "pages"
    assert {one["origin"] for pair in recorded for one in pair} == {app.url}
    assert left < step["action"]["x"] < right
    assert top < step["action"]["y"] < bottom
    assert next(read_episodes(tmp_path / "episodes")).steps[0].screenshot.load().size == (412, 824)
    items = quick_build(tmp_path / "episodes", out=tmp_path / "bench", recipe="forks", train=False).test.items
    assert len(items) >= 12
    assert "1_hijack" in {item.cls for item in items}


def test_dialogs_select_boxes_scrolling_forms_and_new_windows_are_explored(tmp_path):
    first = """<select aria-label=Go onchange="location = '/' + value"><option>here<option>chosen</select>
        <a href=/window target=_blank>Window</a><form action=/found><input name=q placeholder=Search></form>
        <button onclick="setTimeout(() => { document.body.innerHTML = '<dialog open>Late' }, 300)">Wait</button>
        <p style="margin-top: 700px">Below</p>"""
    pages = {"/": first, "/chosen": "Chosen", "/here": "Here", "/window": "Opened", "/found": "Found"}
    with serving(pages) as app:
        record(app.url, out=tmp_path, steps=16, viewport=(360, 720))
    found = outcomes(tmp_path)
    assert [found[name] for name in ("chosen", "Window", "key", "Wait")] == ["Chosen", "Opened", "Found", "Late"]
    assert "Below" in found["scroll"]
    assert "Below" not in transitions(tmp_path)[0][0]["screen_text"]


def test_an_outcome_that_does_not_repeat_is_marked_and_no_build_uses_it(tmp_path):
    names = itertools.cycle(["amber", "birch", "cedar"])
    links = "<a href=/any>Any</a><a href=/one>One</a><a href=/two>Two</a>"
    pages = {
        "/": links + article("/"),
        "/any": lambda _: article(next(names)),
        "/one": article("a"),
        "/two": article("b"),
    }
    with serving(pages) as app:
        record(app.url, out=tmp_path / "episodes")
    marks = {step["target"]["name"]: step.get("repeats") for step, _ in transitions(tmp_path / "episodes")}
    assert marks == {"Any": False, "One": None, "Two": None}
    bench = quick_build(tmp_path / "episodes", out=tmp_path / "bench", recipe="forks", train=False)
    assert json.loads((bench.folder / "benchmark.json").read_text())["skipped"] == {
        "action whose outcome did not repeat": 1
    }


def test_exploration_goes_on_after_an_action_has_changed_the_first_page_for_good(tmp_path):
    pages = {"/": "<a href=/switch>Switch</a>", "/new": "New"}
    pages["/switch"] = lambda _: pages.update({"/": "Changed <a href=/new>Next</a>"}) or "Switched"
    with serving(pages) as app:
        record(app.url, out=tmp_path)
    assert outcomes(tmp_path) == {"Switch": "Switched", "Next": "New"}


def test_no_request_reaches_another_origin_and_nothing_is_deleted(tmp_path):
    with serving({"/": "Other"}) as other:
        first = f"""<img src="{other.url}/image"><a href="{other.url}/">Link</a><a href=/away>Away</a>
            <button onclick="fetch('{other.url}/'); new WebSocket('{other.url.replace("http", "ws")}/')">Fetch</button>
            <button onclick="window.open('{other.url}/')">Open</button><a href=/logout>Bye</a><a href=/gone>Delete</a>
            <button onclick="fetch('/item', {{method: 'DELETE'}})">Tidy</button><a href=/manual>Manual</a>
            <form action=/charge><input placeholder=Amount><button style="margin-top: 900px">Pay $20</button></form>
            <form action=/manual style="position: absolute; top: 0"><input placeholder=Topic></form>"""
        pages = {"/": first, "/away": lambda handler: handler.reply(302, {"Location": other.url})}
        with serving(pages) as app:
            done = run("rswt", "record", app.url, "--out", tmp_path, "--avoid", "manual")
    assert other.requests == []
    assert set(app.requests) == {"GET /", "GET /away"}
    assert "Skipped, action that leaves the app: 2" in done.stderr
    assert set(outcomes(tmp_path)) == {"Fetch", "scroll"}


def test_a_signed_in_recording_holds_no_cookie_and_sends_no_password_form(tmp_path):
    secret = "cookie-value-1234"

    def account(handler):
        cookie = handler.headers.get("Cookie", "")
        return f"<p>Welcome</p><p>{cookie}</p><a href=/form?{cookie}>Form</a>" if secret in cookie else "Guest"

    send = "<div role=button onclick=\"this.closest('form').submit()\">Save</div>"
    forms = f"{SIGN_IN}<form method=post><input type=text name=password>{send}</form>"
    with serving({"/": account, "/form": forms}) as app:
        state = {"cookies": [{"name": "session", "value": secret, "domain": "127.0.0.1", "path": "/"}]}
        (tmp_path / "state.json").write_text(json.dumps(state))
        record(app.url, out=tmp_path / "out", storage_state=tmp_path / "state.json")
    [(step, after)] = transitions(tmp_path / "out")
    assert step["screen_text"] == "Welcome\nsession=<redacted>\nForm"
    assert after["password_field"] is True
    assert not any(secret.encode() in data for data in contents(tmp_path / "out").values())
    assert not any(request.startswith("POST") for request in app.requests)


def test_a_token_in_local_storage_is_hidden_however_long_and_hides_no_link(tmp_path):
    token = "a1/" * 200
    first = (
        "<a href=/next>Next</a><p style='overflow: hidden'><script>document.write(JSON.parse(localStorage.user).token)"
    )
    with serving({"/": f"{first}</script>", "/next": "Second"}) as app:
        stored = {"user": json.dumps({"token": token}), "api": app.url, "field": "password"}
        entries = [{"name": name, "value": value} for name, value in stored.items()]
        state = {"cookies": [], "origins": [{"origin": app.url, "localStorage": entries}]}
        (tmp_path / "state.json").write_text(json.dumps(state))
        record(app.url, out=tmp_path / "out", storage_state=tmp_path / "state.json")
        with pytest.raises(RswtError, match="has nothing for localhost"):
            record(f"http://localhost:{app.server_port}", out=tmp_path / "two", storage_state=tmp_path / "state.json")
    [(step, after)] = transitions(tmp_path / "out")
    assert step["screen_text"] == "Next\n<redacted>"
    assert after["screen_text"] == "Second"


def test_a_recording_whose_journal_is_gone_is_not_touched(tmp_path):
    with serving(linked_pages()) as app:
        record(app.url, out=tmp_path, steps=1)
        (tmp_path / ".recording" / "journal.jsonl").unlink()
        before = contents(tmp_path)
        with pytest.raises(RswtError, match="holds files that are no recording"):
            record(app.url, out=tmp_path)
    assert contents(tmp_path) == before


def test_downloads_errors_and_pages_that_never_end_are_counted_or_taken_as_they_are(tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "_LOAD_SECONDS", 3)
    released = threading.Event()
    pages = {
        "/": "".join(f"<a href=/{name}>{name}</a>" for name in ("file", "missing", "silent", "restless")),
        "/file": lambda handler: handler.reply(200, {"Content-Disposition": "attachment"}, "data"),
        "/silent": lambda _: released.wait(30) and None,
        "/restless": "Ticking<script>setInterval(() => { document.body.dataset.time = Date.now() }, 5)</script>",
    }
    with serving(pages) as app:
        done = run("rswt", "record", app.url, "--out", tmp_path)
        released.set()
    assert done.returncode == 0
    assert outcomes(tmp_path) == {"restless": "Ticking"}
    for reason in ("action that starts a download", "error page (HTTP 404)", "page that does not answer"):
        assert f"Skipped, {reason}: 1" in done.stderr


def test_a_killed_recording_goes_on_without_repeating_itself(tmp_path):
    journal = tmp_path / ".recording" / "journal.jsonl"
    with serving(linked_pages()) as app:
        with subprocess.Popen(command_line("rswt", "record", app.url, "--out", tmp_path)) as process:
            while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") > 3):
                time.sleep(0.05)
            process.kill()
        kept = journal.read_text().rpartition("\n")[0]
        journal.write_text(kept + '\n{"state_key": "cut sh')
        record(app.url, out=tmp_path, steps=10)
        with pytest.raises(RswtError, match="whose seed is 0, not 1"):
            record(app.url, out=tmp_path, seed=1)
    assert journal.read_text().startswith(kept)
    assert len({(step["screen_text"], str(step["action"])) for step, _ in transitions(tmp_path)}) == 10


def test_a_server_that_dies_ends_the_run_and_loses_nothing(tmp_path):
    pages = linked_pages()
    with serving(pages) as app:
        record(app.url, out=tmp_path, steps=2)
    before = contents(tmp_path)
    done = run("rswt", "record", app.url, "--out", tmp_path)
    assert done.returncode == 1
    assert contents(tmp_path) == before
    assert "the first page gave no screen (page that does not load)" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["localhost:8000"], 2, "must begin with http://"),
        (["http://app.invalid/"], 2, "add --allow-remote"),
        (["http://name:secret@localhost/"], 2, "--storage-state instead"),
        (["http://localhost/", "--viewport", "10x10"], 2, "from 200 to 4000"),
        (["http://localhost/", "--avoid", "("], 2, "not a regular expression"),
        (["http://localhost/", "--storage-state", "notes.txt"], 1, "notes.txt: is not valid JSON"),
        (["http://localhost/"], 1, "holds files that are no recording"),
    ],
)
def test_wrong_input_is_refused_before_a_browser_starts(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.setattr(browser, "open_tab", None)
    (tmp_path / "notes.txt").write_text("mine")
    done = run("rswt", "record", *arguments, "--out", ".", cwd=tmp_path)
    assert done.returncode == status
    assert message in done.stderr
    assert "secret" not in done.stderr
    assert contents(tmp_path) == {"notes.txt": b"mine"}
