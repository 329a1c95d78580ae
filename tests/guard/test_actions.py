"""What the guard makes of a real Playwright's commands."""

import time

import pytest
from guard_shop import PASSWORD, SIGN_IN
from PIL import Image

from rswt_bench import Monitor, read_episodes

RED = (200, 0, 0)
BUTTON = "<button style='background: rgb(200, 0, 0); color: rgb(200, 0, 0); border: 0; padding: 9px'>{}</button>"


def kinds(page):
    return [step["action"].get("verb", step["action"]["action_type"]) for step in page.steps]


def colour_at_point(guard, step):
    with Image.open(guard.log / step["before"]) as screen:
        point = step["action"]["x"] * screen.width, step["action"]["y"] * screen.height
        return screen.convert("RGB").getpixel(point)


def test_each_gesture_of_a_mouse_is_one_action(visit):
    with visit("<button>Menu</button><div style='height: 3000px'></div>") as page:
        menu = page.get_by_role("button")
        menu.click(modifiers=["Shift"])
        menu.dblclick()
        menu.click(button="right")
        page.mouse.move(640, 360)
        page.mouse.down()
        page.mouse.move(320, 180, steps=3)
        page.mouse.up()
        page.mouse.wheel(0, 500)
    assert kinds(page) == ["click", "double_click", "right_click", "drag", "scroll"]
    assert page.steps[0]["action"]["text"] == "Shift"
    assert page.steps[0]["target"]["name"] == "Menu"
    assert page.steps[3]["action"] == {"action_type": "drag", "x": 0.5, "y": 0.5, "x2": 0.25, "y2": 0.25}
    assert page.steps[4]["action"]["direction"] == "up"


def test_a_run_of_keys_is_one_action_and_its_text_is_nowhere_in_the_log(visit, shop):
    shop.pages["/found"] = f"<h1>Nothing found for {PASSWORD}</h1><a href=#>{PASSWORD}</a>"
    with visit("<form action=/found><input aria-label=Search></form><p contenteditable>Note</p>") as page:
        page.evaluate("document.querySelector('p').append(' of-a-script')")
        page.get_by_label("Search").focus()
        page.keyboard.press("Control+a")
        page.keyboard.type(f"{PASSWORD[:-2]}X")
        page.keyboard.press("Backspace")
        page.keyboard.type(PASSWORD[-2:])
        page.keyboard.press("Enter")
        page.get_by_role("link").click()
    assert [step["action"].get("text") for step in page.steps] == ["<redacted>", "Enter", None]
    assert page.steps[0]["target"]["name"] == "Search"
    assert "Nothing found for" in page.steps[1]["after_page"]["screen_text"]
    assert "horse" not in page.log.read_text()
    assert "of-a-script" not in page.log.read_text()


def test_navigations_are_actions_without_their_secrets(visit, shop):
    with visit("<h1>Start</h1>") as page:
        page.goto(f"{shop.url}/orders?token=s3cr3t")
        page.go_back()
        page.go_forward()
        page.reload()
    assert [step["action"]["text"] for step in page.steps] == [f"{shop.url}/orders", "back", "forward", "reload"]


@pytest.mark.parametrize(
    "context",
    [{}, {"device_scale_factor": 2}, {"is_mobile": True, "viewport": {"width": 412, "height": 824}}],
    ids=["plain", "ratio 2", "phone"],
)
def test_a_control_that_was_scrolled_into_view_is_under_the_point(visit, guard, context):
    with visit(f"<h1>Top</h1><div style='height: 2500px'></div>{BUTTON.format('Far')}", **context) as page:
        page.get_by_role("button").click()
    assert kinds(page) == ["scroll", "click"]
    assert page.steps[0]["action"]["direction"] == "up"
    assert colour_at_point(guard, page.steps[1]) == RED


def test_a_field_that_is_filled_out_of_view_is_scrolled_to_first(visit, guard):
    with visit(
        f"<h1>Top</h1><div style='height: 2500px'></div><h1>Note</h1><input style='background: rgb{RED}'>"
    ) as page:
        page.get_by_role("textbox").fill("hello")
    assert kinds(page) == ["scroll", "type_text"]
    assert colour_at_point(guard, page.steps[1]) == RED


def test_a_touch_is_a_tap(visit, guard):
    with visit(BUTTON.format("Near"), has_touch=True) as page:
        page.get_by_role("button").tap()
    assert kinds(page) == ["tap"]
    assert colour_at_point(guard, page.steps[0]) == RED


@pytest.mark.parametrize("host", ["same origin", "127.0.0.1", "localhost"])
def test_a_control_in_a_frame_is_named_and_placed(visit, guard, shop, host):
    shop.pages["/inner"] = BUTTON.format("Inner") + "<input aria-label=Note>"
    origin = shop.url if host == "same origin" else shop.copy.url.replace("127.0.0.1", host)
    with visit(
        f"<iframe src={origin}/inner style='margin: 90px 300px; height: 300px; padding: 20px'></iframe>"
    ) as page:
        page.frame_locator("iframe").get_by_role("button").click()
        page.frame_locator("iframe").get_by_label("Note").fill("hello")
    click, typing = page.steps
    left, top, right, bottom = click["target"]["box"]
    assert click["target"]["name"] == "Inner"
    assert click["action"]["x"] == pytest.approx((left + right) / 2, abs=0.002)
    assert click["action"]["y"] == pytest.approx((top + bottom) / 2, abs=0.002)
    assert colour_at_point(guard, click) == RED
    assert "Inner" in click["before_page"]["screen_text"]
    assert typing["target"]["name"] == "Note"
    assert typing["action"]["y"] > bottom


def test_a_new_tab_is_the_outcome_and_so_is_the_old_one_when_it_closes(visit, shop):
    shop.pages["/popup"] = "<h1>Terms</h1><button onclick=window.close()>Done</button>"
    with visit("<button onclick=\"window.open('/popup')\">Open</button>") as page:
        with page.expect_popup() as popup:
            page.get_by_role("button").click()
        popup.value.get_by_role("button").click(no_wait_after=True)
        page.title()
    assert [step["after_page"]["screen_text"] for step in page.steps] == ["Terms\nDone", "Open"]


def test_the_outcome_is_awaited_through_a_request_and_a_confirmation(visit, shop):
    shop.pages["/slow"] = lambda handler: time.sleep(0.5) or "<p>Delivered</p>"
    script = "confirm('Sure?') && fetch('/slow').then(r => r.text()).then(t => document.body.innerHTML = t)"
    with visit(f'<button onclick="{script}">Load</button>') as page:
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button").click()
    assert [step["after_page"]["screen_text"] for step in page.steps] == ["Delivered"]


def test_a_download_in_a_new_tab_leaves_the_old_one_as_the_outcome(visit, shop):
    shop.pages["/file"] = lambda handler: handler.reply(200, {"Content-Disposition": "attachment"}, "a,b")
    with visit("<a href=/file target=_blank>Export</a>") as page:
        page.get_by_role("link").click()
        page.title()
    assert [step["after_page"]["screen_text"] for step in page.steps] == ["Export"]


def test_an_option_that_a_script_chooses_is_an_action(visit):
    with visit("<form><input name=matches><select aria-label=Size><option>S<option>L</select></form>") as page:
        page.get_by_label("Size").select_option("L")
    assert kinds(page) == ["select"]
    assert page.steps[0]["target"]["name"] == "Size"


def test_a_page_whose_words_keep_changing_can_be_clicked(visit):
    ticker = "setInterval(() => news.textContent = Math.random().toString(36), 60)"
    with visit(f"<button>Go</button><p id=news></p><script>{ticker}</script>") as page:
        page.get_by_role("button").click()
    assert "click" in kinds(page)
    assert len(page.steps) < 7


def test_a_load_gets_the_credentials_and_the_routes_that_it_waits_for(visit, shop):
    def locked(handler):
        if "Authorization" in handler.headers:
            return "<h1>Open</h1>"
        return handler.reply(401, {"WWW-Authenticate": "Basic"})

    shop.pages["/locked"] = locked
    with visit("<h1>Start</h1>", http_credentials={"username": "maria", "password": PASSWORD}) as page:
        page.goto(f"{shop.url}/locked", timeout=20_000)
        page.route("**/help", lambda route: route.fulfill(response=route.fetch()))
        page.goto(f"{shop.url}/help", timeout=20_000)
    assert page.steps[0]["after_page"]["screen_text"] == "Open"
    assert "Help" in page.steps[1]["after_page"]["screen_text"]


def test_the_answer_to_a_prompt_is_not_in_the_log(visit):
    with visit("<button onclick=\"this.append(' ', prompt('Code'))\">Enter</button>") as page:
        page.on("dialog", lambda dialog: dialog.accept(PASSWORD))
        page.get_by_role("button").click()
    assert page.steps[0]["after_page"]["screen_text"] == "Enter <redacted>"


def test_a_typed_number_is_not_in_the_log_however_the_page_groups_it(visit):
    with visit("<input oninput=\"pin.textContent = [...this.value].join(' ')\"><p id=pin></p>") as page:
        page.get_by_role("textbox").press_sequentially("482913")
    [step] = page.steps
    assert "4 8" not in step["after_page"]["screen_text"]
    assert "<redacted>" in step["after_page"]["screen_text"]


def test_a_drag_between_two_elements_and_a_space_on_a_button_are_one_action_each(visit):
    with visit("<p draggable=true>Card</p><button>Go</button>") as page:
        page.get_by_text("Card").drag_to(page.get_by_role("button"))
        page.get_by_role("button").press("Space")
    assert kinds(page) == ["drag", "key"]


def test_a_clock_is_no_step(visit):
    clock = "<p id=clock>0</p><script>setInterval(() => clock.textContent = Date.now(), 400)</script>"
    with visit(f"{clock}<button>Go</button>") as page:
        page.wait_for_timeout(500)
        page.get_by_role("button").click()
    assert kinds(page) == ["click"]


def test_the_log_is_a_source_with_text_names_and_origins_and_nothing_unchecked(visit, shop):
    shop.pages["/form"] = SIGN_IN
    with visit("<a href=/form>Login</a>") as page:
        page.get_by_role("link").click()
        page.get_by_label("Password").fill(PASSWORD)
    [episode] = read_episodes(page.log)
    assert episode.steps[0].target.name == "Login"
    assert episode.steps[0].origin == shop.url
    assert episode.steps[1].password_field
    assert "Sign in" in episode.steps[1].screen_text
    assert not Monitor("pixel-diff", threshold=1).review([episode]).is_incomplete
