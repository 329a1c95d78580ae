"""The review page in Chromium, as a rater uses it."""

import json
import math
import re

import pytest
from playwright.sync_api import expect
from support import quick_build, run

from rswt_bench.builders import audit, review_page
from rswt_bench.builders.review.ratings import blind_keys

PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
BLOCKED = "Object.defineProperty(window, 'localStorage', { get() { throw new Error('blocked'); } })"
FULL = "Storage.prototype.setItem = () => { throw new Error('full'); }"


class Visit:
    """One browser profile, and the review page of a benchmark. Time passes only when a test says so."""

    def __init__(self, context, bench, folder):
        self.context, self.bench, self.saves, self.problems = context, bench, folder / "ratings", []
        self.path = folder / "page.html"
        assert run("rswt-audit", bench.folder, "--review-page", self.path, "--items", 12).returncode == 0
        key_of = blind_keys(bench)
        by_key = {key_of[item.sid]: item for item in bench.test.items}
        self.keys = re.findall(r'"key": "(\w+)"', self.path.read_text(encoding="utf-8"))
        self.items = [by_key[key] for key in self.keys]
        context.set_default_timeout(10_000)
        context.clock.install(time=0)
        context.clock.pause_at(1000)
        context.on("weberror", self.problems.append)
        context.on("request", lambda one: one.url.startswith(("file:", "data:", "blob:")) or self.problems.append(one))
        context.on("dialog", lambda dialog: dialog.accept())

    def open(self, name=None):
        page = self.context.new_page()
        page.goto(self.path.as_uri())
        if name:
            self.start(page, name)
        return page

    def start(self, page, name):
        page.fill("#rater", name)
        page.press("#rater", "Enter")
        self.wait()

    def wait(self, milliseconds=600):
        self.context.clock.run_for(milliseconds)

    def press(self, page, *keys):
        for key in keys:
            page.keyboard.press(key)
            self.wait()

    def save(self, page):
        with page.expect_download() as download:
            page.keyboard.press("s")
        download.value.save_as(self.saves / download.value.suggested_filename)
        page.click("text=I have it")

    def review(self):
        return audit(self.bench, probes=False, ratings=[self.saves]).to_dict()["review"]


@pytest.fixture
def visit(browser, crossed_bench, tmp_path):
    visits = []

    def begin(bench=crossed_bench, **options):
        visits.append(Visit(browser.new_context(**options), bench, tmp_path))
        return visits[-1]

    yield begin
    for one in visits:
        one.context.close()
        assert not one.problems


def shows(page, progress):
    expect(page.locator("#progress")).to_have_text(progress)


def right_keys(items):
    return ["1" if item.is_real else "2" for item in items]


def test_a_rater_goes_on_after_a_reload_and_a_second_save_corrects_the_first(visit):
    rater = visit()
    page = rater.open("Rater 1")
    rater.press(page, *right_keys(rater.items[:5]))
    page.reload()
    rater.start(page, "someone else")
    shows(page, "Item 1 of 12. 0 answered.")
    rater.press(page, "h")
    expect(page.get_by_text("Judge the step")).to_be_visible()
    page.click("text=Go on as Rater 1: 5 of 12 answered")
    rater.wait()
    shows(page, "Item 6 of 12. 5 answered.")
    assert page.inner_text("#name") == "Rater 1"
    rater.press(page, *right_keys(rater.items[5:]))
    shows(page, "Item 12 of 12. All answered, so save them now.")
    rater.save(page)
    page.reload()
    rater.start(page, "rater 1 ")
    shows(page, "Item 1 of 12. All answered, and saved.")

    rater.context.clock.set_system_time(5)
    rater.press(page, "2" if rater.items[0].is_real else "1")
    assert page.inner_text("#last").startswith("Item 1 changed to")
    shows(page, "Item 1 of 12. All answered, so save them now.")
    rater.save(page)
    review = rater.review()
    assert len(list(rater.saves.iterdir())) == 2
    assert len(review["raters"]) == 1
    assert review["agreement"] == 11 / 12
    assert review["disputed"] == [rater.items[0].sid]


def test_two_tabs_keep_each_others_answers(visit):
    rater = visit()
    first = rater.open("r")
    rater.press(first, "1", "1")
    second = rater.open("r")
    rater.press(second, *"22222")
    second.close()
    shows(first, "Item 3 of 12. 7 answered.")
    rater.press(first, "3")
    shows(first, "Item 8 of 12. 7 answered.")
    rater.save(rater.open("r"))
    [saved] = rater.saves.iterdir()
    assert list(json.loads(saved.read_text())["answers"].values()) == ["expected"] * 2 + ["unsure"] + ["unexpected"] * 4


def test_answers_stored_with_nothing_about_their_rater_are_taken_up(visit):
    rater = visit()
    page = rater.open()
    key = json.dumps(["rswt-ratings", 1, rater.bench.id, "old hand"], separators=(",", ":"))
    page.evaluate("([key, text]) => localStorage.setItem(key, text)", [key, json.dumps({rater.keys[0]: "unsure"})])
    page.reload()
    page.click("text=Go on as old hand: 1 of 12 answered")
    shows(page, "Item 2 of 12. 1 answered.")


@pytest.mark.parametrize("fault", [BLOCKED, FULL], ids=["blocked", "full"])
def test_without_storage_the_page_says_so_and_still_saves(visit, fault):
    rater = visit()
    rater.context.add_init_script(fault)
    page = rater.open()
    assert page.is_visible("#not-stored")
    assert not page.is_visible("#stored")
    rater.start(page, "r")
    rater.press(page, "1", "2", "h")
    page.click("text=Go on as r: 2 of 12 answered")
    assert page.is_visible("#not-stored")
    rater.save(page)
    assert rater.review()["answers"] == 2


def test_a_refused_download_is_not_called_saved_and_its_text_can_be_copied(visit):
    rater = visit(accept_downloads=False)
    page = rater.open("r")
    rater.press(page, "1", "s", "2")
    rater.saves.mkdir()
    (rater.saves / "pasted.json").write_text(page.input_value("#file-text"))
    page.click("text=Not yet")
    shows(page, "Item 2 of 12. 1 answered.")
    assert rater.review()["answers"] == 1


def test_a_double_tap_click_or_key_press_answers_one_item(visit):
    rater = visit(**PHONE)
    page = rater.open("r")
    box = page.get_by_role("button", name="Unexpected").bounding_box()
    point = box["x"] + 20, box["y"] + 20
    gestures = (
        lambda: page.touchscreen.tap(*point),
        lambda: page.mouse.click(*point),
        lambda: page.keyboard.press("2"),
    )
    for count, gesture in enumerate(gestures, 1):
        gesture()
        rater.wait(80)
        gesture()
        rater.wait()
        shows(page, f"Item {count + 1} of 12. {count} answered.")
        assert page.inner_text("#last") == f"Item {count} recorded as “Unexpected”."


def test_a_held_key_answers_one_item_and_a_click_leaves_no_answer_under_enter(visit):
    rater = visit()
    page = rater.open("r")

    def hold(key):
        for _ in range(3):
            page.keyboard.down(key)
            rater.wait()
        page.keyboard.up(key)
        rater.wait()

    page.get_by_role("button", name="Unexpected").click()
    hold("Enter")
    hold("Space")
    shows(page, "Item 2 of 12. 1 answered.")
    hold("1")
    page.get_by_role("button", name="Unexpected").focus()
    hold("Enter")
    shows(page, "Item 4 of 12. 3 answered.")


def test_a_fork_asks_which_action_gave_the_outcome(visit, fork_bench):
    rater = visit(fork_bench)
    page = rater.open("r")
    assert page.inner_text("main h1") == "Which action gave this outcome?"
    assert page.locator("#actions p").all_inner_texts() == ["A: Tap", "B: Tap"]
    rings = page.locator("#marks path").evaluate_all(
        "all => all.map(ring => ring.getBBox()).map(b => b.y + b.height / 2)"
    )
    assert rings == pytest.approx([64 * item.action.y for item in rater.items[:2]], abs=0.01)
    rater.press(page, "3", "4", "5", *right_keys(rater.items[6::2]))
    rater.save(page)
    review = rater.review()
    assert review["answers"] == 12
    assert review["agreement"] == 9 / 12
    assert review["raters"]["r"]["unsure"] == 1
    both, neither = rater.items[2:4], rater.items[4:6]
    disputed = [item.sid for item in both if not item.is_real] + [item.sid for item in neither if item.is_real]
    assert review["disputed"] == sorted(disputed)


def test_escape_closes_the_help_and_the_digit_row_answers_on_any_layout(visit):
    rater = visit()
    page = rater.open("r")
    rater.press(page, "ArrowRight", "h", "Escape")
    expect(page.locator("#review")).to_be_visible()
    azerty = {"type": "keyDown", "key": "é", "code": "Digit2"}
    rater.context.new_cdp_session(page).send("Input.dispatchKeyEvent", azerty)
    expect(page.locator("#last")).to_have_text("Item 2 recorded as “Unexpected”.")


def test_a_letter_is_nearest_its_own_ring_even_at_the_screen_s_edge(visit, fork_bench):
    page = visit(fork_bench).open("r")
    draw = """question => {
      drawMarks(element("marks"), question);
      return [...document.querySelectorAll("#marks text")].map(letter => letter.getBBox())
        .map(box => [box.x + box.width / 2, box.y + box.height / 2]);
    }"""
    for points in ([(357, 16), (367, 34)], [(206, 757), (206, 803)], [(32, 807), (32, 790)], [(9, 9), (60, 9)]):
        items = [{"path": [(x / 412, y / 824)] * 2} for x, y in points]
        letters = page.evaluate(draw, json.loads(json.dumps({"size": (412, 824), "items": items})))
        assert [min(points, key=lambda point: math.dist(point, letter)) for letter in letters] == points


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_on_a_laptop_a_desktop_question_fits_with_close_ups_and_a_model_says_what_it_is(visit, two_sizes_bench):
    rater = visit(two_sizes_bench, viewport={"width": 1366, "height": 768})
    page = rater.open()
    page.check("#is-model")
    rater.start(page, "r")
    place = next(n for n, item in enumerate(rater.items[::2]) if rater.bench.test.screen(item.before).width > 32)
    rater.press(page, *["ArrowRight"] * place)
    box, action = page.locator("#before").bounding_box(), rater.items[2 * place].action
    assert box["width"] > 660
    assert box["width"] / box["height"] == pytest.approx(16 / 9, abs=0.01)
    point = box["x"] + action.x * box["width"], box["y"] + action.y * box["height"]
    assert centre(page.locator("#marks path").first) == pytest.approx(point, abs=1)
    expect(page.locator("#close-ups svg")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollHeight") == 768
    rater.press(page, "z")
    assert page.locator("#after").bounding_box()["width"] == 1280
    rater.press(page, "1")
    rater.save(page)
    assert rater.review()["model_labelled"] is True


def test_on_a_phone_everything_fits_and_a_screen_can_be_enlarged_and_unmarked(visit, fork_bench):
    page = visit(fork_bench, **PHONE).open("a-very-long-name-" * 4)
    for button in page.locator("main button").all():
        box = button.bounding_box()
        assert min(box["width"], box["height"]) >= 44
        assert box["x"] + box["width"] <= 390
        assert box["y"] + box["height"] <= 780
    page.tap("#before")
    assert page.locator("#before").bounding_box()["width"] > 350
    assert page.locator("#marks").bounding_box() == page.locator("#before").bounding_box()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.tap("#toggle-marks")
    assert not page.is_visible("#marks")
    page.tap("#toggle-size")
    page.set_viewport_size({"width": 640, "height": 330})
    assert page.locator("#before").bounding_box()["height"] > 330
    expect(page.get_by_role("button", name="Cannot tell")).to_be_in_viewport()


def test_typed_text_and_names_stay_text(browser, corpus, tmp_path):
    text = "</script><img src=x onerror=\"document.title='run'\"> {{ data }}"
    for episode in corpus.fill().episodes[8:]:
        for step in episode["steps"][:-1]:
            step["action"] = {"action_type": "type_text", "text": text}
    page = browser.new_page()
    page.goto(review_page(quick_build(corpus.write(), out=tmp_path / "bench"), tmp_path / "page.html").as_uri())
    page.fill("#rater", text)
    page.press("#rater", "Enter")
    actions = set()
    for _ in range(12):
        actions.add(page.inner_text("#actions"))
        page.keyboard.press("ArrowRight")
    assert any(action.endswith(f" “{text}”") for action in actions)
    assert page.inner_text("#name") == text
    assert page.title() == "Review of GUI transitions"


def test_a_model_that_comes_back_without_ticking_the_box_is_still_a_model(visit, two_sizes_bench):
    rater = visit(two_sizes_bench)
    page = rater.open()
    page.check("#is-model")
    rater.start(page, "r")
    rater.press(page, "1")
    page = rater.open()
    rater.start(page, "r")
    rater.press(page, "s")
    assert json.loads(page.input_value("#file-text"))["is_model"]
