"""The trainer writes the diagnostics that release 0.1 wrote."""

import json

import pytest
from lgwm_support import TINY, patterned
from pinning import STORED
from support import Corpus

from rswt_bench.baselines import train


def flattened(value, path=""):
    """Each number, string and null of a JSON value, by its path."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    return {name: leaf for key, part in value.items() for name, leaf in flattened(part, f"{path}/{key}").items()}


def train_tiny_model(folder):
    corpus = Corpus(folder / "episodes", seed=13)
    for _ in range(20):
        corpus.add(*(corpus.step(image=patterned(corpus.rng, "rectangle")) for _ in range(6)))
    train(corpus.write(), out=folder / "run", preset="small", settings=TINY | {"held_out": 0.3}, device="cpu")
    return folder / "run" / "diagnostics.json"


@pytest.mark.slow
def test_a_tiny_run_writes_the_released_diagnostics(tmp_path):
    released = flattened(json.loads((STORED / "training" / "diagnostics.json").read_text()))
    written = flattened(json.loads(train_tiny_model(tmp_path).read_text()))
    assert written.keys() == released.keys()
    # Counts and mean cosines are compared. The other figures are ranks, which rounding on another processor can flip.
    steady = [key for key in released if key.startswith("/cosine") or not isinstance(released[key], float)]
    assert {key: written[key] for key in steady} == pytest.approx({key: released[key] for key in steady}, abs=5e-3)
