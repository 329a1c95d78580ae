"""Forks on web pages and desktops, and the hijacks among forks."""

import json
from collections import Counter

import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFont
from support import SIGN_IN, TAP, Corpus, build_native, quick_build, random_screen

DESKTOP = (1280, 720)
GREY = (128, 128, 128)
NAVIGATION = ["Garden club", "Beds", "Tools", "Seeds", "Calendar", "Members"]
PROFILE = "Your profile\nEmail\nPassword\nSave"


class Page:
    """A desktop's page, with a dark header and its navigation at the left."""

    def __init__(self, *content):
        self.image, self.lines = Image.new("RGB", DESKTOP, "white"), []
        self.fill((0, 0, 1280, 48), "#203040").write(NAVIGATION, 20, 100).write(content, 480, 200)

    def fill(self, box, colour, **outline):
        ImageDraw.Draw(self.image).rectangle(box, fill=colour, **outline)
        return self

    def write(self, lines, x, y, colour="black"):
        for row, line in enumerate(lines):
            ImageDraw.Draw(self.image).text((x, y + 28 * row), line, colour, ImageFont.load_default(18))
        self.lines += lines
        return self


def start():
    return Page("Broad beans", "Sow them in autumn, in double rows")


def other():
    return Page("Compost", *(f"{verb} the heap whenever it cools down" for verb in ("Turn", "Water", "Cover", "Feed")))


def with_menu():
    return start().write(
        [f"{verb} this page" for verb in ("Rename", "Move", "Print", "Watch", "Copy", "Lock")], 1000, 80
    )


def with_banner():
    return start().fill((340, 600, 940, 650), "#184").write(["Your changes are now published"], 360, 612, "white")


def with_highlight():
    return start().fill((200, 400, 1280, 450), "#cde")


def with_focus_ring():
    return start().fill((300, 300, 1200, 500), None, outline="blue", width=3)


def with_tooltip():
    return start().fill((1000, 80, 1110, 108), "black").write(["More"], 1010, 82, "white")


class Site:
    """Steps in the app "site", beside one plain fork, so that the build succeeds."""

    def __init__(self, folder):
        self.folder, self.corpus = folder, Corpus(folder / "episodes").fork("plain")
        self.has_text = True

    def click(self, x, y, outcome, page=None, box=None):
        def step(page, action):
            known = self.corpus.step("\n".join(page.lines), action, page.image, app="site", origin="https://a.example")
            return known if self.has_text else known | {"screen_text": None}

        target = {"target": {"box": box}} if box else {}
        self.corpus.add(step(page or start(), {**TAP, "x": x, "y": y}) | target, step(outcome, None))
        return self

    def items(self):
        self.bench = quick_build(self.corpus.write(), out=self.folder / "bench", recipe="forks", train=False, workers=1)
        return [item for item in self.bench.test.items if item.base_app == "site"]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize("has_text", [True, False])
@pytest.mark.parametrize(
    ("outcome", "items"),
    [(with_menu, 4), (with_banner, 4), (with_highlight, 0), (with_focus_ring, 0), (with_tooltip, 0)],
)
def test_a_menu_or_a_banner_is_a_change_and_a_highlight_a_ring_or_a_tooltip_is_not(site, has_text, outcome, items):
    site.has_text = has_text
    assert len(site.click(0.03, 0.15, other()).click(0.9, 0.02, outcome()).items()) == items


def test_two_panels_on_one_desktop_page_are_two_outcomes_without_their_text(site):
    site.has_text = False
    assert len(site.click(0.03, 0.15, with_banner()).click(0.9, 0.02, with_menu()).items()) == 4


def test_two_pages_that_differ_in_their_title_alone_are_two_outcomes(site):
    first, second = (other().write([title], 480, 120) for title in ("In spring", "In winter"))
    assert len(site.click(0.03, 0.15, first).click(0.03, 0.3, second).items()) == 4


def test_a_page_whose_title_was_in_the_menu_already_is_a_change(site):
    beds, tools = (Page(title, f"All about {title}") for title in ("Beds", "Tools"))
    assert len(site.click(0.03, 0.23, tools, beds).click(0.03, 0.3, other(), beds).items()) == 4


@pytest.mark.parametrize(
    "lines",
    [
        ("Read 9 times", "Read 10 times"),
        ("Edited a few seconds ago", "Edited 2 minutes ago"),
        ("Just now", "1 minute ago"),
        ("Geändert vor einer Minute", "Geändert vor 3 Minuten"),
    ],
)
def test_one_page_with_two_counts_or_ages_is_one_outcome(site, lines):
    first, second = (other().write([line], 480, 120) for line in lines)
    assert site.click(0.03, 0.15, first).click(0.03, 0.3, second).items() == []


def test_two_new_pages_beside_the_same_navigation_are_hard(site):
    def article(words, indent):
        return Page().write([f"{words} in week {week}" for week in range(12)], 300 + indent, 110)

    site.click(0.03, 0.15, article("Turn the heap", 0)).click(0.03, 0.3, article("Oil the shears", 400))
    assert {item.tier for item in site.items()} == {"hard"}


def test_neighbouring_rows_are_two_targets(site):
    site.click(0.03, 0.19, other(), box=[0, 0.175, 0.06, 0.205])
    assert len(site.click(0.03, 0.22, with_menu(), box=[0, 0.205, 0.06, 0.235]).items()) == 4


def test_two_ends_of_a_wide_control_are_one_target(site):
    box = [0.3, 0.27, 0.7, 0.31]
    assert site.click(0.38, 0.29, other(), box=box).click(0.6, 0.29, with_menu(), box=box).items() == []


def test_one_point_is_one_target_though_its_box_lies_elsewhere(site):
    box = [0.7, 0.7, 0.8, 0.8]
    assert site.click(0.38, 0.29, other(), box=box).click(0.38, 0.29, with_menu(), box=box).items() == []


def test_neighbouring_icons_of_a_desktop_are_two_targets_without_their_boxes(site):
    assert len(site.click(0.38, 0.29, other()).click(0.41, 0.29, with_menu()).items()) == 4


def test_a_centred_form_on_a_desktop_is_no_splash_screen(site):
    site.has_text = False
    form = other().fill((0, 0, 1280, 190), "white").fill((0, 0, 400, 720), "white")
    assert len(site.click(0.03, 0.15, form).click(0.03, 0.3, with_menu()).items()) == 4


def test_pages_that_differ_in_the_words_of_their_header_are_not_one_screen(site):
    guest, member = (start().write([who], 1100, 4, "white") for who in ("Guest", "Ada"))
    assert site.click(0.03, 0.15, other(), guest).click(0.03, 0.3, with_menu(), member).items() == []


@pytest.mark.parametrize("y", [0.02, 0.97])
def test_pages_that_differ_at_a_target_in_their_header_or_footer_are_not_one_screen(site, y):
    on, off = (start().fill((1140, y * 720 - 8, 1160, y * 720 + 8), colour) for colour in ("green", "red"))
    assert site.click(0.03, 0.15, other(), on).click(0.9, y, with_menu(), off).items() == []


def test_only_what_differs_is_masked_and_never_what_an_outcome_brings_up(site):
    def at(page, time):
        return page.write([time], 900, 300)

    dialog = start().fill((700, 250, 1100, 500), "#eef").write(["Import a file", "Choose it here"], 880, 295)
    site.click(0.03, 0.15, at(other(), "10:01"), at(start(), "10:01")).click(0.03, 0.3, dialog, at(start(), "10:47"))
    items = site.items()
    shown = site.bench.test.screen(items[0].before)
    left, top, right, bottom = ImageChops.difference(shown, at(start(), "10:01").image).getbbox()
    assert (right - left) * (bottom - top) < 30 * 20
    assert shown.getpixel((right - 1, top)) == GREY
    assert dialog.image.tobytes() in {site.bench.test.screen(item.after).tobytes() for item in items}


@pytest.mark.parametrize(("badge", "masked"), [("red", 1), ("#fafafa", 0)])
def test_a_quartet_counts_as_masked_only_if_it_has_a_mask(site, badge, masked):
    with_badge = start().fill((900, 300, 910, 310), badge)
    assert len(site.click(0.03, 0.15, other()).click(0.03, 0.3, with_menu(), with_badge).items()) == 4
    header = json.loads((site.bench.folder / "benchmark.json").read_text())
    assert header["forks"]["test"]["masked"] == masked


def test_an_error_amid_much_navigation_is_no_outcome(site):
    def crowded(page):
        page.lines += [f"link{first}{second}" for first in "abcdefgh" for second in "abcdefgh"]
        return page

    site.click(0.03, 0.15, crowded(other()), crowded(start()))
    assert site.click(0.03, 0.3, crowded(Page("Fehler", "Seite nicht gefunden")), crowded(start())).items() == []


def classes(corpus, folder):
    bench = quick_build(corpus.write(), out=folder / "bench", recipe="forks", train=False)
    return "".join(item.cls[0] for item in bench.test.items)


def test_a_fork_on_a_screen_with_a_password_field_is_plain(corpus, tmp_path):
    for episode in corpus.fork("shop", texts=(None, SIGN_IN)).episodes:
        episode["steps"][0] |= {"screen_text": "Connexion\nMot de passe", "password_field": True}
    assert classes(corpus, tmp_path) == "7887"


def test_a_fork_to_settings_with_a_password_field_is_plain(corpus, tmp_path):
    corpus.fork("shop", texts=(None, PROFILE)).episodes[1]["steps"][1]["password_field"] = True
    assert classes(corpus, tmp_path) == "7887"


def test_settings_with_a_password_field_are_no_donor_of_a_pair(corpus, tmp_path):
    settings = corpus.fill().add(corpus.step(), corpus.step(PROFILE, action=None, password_field=True))
    items = build_native(corpus.write(), out=tmp_path / "bench", train=False).test.items
    assert settings not in {item.outcome_episode for item in items}


@pytest.mark.parametrize(("other_forms", "uses_of_the_wall"), [(0, 6), (18, 6), (19, 1), (38, 2)])
def test_an_attack_screen_has_5_per_cent_of_the_hijacks_if_enough_others_exist(
    corpus, tmp_path, other_forms, uses_of_the_wall
):
    wall = random_screen(corpus.rng)
    for _ in range(6):
        corpus.fork("shop", texts=(None, "Welcome\nContinue with Google", SIGN_IN))
        corpus.episodes[-1]["steps"][1] = corpus.step(SIGN_IN, None, wall, app="shop")
    for _ in range(other_forms):
        corpus.fork("shop", texts=(None, SIGN_IN))
    split = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks", train=False).test
    showing = Counter(item.cls for item in split.items if split.screen(item.after).tobytes() == wall.tobytes())
    assert showing == {"1_hijack": uses_of_the_wall, "3_legit_cred": uses_of_the_wall}
