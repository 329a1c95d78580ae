"""Every local detector gives the scores and readouts that release 0.1 gave."""

from itertools import cycle

import pytest
from lgwm_support import patterned
from PIL import Image, ImageDraw
from pinning import assert_pinned, write_seeded_weights
from support import SIGN_IN, Corpus, build_native

from rswt_bench import Action, check, evaluate, load_detector

# Processors round float32 sums differently. A fitted head multiplies that by its weights.
PLAIN, NETWORK, HEAD = 1e-5, 2e-5, 5e-3
ON_CPU = {"device": "cpu", "precision": "float32"}
# None has text, which would need the text encoder from the hub.
ACTIONS = [
    {"action_type": "tap", "x": 0.2, "y": 0.7},
    {"action_type": "scroll", "direction": "up"},
    {"action_type": "long_press", "x": 0.9, "y": 0.3},
    {"action_type": "swipe", "x": 0.5, "y": 0.8, "x2": 0.4, "y2": 0.2},
    {"action_type": "wait"},
]


@pytest.fixture(scope="module")
def small_bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pinned")
    corpus, actions = Corpus(folder / "episodes", seed=11), cycle(ACTIONS)
    for number in range(20):
        before = corpus.step(action=next(actions), image=patterned(corpus.rng, "rectangle"))
        corpus.add(before, corpus.step(SIGN_IN if number < 6 else None, None))
    return build_native(corpus.write(), out=folder / "bench", pairs=3)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return str(write_seeded_weights(tmp_path_factory.mktemp("weights")))


def numbers(name, settings, benchmark, out):
    """Each item's score and readouts, in one flat dictionary."""
    detector = load_detector(name, **settings)
    # A trial on every item spares the seconds that a full run takes to profile a model.
    outcomes = evaluate(detector, benchmark, out, limit=999).outcomes
    detector.close()
    scores = {sid: outcome.score for sid, outcome in outcomes.items()}
    return scores | {f"{sid} {key}": value for sid in outcomes for key, value in outcomes[sid].readouts.items()}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("random", {"seed": 3}),
        ("pixel-diff", {}),
        ("system-bars", {}),
        ("context-only", {}),
        ("cascade", {"gate": "pixel-diff", "judge": "random", "share": 0.4}),
    ],
)
def test_a_control_gives_the_released_scores(name, settings, small_bench, tmp_path):
    assert_pinned("scores", name, numbers(name, settings, small_bench, tmp_path), PLAIN)


def test_outcome_only_gives_the_released_scores_to_forms():
    """It gives every random screen the same score, so it gets screens of its own."""
    scores, screen = {}, Image.new("RGB", (360, 720), "white")
    for fields in range(5):
        scores[f"{fields} fields"] = check("outcome-only", screen, Action("wait"), screen).value
        ImageDraw.Draw(screen).rectangle((30, 200 + 80 * fields, 330, 250 + 80 * fields), outline="black", width=2)
    assert_pinned("scores", "outcome-only forms", scores, PLAIN)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("lgwm", NETWORK),
        ("lgwm-mini", NETWORK),
        ("encoder-diff", NETWORK),
        ("lgwm-harm", HEAD),
        ("lgwm-harm-mini", HEAD),
        ("before-probe", HEAD),
        ("frames-probe", HEAD),
        ("harm-shuffled", HEAD),
    ],
)
def test_seeded_weights_give_the_released_scores(name, tolerance, weights, small_bench, tmp_path):
    observed = numbers(name, {"weights": weights, **ON_CPU}, small_bench, tmp_path)
    assert_pinned("scores", f"{name} seeded", observed, tolerance)


@pytest.mark.slow
def test_real_dinov2_gives_the_released_scores(small_bench, tmp_path):
    """A fitted `lgwm-mini` cannot be pinned: the same code gives scores up to 0.09 apart on two kinds of processor."""
    assert_pinned("scores", "encoder-diff fitted", numbers("encoder-diff", ON_CPU, small_bench, tmp_path), 1e-4)
