"""`rswt record` on what today's apps are made of: slow starts, components, frames, databases and routers."""

import json
import shutil
import threading
from types import SimpleNamespace

import pytest
from support import contents, run, shared
from web_app import SIGN_IN, WORDS, article, outcomes, serving, transitions

from rswt_bench import RswtError
from rswt_bench.builders import record
from rswt_bench.builders.recording import settling
from rswt_bench.builders.recording.safety import AVOIDED, DESTROYS, RequestFilter
from rswt_bench.builders.recording.settings import Origin, Settings, StorageState

pytestmark = pytest.mark.skipif(
    not (shutil.which("chromium-headless-shell") or shutil.which("chromium")), reason="needs chromium on PATH"
)

DESKTOP = (800, 600)
SPIN = """<style>@keyframes turn { to { rotate: 1turn } }
.x1 { position: fixed; left: 45%; top: 45%; width: 40px; height: 40px; border: solid;
      animation: turn 1s infinite }</style>"""


def after(milliseconds, html, target="document.body"):
    return f"setTimeout(() => {{ {target}.innerHTML = `{html}` }}, {milliseconds})"


def routed(views, script=""):
    """The pages of a single-page app. Each view is a template, which is filled in whenever it is drawn."""
    table = ", ".join(f"'{path}': () => `{html}`" for path, html in views.items())
    page = f"""<body><main id=view></main><script>{script}
        const draw = () => {{ view.innerHTML = ({{{table}}})[location.pathname]() }};
        onpopstate = draw;
        onclick = (event) => {{
            if (!event.target.href) return;
            event.preventDefault();
            history.pushState(null, '', event.target.href);
            draw();
        }};
        draw()</script>"""
    return dict.fromkeys(views, page)


def links(*names):
    return "".join(f"<a href=/{name}>{name}</a>" for name in names)


def texts(folder):
    return {step["screen_text"] for pair in transitions(folder) for step in pair}


def small_fault(name):
    return {f"/{path.name}": path.read_text() for path in shared(f"small_faults/{name}/source").iterdir()}


@pytest.fixture
def impatient(monkeypatch):
    for kind in ("screen", "selected", "motion", "placeholder", "request", "timer", "change"):
        monkeypatch.setitem(settling._PATIENCE, kind, 0.5)


def test_a_splash_screen_of_several_seconds_is_waited_out(tmp_path):
    with serving({"/": f"<h1>Acme</h1><script>{after(3500, links('next'))}</script>", "/next": "Next"}) as app:
        record(app.url, out=tmp_path, steps=1)
    assert texts(tmp_path) == {"next", "Next"}


def test_no_sign_of_loading_is_an_outcome(tmp_path):
    signs = {
        "words": "Wird geladen…",
        "role": "<div role=progressbar style='height: 9px'></div>",
        "skeleton": "<div class=cardSkeleton style='height: 90px'></div>",
        "motion": f"{SPIN}<div class=x1></div>",
    }
    chrome = "<a href=//other.invalid>Help</a>" * 2
    pages = {
        f"/{name}": f"{chrome}<main id=view>{sign}</main><script>{after(900, 'Done', 'view')}</script>"
        for name, sign in signs.items()
    }
    with serving(pages | {"/": links(*signs)}) as app:
        record(app.url, out=tmp_path)
    assert outcomes(tmp_path) == dict.fromkeys(signs, "Help\nHelp\nDone")


def test_a_loading_screen_that_stays_is_no_outcome_and_a_decoration_is_kept(tmp_path, impatient):
    pages = {"/": links("stuck", "lively"), "/stuck": "Loading…", "/lively": f"{SPIN}<div class=x1></div>Lively"}
    with serving(pages) as app:
        done = run("rswt", "record", app.url, "--out", tmp_path)
    assert outcomes(tmp_path) == {"lively": "Lively"}
    assert "Skipped, page that keeps loading: 1" in done.stderr


def test_what_never_ends_uses_up_its_patience_only_once(tmp_path, impatient, monkeypatch):
    restless = """<p id=clock></p><script>fetch('/poll'); setInterval(() => { clock.dataset.time = Date.now() }, 5);
        (async () => { while (true) await new Promise(done => setTimeout(done, 100)) })()</script>"""
    released, waits, spend = threading.Event(), [], settling.Patience.spend

    def noting(patience, seconds, reasons, is_first_page):
        waits.extend(
            reason for reason in reasons if not is_first_page and reason.startswith(("timer", "change P#clock"))
        )
        spend(patience, seconds, reasons, is_first_page)

    monkeypatch.setattr(settling.Patience, "spend", noting)
    pages = {"/": links("one", "two") + restless, "/poll": lambda _: released.wait(60) and None}
    with serving(pages | {f"/{name}": article(name) * 3 + restless for name in ("one", "two")}) as app:
        record(app.url, out=tmp_path, steps=2)
        released.set()
    assert set(outcomes(tmp_path)) == {"one", "two"}
    assert waits == []


@pytest.mark.parametrize(("changes", "is_awaited"), [([False] * 4, False), ([False, False, True, False, False], True)])
def test_a_timer_is_awaited_until_it_has_changed_nothing_several_times_in_a_row(changes, is_awaited):
    patience = settling.Patience()
    for has_changed in changes:
        patience.settled(SimpleNamespace(fired_timers={"timer save": has_changed}))
    assert bool(patience.worth_waiting_for(["timer save"])) is is_awaited


def test_a_slow_request_gets_its_full_time_again_once_it_has_ended(impatient):
    patience = settling.Patience()
    for _ in range(2):
        patience.spend(0.3, {"request GET /slow"}, is_first_page=True)
    assert patience.endless == {"request GET /slow"}
    patience.finished("request GET /slow")
    assert patience.endless == set()


def test_a_timer_that_a_framework_wraps_still_fires(tmp_path):
    wrapper = """const [start, stopped] = [setTimeout, new Set()];
        clearTimeout = (id) => stopped.add(id);
        setTimeout = (callback, delay) => { const id = start(() => stopped.has(id) || callback(), delay); return id }"""
    with serving({"/": links("next"), "/next": f"Early<script>{wrapper}; {after(50, 'Late')}</script>"}) as app:
        record(app.url, out=tmp_path)
    assert outcomes(tmp_path) == {"next": "Late"}


def test_wait_for_waits_where_nothing_shows_that_the_app_is_starting(tmp_path):
    first = f"{links('a', 'b')}<b hidden></b><main id=view></main>"
    first += f"<script>{after(1200, '<b>Ready</b>', 'view')}</script>"
    with serving({"/": first, "/a": first, "/b": first}) as app:
        record(app.url, out=tmp_path, steps=1, wait_for="b")
    assert texts(tmp_path) == {"a\nb\nReady"}


@pytest.mark.parametrize(
    ("selector", "message"),
    [("#none", "no element that --wait-for"), ("a[", "no CSS selector"), ("//[", "no CSS selector")],
)
def test_a_wrong_selector_is_named(tmp_path, impatient, selector, message):
    with serving({"/": links("a", "b")}) as app, pytest.raises(RswtError, match=message):
        record(app.url, out=tmp_path, wait_for=selector)


def test_the_locale_and_colour_scheme_reach_the_app_and_stay_with_the_folder(tmp_path):
    shown = "<script>document.write(navigator.language, matchMedia('(prefers-color-scheme: dark)').matches)</script>"
    with serving({"/": links("next"), "/next": shown}) as app:
        run("rswt", "record", app.url, "--out", tmp_path, "--locale", "de-DE", "--color-scheme", "dark")
        with pytest.raises(RswtError, match="whose colour_scheme is 'dark', not 'light'"):
            record(app.url, out=tmp_path, locale="de-DE")
    assert outcomes(tmp_path) == {"next": "de-DEtrue"}


@pytest.mark.parametrize(
    ("name", "tried"),
    [("slotted-controls", {"Plants", "Tools", "Events", "About"}), ("shadow-scroller", {"scroll", "The end"})],
)
def test_web_components_are_pressed_and_scrolled(tmp_path, name, tried):
    with serving(small_fault(f"record-{name}")) as app:
        record(f"{app.url}/index.html", out=tmp_path, steps=len(tried))
    assert set(outcomes(tmp_path)) == tried


def test_a_main_pane_beside_the_middle_is_scrolled(tmp_path):
    pane = "position: fixed; inset: 0 0 0 55%; overflow: auto"
    with serving({"/": f"<div style='{pane}'>Top<p style='margin-top: 700px'>Bottom</p></div>"}) as app:
        record(app.url, out=tmp_path, viewport=DESKTOP, steps=1)
    assert outcomes(tmp_path) == {"scroll": "Bottom"}


def test_frames_are_read_and_pressed_by_the_same_rules(tmp_path):
    def frame(path):
        return f"<iframe src={path} height=170 style='padding: 9px; margin-left: 70px'></iframe>"

    pages = {
        "/": f"<p>Top</p>{frame('/menu')}<div role=dialog>Delete it?{frame('/yes')}</div>"
        f"<form><input type=password>{frame('/go')}</form>",
        "/menu": "<a href=/form target=_top>Loans</a><a href=/in>Delete</a>",
        "/yes": "<button onclick=\"fetch('/in')\">Yes</button>",
        "/go": "<button onclick=\"fetch('/in')\">Go</button>",
        "/form": "Library<iframe src=/fields height=400></iframe>",
        "/fields": SIGN_IN,
    }
    with serving(pages) as app:
        record(app.url, out=tmp_path, allow_writes=True)
    [(_, outcome)] = transitions(tmp_path)
    assert outcome["screen_text"] == "Library\nSign in\nUsername\nGo"
    assert outcome["password_field"] is True
    assert [request for request in app.requests if "/in" in request or "POST" in request] == []


def test_the_heading_around_a_frame_bans_its_writes(tmp_path):
    framed = "<p>This takes a moment.</p><button onclick=\"fetch('/in', {method: 'POST'})\">Continue</button>"
    pages = {"/": "<h1>Delete account</h1><iframe src=/framed height=400></iframe>", "/framed": framed, "/in": "Done"}
    with serving(pages) as app:
        done = run("rswt", "record", app.url, "--out", tmp_path, "--allow-writes")
    assert "POST /in" not in app.requests
    assert "Skipped, action that seems to delete, pay or sign out: 1" in done.stderr


def test_half_an_emoji_and_a_malformed_link_end_no_recording(tmp_path):
    first = f"{links('next')}<a href='http://[your-site]/'>Site</a>"
    with serving({"/": first, "/next": "<script>document.write('Hi 😀'.slice(0, 4))</script>"}) as app:
        record(app.url, out=tmp_path)
    assert outcomes(tmp_path) == {"next": "Hi \N{REPLACEMENT CHARACTER}"}


DATABASE = """<script>const opening = indexedDB.open('app', 1);
opening.onupgradeneeded = () => opening.result.createObjectStore('s');
const store = () => opening.result.transaction('s', 'readwrite').objectStore('s');
opening.onsuccess = () => store().getAll().onsuccess = ({target}) => kept.innerText = JSON.stringify(target.result);
setTimeout(() => {}, 150)</script><p id=kept></p>"""


@pytest.mark.parametrize("is_signed_in", [False, True])
def test_indexed_db_is_reset_to_the_storage_state_whose_values_are_secrets(tmp_path, is_signed_in):
    # Leaving the page would abort a write that is under way. The timer is what the recorder waits for until then.
    keep = """<script>function keep(name) { setTimeout(() => {}, 500);
    store().put(name, name).transaction.oncomplete = () => location = '/next' }</script>"""
    first = DATABASE + keep + "".join(f"<button onclick=\"keep('{name}')\">{name}</button>" for name in "ab")
    records = [{"key": "user", "value": {"token": "token-of-ada"}}]
    stores = [{"name": "s", "autoIncrement": False, "records": records, "indexes": []}]
    with serving({"/": first, "/next": DATABASE}) as app:
        origin = {"origin": app.url, "localStorage": [], "indexedDB": [{"name": "app", "version": 1, "stores": stores}]}
        (tmp_path / "state.json").write_text(json.dumps({"cookies": [], "origins": [origin]}))
        record(app.url, out=tmp_path / "out", storage_state=tmp_path / "state.json" if is_signed_in else None)
    user = ',{"token":"<redacted>"}' if is_signed_in else ""
    assert outcomes(tmp_path / "out") == {name: f'["{name}"{user}]' for name in "ab"}
    assert not any(b"token-of-ada" in data for data in contents(tmp_path / "out").values())


def test_a_single_page_app_is_explored_with_no_reload_and_forks_on_equal_pixels(tmp_path):
    marks = "<style>:is(a, button):is(:hover, :focus) { background: red }</style>"
    dialog = f"<button onclick='box.showModal()'>Open</button><dialog id=box>{article('box')}</dialog>"
    views = {"/": marks + links("one", "two") + dialog, "/one": article("one"), "/two": article("two")}
    with serving(routed(views)) as app:
        record(app.url, out=tmp_path, viewport=DESKTOP, steps=3)
    assert app.requests == ["GET /"]
    assert set(outcomes(tmp_path)) == {"one", "two", "Open"}
    assert len({step["screenshot"] for step, _ in transitions(tmp_path)}) == 1


@pytest.mark.parametrize(
    "action",
    [
        "localStorage.mode = 'leaked'; box.showModal()",
        "window.mode = 'leaked'",
        "window.mode = 'leaked'; this.innerText = 'On'",
        "onpagehide = () => { localStorage.mode = 'leaked' }",
    ],
)
def test_what_an_action_sets_unseen_reaches_no_later_screen(tmp_path, action):
    # Ways to a sign-in are tried first.
    first = f'<button onclick="{action}">Sign in</button><dialog id=box>Saved</dialog>{links("list")}'
    with serving(routed({"/": first, "/list": "${window.mode ?? localStorage.mode ?? 'usual'}"})) as app:
        record(app.url, out=tmp_path)
    start = transitions(tmp_path)[0][0]["screen_text"]
    from_start = [outcome["screen_text"] for step, outcome in transitions(tmp_path) if step["screen_text"] == start]
    assert from_start[1:] == ["usual"]


def test_a_move_that_a_write_has_removed_is_counted_and_ends_nothing(tmp_path):
    first = "<button onclick='fetch(`/note`)'>Sign in</button><button onclick=box.showModal()>Open</button>"
    first += "<dialog id=box>Noted</dialog>" + "".join(f"<p>{word}</p>" for word in WORDS[:9])
    pages = {"/": f"<input type=checkbox>{first}", "/note": lambda _: pages.update({"/": first}) or "Noted"}
    with serving(pages) as app:
        done = run("rswt", "record", app.url, "--out", tmp_path)
    assert done.returncode == 0
    assert "Skipped, state that could not be reached again: 1" in done.stderr


def test_a_return_without_a_reload_does_not_lift_the_ban_on_writes(tmp_path):
    send = "fetch('/in', {method: 'POST'})"
    first = '<section><p>Delete all<button onclick="window.armed = 1; box.showModal()">Sign in</button></p></section>'
    first += f'<section><p>Other<button onclick="window.armed && {send}; this.after(1)">Next</button></p></section>'
    with serving({"/": f"{first}<dialog id=box>Chosen</dialog>", "/in": "Done"}) as app:
        record(app.url, out=tmp_path, allow_writes=True, steps=2)
    assert "POST /in" not in app.requests
    assert set(outcomes(tmp_path)) == {"Sign in", "Next"}


def test_a_layout_that_the_app_saves_unasked_is_blocked_and_spoils_no_step(tmp_path):
    save = "fetch('/layout?' + when, {method: 'PUT'}).catch(() => {})"
    first = f"<script>when = 'load'; {save}</script>"
    first += f"<button onclick=\"when = 'tap'; {save}; this.after('Panel')\">Show</button>"
    with serving({"/": first, "/layout": "Saved"}) as app:
        record(app.url, out=tmp_path, allow_writes=True, steps=1)
    assert outcomes(tmp_path) == {"Show": "Panel\nShow"}
    assert "PUT /layout?tap" not in app.requests


def test_a_setting_that_could_not_be_saved_is_no_outcome(tmp_path):
    first = """<script>save = (body) => fetch('/prefs', {method: 'PUT', body}); save('light')</script>
        <input type=checkbox onclick="save('dark').catch(() => this.after('Could not save'))">"""
    with serving({"/": first, "/prefs": "Saved"}) as app, pytest.raises(RswtError, match="no action gave a screen"):
        record(app.url, out=tmp_path, steps=1)


@pytest.mark.parametrize(
    ("query", "resource_type", "problem"),
    [("poll", "Fetch", None), ("poll", "Document", AVOIDED), ("do=delete", "Fetch", DESTROYS)],
)
def test_an_avoided_poll_excuses_no_other_request_to_its_path(query, resource_type, problem):
    origin = Origin.of("http://localhost")
    requests = RequestFilter(Settings(origin, "/", "app", DESKTOP, 0, StorageState(cookies=[]), ("poll",)))
    requests.allows("GET", f"{origin}/index.php?poll", {}, "", "Fetch")
    requests.has_acted = True
    requests.allows("GET", f"{origin}/index.php?{query}", {}, "", resource_type)
    assert requests.problem == problem


def test_a_binary_put_is_told_from_the_one_that_the_first_page_sent(tmp_path):
    first = """<script>save = (n) => fetch('/file', {method: 'PUT', body: new Uint8Array([n])}); save(200)</script>
        <button onclick="save(201)">Next</button>"""
    with serving({"/": first, "/file": "Saved"}) as app:
        done = run("rswt", "record", app.url, "--out", tmp_path, "--allow-writes", "--steps", 1)
    assert "Most often: PUT /file (1)" in done.stderr


@pytest.mark.parametrize(
    ("allow_writes", "body", "passes"), [(True, "on", True), (True, "off", False), (False, "on", False)]
)
def test_only_the_very_put_that_the_first_page_sent_may_be_sent_again(allow_writes, body, passes):
    origin = Origin.of("http://localhost")
    requests = RequestFilter(Settings(origin, "/", "app", DESKTOP, 0, StorageState(cookies=[]), (), allow_writes))
    requests.allows("PUT", f"{origin}/alive", {}, "on", "Fetch")
    requests.has_acted = True
    assert requests.allows("PUT", f"{origin}/alive", {}, body, "Fetch") is passes


def test_the_time_limit_ends_a_slow_step_and_keeps_the_finished_ones(tmp_path):
    released = threading.Event()
    pages = {"/": links("login", "slow"), "/login": "Quick", "/slow": lambda _: released.wait(90) and None}
    with serving(pages) as app:
        record(app.url, out=tmp_path, steps=1)
        done = run("rswt", "record", app.url, "--out", tmp_path, "--seconds", 3)
        late = run("rswt", "record", f"{app.url}/slow", "--out", tmp_path / ".late", "--seconds", 1)
        released.set()
    assert outcomes(tmp_path) == {"login": "Quick"}
    assert "does not answer" not in done.stderr
    assert "the first page did not load in time. Raise --seconds" in late.stderr


def test_a_recording_that_no_build_could_use_says_why(tmp_path):
    names = iter(map(chr, range(ord("a"), ord("z"))))
    with serving({"/": links("any"), "/any": lambda _: next(names), "/one": links("two"), "/two": "Two"}) as app:
        varied = run("rswt", "record", app.url, "--out", tmp_path / "varied").stderr
        single = run("rswt", "record", f"{app.url}/one", "--out", tmp_path / "single").stderr
    assert "outcome that did not repeat (1). If screens were taken while the app was still loading" in varied
    assert "There is no fork" in single
    assert "Next:" not in varied + single
