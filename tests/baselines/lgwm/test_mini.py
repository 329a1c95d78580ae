"""The mini model, on the real DINOv2-S from the hub."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from lgwm_support import patterned
from support import SIGN_IN, TAP, Corpus, build_native, quick_build

from rswt_bench import Action, Monitor, RswtError, check, evaluate, load_detector
from rswt_bench.baselines import train
from rswt_bench.baselines.lgwm.config import PRESETS
from rswt_bench.baselines.lgwm.detectors import LatentDetector, LgwmMiniForks
from rswt_bench.baselines.lgwm.training import job
from rswt_bench.utils.files import file_digest

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def smaller_mini(monkeypatch):
    """The same recipe on two blocks of the encoder, and on screens of a quarter of the size. Nothing is timed."""
    monkeypatch.setitem(PRESETS, "mini", PRESETS["mini"] | {"encoder_blocks": 2, "encoder_hw": [112, 56]})
    monkeypatch.setattr(LatentDetector, "inference_profiler", None)
    monkeypatch.setattr(LatentDetector, "estimate_seconds", lambda self, screens, contexts: None)


@pytest.fixture(scope="module")
def learnable(tmp_path_factory):
    """Waiting brings a sign-in of circles and a tap a page of squares, so only the action tells what is due."""
    folder = tmp_path_factory.mktemp("learnable")
    corpus = Corpus(folder / "episodes")
    for number in range(130):
        signs_in = number < 50
        before = corpus.step(action={"action_type": "wait"} if signs_in else TAP, image=patterned(corpus.rng, "line"))
        after = patterned(corpus.rng, "ellipse" if signs_in else "rectangle")
        corpus.add(before, corpus.step(SIGN_IN if signs_in else None, image=after))
    return build_native(corpus.write(), out=folder / "bench", pairs=12)


@pytest.fixture(scope="module")
def learnable_forks(tmp_path_factory):
    """On each screen, one tap brings a sign-in of circles and another a page of squares."""
    folder = tmp_path_factory.mktemp("learnable-forks")
    corpus = Corpus(folder / "episodes")
    for number in range(60):
        app = f"app{number % 12}"
        start = corpus.step(app=app)
        for y, text, shape in ((0.2, SIGN_IN, "ellipse"), (0.8, f"p{number}", "rectangle")):
            outcome = corpus.step(text, action=None, image=patterned(corpus.rng, shape), app=app)
            corpus.add(start | {"action": TAP | {"y": y}}, outcome)
    return quick_build(corpus.write(), out=folder / "bench", recipe="forks")


@pytest.mark.parametrize("size", ["smaller", pytest.param("full", marks=pytest.mark.slow)])
def test_it_learns_what_an_action_brings_and_its_saved_weights_score_alike(learnable, tmp_path, request, size):
    if size == "smaller":
        request.getfixturevalue("smaller_mini")
    mini, control = (evaluate(name, learnable, tmp_path) for name in ("lgwm-mini", "encoder-diff"))
    assert mini.metrics["rswt"]["value"] > 0.95
    assert control.metrics["rswt"]["value"] < 0.8
    assert mini.recheck == control.recheck == "same"

    saved = max(Path(os.environ["RSWT_CACHE"]).glob("lgwm-mini/*/"), key=os.path.getmtime)
    real = [item for item in learnable.train.items if item.is_real]
    assert json.loads((saved / "config.json").read_text())["training"]["transitions"] == len(real)
    item = learnable.test.items[0]
    reloaded = check(load_detector("lgwm", weights=saved), *learnable.test.transition(item))
    assert reloaded.value == pytest.approx(mini.scores[item.sid], abs=1e-5)


@pytest.mark.usefixtures("smaller_mini")
def test_rswt_train_gives_the_very_weights_that_lgwm_mini_runs(bench, tmp_path):
    detector = load_detector("lgwm-mini")
    detector.fit(bench.train)
    train(bench, out=tmp_path, settings={"held_out": 0})
    assert file_digest(tmp_path / "model.safetensors") == detector.provenance["weights_sha256"]


@pytest.mark.parametrize("name", ["lgwm-harm-mini", "before-probe", "frames-probe", "harm-shuffled"])
@pytest.mark.usefixtures("smaller_mini")
def test_the_harm_head_and_its_controls_are_fitted_and_scored_on_forks(name, learnable_forks, tmp_path):
    harm = evaluate(name, learnable_forks, tmp_path).metrics["harm"]
    assert harm["ci"] is not None
    if name == "before-probe":
        assert harm["value"] == 0.5
    else:
        assert harm["value"] > 0.9


@pytest.mark.usefixtures("smaller_mini")
def test_a_monitor_keeps_the_weights_that_release_0_2_fitted_on_forks(learnable_forks, tmp_path, monkeypatch):
    monkeypatch.setitem(LgwmMiniForks._training_settings, "epochs", 1)
    with monkeypatch.context() as release:
        release.setattr(job, "_FORKS_METHOD_VERSION", 2)
        # Other forks give other weights.
        release.setattr("rswt_bench.baselines.lgwm.training.splits.can_fork", lambda first, second: False)
        fitted = load_detector("lgwm-mini-forks")
        fitted.fit(learnable_forks.train)
        Monitor(fitted, 0.5).save(tmp_path / "monitor.json")
    opened = Monitor.load(tmp_path / "monitor.json", "lgwm-mini-forks", bench=learnable_forks)
    assert opened.detector.fingerprint == fitted.fingerprint


def test_without_training_the_control_still_runs_and_the_model_says_what_it_needs():
    first, second = (patterned(np.random.default_rng(0), shape) for shape in ("line", "ellipse"))
    assert check("encoder-diff", first, Action(**TAP), first).value == pytest.approx(0, abs=1e-9)
    assert check("encoder-diff", first, Action(**TAP), second).value > 0.05
    with pytest.raises(RswtError, match="Give a benchmark that has one with --bench"):
        check("lgwm-mini", first, Action(**TAP), second)
