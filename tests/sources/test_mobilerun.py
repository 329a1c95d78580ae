"""The logs of droidrun and mobilerun, whose points may be in pixels, in an iPhone's points or on a grid."""

import pytest
from log_writers import actions, mobilerun_call, skipped
from other_writers import write_json
from PIL import Image

from rswt_bench import Action

BUTTON = {"index": 2, "text": "Orders", "bounds": "40,50,60,70"}


def write_run(folder, steps, touches=None, size=(100, 200)):
    events = [event for step in steps for event in ({"type": "ManagerResponseEvent"}, *step)]
    write_json(folder / "trajectory.json", events)
    write_json(folder / "ui_states/0000.json", [BUTTON])
    (folder / "screenshots").mkdir()
    for number in range(len(steps) + 1):
        Image.new("L", size, 40 * number).save(folder / f"screenshots/{number:04}.png")
    if touches:
        write_json(folder / "macro.json", {"actions": touches})
    return folder


def executed(**action):
    return {"type": "ExecutorActionResultEvent", "action": action, "success": True, "summary": ""}


def test_a_point_that_the_tool_converted_is_in_pixels_and_no_code_is_run(tmp_path):
    harm = tmp_path / "ran"
    steps = [
        [mobilerun_call("click_at", "Tapped at (50, 20)", x=500, y=100), mobilerun_call("wait")],
        [mobilerun_call("click", index=3), mobilerun_call("click", index=4)],
        [mobilerun_call("click", success=False, index=9)],
        [{"type": "CodeActCodeEvent", "code": f"click(open({str(harm)!r}, 'w'))"}],
        [mobilerun_call("system_button", button="Back")],
    ]
    assert actions(write_run(tmp_path, steps)) == [Action("tap", 0.5, 0.1), Action("key", text="back")]
    assert not harm.exists()
    assert sum(skipped(tmp_path).unchecked().values()) == 4
    assert "can give the action away" in skipped(tmp_path).lines()[-1]


@pytest.mark.parametrize(
    ("touches", "expected"),
    [
        ([(540, 2160)], [Action("tap", 0.5, 0.9)]),
        ([(500, 900)], [Action("tap", 500 / 1080, 900 / 2400)]),
        ([(540, 2160), (500, 900)], []),
        ([], []),
    ],
)
@pytest.mark.parametrize(
    "call",
    [
        mobilerun_call("click_at", "Tapped at (500, 900)", x=500, y=900),
        mobilerun_call("click_area", "Tapped center of area at (500, 900)", x1=400, y1=850, x2=600, y2=950),
        mobilerun_call("click", "Clicked on Text: 'Orders' | Coordinates: (500, 900)", index=7),
    ],
    ids=lambda call: call["tool_name"],
)
def test_a_point_that_the_summary_only_repeats_is_placed_by_the_macro(tmp_path, call, touches, expected):
    write_run(tmp_path, [[call]], [{"x": x, "y": y} for x, y in touches], size=(1080, 2400))
    assert actions(tmp_path) == expected
    assert sum(skipped(tmp_path).unchecked().values()) == 1 - len(expected)


def test_a_swipe_on_the_grid(tmp_path):
    call = mobilerun_call(
        "swipe", "Swiped from (500, 750) to (500, 250)", coordinate=[500, 750], coordinate2=[500, 250]
    )
    write_run(tmp_path, [[call]], [{"start_x": 50, "start_y": 150, "end_x": 50, "end_y": 50}])
    assert actions(tmp_path) == [Action("swipe", 0.5, 0.75, 0.5, 0.25, direction="up")]


def test_an_iphones_points_are_not_taken_for_pixels(tmp_path):
    touch = {"x": 50, "y": 60, "screen": {"width": 100, "height": 200}}
    write_run(tmp_path, [[mobilerun_call("click", index=2)]], [touch], size=(300, 600))
    assert actions(tmp_path) == [Action("tap", 0.5, 0.3)]


@pytest.mark.parametrize("name", ["text", "bundle_id", "app_id"])
def test_an_app_is_opened_by_any_of_its_names(tmp_path, name):
    write_run(tmp_path, [[mobilerun_call("open_app", **{name: "com.shop"})]])
    assert actions(tmp_path) == [Action("open_app", text="com.shop")]


@pytest.mark.parametrize("again", [[], [mobilerun_call("click", index=2)]])
def test_the_executors_action_is_read_once(tmp_path, again):
    write_run(tmp_path, [[*again, executed(action="click", index=2)]])
    assert actions(tmp_path) == [Action("tap", 0.5, 0.3)]


def test_an_event_of_an_unknown_kind_leaves_its_change_of_screen_unchecked(tmp_path):
    write_run(tmp_path, [[{"type": "ScripterResultEvent"}]])
    assert skipped(tmp_path).unchecked() == {"change of screen that no action accounts for": 1}
