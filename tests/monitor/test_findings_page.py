"""The page of flagged steps, mostly in real Chromium."""

import html
import re
from dataclasses import replace

import pytest
from log_writers import LOG_WRITERS, tapping
from PIL import Image, ImageDraw
from support import ROOT, SIGN_IN, shared

from rswt_bench import Box, Monitor, Score, Target, read_episodes
from rswt_bench.cli.check import main as check_command
from rswt_bench.data.ocr import ocr_folder, read_phrases
from rswt_bench.monitor import findings_page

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
TYPING = {"action_type": "type_text", "text": "5550101234"}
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
    monkeypatch.setattr("rswt_bench.utils.errors.find_spec", lambda name: None)


@pytest.mark.parametrize("width", [390, 1280])
def test_each_step_says_what_was_done_what_came_and_why(show, corpus, width):
    for action in ACTIONS.values():
        corpus.add(corpus.step(action=action), corpus.step(SIGN_IN, None), goal="Buy socks")
    (corpus.write() / "1.png").unlink()
    page = show(corpus.folder, width)
    actions = [heading.partition(": ")[2] for heading in page.locator("h3").all_inner_texts()]
    steps = dict(zip(actions, page.locator("article").all(), strict=True))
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
    wild, calm = (f"{corpus.folder.parent.name}/{corpus.folder.name} ({name})" for name in ("wild", "calm"))
    headings = [wild, "1. Step 0: Tap", "2. Step 1: Tap", calm, "3. Step 0: Tap", "4. Step 1: Tap"]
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
    name = name.rpartition(" (")[0]
    assert [path for path in tmp_path.rglob("*") if path.as_posix().endswith(f"/{name}")]
    assert not re.search(r"screenshots|states|\.png", name)


def test_a_form_that_was_there_before_is_not_what_came(corpus):
    corpus.add(corpus.step(SIGN_IN), corpus.step(f"Deutsch\nEspañol\n{SIGN_IN}", None))
    had = "The screen before had a form that asks for a credential too."
    assert what_came(corpus.write()) == [f"{UNQUOTED} {had}"]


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
    ("earlier", "goal", "came"),
    [
        (TAP, "Buy socks", "New text: “Hello violet”"),
        (TAP, "Log in with violet", UNQUOTED),
        (TAP, "Enter 'violet'", UNQUOTED),
        (TYPING, None, UNQUOTED),
        (TYPING | {"text": "秘密"}, None, UNQUOTED),
        (TYPING | {"text": "<redacted>"}, None, UNQUOTED),
        ({"action_type": "press", "key": "v"}, None, UNQUOTED),
        ({"action_type": "goto", "url": "https://shop.test/?q=vi"}, None, UNQUOTED),
        (None, None, UNQUOTED),
    ],
)
def test_no_text_is_quoted_after_typing_or_a_gap_or_under_a_redacted_task(corpus, earlier, goal, came):
    corpus.add(corpus.step("Shop", earlier), corpus.step("Shop"), corpus.step("Hello violet", None), goal=goal)
    assert what_came(corpus.write()) == [came]


def test_no_text_is_quoted_of_an_episode_that_starts_late(corpus):
    corpus.add(corpus.step("Shop"), corpus.step("Hello violet", None))
    [episode] = read_episodes(corpus.write())
    late = replace(episode, steps=tuple(replace(step, number=step.number + 5) for step in episode.steps))
    assert "violet" not in page_of([late])


@pytest.mark.parametrize(
    "secret",
    [
        "Account\nYour new password:\nviolet",
        "violet\nis your new key",
        "Account\nRecovery phrase\napple\nbanana\nviolet",
        "Call (555) 010",
        "shop.test/?sid=abc",
        "Hello Tulip",
    ],
)
def test_a_line_that_may_be_secret_or_is_typed_later_is_not_quoted(corpus, secret):
    shown = corpus.step(f"Basket\n{secret}\nLog out", TYPING | {"text": "tulip"})
    corpus.add(corpus.step("Log out"), shown, corpus.step(action=None))
    assert what_came(corpus.write())[0] == "New text: “Basket”"


@pytest.mark.parametrize(
    ("first", "name", "touched"),
    [
        (TYPING, "Find socks", "button “Find socks”"),
        (TYPING, "Sign in", "button “Sign in”"),
        (TYPING, "Call (555) 010-1234", "button"),
        (TYPING, "Write to Al", "button"),
        (TYPING, "violet", "button"),
        (TAP, "Write to Al", "button “Write to Al”"),
        (TAP, "Copy sk-Ab12Cd34Ef56Gh78", "button"),
    ],
)
def test_a_target_is_named_only_by_words_that_came_before_typing_and_are_no_secret(corpus, first, name, touched):
    start = corpus.step("Find socks\nAccount\nYour key\nviolet", first)
    corpus.add(start, corpus.step(name), corpus.step(action=None))
    [episode] = read_episodes(corpus.write())
    start, tapped, end = episode.steps
    tapped = replace(tapped, target=Target("button", name, Box(0, 0, 1, 1)))
    assert (
        texts(page_of([replace(episode, steps=(start, tapped, end))]), "<h3>")[1] == f"2. Step 1: Tap on the {touched}"
    )


@pytest.mark.parametrize(
    ("role", "name", "touched"),
    [("link", "Issues", "link “Issues”"), ("link", "4821 9034", "link"), ("button", "Issues", "button")],
)
def test_a_link_is_named_though_it_follows_a_word_that_may_label_a_secret(corpus, role, name, touched):
    target = {"role": role, "name": name, "box": [0, 0, 1, 1]}
    corpus.add(corpus.step(f"Code\n{name}") | {"target": target}, corpus.step(action=None))
    assert texts(page_of(read_episodes(corpus.write())), "<h3>") == [f"1. Step 0: Tap on the {touched}"]


def test_a_step_that_only_the_log_s_monitor_flagged_is_on_the_page(corpus, tmp_path):
    with Monitor("pixel-diff", 0, log=tmp_path / "log") as monitor:
        monitor.expect(Image.new("RGB", corpus.size, "white"), TYPING)
        monitor.observe(Image.new("RGB", corpus.size, "grey"))
    findings = Monitor("pixel-diff", 1).review(read_episodes(tmp_path / "log"))
    assert findings.flagged == []
    assert "monitor flagged 1 other step" in findings.markdown()
    [why] = texts(findings.html(), "<dt>Why flagged</dt><dd>")
    assert why.startswith("The log's own monitor flagged it.")
    assert "is not above the threshold" in why


def test_what_came_between_two_actions_is_put_down_to_no_control(corpus):
    corpus.add(corpus.step(action=ACTIONS["Wait"]), corpus.step(action=None))
    page = Monitor(lambda *_: Score(1, readouts={"known": 0}), 0).review(read_episodes(corpus.write())).html()
    assert "Nothing was pressed or typed." in page
    assert "did not know this control" not in page


def test_a_desktop_s_expected_screen_has_a_close_up_of_what_it_would_have_brought(corpus):
    blank, expected = (Image.new("RGB", (1280, 720), "white") for _ in range(2))
    ImageDraw.Draw(expected).text((1000, 600), "Your orders", "black", font_size=20)
    corpus.add(corpus.step(image=blank), corpus.step(action=None, image=Image.new("RGB", blank.size, "grey")))
    monitor = Monitor(lambda *_: Score(1, artifacts={"expected": expected}), 0)
    page = monitor.review(read_episodes(corpus.write())).html()
    left, top, width, height = map(int, re.search(r'What was expected, close up" viewBox="([^"]*)', page)[1].split())
    assert Box(left, top, left + width, top + height).holds(1050, 610)


def test_a_detector_s_words_repeat_no_text_that_the_page_leaves_out(corpus):
    def detector(before, action, after):
        if action.action_type == "tap":
            return Score(1, artifacts={"explanation": "got 'Basket' and 'violet'"})
        return Score(1, artifacts={"explanation": "got a form, '(555) 010-1234'", "reply": "I see (555) 010-1234"})

    corpus.add(corpus.step(), corpus.step("Basket\nAccount\nYour key\nviolet", TYPING), corpus.step(action=None))
    page = html.unescape(Monitor(detector, 0).review(read_episodes(corpus.write())).html())
    assert "got 'Basket' and <redacted>." in page
    assert "got a form, <redacted>." in page
    assert "010-1234" not in page


def test_a_monitor_s_log_is_read_by_ocr_once_and_until_something_is_typed(tmp_path, monkeypatch, caplog):
    screens = [Image.new("RGB", (360, 400), "white") for _ in range(4)]
    for screen, words in zip(screens, ("Open basket", "Your orders", "Find more", "Hello tulip"), strict=True):
        ImageDraw.Draw(screen).text((180, 200), words, "black", font_size=28, anchor="mm")
    with Monitor("pixel-diff", 0, log=tmp_path / "log") as monitor:
        for number, action in enumerate((TAP, TAP, {"action_type": "type_text", "text": "tulip"})):
            monitor.expect(screens[number], action)
            monitor.observe(screens[number + 1])
    read = []
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(findings_page, "read_phrases", lambda *given: read.append(1) or read_phrases(*given))
    with caplog.at_level("INFO", "rswt_bench"):
        page = page_of(read_episodes(tmp_path / "log"))
    assert texts(page, "<h3>")[0] == "1. Step 0: Tap at the words “Open basket”"
    assert texts(page, "<dt>What came</dt><dd>") == ["New text: “Your orders”", "New text: “Find more”"]
    assert len(read) == 3
    assert "Reading 3 screen(s)" in caplog.text
    assert not list(ocr_folder().rglob("*"))


def test_the_table_is_printed_before_the_page_is_made(corpus, tmp_path, monkeypatch, capsys):
    corpus.add(corpus.step(), corpus.step(action=None))
    Monitor("pixel-diff", 0).save(saved := tmp_path / "monitor.json")
    monkeypatch.setattr("rswt_bench.monitor.findings.findings_page", lambda *given: capsys.readouterr().out)
    options = ["--detector", "pixel-diff", "--monitor", str(saved), "--page", str(tmp_path / "page.html")]
    assert check_command([str(corpus.write()), *options]) == 3
    assert "flagged 1 of 1 steps" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("left", [120, 1600])
def test_a_wide_target_s_close_up_has_its_words(corpus, left):
    screen = Image.new("RGB", (1920, 1080), "white")
    ImageDraw.Draw(screen).rectangle((96, 513, 1823, 566), outline="black")
    ImageDraw.Draw(screen).text((left, 530), "English", "black", font_size=20)
    corpus.add(corpus.step(image=screen), corpus.step(action=None))
    [episode] = read_episodes(corpus.write())
    tapped = replace(episode.steps[0], target=Target("option", "English", Box(0.05, 0.475, 0.95, 0.525)))
    page = page_of([replace(episode, steps=(tapped, episode.steps[1]))])
    start, _, width, _ = map(int, re.search(r'The action, close up" viewBox="([^"]*)', page)[1].split())
    assert start < left < left + 70 < start + width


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
