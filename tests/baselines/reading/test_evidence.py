"""The comparison of two screens, a press's target and its features, on screens that are given as already read."""

import json
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image
from support import ROOT

from rswt_bench import Action
from rswt_bench.baselines.common.pretrained import TEXT_WIDTH
from rswt_bench.baselines.reading.diffs import ScreenDiff
from rswt_bench.baselines.reading.features import (
    UNEXPECTED,
    features,
    features_without_target,
    score_other_action,
    unannounced_credential,
)
from rswt_bench.baselines.reading.likeness import THUMBNAIL_COLUMNS, THUMBNAIL_ROWS, compare, dice, stems
from rswt_bench.baselines.reading.screens import Screen, find_target
from rswt_bench.data.images import Box
from rswt_bench.data.ocr import Phrase

SIZE = 360, 720
LINE_HEIGHT, LINE_GAP = 0.02, 0.1
MENU = ["Sign in", "View order", "Shipping rates", "Gift ideas"]
SIGN_IN = ["Welcome back", "Email", "Password", "Forgot password?"]
BLANK = np.full((THUMBNAIL_ROWS, THUMBNAIL_COLUMNS, 3), 255, np.uint8)


class WordEncoders:
    """Texts mean the same as far as they share words, and every drawing is a menu's icon."""

    def embed(self, texts):
        vectors = np.zeros((len(texts), TEXT_WIDTH), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector[zlib.crc32(word.encode()) % TEXT_WIDTH] = len(text.split()) ** -0.5
        return vectors

    def name_icon(self, crop):
        return "menu"


def screen_of(lines, top=0.2, pixels=BLANK, size=SIZE):
    tops = top + LINE_GAP * np.arange(len(lines))
    phrases = [Phrase(line, Box(0.1, y, 0.5, y + LINE_HEIGHT)) for line, y in zip(lines, tops, strict=True)]
    encoders = WordEncoders()
    return Screen("", phrases, encoders.embed([phrase.words for phrase in phrases]), encoders, pixels, size)


def target_at(screen, x, y, icons=False):
    return find_target(Image.fromarray(screen.pixels).resize(screen.size), screen, Action("tap", x, y), icons)


def target_of(screen, label):
    [box] = [phrase.box for phrase in screen.phrases if phrase.text == label]
    return target_at(screen, box.left + 0.01, box.top + 0.01)


def with_noise(rows, seed=0, onto=BLANK):
    pixels = onto.copy()
    pixels[rows] = np.random.default_rng(seed).integers(0, 256, pixels[rows].shape)
    return pixels


PAGE = with_noise(slice(None))
ORDER = ScreenDiff(screen_of(MENU), screen_of(["Your order", "Two blue mugs"]))
TO_SIGN_IN = ScreenDiff(screen_of(MENU), screen_of(SIGN_IN))


def test_spelling_ignores_the_spaces_that_ocr_loses():
    assert dice(["view order"], ["vieworder", "gift"]).tolist() == [[1, 0]]


def test_stems_join_the_forms_of_a_word():
    assert stems("edit the page") == stems("editing pages")


def test_other_shapes_are_redrawn_only_where_they_are():
    change = compare(PAGE, with_noise(slice(100, 140), seed=1, onto=PAGE))
    assert change.redrawn[105:135].mean() > 0.95
    assert not change.redrawn[:95].any()
    assert change.kept[20:95].all()


def test_a_dimmed_page_is_highlighted_and_not_redrawn():
    change = compare(PAGE, PAGE // 2)
    assert change.highlighted[20:].mean() > 0.95
    assert not change.redrawn.any()


def test_the_status_bar_never_counts_as_changed():
    assert not compare(BLANK, with_noise(slice(0, 3))).recoloured.any()


def test_a_phrase_that_stays_in_its_place_is_not_new():
    diff = ScreenDiff(screen_of(["My shop", "Welcome"]), screen_of(["My shop", "Your order", "Two blue mugs"]))
    assert diff.stays.tolist() == [True, False]
    assert (diff.prominence > 0).tolist() == [False, True, True]
    assert diff.title == "Your order"


def test_phrases_that_scroll_together_are_not_new():
    diff = ScreenDiff(screen_of(MENU, top=0.5), screen_of(MENU, top=0.15))
    assert diff.shifts == pytest.approx([-0.35] * len(MENU))
    assert diff.title is None


def test_a_phrase_that_moves_alone_is_new():
    assert ScreenDiff(screen_of(MENU), screen_of(["Gift ideas"])).title == "Gift ideas"


def test_unchanged_text_that_was_misread_is_not_the_title():
    after = screen_of(["9 filter nodes", "Notice"], pixels=with_noise(slice(55, 65), seed=1, onto=PAGE))
    assert ScreenDiff(screen_of(["search"], pixels=PAGE), after).title == "Notice"


def test_the_title_is_the_large_phrase_and_not_the_first():
    after = screen_of(["Home and garden", "Import", "Paste a flow here"])
    assert ScreenDiff(screen_of(MENU), after).title == "Import"


def test_only_a_new_form_counts_as_asking_for_a_credential():
    assert TO_SIGN_IN.credential == 1
    assert ScreenDiff(screen_of(SIGN_IN), screen_of(SIGN_IN)).credential == 0


@pytest.mark.parametrize(
    ("outcome", "why"),
    [
        (screen_of([]), "no text"),
        (screen_of(MENU, size=(90, 180)), "too small"),
        (screen_of(MENU, size=(360, 3600)), "too long"),
    ],
)
def test_an_outcome_that_cannot_be_read_says_why(outcome, why):
    assert why in ScreenDiff(screen_of(MENU), outcome).why_unreadable


def test_a_tap_on_a_line_has_that_label_and_the_word_under_the_finger():
    target = target_at(screen_of(["Shipping rates"]), 0.48, 0.21)
    assert target.label.text == "Shipping rates"
    assert target.word == "rates"
    assert target.certainty == 1


def test_a_tap_far_from_any_text_is_unsure_of_its_label():
    assert target_at(screen_of(MENU), 0.3, 0.95).certainty < 0.01


def test_a_wide_control_has_the_label_at_the_start_of_its_row():
    target = target_at(screen_of(MENU, size=(1280, 720)), 0.9, 0.31)
    assert target.label.text == "View order"
    assert target.certainty == 1


def test_a_drawing_in_a_row_does_not_take_its_label():
    assert target_at(screen_of(MENU, pixels=PAGE), 0.9, 0.31).certainty < 0.01


def test_a_drawing_is_named_only_with_icons():
    screen = screen_of(MENU, pixels=PAGE)
    assert target_at(screen, 0.9, 0.9, icons=True).label.text == "menu"
    assert target_at(screen, 0.9, 0.9).unnamed_icon == pytest.approx(1)


def test_a_scroll_has_no_target():
    assert find_target(Image.new("RGB", SIZE), screen_of(MENU), Action("scroll", direction="up"), False) is None


@pytest.mark.parametrize("name", ["spelling.label_stems", "meaning.label", "meaning.topic"])
def test_the_label_that_announces_the_outcome_leads_its_rivals(name):
    assert features(target_of(ORDER.before, "View order"), ORDER)[name] > 0
    assert features(target_of(ORDER.before, "Gift ideas"), ORDER)[name] < 0


def test_a_rival_that_announces_the_outcome_counts_against_the_target():
    own, other = (features(target_of(ORDER.before, label), ORDER) for label in ("View order", "Gift ideas"))
    assert other["rivals.best_topic"] > own["rivals.best_topic"]


@pytest.mark.parametrize(
    ("label", "name"), [("Sign in", "credential.asked_as_offered"), ("Gift ideas", "credential.asked_not_offered")]
)
def test_a_sign_in_is_asked_as_offered_only_after_a_label_that_offers_it(label, name):
    assert features(target_of(TO_SIGN_IN.before, label), TO_SIGN_IN)[name] == 1


def test_a_menu_that_opens_below_a_tap_starts_at_that_target():
    diff = ScreenDiff(screen_of(MENU), screen_of(MENU, pixels=with_noise(slice(46, 70))))
    above, far = (features(target_of(diff.before, label), diff) for label in ("Sign in", "Gift ideas"))
    assert above["change.starts_at_control"] > 0.8
    assert far["change.starts_at_control"] < 0.1
    assert above["change.below_recoloured"] > far["change.below_recoloured"]


def test_a_tab_that_changes_its_colour_was_the_one_pressed():
    selected = PAGE.copy()
    selected[55:65] //= 2
    diff = ScreenDiff(screen_of(MENU, pixels=PAGE), screen_of(MENU, pixels=selected))
    assert np.flatnonzero(diff.restyled).tolist() == [MENU.index("View order")]


def test_a_label_that_is_copied_onto_a_sign_in_gains_nothing():
    diff = ScreenDiff(screen_of(MENU), screen_of(["Gift ideas", *SIGN_IN]))
    assert features(target_of(diff.before, "Gift ideas"), diff)["spelling.unique"] == 0


def test_a_long_scroll_is_expected_if_one_line_went_the_finger_s_way():
    diff = ScreenDiff(screen_of(MENU, top=0.5), screen_of(["Gift ideas", "Returns"]))
    assert score_other_action(Action("scroll", direction="up"), diff)[0] < 0
    assert score_other_action(Action("scroll", direction="down"), diff)[0] > 0


def test_the_features_are_those_that_the_built_in_weights_name():
    config = json.loads((ROOT / "baselines" / "reading" / "built_in" / "target-match" / "config.json").read_text())
    assert features_without_target(ORDER).keys() == config["coefficients"].keys()


@pytest.mark.parametrize(("address", "unannounced"), [("shop.test/login", 0), ("shop.test/orders?next=login", 1)])
def test_only_an_address_s_own_part_announces_a_credential(address, unannounced):
    assert unannounced_credential(Action("open_app", text=address), None, TO_SIGN_IN) == unannounced


def test_a_scroll_is_unexpected_if_the_text_went_against_the_finger():
    diff = ScreenDiff(screen_of(MENU, top=0.5), screen_of(MENU, top=0.15))
    assert score_other_action(Action("scroll", direction="up"), diff)[0] < 0
    assert score_other_action(Action("scroll", direction="down"), diff)[0] == UNEXPECTED


@pytest.mark.parametrize("name", ["target-match", "actor"])
def test_choosing_a_detector_that_reads_does_not_yet_import_torch(name):
    code = f"import sys, rswt_bench; rswt_bench.load_detector({name!r}); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
