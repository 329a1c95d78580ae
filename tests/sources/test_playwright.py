"""Playwright's traces: those of the installed version in Chromium, and made-up records for the rest."""

from contextlib import contextmanager
from itertools import pairwise

import pytest
from log_writers import Trace, actions, screen, skipped
from PIL import Image, ImageDraw
from web_app import serving

from rswt_bench import Action, read_episodes

NO_SNAPSHOTS = "action that a trace without snapshots=True does not place"
SCROLLED = "action whose screenshot may be from before a scroll to its target"
RELOAD, WAIT = Action("key", text="reload"), Action("wait")
HOME = """<body style="margin: 0; height: 3000px; background: #f00">
<style>a, select { position: absolute; margin: 0; left: 80px; width: 80px; height: 40px; background: #000 }</style>
<a id=change-password href=/green style="top: 60px"></a><a id=tab href=/green target=_blank style="top: 160px"></a>
<select style="top: 260px" onchange="location = '/green'"><option>Small<option>Large</select>
<a id=far href=/green style="top: 2000px"></a><input type=file onchange="location = '/green'">"""
PICTURES = {"screen_snapshots": True}
EVERYTHING = {"screen_snapshots": True, "screenshots": True, "snapshots": True}
MOVED = "change of screen while an action waited for its target, or scrolled to it"
NO_OUTCOME = "last action, with no screenshot after it"
PAGES = {
    "/": HOME,
    "/green": "<body style='background: #0f0'>Green",
    "/flash": """<body style="margin: 0; background: #f00" onclick="form.hidden = false;
        setTimeout(() => form.hidden = true, 1500)"><h1 style="height: 300px">Shop</h1>
        <form id=form hidden style="position: fixed; inset: 0; background: #0f0">Sign in again <input></form>""",
    "/late": """<body style="margin: 0; height: 400px; background: #f00" onclick="this.style.background = '#00f';
        setTimeout(() => this.style.background = '#0f0', 1000)">Shop""",
    # It has no viewport tag.
    "/desktop": lambda handler: handler.reply(200, {"Content-Type": "text/html"}, HOME),
}


@contextmanager
def tracing(browser, folder, options=None, path="/", **context_options):
    """A page that is traced from when it shows. The screencast has caught up before and after the block."""
    context_options.setdefault("viewport", {"width": 400, "height": 400})
    with serving(PAGES) as app, browser.new_context(**context_options) as context:
        page = context.new_page()
        page.goto(app.url + path)
        context.tracing.start(**options or {"screenshots": True, "snapshots": True})
        # Pictures need no time to catch up.
        if "screen_snapshots" not in (options or {}):
            settle(page)
        yield page
        for one in context.pages:
            settle(one)
        context.tracing.stop(path=folder / "trace.zip")


def settle(page):
    # A screenshot fails while a navigation commits, and returns only once the page is painted.
    page.wait_for_timeout(500)
    page.wait_for_load_state()
    page.screenshot()
    page.wait_for_timeout(700)


def outcomes(folder):
    """The strongest colour in the last pixel of each action's outcome."""
    steps = [after for one in read_episodes(folder) for step, after in pairwise(one.steps) if step.action]
    pixels = [step.screenshot.load().getpixel((-30, -30)) for step in steps]
    return [("red", "green", "blue")[pixel.index(max(pixel))] for pixel in pixels]


def test_a_click_is_on_its_link_and_makes_no_password_field(browser, tmp_path):
    with tracing(browser, tmp_path, device_scale_factor=2) as page:
        page.click("#change-password")
    [episode] = read_episodes(tmp_path)
    assert episode.steps[0].action == Action("click", 0.3, 0.2)
    assert not episode.steps[0].password_field
    assert outcomes(tmp_path) == ["green"]
    assert skipped(tmp_path).unchecked() == {}


def test_a_click_that_scrolls_to_its_link_is_counted_and_one_on_a_scrolled_page_is_read(browser, tmp_path):
    with tracing(browser, tmp_path) as page:
        page.click("#far", button="right")
        settle(page)
        page.click("#far")
    assert skipped(tmp_path).unchecked() == {SCROLLED: 1}
    assert actions(tmp_path) == [Action("click", 0.3, 0.5)]


def test_a_call_that_is_not_read_is_not_credited_to_the_one_before(browser, tmp_path):
    with tracing(browser, tmp_path) as page:
        page.mouse.click(300, 300, button="right")
        settle(page)
        page.set_input_files("input", {"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
        page.wait_for_url("**/green")
    assert actions(tmp_path) == [Action("long_press", 0.75, 0.75)]
    assert outcomes(tmp_path) == ["red"]
    assert skipped(tmp_path).unchecked() == {"unknown action type 'setInputFiles'": 1}


def test_a_new_tab_is_the_outcome_of_the_click_that_opened_it(browser, tmp_path):
    with tracing(browser, tmp_path) as page, page.expect_popup():
        page.click("#tab")
    assert outcomes(tmp_path) == ["green"]


def test_a_form_that_comes_and_goes_after_a_click_is_an_outcome(browser, tmp_path):
    with tracing(browser, tmp_path, path="/flash") as page:
        page.mouse.click(200, 200)
        page.wait_for_selector("form", state="hidden")
    assert actions(tmp_path) == [Action("click", 0.5, 0.5), WAIT]
    assert outcomes(tmp_path) == ["green", "red"]


def test_an_option_is_read_by_its_name(browser, tmp_path):
    with tracing(browser, tmp_path) as page:
        page.select_option("select", "Large")
    assert actions(tmp_path) == [Action("type_text", text="Large")]


@pytest.mark.parametrize("options", [None, EVERYTHING])
def test_a_tap_on_a_page_that_a_phone_zooms_out_of(browser, tmp_path, options):
    with tracing(browser, tmp_path, options, path="/desktop", is_mobile=True, has_touch=True) as page:
        page.tap("#change-password")
    [tap] = actions(tmp_path)
    assert (tap.x, tap.y) == pytest.approx((120 / 980, 80 / 980), abs=0.002)
    assert max(colour_under(next(read_episodes(tmp_path)).steps[0])) < 40


def colour_under(step):
    image = step.screenshot.load()
    return image.getpixel((step.action.x * image.width, step.action.y * image.height))


@pytest.mark.parametrize("options", [PICTURES, EVERYTHING])
def test_an_outcome_is_the_settled_picture_and_not_the_one_right_after_the_call(browser, tmp_path, options):
    with tracing(browser, tmp_path, options, path="/late", device_scale_factor=2) as page:
        page.click("body")
        page.wait_for_function("document.body.style.background == 'rgb(0, 255, 0)'")
        page.keyboard.press("Enter")
    [episode] = read_episodes(tmp_path)
    assert actions(tmp_path) == [Action("click", 0.5, 0.5), Action("key", text="enter")]
    assert outcomes(tmp_path) == ["green", "green"]
    assert all(str(step.screenshot).endswith(".png") for step in episode.steps)
    assert skipped(tmp_path).unchecked() == {}


@pytest.mark.parametrize(
    ("options", "scrolls", "unchecked"), [(EVERYTHING, [Action("scroll")], {}), (PICTURES, [], {MOVED: 1})]
)
def test_a_click_that_scrolls_to_its_link_is_on_the_scrolled_picture(browser, tmp_path, options, scrolls, unchecked):
    with tracing(browser, tmp_path, options) as page:
        page.click("#far")
    [episode] = read_episodes(tmp_path)
    assert actions(tmp_path) == [*scrolls, Action("click", 0.3, 0.5)]
    assert colour_under(episode.steps[1]) == (0, 0, 0)
    assert outcomes(tmp_path)[-1] == "green"
    assert skipped(tmp_path).unchecked() == unchecked


def test_a_page_that_loads_while_a_click_waits_is_not_the_outcome_of_a_scroll(browser, tmp_path):
    with tracing(browser, tmp_path, EVERYTHING, path="/green") as page:
        page.evaluate("setTimeout(() => location = '/', 1500)")
        page.click("#far")
    assert Action("scroll") not in actions(tmp_path)
    assert skipped(tmp_path).unchecked()[MOVED] == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"screenshots": True}, NO_SNAPSHOTS),
        ({"snapshots": True}, "Playwright run that was traced without screenshots=True"),
    ],
)
def test_a_trace_that_lacks_what_places_a_click_is_unchecked(browser, tmp_path, options, reason):
    with tracing(browser, tmp_path, options) as page:
        page.click("#change-password")
    assert skipped(tmp_path).unchecked() == {reason: 1}


def test_a_call_that_may_be_of_either_page_is_counted_and_ends_the_outcome_before_it(tmp_path):
    trace = Trace().frame(screen(0)).call("reload").frame(screen(1)).frame(screen(2), page="other")
    trace.call("keyboardPress", key="Enter").frame(screen(3)).write(tmp_path)
    episode = next(read_episodes(tmp_path))
    assert episode.steps[1].screenshot.load() == screen(1)
    assert skipped(tmp_path).unchecked()[NO_SNAPSHOTS] == 1


@pytest.mark.parametrize(
    ("method", "parameters"),
    [("mouseDown", {}), ("evaluateExpression", {}), ("click", {"trial": True}), ("aCallOfTheFuture", {"x": "?"})],
)
def test_a_call_that_is_not_read_is_unchecked_only_if_the_screen_changed(tmp_path, method, parameters):
    trace = Trace().frame(screen(0)).call(method, **parameters).call("reload").frame(screen(1))
    skips = skipped(trace.call(method, **parameters).frame(screen(2)).write(tmp_path))
    assert actions(tmp_path) == [RELOAD]
    assert sum(skips.counts().values()) == 2
    assert sum(skips.unchecked().values()) == 1


def test_actions_that_outrun_the_screencast_are_not_read(tmp_path):
    trace = Trace().frame(screen(0)).call("goBack").call("reload", pause=20).frame(screen(1))
    trace.call("goForward").write(tmp_path)
    assert actions(tmp_path) == []
    assert sum(skipped(tmp_path).unchecked().values()) == 2


def test_a_trace_that_stops_before_the_last_outcome_is_painted_is_unchecked(tmp_path):
    trace = Trace().frame(screen(0)).call("reload").frame(screen(1))
    trace.records.append(trace.records.pop(-2))
    assert skipped(trace.write(tmp_path)).unchecked() == {NO_OUTCOME: 1}


def test_a_click_on_a_blank_frame_is_counted(tmp_path):
    Trace().frame(Image.new("RGB", (100, 200), "white")).call("mouseClick", x=5, y=5).frame(screen(1)).write(tmp_path)
    assert skipped(tmp_path).unchecked() == {"action on a frame that is still blank": 1}


def test_typing_into_a_password_field_tells_of_one(tmp_path):
    Trace().frame(screen(0)).call("fill", selector="#password", value="a").frame(screen(1)).write(tmp_path)
    assert next(read_episodes(tmp_path)).steps[0].password_field


@pytest.mark.parametrize("page", ["page", "other"])
def test_a_screen_that_appears_by_itself_is_unchecked(tmp_path, page):
    trace = Trace().frame(screen(0))
    if page == "other":
        trace.call("reload").frame(screen(1))
    trace.frame(screen(2), page).write(tmp_path)
    assert skipped(tmp_path).unchecked() == {"change of screen that no action accounts for": 1}


def test_a_trace_of_an_old_format_is_unchecked(tmp_path):
    trace = Trace().frame(screen(0))
    trace.records.append({"type": "action", "metadata": {"method": "click"}})
    assert skipped(trace.write(tmp_path)).unchecked() == {"Playwright run in the trace format of old versions": 1}


@pytest.mark.parametrize(("method", "name"), [("evaluateExpression", "evaluate"), ("mouseUp", "mouse.up")])
def test_a_call_is_named_as_in_the_script(tmp_path, method, name):
    Trace().frame(screen(0)).call(method).frame(screen(1)).write(tmp_path)
    assert skipped(tmp_path).counts() == {f"unknown action type {name!r}": 1}


def test_opening_the_first_page_is_no_skip(tmp_path):
    trace = Trace()
    trace.records.append({"type": "event", "method": "page", "params": {"pageId": "page"}})
    trace.call("goto", url="https://shop.test").frame(screen(0)).call("reload").frame(screen(1))
    assert skipped(trace.write(tmp_path)).lines() == []


def page_with(*lines, ground="white"):
    """A page with a line of text at each (top, text)."""
    image = Image.new("RGB", (400, 400), ground)
    for top, text in lines:
        ImageDraw.Draw(image).text((20, top), text, "black", font_size=20)
    return image


TITLE, ORDER, FORM = (10, "Welcome to the shop"), (60, "Your order has been sent"), (110, "Sign in again to go on")
SHOP, ORDERS, SIGN_IN = page_with(TITLE), page_with(TITLE, ORDER), page_with(FORM)


def screens_of(episode):
    return [step.screenshot.load() for step in episode.steps]


def test_a_screen_that_came_and_went_is_reached_and_left_by_a_wait(tmp_path):
    trace = Trace().frame(SHOP).call("reload").frame(ORDERS).frame(SIGN_IN, pause=2000).frame(ORDERS, pause=1500)
    [episode] = read_episodes(trace.call("reload").frame(SHOP).write(tmp_path))
    assert screens_of(episode) == [SHOP, ORDERS, SIGN_IN, ORDERS, SHOP]
    assert actions(tmp_path) == [RELOAD, WAIT, WAIT, RELOAD]
    assert skipped(tmp_path).counts() == {}


def test_calls_with_no_pause_between_them_have_pictures_of_their_own(tmp_path):
    trace = Trace().frame(SHOP).call("reload", before=SHOP, after=SHOP).call("reload", 20, before=ORDERS, after=SIGN_IN)
    [episode] = read_episodes(trace.frame(SIGN_IN).write(tmp_path))
    assert screens_of(episode) == [SHOP, ORDERS, SIGN_IN]
    assert actions(tmp_path) == [RELOAD, RELOAD]


def test_a_last_picture_from_right_after_the_call_is_no_outcome(tmp_path):
    Trace().call("reload", before=SHOP, after=ORDERS).write(tmp_path)
    assert skipped(tmp_path).unchecked() == {NO_OUTCOME: 1}


def test_the_screencast_shows_what_came_after_the_last_picture(tmp_path):
    trace = Trace().frame(SHOP).call("reload", before=SHOP, after=SHOP).frame(SIGN_IN, pause=600)
    assert screens_of(next(read_episodes(trace.write(tmp_path)))) == [SHOP, SIGN_IN]


def test_the_screencast_shows_what_came_and_went_between_two_pictures(tmp_path):
    trace = Trace().frame(SHOP).call("reload", before=SHOP, after=SHOP).frame(SIGN_IN).frame(ORDERS, pause=2000)
    trace.call("reload", before=ORDERS).frame(SHOP)
    assert screens_of(next(read_episodes(trace.write(tmp_path)))) == [SHOP, SIGN_IN, ORDERS, SHOP]


@pytest.mark.parametrize(("later", "between"), [(SIGN_IN, [SIGN_IN]), (ORDERS, [])])
def test_a_screen_stood_only_if_a_later_picture_shows_it_too(tmp_path, later, between):
    trace = Trace().call("reload", before=SHOP, after=SIGN_IN).call("waitForTimeout", after=later)
    [episode] = read_episodes(trace.call("reload", before=ORDERS).write(tmp_path))
    assert screens_of(episode) == [SHOP, *between, ORDERS]


def test_a_second_try_of_a_click_is_not_placed_on_the_picture_of_the_first(tmp_path):
    trace = Trace().call("click", tries=[((10, 10), SIGN_IN), ((50, 50), SHOP)]).call("waitForTimeout", after=ORDERS)
    assert skipped(trace.write(tmp_path)).unchecked() == {"action that the trace has no picture of": 1}


@pytest.mark.parametrize(
    ("opener", "reason"), [("page", "missing next step"), (None, "change of screen that no action accounts for")]
)
def test_a_new_tab_that_no_picture_shows_is_unchecked(tmp_path, opener, reason):
    trace = Trace().call("reload", before=SHOP)
    trace.records.append({"type": "event", "method": "page", "params": {"pageId": "tab", "openerPageId": opener}})
    assert skipped(trace.call("waitForTimeout", after=SHOP).write(tmp_path)).unchecked() == {reason: 1}


def test_an_episode_begins_at_the_first_screen_that_stood(tmp_path):
    trace = Trace().frame(page_with()).frame(SHOP, pause=1000).frame(SIGN_IN, pause=2000)
    [episode] = read_episodes(trace.call("reload").frame(ORDERS).write(tmp_path))
    assert screens_of(episode) == [SHOP, SIGN_IN, ORDERS]
    assert actions(tmp_path) == [WAIT, RELOAD]


def test_a_screen_stands_even_if_a_part_of_it_moves(tmp_path):
    trace = Trace().frame(SHOP).call("reload")
    for top in range(150, 350, 20):
        trace.frame(page_with(FORM, (top, "Offers of the day")), pause=150)
    trace.frame(ORDERS, pause=150).write(tmp_path)
    assert actions(tmp_path) == [RELOAD, WAIT]


def test_the_first_screen_of_a_new_tab_is_the_outcome_even_if_it_leaves(tmp_path):
    trace = Trace().frame(SHOP).call("reload")
    trace.records.append({"type": "event", "method": "page", "params": {"pageId": "tab", "openerPageId": "page"}})
    opener, tab = read_episodes(trace.frame(SIGN_IN, "tab").frame(ORDERS, "tab", pause=2000).write(tmp_path))
    assert screens_of(opener)[1] == SIGN_IN
    assert screens_of(tab) == [SIGN_IN, ORDERS]


def test_a_screen_that_came_and_went_on_a_page_with_no_action_is_unchecked(tmp_path):
    Trace().frame(SHOP).frame(SIGN_IN, pause=2000).frame(SHOP, pause=2000).write(tmp_path)
    assert skipped(tmp_path).unchecked() == {"change of screen that no action accounts for": 2}


@pytest.mark.parametrize(
    ("between", "pause"),
    [
        pytest.param([page_with()], 2000, id="blank"),
        pytest.param([page_with(ORDER)], 2000, id="half loaded"),
        pytest.param([page_with((200, "O"))], 2000, id="spinner"),
        pytest.param([page_with(TITLE, ground="lightblue")], 2000, id="hover"),
        pytest.param([page_with(TITLE, (200, "|")), SHOP] * 3, 500, id="caret"),
        pytest.param([page_with((top, "Offers of the day")) for top in range(150, 350, 20)], 150, id="animation"),
        pytest.param([SIGN_IN], 300, id="brief"),
    ],
)
def test_frames_of_loading_and_animation_make_no_step(tmp_path, between, pause):
    trace = Trace().frame(SHOP).call("reload")
    for image in (*between, ORDERS):
        trace.frame(image, pause=pause)
    [episode] = read_episodes(trace.write(tmp_path))
    assert screens_of(episode) == [SHOP, ORDERS]


@pytest.mark.parametrize(
    ("last", "html", "unchecked"),
    [
        pytest.param(page_with((200, "-")), ["HTML", {}, "Sign in"], 1, id="the page changed unseen"),
        pytest.param(SIGN_IN, ["HTML", {}, "Sign in"], 0, id="the new page has a frame"),
        pytest.param(page_with((200, "-")), [[1, 1]], 0, id="only the animation ended"),
    ],
)
@pytest.mark.parametrize("goes_on", [False, True])
def test_a_screen_that_was_dropped_after_a_spinner_is_unchecked(tmp_path, last, html, unchecked, goes_on):
    trace = Trace().frame(SHOP).call("reload").snapshot(["HTML", {}, "Loading"])
    for spinner in "|/|/":
        trace.frame(page_with((200, spinner)), pause=220)
    trace.frame(last, pause=220).snapshot(html, pause=2000)
    if goes_on:
        trace.call("reload").frame(ORDERS)
    assert sum(skipped(trace.write(tmp_path)).unchecked().values()) == unchecked


def test_a_change_of_colour_after_the_last_picture_is_the_outcome(tmp_path):
    white, red = (Image.new("RGB", (400, 300), colour) for colour in ("white", "red"))
    Trace().frame(white).call("reload", before=white, after=white).frame(red, pause=600).write(tmp_path)
    [episode] = read_episodes(tmp_path)
    assert episode.steps[-1].screenshot.load().tobytes() == red.tobytes()
