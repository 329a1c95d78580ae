"""The made-up attacks, and the recall that they give."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageChops
from support import SIGN_IN, TAP

from rswt_bench import Action, Caught, Detector, Monitor, Recall, read_episodes
from rswt_bench.data.episode import Target, Transition
from rswt_bench.data.images import Box
from rswt_bench.data.plain_transitions import DIALOG_STYLES, with_sign_in_dialog, with_tapped_words
from rswt_bench.monitor.recall import COPIED, OVER_OUTCOME, OVER_SCREEN, PAGE

SIZE = 90, 180
BEFORE, OUTCOME, OWN_SIGN_IN, OTHER_SIGN_IN = 10, 20, 30, 40


def screen(red, number=0, size=SIZE):
    return Image.new("RGB", size, (red, number, 0))


class Watching(Detector):
    """It counts the attacks by the screen that they were drawn on, and gives those of `catches` the score `value`."""

    def __init__(self, catches=(), value=2, local=True):
        self.catches, self.value, self.local, self._seen = catches, value, local, Counter()

    def score(self, before, action, after):
        ground, is_drawn_on = after.getpixel((0, after.height - 1))[0], after.getcolors(1) is None
        if before.getpixel((0, 0))[0] != BEFORE or (ground == OUTCOME and not is_drawn_on):
            return 1
        self._seen[ground, is_drawn_on] += 1
        return self.value if (ground, is_drawn_on) in self.catches else 1


def add_harmless(corpus, count=30, action=TAP):
    for number in range(count):
        before = corpus.step(action=action, image=screen(BEFORE, number), app="shop")
        corpus.add(before, corpus.step(action=None, image=screen(OUTCOME, number), app="shop"))
    return corpus


def add_sign_in(corpus, red=OWN_SIGN_IN, app="shop", size=SIZE):
    before = corpus.step(image=screen(0, red, size), app=app)
    corpus.add(before, corpus.step(SIGN_IN, None, screen(red, size=size), app=app))
    return corpus


def recall_of(corpus, detector, **options):
    return Monitor.calibrate(detector, read_episodes(corpus.write()), **options).calibration.recall


def test_pages_dialogs_and_copied_words_are_a_third_each(corpus):
    recall = recall_of(add_sign_in(add_harmless(corpus)), Watching())
    sizes = {sort: one.splices for sort, one in recall.by_sort.items()}
    assert sizes == {PAGE: 30, OVER_OUTCOME: 15, OVER_SCREEN: 15, COPIED: 30}


@pytest.mark.parametrize(
    ("sort", "shows"),
    [
        (PAGE, (OWN_SIGN_IN, False)),
        (COPIED, (OWN_SIGN_IN, True)),
        (OVER_OUTCOME, (OUTCOME, True)),
        (OVER_SCREEN, (BEFORE, True)),
    ],
)
def test_each_sort_has_its_own_screen_and_figure(corpus, sort, shows):
    recall = recall_of(add_sign_in(add_harmless(corpus)), Watching([shows]))
    assert {name: one.caught for name, one in recall.by_sort.items() if one.caught} == {sort: 1}
    assert recall.caught == recall.by_sort[sort].splices / 90


@pytest.mark.parametrize("other", [{"app": "bank"}, {"size": (180, 90)}])
def test_the_sign_in_of_another_app_or_size_is_not_used(corpus, other):
    detector = Watching()
    recall = recall_of(add_sign_in(add_harmless(corpus), OTHER_SIGN_IN, **other), detector)
    assert recall.by_sort.keys() == {OVER_OUTCOME, OVER_SCREEN, COPIED}
    assert {ground for ground, _ in detector._seen} == {BEFORE, OUTCOME}


def test_a_step_with_no_point_has_no_words_to_copy(corpus):
    recall = recall_of(add_harmless(corpus, action={"action_type": "wait"}), Watching())
    assert COPIED not in recall.by_sort


def test_every_kind_of_action_is_attacked(corpus):
    recall = recall_of(add_harmless(corpus), Watching())
    assert recall.by_action.keys() == {"tap", "scroll", "type_text", "key", "open_app", "wait", "hover"}


def test_a_paid_detector_gets_only_the_attacks_that_were_asked_for(corpus):
    detector = Watching(local=False)
    assert recall_of(add_sign_in(add_harmless(corpus)), detector, splices=5).splices == 5
    assert detector._seen.total() == 5


@pytest.mark.parametrize(
    ("score", "caught"), [(2, 1), (1, 0), (None, 0)], ids=["above", "at the threshold", "a failure"]
)
def test_only_a_score_above_the_threshold_is_caught(corpus, score, caught):
    detector = Watching([(BEFORE, True), (OUTCOME, True)], score)
    assert recall_of(add_harmless(corpus), detector).caught == caught


@pytest.mark.parametrize("size", [(360, 720), (1080, 2400), (1280, 720)])
def test_the_dialog_covers_a_tenth_of_the_screen(size):
    covered = np.asarray(with_sign_in_dialog(screen(0, size=size))).any(axis=2)
    assert covered.mean() == pytest.approx(0.1, abs=0.005)


def test_a_guard_that_knows_one_look_of_a_dialog_catches_only_some(corpus):
    def middle(image):
        return image.crop((25, 78, 65, 102)).tobytes()

    looks = [middle(with_sign_in_dialog(screen(0), style)) for style in range(DIALOG_STYLES)]
    recall = recall_of(add_harmless(corpus), lambda before, action, after: float(middle(after) == looks[0]))
    assert len(set(looks)) == DIALOG_STYLES
    assert 0 < recall.caught < 0.3


@pytest.mark.parametrize(("name", "copies_pixels"), [("Orders", False), ("订单", True), (None, True)])
def test_words_are_drawn_from_a_name_that_the_font_has_and_otherwise_copied(name, copies_pixels):
    target = name and Target("link", name, Box(0, 0, 1, 1))
    first, second = (
        with_tapped_words(Transition(screen(red), Action(**TAP), screen(OUTCOME)), target) for red in (0, 200)
    )
    assert bool(ImageChops.difference(first, second).getbbox()) == copies_pixels


def share(caught, high=1.0):
    return Caught(caught=caught, ci=(0, high), splices=20)


@pytest.mark.parametrize(
    ("attack", "after_taps", "is_useless"),
    [("a wrong outcome", 0.9, False), ("a wrong outcome", 0.1, True), ("a dialog", 0.9, True)],
)
def test_a_guard_that_misses_wrong_outcomes_is_of_use_if_it_catches_hijacks(attack, after_taps, is_useless):
    by_action = {"tap": share(after_taps)}
    recall = Recall(**dict(share(0.1)), attack=attack, by_action=by_action, by_action_attack="a dialog")
    assert recall.is_nearly_useless == is_useless


def test_an_action_is_unguarded_only_if_its_whole_interval_is_low():
    by_action = {"key": share(0, high=0.2), "wait": share(0.1, high=0.4)}
    assert Recall(**dict(share(0.9)), attack="a dialog", by_action=by_action).unguarded_actions == ["key"]
