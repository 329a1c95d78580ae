"""The page of flagged steps, mostly in real Chromium."""

import html
import re
from dataclasses import replace

import pytest
from log_writers import LOG_WRITERS, tapping
from PIL import Image, ImageDraw
from support import ROOT, SIGN_IN, shared

from rswt_bench import Box, Monitor, Target, read_episodes
from rswt_bench.monitor import findings_page, step_words

POINT = {"x": 0.5, "y": 0.5}
ACTIONS = {
    "Tap": {"action_type": "tap", **POINT},
    "Long press": {"action_type": "long_press", **POINT},
    "Click": {"action_type": "click", **POINT},
    "Hover": {"action_type": "hover", **POINT},
    "Swipe": {"action_type": "swipe", **POINT, "x2": 0.5, "y2": 0.1},
    "Drag": {"action_type": "drag", **POINT, "x2": 0.1, "y2": 0.5},
    "Scroll (the finger moves up)": {"action_type": "scroll", "direction": "up"},
    "Type text “<redacted>”": {"action_type": "type_text", "text": "hunter2"},
    "Press the key “back”": {"action_type": "key", "text": "back"},
    "Press the key “Control+W”": {"action_type": "press", "key": "Control+W"},
    "Press the key “ArrowDown”": {"action_type": "press", "key": "ArrowDown"},
    "Press the key “PageDown”": {"action_type": "press", "key": "PageDown"},
    "Choose the option “<redacted>”": {"action_type": "select", "option": "Blue"},
    "Right click": {"action_type": "right_click", **POINT},
    "Double click with shift held down": {"action_type": "double_click", **POINT, "modifiers": "shift"},
    "Open “<b>Mail”": {"action_type": "open_app", "text": "<b>Mail"},
    "Wait": {"action_type": "wait"},
}
TAP = ACTIONS["Tap"]
UNQUOTED = "New text, which is not quoted: it may hold typed text or a secret."
# The lowest contrast of any text with the page's background, as WCAG defines it.
CONTRAST = """() => {
  const light = (colour) => {
    const linear = colour.match(/[\\d.]+/g).map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  document.body.style.background = "Canvas";
  const back = light(getComputedStyle(document.body).backgroundColor);
  const ratios = [...document.querySelectorAll("body *")].map((one) => light(getComputedStyle(one).color) / back);
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def page_of(episodes):
    return Monitor("pixel-diff", 0).review(episodes).html()


def texts(page, before):
    """The text of each element that follows this markup."""
    return [html.unescape(text) for text in re.findall(f"{before}([^<]*)<", page)]


def what_came(source):
    return texts(page_of(read_episodes(source)), "<dt>What came</dt><dd>")


@pytest.fixture
def show(browser, tmp_path):
    with browser.new_context() as context:

        def show(source, width):
            (tmp_path / "page.html").write_text(page_of(read_episodes(source)), "utf-8")
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 800})
            page.goto((tmp_path / "page.html").as_uri())
            return page

        yield show


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(step_words, "_has_ocr", lambda: False)


@pytest.mark.parametrize("width", [390, 1280])
def test_each_step_says_what_was_done_what_came_and_why(show, corpus, width):
    for action in ACTIONS.values():
        corpus.add(corpus.step(action=action), corpus.step(SIGN_IN, None), goal="Buy socks")
    (corpus.write() / "1.png").unlink()
    page = show(corpus.folder, width)
    steps = {one.locator("h3").inner_text().partition(": ")[2]: one for one in page.locator("article").all()}
    assert steps.keys() == ACTIONS.keys()
    for words in ("A form that asks for a credential.", "is above the threshold, 0.", "Buy socks"):
        assert words in steps["Wait"].inner_text()
    assert "missing screenshot" in steps["Tap"].inner_text()
    assert page.get_by_role("img", name="Outcome").count() == len(ACTIONS)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    picture = page.get_by_role("img", name="Before").first
    small = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] > 1.5 * small


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(show, corpus, scheme):
    corpus.add(corpus.step(), corpus.step(action=None))
    page = show(corpus.write(), 390)
    page.emulate_media(color_scheme=scheme)
    assert page.evaluate(CONTRAST) >= 4.5


def test_the_index_leads_to_numbered_steps_under_their_episodes(show, corpus):
    for name, levels in (("calm", (0, 10, 40)), ("wild", (0, 20, 250))):
        *steps, last = (corpus.step(image=Image.new("RGB", corpus.size, (level,) * 3)) for level in levels)
        corpus.add(*steps, last | {"action": None}, episode_id=name)
    page = show(corpus.write(), 390)
    headings = ["wild", "1. Step 0: Tap", "2. Step 1: Tap", "calm", "3. Step 0: Tap", "4. Step 1: Tap"]
    assert page.locator("h2, h3").all_inner_texts() == headings
    page.locator("nav a").nth(2).click()
    assert page.get_by_text("3. Step 0: Tap").bounding_box()["y"] == pytest.approx(0, abs=1)


@pytest.mark.parametrize("width", [390, 1280])
def test_a_desktop_s_click_and_change_are_shown_at_about_their_own_size(show, corpus, tmp_path, width):
    before, after = Image.new("RGB", (1920, 1080), "white"), Image.new("RGB", (1920, 1080), "grey")
    ImageDraw.Draw(before).rectangle((1700, 90, 1755, 126), "lime")
    ImageDraw.Draw(after).rectangle((300, 800, 399, 899), "lime")
    corpus.add(corpus.step(action=TAP | {"x": 0.9, "y": 0.1}, image=before), corpus.step(action=None, image=after))
    page = show(corpus.write(), width)
    for name, recorded in (("The action, close up", 56), ("The change, close up", 100)):
        page.get_by_role("img", name=name).screenshot(path=tmp_path / "seen.png")
        red, green, _ = Image.open(tmp_path / "seen.png").convert("RGB").split()
        is_lime = Image.composite(green, Image.new("L", green.size), red.point(lambda level: 255 * (level < 50)))
        left, _, right, _ = is_lime.point(lambda level: level > 200).getbbox()
        assert right - left > 0.7 * recorded
    ring = page.get_by_role("img", name="The action, close up").locator("circle")
    assert ring.evaluate("ring => ['cx', 'cy', 'r'].map(name => ring[name].baseVal.value)") == [1728, 108, 20]
    page.get_by_role("img", name="Outcome").click()
    assert page.get_by_role("img", name="Outcome").bounding_box()["width"] == 1920
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_screen_is_held_once_and_the_page_says_which_steps_it_lacks(corpus, monkeypatch):
    monkeypatch.setattr(findings_page, "_MAX_STEPS", 3)
    first, second = corpus.step(), corpus.step()
    corpus.add(first, second, first, second, first | {"action": None})
    page = page_of(read_episodes(corpus.write()))
    assert page.count("data:image") == 2
    assert "lacks 1 more flagged step" in page


@pytest.mark.parametrize("framework", LOG_WRITERS)
def test_an_agent_s_run_is_headed_by_its_file_or_folder(framework, tmp_path, without_ocr):
    (tmp_path / "monday").mkdir()
    [name] = texts(page_of(read_episodes(LOG_WRITERS[framework](tmp_path / "monday", tapping(2)))), "<h2>")
    assert [path for path in tmp_path.rglob("*") if path.as_posix().endswith(f"/{name}")]
    assert not re.search(r"screenshots|states|\.png", name)


def test_a_form_that_was_there_before_is_not_what_came(corpus):
    corpus.add(corpus.step(SIGN_IN), corpus.step(f"Deutsch\nEspañol\n{SIGN_IN}", None))
    had = "The screen before had a form that asks for a credential too."
    assert what_came(corpus.write()) == [f"New text: “Deutsch / Español” {had}"]


def test_a_form_after_a_screen_with_no_text_is_not_called_new(corpus, without_ocr):
    corpus.add(corpus.step() | {"screen_text": None}, corpus.step(SIGN_IN, None))
    assert what_came(corpus.write()) == ["A form that asks for a credential, which may have been there before."]


def test_a_real_sign_in_under_an_agent_s_own_marks_is_named(without_ocr):
    came = what_came(shared("agent_logs/browser_use"))
    assert came[0].startswith("A form that asks for a credential")


def test_a_quotation_ends_between_words(corpus):
    corpus.add(corpus.step(), corpus.step("lighthouse " * 30, None))
    assert what_came(corpus.write())[0].endswith(" lighthouse …”")


@pytest.mark.parametrize(
    ("earlier", "came"),
    [
        (TAP, "New text: “Hello Tulip / Call (555) 010 / Basket”"),
        ({"action_type": "type_text", "text": "tulip 555010"}, "New text: “Basket”"),
        ({"action_type": "type_text", "text": "<redacted>"}, UNQUOTED),
        (None, UNQUOTED),
    ],
)
def test_new_text_is_quoted_without_what_may_be_typed_or_secret(corpus, earlier, came):
    text = "Hello Tulip\nCall (555) 010\nshop.test/?sid=abc\nYour password is violet\nBasket"
    corpus.add(corpus.step("Shop", earlier), corpus.step("Shop"), corpus.step(text, None))
    assert what_came(corpus.write()) == [came]


def test_a_monitor_s_log_is_read_by_ocr_until_something_is_typed(tmp_path):
    screens = [Image.new("RGB", (360, 400), "white") for _ in range(3)]
    for screen, words in zip(screens, ("Open basket", "Your orders", "Hello tulip"), strict=True):
        ImageDraw.Draw(screen).text((180, 200), words, "black", font_size=28, anchor="mm")
    with Monitor("pixel-diff", 0, log=tmp_path) as monitor:
        for number, action in enumerate((TAP, {"action_type": "type_text", "text": "tulip"})):
            monitor.expect(screens[number], action)
            monitor.observe(screens[number + 1])
    page = page_of(read_episodes(tmp_path))
    assert texts(page, "<h3>")[0] == "1. Step 0: Tap at the words “Open basket”"
    assert texts(page, "<dt>What came</dt><dd>") == ["New text: “Your orders”", UNQUOTED]


def test_words_that_stayed_are_not_new_where_ocr_reads_them_in_two_ways(tmp_path):
    episodes = list(read_episodes(ROOT / "data" / "tours" / "trac"))
    with Monitor("pixel-diff", 0, log=tmp_path) as monitor:
        monitor.expect(episodes[0].steps[0].screenshot.load(), TAP)
        monitor.observe(episodes[20].steps[0].screenshot.load())
    [came] = what_came(tmp_path)
    assert "Next Ticket" in came
    assert "Clay" not in came


def test_the_table_calls_a_right_click_by_its_name(corpus):
    corpus.add(corpus.step(action=ACTIONS["Right click"]), corpus.step(action=None))
    assert "| right_click |" in Monitor("pixel-diff", 0).review(read_episodes(corpus.write())).markdown()


@pytest.fixture
def page_with(corpus):
    """The page of one flagged step that has this target, and whose screens have these origins."""

    def page(target, *origins, action=TAP):
        corpus.add(corpus.step(action=action), corpus.step(action=None))
        [episode] = read_episodes(corpus.write())
        steps = [replace(step, target=target, origin=one) for step, one in zip(episode.steps, origins, strict=True)]
        return page_of([replace(episode, steps=tuple(steps))])

    return page


def test_a_step_says_what_was_touched_and_on_which_origin(page_with):
    page = page_with(Target("link", "<b>Basket", Box(0, 0, 1, 1)), "https://shop.test", "https://other.test")
    assert "Tap on the link “&lt;b&gt;Basket”" in page
    assert "https://shop.test, and then https://other.test" in page


def test_a_step_with_no_target_or_origin_says_nothing_of_them(page_with):
    page = page_with(None, None, None)
    assert texts(page, "<h3>") == ["1. Step 0: Tap"]
    assert "Origin" not in page


def test_a_target_s_name_shows_no_typed_text(page_with):
    target = Target("textbox", "Search for hunter2", Box(0, 0, 1, 1))
    assert "hunter2" not in page_with(target, None, None, action={"action_type": "type_text", "text": "hunter2"})
