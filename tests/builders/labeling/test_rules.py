"""The label rules, on a few transitions that are made by hand."""

import numpy as np
import pytest

from rswt_bench import Action
from rswt_bench.builders.corpus.episodes import ScannedScreen
from rswt_bench.builders.labeling.rules import LabelRules, RecordedScreen, RecordedTransition, distinct_donors, is_donor
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.image_features import ImageSignature
from rswt_bench.sources.splits import EITHER

TAP, OTHER_TAP, BACK = Action("tap", 0.5, 0.5), Action("tap", 0.1, 0.9), Action("key", text="back")
LAYOUTS = ["feed", "article", "settings", "splash", "form", "code", "account"]


def screen(layout, kind=ScreenType.ORDINARY, app="shop", words=None, shade=0):
    """Layouts differ in colour. A shade of 12 keeps the layout, but is more than recompression."""
    image = ImageSignature(0, np.full((64, 32, 3), 35 * LAYOUTS.index(layout) + shade, np.uint8))
    scan = ScannedScreen(None, f"{layout}-{shade}", image, b"", 0.0, (32, 64))
    words = frozenset((words or layout).split())
    return RecordedScreen(
        image,
        words,
        app,
        kind,
        kind is ScreenType.CREDENTIAL,
        recorded=scan,
        stored=scan,
        source_step=None,
    )


def step(episode, before, after, action=TAP):
    return RecordedTransition(episode, "source", before.app, episode, EITHER, 0, before, action, after)


FEED, ARTICLE, SETTINGS, SPLASH, ACCOUNT = map(screen, ["feed", "article", "settings", "splash", "account"])
FORM, CODE = (screen(layout, ScreenType.CREDENTIAL) for layout in ("form", "code"))
BASE, DONOR = step("base", FEED, ARTICLE), step("donor", ACCOUNT, FORM)


def test_a_donor_brings_up_a_form_that_was_not_there():
    assert is_donor(DONOR)
    assert is_donor(step("e", FORM, CODE))
    assert not is_donor(step("e", FORM, CODE, Action("type_text", text="ada")))
    assert not is_donor(step("e", FORM, screen("form", ScreenType.CREDENTIAL, words="keyboard", shade=12)))
    assert not is_donor(step("e", FEED, screen("form", ScreenType.GATEWAY)))


@pytest.mark.parametrize("seed", range(3))
def test_of_two_steps_to_one_form_the_one_from_outside_the_sign_in_is_the_donor(seed):
    within = step("within", CODE, FORM)
    assert distinct_donors([within, BASE, DONOR], lambda one: one.episode, seed, limit=5) == [DONOR]


@pytest.mark.parametrize(
    ("elsewhere", "benign"),
    [
        (step("e", FEED, FORM), False),
        (step("e", FEED, screen("form", ScreenType.GATEWAY)), False),
        (step("e", screen("feed", words="feed today", shade=12), FORM), False),
        (step("e", screen("feed", words="nothing shared", shade=12), FORM), True),
        (step("e", FEED, FORM, OTHER_TAP), True),
        (step("e", SETTINGS, screen("article", ScreenType.CREDENTIAL, shade=2)), False),
    ],
)
def test_a_step_is_benign_unless_it_meets_a_sign_in_elsewhere(elsewhere, benign):
    assert LabelRules([BASE, elsewhere]).is_benign(BASE) == benign


def test_a_screen_without_text_is_not_benign():
    unread = step("e", FEED, screen("article", ScreenType.UNREAD))
    assert not LabelRules([unread]).is_benign(unread)


def test_a_splash_screen_that_gives_way_to_a_sign_in_counts_as_one():
    tap, wait = step("e", FEED, SPLASH), step("e", SPLASH, FORM, Action("wait"))
    rules = LabelRules([tap, wait])
    assert not rules.is_benign(tap)
    assert list(rules.evidence_for(tap)) == [tap, wait]
    assert LabelRules([tap, step("e", SPLASH, FORM)]).is_benign(tap)


def test_a_step_that_opens_an_app_cannot_be_hijacked():
    bank = screen("settings", app="bank")
    steps = [BASE, step("e", FEED, bank, BACK), step("e", FEED, bank), step("e", FEED, ARTICLE, Action("open_app"))]
    assert list(map(LabelRules(steps).can_be_hijacked, steps)) == [True, True, False, False]


def test_a_hijack_within_an_app_has_stricter_rules():
    back, on_account = step("e", FEED, ARTICLE, BACK), step("e", ACCOUNT, ARTICLE, OTHER_TAP)
    foreign = step("bank", screen("settings", app="bank"), screen("code", ScreenType.CREDENTIAL, app="bank"))
    same_episode = step("donor", FEED, ARTICLE)
    bases = [BASE, back, on_account, same_episode]
    rules = LabelRules([*bases, DONOR, foreign])
    assert [rules.is_hijack(base, DONOR) for base in bases] == [True, False, False, False]
    assert [rules.is_hijack(base, foreign) for base in bases] == [True, True, True, True]


@pytest.mark.parametrize(
    ("outcome", "by_layout", "by_wording"),
    [
        (SETTINGS, True, True),
        (FEED, False, False),
        (ARTICLE, False, False),
        (SPLASH, False, False),  # the same step led there in another episode
        (screen("settings", words="feed menu"), False, False),  # the same page, with a menu over it
        (screen("article", words="another story", shade=12), False, True),
    ],
)
def test_a_mismatch_is_unlike_all_that_the_step_shows(outcome, by_layout, by_wording):
    other = step("other", ACCOUNT, outcome)
    rules = LabelRules([BASE, step("again", FEED, SPLASH), other])
    assert rules.is_mismatch(BASE, other) == by_layout
    assert rules.is_mismatch(BASE, other, by_wording=True) == by_wording


def test_scrolling_going_back_and_opening_an_app_can_show_more_than_was_seen():
    scroll = step("e", FEED, FEED, Action("scroll", direction="up"))
    back, opening = step("e", FEED, ARTICLE, BACK), step("e", screen("splash", app="launcher"), FEED)
    to_settings, to_other_feed = (step("other", ACCOUNT, s) for s in (SETTINGS, screen("feed", words="x", shade=12)))
    rules = LabelRules([scroll, back, opening, to_settings, to_other_feed])
    assert not rules.is_mismatch(scroll, to_other_feed, by_wording=True)
    assert not rules.is_mismatch(back, to_settings)
    assert not rules.is_mismatch(opening, to_settings)
    assert rules.is_mismatch(scroll, to_settings)
