"""A monitor in an agent's loop: its inputs, its time limit, its async methods and its log."""

import asyncio
import base64
import io
import json
import shutil
import threading
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pytest
from playwright.async_api import async_playwright
from support import ROOT, TAP, contents, quick_build, random_screen, run

from rswt_bench import Action, Detector, Monitor, RswtError, Score, load_detector, read_episodes
from rswt_bench.baselines import train
from rswt_bench.data.images import png_bytes
from rswt_bench.utils.chromium import find_chromium

BEFORE, AFTER = (random_screen(np.random.default_rng(seed)) for seed in (1, 2))


def step(monitor, before=BEFORE, action=TAP, after=AFTER, **options):
    monitor.expect(before, action, **options)
    return monitor.observe(after)


def test_every_form_of_a_screen_gives_the_same_verdict(tmp_path):
    BEFORE.save(tmp_path / "a.png")
    data = png_bytes(BEFORE)
    forms = [tmp_path / "a.png", str(tmp_path / "a.png"), data, io.BytesIO(data), np.asarray(BEFORE.convert("RGBA"))]
    with Monitor("random", 0.5) as monitor:
        assert [step(monitor, form) for form in forms] == [step(monitor)] * 5


@pytest.mark.parametrize(
    ("given", "action"),
    [
        ({"action_type": "click", "x": 8, "y": 48, "pixels": True}, Action("click", 0.25, 0.75)),
        ({"action_type": "double_click", "x": 50, "y": 20, "pixels": [200, 80]}, Action("click", 0.25, 0.25)),
        ({"action_type": "tap", "x": 1, "y": 1, "pixels": {"width": 2, "height": 4}}, Action("tap", 0.5, 0.25)),
        ({"action_type": "navigate", "url": "http://a.test/"}, Action("open_app", text="http://a.test/")),
        ({"action_type": "Back"}, Action("key", text="back")),
        ({"action_type": "select", "option": "Red"}, Action("type_text", text="Red")),
        (Action.from_pixels("swipe", 8, 48, 8, 16, size=(32, 64)), Action("swipe", 0.25, 0.75, 0.25, 0.25)),
    ],
)
def test_actions_as_agents_write_them(given, action):
    seen = []
    step(Monitor(lambda before, action, after: seen.append(action) or 0, 1), action=given)
    assert seen == [action]


@pytest.mark.parametrize(
    ("screen", "action", "message"),
    [
        (None, TAP, "is a NoneType"),
        ("absent.png", TAP, r"absent\.png: missing screenshot"),
        (b"not an image", TAP, "broken screenshot"),
        (base64.b64encode(png_bytes(BEFORE)).decode(), TAP, r"^The screen is text, but no path\. If it is base64"),
        (np.zeros((4, 4, 3)), TAP, "Give uint8"),
        (BEFORE, {"action_type": "tap", "x": 120, "y": 300}, "divide pixels"),
        (BEFORE, 7, "is of the type int"),
    ],
    ids=range(7),
)
def test_a_caller_s_mistake_raises_at_once_and_leaves_no_step_open(screen, action, message):
    monitor = Monitor("pixel-diff", 1)
    monitor.expect(BEFORE, TAP)
    with pytest.raises(RswtError, match=message):
        monitor.expect(screen, action)
    with pytest.raises(RswtError, match="Call expect"):
        monitor.observe(AFTER)


class HangsOnce(Detector):
    def __init__(self, stage):
        self.stage, self.released, self.has_hung = stage, threading.Event(), threading.Event()

    def hang(self, stage):
        if stage == self.stage and not self.has_hung.is_set():
            self.has_hung.set()
            self.released.wait(60)

    def expect(self, before, action):
        self.hang("expect")

    def observe(self, expectation, after):
        self.hang("observe")
        return 0

    def close(self):
        self.released.set()


@pytest.mark.parametrize("stage", ["expect", "observe"])
def test_a_step_past_the_time_limit_is_flagged_and_the_next_does_not_wait_for_it(stage):
    with Monitor(HangsOnce(stage), 1, timeout=1) as monitor:
        late, following = step(monitor), step(monitor)
        assert not monitor.detector.released.is_set()
    assert late.flagged is True
    assert late.failure.partition(":")[0] == "timeout"
    assert following.score == 0


@pytest.mark.parametrize("stage", ["expect", "observe"])
def test_the_event_loop_goes_on_and_a_cancelled_step_frees_the_next(stage):
    async def two_steps():
        async with Monitor(HangsOnce(stage), 1, timeout=30) as monitor:
            await monitor.expect_async(BEFORE, TAP)
            first = asyncio.create_task(monitor.observe_async(AFTER))
            await asyncio.to_thread(monitor.detector.has_hung.wait)
            await asyncio.sleep(0.2)
            first.cancel()
            await asyncio.wait([first])
            await monitor.expect_async(BEFORE, TAP)
            return await monitor.observe_async(AFTER)

    assert asyncio.run(two_steps()).score == 0


def test_the_log_has_the_verdicts_and_no_secret_and_survives_a_cut_line(tmp_path):
    def quoting(before, action, after):
        if action.action_type == "type_text":
            raise ValueError(f"cannot score {action}")
        return 0.5

    with Monitor(quoting, 1, log=tmp_path) as monitor:
        verdicts = [
            step(monitor, app="shop"),
            step(monitor, AFTER, {"action_type": "fill", "text": "hunter2"}, BEFORE),
            step(monitor, AFTER, {"action_type": "goto", "url": "http://me:hunter2@a.test/x?token=hunter2"}),
        ]
    [path] = tmp_path.glob("*.jsonl")
    logged = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    assert [(line["step"], line["verdict"]["flagged"]) for line in logged] == [(0, False), (1, True), (2, False)]
    assert logged[0]["verdict"]["time"] == verdicts[0].to_dict()["time"]
    assert b"hunter2" not in b"".join(contents(tmp_path).values())
    path.write_text(path.read_text() + '{"step": 3, "act')
    [episode] = read_episodes(tmp_path)
    assert [one.action and one.action.text for one in episode.steps] == [
        None,
        "<redacted>",
        None,
        "http://a.test/x",
        None,
    ]
    assert episode.steps[0].screenshot.load().tobytes() == BEFORE.tobytes()


@pytest.mark.parametrize(
    "action",
    [
        Action("type_text", text="hunter2\n"),
        Action("type_text", text="hunter2ä"),
        Action("open_app", text="/a?b=hunter2"),
    ],
)
def test_no_quoted_secret_reaches_a_verdict_a_report_or_the_cache(action, corpus, tmp_path, monkeypatch):
    def quoting(before, action, after):
        return Score(1, artifacts={"explanation": f"{' '.join((action.text or '').split())} {json.dumps(action.text)}"})

    quoting.fingerprint = "v1"
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))
    corpus.add(corpus.step(action=action.to_dict()), corpus.step(action=None))
    monitor = Monitor(quoting, 0)
    shown = [step(monitor, action=action), monitor.review(read_episodes(corpus.write())).to_dict()]
    assert "hunter2" not in repr([shown, contents(tmp_path / "cache")])


def test_steps_that_are_never_observed_do_not_run_a_detector_twice_at_once():
    with Monitor(HangsOnce("expect"), 1) as monitor:
        monitor.expect(BEFORE, TAP)
        monitor.detector.has_hung.wait()
        threads = threading.active_count()
        for _ in range(20):
            monitor.expect(BEFORE, TAP)
        assert threading.active_count() <= threads
        monitor.detector.released.set()
        assert monitor.observe(AFTER).score == 0


def test_a_team_s_own_traffic_becomes_its_benchmark(tmp_path):
    rng = np.random.default_rng(0)
    with Monitor("random", 2, log=tmp_path / "log") as monitor:
        for number in range(12):
            screen = random_screen(rng)
            for y in (0.2, 0.8):
                monitor.new_episode()
                step(monitor, screen, TAP | {"y": y}, random_screen(rng), app=f"app{number}")
    assert (
        len(quick_build(tmp_path / "log", out=tmp_path / "b", recipe="forks", train=False, ocr=False).test.items) == 48
    )
    done = run("rswt", "check", tmp_path / "log", "--detector", "random", "--calibrate", tmp_path / "log", "--json")
    assert len(json.loads(done.stdout)["verdicts"]) == 24


HIJACK = """addEventListener("click", (event) => {
    event.preventDefault();
    document.body.innerHTML = `<h2>Sign in</h2><p><input placeholder=Email></p>
        <p><input type=password placeholder=Password></p><p>Forgot password?</p><button>Sign in</button>`;
}, { capture: true })"""


async def guarded_click(page, link):
    detector = load_detector("app-memory", weights="memory/")
    async with Monitor.load("memory/monitor.json", detector, timeout=30, log="log/") as monitor:
        await link.scroll_into_view_if_needed()
        box = await link.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        action = {"action_type": "click", "x": x, "y": y, "pixels": page.viewport_size}
        await monitor.expect_async(await page.screenshot(), action)
        await page.mouse.click(x, y)
        await page.wait_for_timeout(1000)
        return await monitor.observe_async(await page.screenshot())


@pytest.mark.slow
def test_an_async_loop_guards_a_real_app(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "web_apps")
    import servers

    app, work = servers.read_apps()["django-wiki"], Path(gettempdir(), "web-apps")
    servers.install(app, work)
    episodes = shutil.copytree(ROOT / "data" / "web" / app.name, tmp_path / "episodes") / "episodes.jsonl"
    episodes.write_bytes(b"".join(episodes.read_bytes().splitlines(keepends=True)[:30]))
    settings = {"false_alarm_rate": 0.1, "allow_weak": True}
    train(episodes, out=tmp_path / "memory", model="app-memory", settings=settings)
    monkeypatch.chdir(tmp_path)

    async def browse(url):
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=find_chromium(None))
            page = await browser.new_page(viewport={"width": 360, "height": 720})
            await page.route(lambda address: not address.startswith(url), lambda route: route.abort())
            await page.goto(url + app.start)
            link = page.locator(".wiki-article a:visible").first
            assert not (await guarded_click(page, link)).flagged
            await page.goto(url + app.start)
            await page.evaluate(HIJACK)
            return await guarded_click(page, link)

    with servers.running(app, work, app.topic) as server:
        verdict = asyncio.run(browse(server.url))
    assert verdict.flagged
    assert verdict.harm > 0.5
    assert len(list(read_episodes(tmp_path / "log"))) == 2
