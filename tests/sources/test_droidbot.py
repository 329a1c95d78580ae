import shutil
from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest
from aitw_writers import Recording
from other_writers import DroidBotRun, droidbot_view, write_droidbot
from support import SIGN_IN, random_screen, run, shared

from rswt_bench import Action, read_episodes
from rswt_bench.sources import read_sources
from rswt_bench.sources.base import UNEXPLAINED_CHANGE
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import Skips

QUICKLY = "--no-audit", "--recipe", "paper-native", "--workers", 1
BACK = Action("key", text="back")
BUTTON = droidbot_view(4, 40, 12, 56)
BELOW_THE_FOLD = droidbot_view(0, 70, 32, 90)
INVERTED = droidbot_view(0, 60, 32, 10)


@pytest.fixture
def screen():
    rng = np.random.default_rng(0)
    return lambda: random_screen(rng)


@pytest.fixture
def crawl(tmp_path):
    return DroidBotRun(tmp_path / "output")


def read(source):
    skips = Skips()
    return list(read_sources([source], skips)), skips.counts()


def actions(episodes):
    return [[step.action for step in episode.steps[:-1]] for episode in episodes]


def go_back(crawl, *states):
    return [crawl.event(start, stop, "key", name="BACK") for start, stop in pairwise(states)]


def between_two_backs(crawl, screen, event, **state):
    first, last = crawl.state(screen()), crawl.state(screen())
    start, stop = crawl.state(screen(), **{"views": [BUTTON, BELOW_THE_FOLD, INVERTED], **state}), crawl.state(screen())
    go_back(crawl, first, start)
    crawl.event(start, stop, **event)
    go_back(crawl, stop, last)
    episodes, skipped = read(crawl.folder)
    return actions(episodes), skipped


def test_a_run_comes_back_as_written(tmp_path, screen):
    done = [
        Action("open_app", text="com.example.app"),
        Action("tap", 0.25, 0.75),
        Action("long_press", 0.5, 0.125),
        Action("swipe", 0.75, 0.5, 0.25, 0.5, direction="left"),
        Action("scroll", 0.5, 0.5, direction="up"),
        Action("type_text", 0.5, 0.25, text="milk"),
        Action("key", text="recents"),
    ]
    texts = [f"Page\n{number}" for number in range(8)]
    written = Recording("1", [screen() for _ in texts], done, texts=texts, app="com.example.app")
    [episode], skipped = read(write_droidbot(tmp_path, [written]))
    assert episode.source == "droidbot"
    assert skipped == {}
    assert [step.action for step in episode.steps] == [*done, None]
    assert [step.screenshot.load() for step in episode.steps] == written.images
    assert [(step.app, step.screen_text) for step in episode.steps] == [(written.app, text) for text in texts]


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"event_type": "touch", "x": 16, "y": 16, "view": BUTTON}, Action("tap", 0.5, 0.25)),
        ({"event_type": "select", "view": BUTTON}, Action("tap", 0.25, 0.75)),
        ({"event_type": "scroll", "direction": "DOWN"}, Action("scroll", direction="up")),
        (
            {"event_type": "scroll", "direction": "LEFT", "view": BUTTON},
            Action("scroll", 0.25, 0.75, direction="right"),
        ),
        ({"event_type": "key", "name": "KEYCODE_ENTER"}, Action("key", text="enter")),
        (
            {"event_type": "swipe", "start_view": BUTTON, "end_x": 8, "end_y": 16},
            Action("swipe", 0.25, 0.75, 0.25, 0.25, direction="up"),
        ),
    ],
)
def test_events_become_actions(crawl, screen, event, expected):
    assert between_two_backs(crawl, screen, event) == ([[BACK, expected, BACK]], {})


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"event_type": "touch", "view": BELOW_THE_FOLD}, "point outside the screen"),
        ({"event_type": "touch", "view": INVERTED}, "point outside the screen"),
        ({"event_type": "touch", "x": 33, "y": 5}, "point outside the screen"),
        (
            {"event_type": "touch", "view": droidbot_view(4, 8, 12, 24)},
            "target that the saved screenshot does not show",
        ),
        ({"event_type": "touch"}, "action without its point"),
        ({"event_type": "scroll", "direction": "down", "view": BUTTON}, "scroll that DroidBot sent as a press"),
        ({"event_type": "intent", "intent": "am broadcast -a a.b.C"}, "intent that opens no app"),
        ({"event_type": "manual"}, "unknown action type 'manual'"),
        ({"event_type": "touch", "view": {"bounds": None}}, "broken DroidBot event"),
    ],
)
def test_an_unusable_event_is_counted_and_ends_the_episode(crawl, screen, event, reason):
    assert between_two_backs(crawl, screen, event) == ([[BACK], [BACK]], {reason: 1})


@pytest.mark.parametrize(
    ("event", "second"),
    [
        ({"event_type": "kill_app"}, [BACK]),
        ({"event_type": "intent", "intent": "am force-stop a.b"}, [BACK]),
        ({"event_type": "intent", "intent": "am start a.b/.Main"}, [Action("open_app", text="a.b"), BACK]),
    ],
)
def test_a_restart_begins_an_episode(crawl, screen, event, second):
    found, skipped = between_two_backs(crawl, screen, event)
    assert found == [[BACK], second]
    assert skipped == ({"event that stops the app": 1} if second == [BACK] else {})


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"width": None, "height": None}, Action("tap", 0.25, 0.75)),
        ({"width": 64, "height": 32, "suffix": "jpg"}, Action("tap", 0.25, 0.75)),
        ({"width": 64, "height": 128}, Action("tap", 0.125, 0.375)),
    ],
    ids=["no size", "sides swapped", "screenshot halved"],
)
def test_the_size_that_points_are_divided_by(crawl, screen, state, expected):
    found = between_two_backs(crawl, screen, {"event_type": "touch", "view": BUTTON}, **state)
    assert found == ([[BACK, expected, BACK]], {})


def test_a_screenshot_shrunk_by_an_unknown_factor_is_not_used(crawl, screen):
    state = {"width": None, "height": None}
    states = [crawl.state(screen()), crawl.state(screen()), crawl.state(screen(), **state)]
    screen().resize((16, 32)).save(max(crawl.folder.glob("states/*.png")))
    go_back(crawl, *states)
    episodes, skipped = read(crawl.folder)
    assert actions(episodes) == [[BACK]]
    assert skipped["screenshot smaller than its views"] == 1


def test_screen_text_is_what_shows(crawl, screen):
    views = [
        droidbot_view(0, 0, 9, 9, text="Two\nlines", content_description="Two lines"),
        droidbot_view(0, 0, 9, 9, content_description="Menu", hint="Search"),
        droidbot_view(0, 0, 9, 9, text="Hidden", visible=False, is_password=True),
        {**BELOW_THE_FOLD, "text": "Later", "is_password": True},
    ]
    form = [droidbot_view(0, 0, 9, 9, is_password=True)]
    go_back(crawl, crawl.state(screen(), views), crawl.state(screen(), form, app=None))
    [episode] = read_episodes(crawl.folder)
    assert [(step.screen_text, step.password_field, step.app) for step in episode.steps] == [
        ("Two lines\nMenu\nSearch", False, "com.example.app"),
        (None, True, None),
    ]


def test_events_whose_states_differ_are_not_joined(crawl, screen):
    a, b, c, d = (crawl.state(screen()) for _ in range(4))
    go_back(crawl, a, b, b, c)
    go_back(crawl, d, a)
    episodes, skipped = read(crawl.folder)
    assert actions(episodes) == [[BACK, BACK], [BACK]]
    assert skipped == {"event that left the state unchanged": 1, UNEXPLAINED_CHANGE: 1}


@pytest.mark.parametrize(
    ("pattern", "content", "reason"),
    [
        ("*.png", None, "missing screenshot"),
        ("*.png", "<html>", "broken screenshot"),
        ("*.json", "{", "broken DroidBot state"),
    ],
)
def test_a_damaged_state_costs_the_events_on_either_side(crawl, screen, pattern, content, reason):
    go_back(crawl, *(crawl.state(screen()) for _ in range(5)))
    middle = sorted((crawl.folder / "states").glob(pattern))[2]
    middle.write_text(content) if content else middle.unlink()
    episodes, skipped = read(crawl.folder)
    assert actions(episodes) == [[BACK], [BACK]]
    assert skipped == {reason: 1, "event whose state has no screenshot": 2}


def test_a_long_crawl_is_cut_without_losing_a_transition(crawl, screen):
    go_back(crawl, *(crawl.state(screen()) for _ in range(46)))
    episodes, _ = read(crawl.folder)
    assert list(map(len, actions(episodes))) == [20, 20, 5]
    assert all(first.steps[-1].screenshot == second.steps[0].screenshot for first, second in pairwise(episodes))
    assert len({episode.episode_id for episode in episodes}) == 3


def test_a_loop_is_given_once(crawl, screen):
    a, b = crawl.state(screen()), crawl.state(screen())
    for _ in range(4):
        go_back(crawl, a, b)
    episodes, skipped = read(crawl.folder)
    assert actions(episodes) == [[BACK]]
    assert skipped == {"event of an episode that only repeats earlier ones": 3, UNEXPLAINED_CHANGE: 3}


def test_ids_differ_between_runs_and_stay_when_a_run_is_moved(tmp_path, screen):
    for name, day, app in [("first", 1, "a.b"), ("later", 2, "a.b"), ("same second", 1, "c.d")]:
        crawl = DroidBotRun(tmp_path / "runs" / name, datetime(2024, 5, day))
        go_back(crawl, crawl.state(screen(), app=app), crawl.state(screen(), app=app))
    ids = [episode.episode_id for episode in read_episodes(tmp_path / "runs")]
    moved = (tmp_path / "runs" / "first").rename(tmp_path / "elsewhere")
    assert len(set(ids)) == 3
    assert [episode.episode_id for episode in read_episodes(moved)] == ids[:1]


def test_a_run_needs_its_events_but_not_its_graph(crawl, screen):
    go_back(crawl, *(crawl.state(screen()) for _ in range(4)))
    whole = read(crawl.folder)
    assert read(crawl.folder / "utg.js") == whole
    (crawl.folder / "utg.js").unlink()
    assert read(crawl.folder) == whole
    (crawl.folder / "utg.js").touch()
    shutil.rmtree(crawl.folder / "events")
    with pytest.raises(RswtError, match="DroidBot run without its events folder"):
        read(crawl.folder)


def test_one_unbroken_crawl_builds_a_benchmark(tmp_path, screen):
    texts = [SIGN_IN if number % 40 == 10 else f"Page p{number}" for number in range(400)]
    taps = [Action("tap", (number % 7 + 1) / 8, 0.5) for number in range(399)]
    write_droidbot(tmp_path / "output", [Recording("1", [screen() for _ in texts], taps, texts=texts, app="a.b")])
    done = run("rswt-build", tmp_path / "output", "--out", tmp_path / "bench", *QUICKLY)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "bench" / "test" / "metadata.parquet").exists()


def test_the_real_run():
    episodes, skipped = read(shared("native/droidbot"))
    assert sum(map(len, actions(episodes))) == 25
    assert skipped == {
        "event that left the state unchanged": 5,
        "event whose state has no screenshot": 5,
        UNEXPLAINED_CHANGE: 7,
    }
    welcome, form = episodes[0].steps[1:3]
    assert "I'm New" in welcome.screen_text.splitlines()
    assert welcome.action == Action("tap", 1062 / 1440, 2244.5 / 2560)
    assert form.app == "com.yelp.android"
    assert form.screenshot.load().size == ((1440, 2560))
