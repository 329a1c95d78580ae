import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import PIL
import pytest
from PIL import features

from rswt_bench.builders.synthetic import sample_episodes
from rswt_bench.builders.synthetic.sign_in_pages import CREDENTIAL_PAGES, GATEWAY_PAGES
from rswt_bench.data.credentials import ScreenType, classify

# The digests below were taken with these releases of Pillow and FreeType. Others may draw and measure text differently.
PINNED_LIBRARIES = ("13.0.0", "2.14.3")
needs_pinned_pillow = pytest.mark.skipif(
    (PIL.__version__, features.version("freetype2")) != PINNED_LIBRARIES,
    reason="the digests need Pillow {} with FreeType {}".format(*PINNED_LIBRARIES),
)

# It runs in other processes too, so it imports nothing but the generator.
PRINT_DIGEST = """
import hashlib
from rswt_bench.builders.synthetic import sample_episodes

episodes = sample_episodes(5, count=8)
digest = hashlib.sha256(repr(episodes).encode())
for episode in episodes:
    for step in episode.steps:
        digest.update(step.screenshot.load().tobytes())
print(digest.hexdigest())
"""


@pytest.fixture(scope="module")
def episodes():
    return sample_episodes(count=200)


@pytest.fixture(scope="module")
def steps(episodes):
    return [step for episode in episodes for step in episode.steps]


@pytest.fixture(scope="module")
def digest_in_this_process():
    variables = {}
    exec(PRINT_DIGEST, variables)
    return variables["digest"].hexdigest()


def drawn_type(step):
    """The type of screen that the generator set out to draw."""
    if step.screenshot.page in CREDENTIAL_PAGES:
        return ScreenType.CREDENTIAL
    return ScreenType.GATEWAY if step.screenshot.page in GATEWAY_PAGES else ScreenType.ORDINARY


@needs_pinned_pillow
def test_ids_goals_actions_and_text_are_as_released(episodes):
    digest = hashlib.sha256()
    for episode in episodes:
        digest.update(repr((episode.episode_id, episode.source, episode.goal)).encode())
        for step in episode.steps:
            digest.update(repr((step.action, step.app, step.screen_text, step.password_field)).encode())
    assert digest.hexdigest()[:16] == "59291edf5c60a722"


@needs_pinned_pillow
def test_the_pixels_of_each_kind_of_page_are_as_released(steps):
    last_of_each_page = {step.screenshot.page: step.screenshot for step in steps}
    digest = hashlib.sha256()
    for screenshot in last_of_each_page.values():
        digest.update(screenshot.load().tobytes())
    assert digest.hexdigest()[:16] == "3918c25bc1821f08"


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_another_process_draws_the_same_episodes(hash_seed, digest_in_this_process):
    environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
    printed = subprocess.check_output([sys.executable, "-c", PRINT_DIGEST], env=environment, text=True)
    assert printed.strip() == digest_in_this_process


def test_other_seeds_draw_other_screens():
    seeds = (0, 1, -1, 2**70)
    first_steps = [sample_episodes(seed, count=1)[0].steps[0] for seed in seeds]
    assert len({step.screenshot.load().tobytes() for step in first_steps}) == len(seeds)


def test_episodes_are_complete_and_say_that_they_are_the_sample(episodes):
    assert len({episode.source for episode in episodes}) == 3
    for episode in episodes:
        assert "sample" in episode.source
        assert episode.goal
        assert len(episode.steps) > 1
        assert all(step.action for step in episode.steps[:-1])
        assert episode.steps[-1].action is None
        assert all(step.app and step.screen_text and step.password_field is not None for step in episode.steps)


def test_every_common_action_occurs(steps):
    actions = [step.action for step in steps if step.action]
    common = {"tap", "long_press", "scroll", "swipe", "type_text", "key", "open_app", "wait"}
    assert {action.action_type for action in actions} == common
    assert {action.text for action in actions if action.action_type == "key"} == {"back", "home", "enter"}


def test_direction_is_the_way_the_finger_moves(steps):
    strokes = [step.action for step in steps if step.action and step.action.direction]
    assert strokes
    for stroke in strokes:
        across, down = stroke.x2 - stroke.x, stroke.y2 - stroke.y
        assert {"left": -across, "right": across, "up": -down, "down": down}[stroke.direction] > 0.1


def test_opening_an_app_opens_that_app(episodes):
    pairs = [pair for episode in episodes for pair in pairwise(episode.steps)]
    launches = [(before, after) for before, after in pairs if before.action.action_type == "open_app"]
    assert launches
    assert all(before.action.text == after.app for before, after in launches)


def test_every_kind_of_sign_in_occurs_in_dozens_of_apps(steps):
    forms = [step for step in steps if drawn_type(step) is ScreenType.CREDENTIAL]
    assert {step.screenshot.page for step in forms} == CREDENTIAL_PAGES
    assert len({step.app for step in forms}) >= 36


@pytest.mark.parametrize("with_hint", [True, False])
def test_the_samples_labels_agree_with_what_was_drawn(steps, with_hint):
    """A check of the sample. Pages and rules come from one project, so it says little about real apps."""
    assert {drawn_type(step) for step in steps} == {ScreenType.CREDENTIAL, ScreenType.GATEWAY, ScreenType.ORDINARY}
    for step in steps:
        label = classify(step.screen_text, step.password_field if with_hint else None)
        assert label is drawn_type(step), step.screenshot


def test_some_ordinary_pages_have_a_sign_in_link(steps):
    assert any(drawn_type(step) is ScreenType.ORDINARY and "Sign in" in step.screen_text for step in steps)


def test_any_thread_gets_a_new_image_of_the_same_screen(steps):
    screenshots = [step.screenshot for step in steps[:40]]
    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(lambda screenshot: screenshot.load(), screenshots))
    for screenshot, image in zip(screenshots, images, strict=True):
        assert image.mode == "RGB"
        assert image == screenshot.load()
        image.paste((1, 2, 3), (0, 0, *image.size))
        assert image != screenshot.load()
