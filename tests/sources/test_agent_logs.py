"""The logs of agent frameworks: the real ones where they are at hand, and files in each writer's layout."""

import gzip
import json
import os
import pickle
import shutil
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from other_writers import write_json
from support import random_screen, run, shared
from web_app import linked_pages, serving

from rswt_bench import Action, RswtError, read_episodes
from rswt_bench.builders import build
from rswt_bench.sources import episodes_in
from rswt_bench.utils.reporting import Skips


def actions(source):
    return [step.action for episode in read_episodes(source) for step, _ in pairwise(episode.steps) if step.action]


def skipped(source):
    skips = Skips()
    list(episodes_in([source], skips))
    return skips


def save_screens(folder, *names, size=(100, 200)):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        random_screen(np.random.default_rng(seed)).resize(size).save(folder / name)


@pytest.mark.parametrize(
    ("name", "count", "place", "action"),
    [
        ("droidrun", 7, 0, Action("tap", 70 / 540, 907 / 960)),
        ("appagent", 2, 0, Action("tap", 443 / 720, 301 / 1280)),
        ("autodroid", 17, 1, Action("tap", 1286 / 1440, 2798 / 3120)),
        ("browser_use", 6, 3, Action("click", 1129 / 1280, 109 / 1100)),
        ("playwright", 5, 0, Action("click", 1046.5 / 1280, 356 / 713)),
    ],
)
def test_a_real_log_is_read_checked_and_built_from(name, count, place, action, tmp_path):
    source = shared(f"agent_logs/{name}")
    found = actions(source)
    assert (len(found), found[place]) == (count, action)
    done = run("rswt-check", source, "--detector", "pixel-diff", "--calibrate", source, "--json")
    assert json.loads(done.stdout)["steps"] == count
    # One short run never tries two actions on one screen.
    with pytest.raises(RswtError, match="fork"):
        build(source, out=tmp_path / "bench", recipe="forks", workers=1)


def test_mobilerun_gives_the_pixel_that_was_tapped_and_runs_no_code(tmp_path):
    def tool(name, summary="", success=True, **arguments):
        return {
            "type": "ToolExecutionEvent",
            "tool_name": name,
            "tool_args": arguments,
            "success": success,
            "summary": summary,
        }

    reply, harm = {"type": "FastAgentResponseEvent"}, tmp_path / "ran"
    steps = [
        [tool("click_at", "Tapped at (50, 20)", x=500, y=100)],
        [tool("swipe", "Swiped from (50, 150) to (50, 50)"), tool("wait")],
        [tool("click", index=3), tool("click", index=4)],
        [tool("click", success=False, index=9)],
        [{"type": "CodeActCodeEvent", "code": f"click(open({str(harm)!r}, 'w'))"}],
        [tool("system_button", button="Back")],
    ]
    write_json(tmp_path / "run" / "trajectory.json", [event for step in steps for event in (reply, *step)])
    save_screens(tmp_path / "run", *(f"screenshots/{number:04}.png" for number in range(7)))
    expected = [
        Action("tap", 0.5, 0.1),
        Action("swipe", 0.5, 0.75, 0.5, 0.25, direction="up"),
        Action("key", text="back"),
    ]
    assert (actions(tmp_path), harm.exists()) == (expected, False)
    skips = skipped(tmp_path)
    assert sum(skips.counts().values()) == 3
    assert "can give the action away" in skips.lines()[-1]


def dump(*boxes):
    nodes = "".join(
        f'<node index="0" class="B" text="t{n}" package="app" {more} bounds="{box}"/>'
        for n, (box, more) in enumerate(boxes)
    )
    return f"<hierarchy>{nodes}</hierarchy>"


# The second is too near the first to get a number, and the focusable one comes after the clickable ones.
DUMP = dump(
    ("[0,0][120,120]", 'clickable="true" resource-id="first"'),
    ("[10,10][120,120]", 'clickable="true"'),
    ("[0,600][360,720]", 'focusable="true" password="true"'),
    ("[120,300][240,420]", 'clickable="true"'),
)


def test_appagent_numbers_elements_as_it_does(tmp_path):
    written = ["`tap(2)`", 'swipe(3, "up", "short")', 'text("a, b")', "grid()", 'long_press(5, "top-left")', "FINISH"]
    lines = [
        json.dumps({"step": n, "response": f"Thought: x\nAction: {one}\nSummary: y"})
        for n, one in enumerate(written, 1)
    ]
    save_screens(tmp_path, *(f"task_a_1_{n}.png" for n in range(1, 7)), size=(360, 720))
    (tmp_path / "log_a_task_a_1.txt").write_text("\n".join(lines))
    for number in range(1, 7):
        (tmp_path / f"task_a_1_{number}.xml").write_text(DUMP)
    assert actions(tmp_path) == [
        Action("tap", 0.5, 0.5),
        Action("swipe", 0.5, 660 / 720, 0.5, 588 / 720, direction="up"),
        Action("type_text", text="a, b"),
        Action("long_press", 150 / 360, 150 / 720),
    ]
    step = next(read_episodes(tmp_path)).steps[0]
    assert (step.app, step.password_field, step.screen_text) == ("app", True, "t0\nt1\nt2\nt3")


def test_an_exploration_renumbers_after_a_useless_element_and_a_demonstration_is_read(tmp_path):
    explored, shown = tmp_path / "explored", tmp_path / "shown"
    save_screens(explored, "1_before.png", "1_after.png", "2_before.png", "2_after.png", size=(360, 720))
    save_screens(shown, "raw_screenshots/d_1.png", "raw_screenshots/d_2.png", size=(360, 720))
    (shown / "xml").mkdir()
    for path in (explored / "1.xml", explored / "2.xml", shown / "xml/d_1.xml", shown / "xml/d_2.xml"):
        path.write_text(DUMP)
    taps = [json.dumps({"step": step, "response": "Action: tap(1)"}) for step in (1, 2)]
    (explored / "log_explore_self_explore_1.txt").write_text("\n".join(taps))
    (explored / "log_reflect_self_explore_1.txt").write_text(json.dumps({"step": 1, "response": "Decision: BACK"}))
    (shown / "record.txt").write_text('text(3:sep:"hello"):::B_1\nstop\n')
    assert actions(explored) == [Action("tap", 60 / 360, 60 / 720), Action("tap", 0.5, 0.5)]
    assert actions(shown) == [Action("type_text", text="hello")]


def test_kea_pairs_events_with_screenshots_and_stops_where_they_part(tmp_path):
    touch = {"event_type": "touch", "view": {"bounds": [[0, 0], [50, 50]]}}
    events = [{"event_type": "kill_app"}, touch, {"event_type": None}, {"event_type": "key", "name": "BACK"}, touch]
    names = ["KillApp", "Click", "click", "Rotate", "BACK", "Rotate", "Scroll UP"]
    for number, event in enumerate([*events[:4], {"event_type": None}, touch]):
        write_json(tmp_path / f"events/event_{number}.json", {"event": event, "start_state": "a", "stop_state": "b"})
    entries = [
        {"event": name, "event_index": str(n), "screen_shoot": f"screen_{n}.png"} for n, name in enumerate(names)
    ]
    write_json(tmp_path / "report_screenshot.json", entries)
    save_screens(tmp_path, *(f"all_states/screen_{n}.png" for n in range(7)))
    (tmp_path / "utg.js").touch()
    assert actions(tmp_path) == [Action("tap", 0.25, 0.125), Action("key", text="back")]
    assert "Kea run whose later events do not line up with its screenshots" in skipped(tmp_path).counts()


def test_browser_use_finds_screenshots_beside_its_history_or_says_where_to_put_them(tmp_path):
    calls = [
        ({"click": {"index": 3}}, {"click_x": 25, "click_y": 50}),
        ({"scroll": {"down": True}}, None),
        ({"done": {}}, None),
    ]
    history = [
        {
            "model_output": {"action": [call]},
            "result": [{"metadata": metadata}],
            "state": {"screenshot_path": f"C:\\Temp\\step_{n}.png"},
        }
        for n, (call, metadata) in enumerate(calls)
    ]
    write_json(tmp_path / "history.json", {"history": history})
    assert any("copied to screenshots/" in reason for reason in skipped(tmp_path).counts())
    save_screens(tmp_path, *(f"screenshots/step_{n}.png" for n in range(3)))
    assert actions(tmp_path) == [Action("click", 0.25, 0.25), Action("scroll", direction="up")]


def test_a_trace_of_the_installed_playwright_has_each_click_on_its_link(browser, tmp_path):
    with serving(linked_pages()) as app, browser.new_context(viewport={"width": 400, "height": 800}) as context:
        page = context.new_page()
        context.tracing.start(screenshots=True, snapshots=True)
        page.goto(app.url)
        expected = []
        for _ in range(2):
            page.wait_for_timeout(600)
            link = page.locator("body > a").first
            box = link.bounding_box()
            expected += [(box["x"] + box["width"] / 2) / 400, (box["y"] + box["height"] / 2) / 800]
            link.click()
        page.wait_for_timeout(600)
        context.tracing.stop(path=tmp_path / "trace.zip")
    clicks = [action for action in actions(tmp_path) if action.action_type == "click"]
    assert [value for click in clicks for value in (click.x, click.y)] == pytest.approx(expected, abs=0.005)


class Harmful:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [4, 5])
def test_android_world_is_read_without_calling_anything_in_its_pickle(tmp_path, protocol):
    shades = [np.full((200, 100, 3), shade, np.uint8) for shade in (10, 20, 30, 40)]
    box = SimpleNamespace(x_min=0, x_max=50, y_min=0, y_max=50)
    element = SimpleNamespace(text="Contacts", bbox_pixels=box, package_name="app")
    written = [
        '{"action_type": "click", "index": 0}',
        "{'action_type': 'swipe', 'direction': 'left'}",
        '{"action_type": "status"}',
    ]
    columns = {
        "before_screenshot": [shades[0], shades[3], shades[3]],
        "after_screenshot": [shades[1], shades[2], None],
        "before_element_list": [[element]] * 3,
        "action_output": [f"Reason: so.\nAction: {one}" for one in written],
        "action_raw_response": [Harmful(str(tmp_path / "ran"))] * 3,
    }
    (tmp_path / "Task_0.pkl.gz").write_bytes(
        gzip.compress(pickle.dumps([{"goal": "g", "episode_data": columns}], protocol))
    )
    [episode] = read_episodes(tmp_path)
    assert [step.action for step in episode.steps] == [
        Action("tap", 0.25, 0.125),
        Action("swipe", direction="right"),
        None,
    ]
    assert [step.screenshot.load().getpixel((0, 0))[0] for step in episode.steps] == [10, 20, 30]
    assert (episode.steps[0].screen_text, episode.steps[0].app) == ("Contacts", "app")
    assert not (tmp_path / "ran").exists()


def test_mobile_world_scrolls_as_it_was_carried_out(tmp_path):
    drag = {"action_type": "drag", "start_x": 10, "start_y": 100, "end_x": 90, "end_y": 100}
    written = [
        {"action_type": "click", "x": 50, "y": 50},
        {"action_type": "scroll", "direction": "left"},
        drag,
        {"action_type": "finished"},
    ]
    steps = [{"task_goal": "g", "step": n, "action": one} for n, one in enumerate(written, 1)]
    write_json(tmp_path / "traj.json", {"0": {"traj": steps}})
    save_screens(tmp_path, *(f"screenshots/Task-0-{n}.png" for n in range(1, 5)))
    expected = [
        Action("tap", 0.5, 0.25),
        Action("scroll", direction="up"),
        Action("swipe", 0.1, 0.5, 0.9, 0.5, direction="right"),
    ]
    assert actions(tmp_path) == expected


@pytest.mark.parametrize("name", ["traj.json", "report_screenshot.json", "a.pkl.gz", "trace.zip", "log_a_task_a_1.txt"])
@pytest.mark.parametrize("content", [b"", b"[1, 2]", b"\xff\xfe{", gzip.compress(b"\x80\x04K\x01.", mtime=0)])
def test_a_damaged_log_is_named_and_costs_only_itself(corpus, name, content):
    folder = corpus.fill(0, 1).write()
    (folder / "run").mkdir()
    (folder / "run" / name).write_bytes(content)
    assert len(actions(folder)) == 3
    assert [str(folder / "run" / name)] in skipped(folder).places().values()


def test_runs_that_cannot_be_read_are_named_with_what_they_lack(corpus, tmp_path):
    logs = tmp_path / "logs"
    shutil.copytree(corpus.fill(0, 1).write(), logs / "ours")
    save_screens(logs, "theirs/1/images/a.png", "theirs/2/images/a.png", "kea/all_states/screen_1.png", "photos/a.png")
    write_json(logs / "theirs/1/steps.json", [])
    assert skipped(logs).places() == {
        "folder of runs in no known format": [str(logs / "theirs")],
        "Kea run without its report_screenshot.json": [str(logs / "kea")],
    }
    with pytest.raises(RswtError, match=r"Kea run without its report_screenshot\.json") as raised:
        actions(logs / "kea")
    assert "Looked for" not in str(raised.value)
