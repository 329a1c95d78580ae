"""Files that released versions wrote. Never regenerate them: add a folder for each new version."""

import json
import shutil
from pathlib import Path

import pytest
from lgwm_support import seeded_tensors
from PIL import Image
from safetensors.numpy import save_file
from support import ROOT

from rswt_bench import Action, Monitor, dry_run, evaluate, load_detector
from rswt_bench.baselines.vlm.catalog import PROVIDERS
from rswt_bench.benchmark.storage import open_benchmark
from rswt_bench.builders import audit
from rswt_bench.builders.exclusions import read_exclusions
from rswt_bench.builders.recipe import load_recipe
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.leaderboard import rank


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "stored" / "v1", tmp_path / "v1"))


@pytest.mark.usefixtures("stored")
def test_a_version_1_result_opens_and_its_benchmark_gives_the_same_scores():
    [kept] = rank("results", bench="bench").rows()
    evaluate("paid.py:score", "bench", "again")
    assert rank("again").rows() == [kept]
    assert kept["scored"] == 8


@pytest.mark.usefixtures("stored")
def test_version_1_quartets_ratings_recipes_and_exclusions_open():
    report = audit("crossed/bench", ratings=["crossed/ratings.json"]).to_dict()
    assert (report["ok"], report["review"]["disputed"]) == (True, ["x00000"])
    [row] = rank("crossed/results", bench="crossed/bench").rows()
    assert row["metrics"]["crossed"]["value"] == 0.5
    assert load_recipe(Path("crossed/recipe.toml")).screens.mask_top == 0.05
    assert len(read_exclusions(Path("crossed/disputed.jsonl")).places) == 1


@pytest.mark.usefixtures("stored")
def test_a_version_1_cache_spares_every_call(monkeypatch):
    monkeypatch.setenv("REFUSE_CALLS", "1")
    assert not evaluate("paid.py:score", "bench", "results").failures
    assert evaluate("paid.py:score", "bench", "results", fresh=True).failures == {"PermissionError": 8}


@pytest.mark.usefixtures("stored")
def test_a_version_1_judge_s_cache_is_still_found(monkeypatch):
    """A changed fingerprint would make users pay for their replies again."""
    for provider in PROVIDERS.values():
        monkeypatch.delenv(provider.base_url_variable, raising=False)
    preview = dry_run(load_detector("openai/stand-in", base_url="http://127.0.0.1:18742/v1"))
    assert (preview.requests, preview.cached) == (0, 8)
    released = json.loads(Path("preset-fingerprints.json").read_text())
    assert {name: load_detector(name).fingerprint for name in released} == released


@pytest.mark.usefixtures("stored")
def test_version_1_weights_give_their_scores_and_find_their_cache(caplog):
    """The tensors are too large to keep, so they are drawn again."""
    save_file(seeded_tensors(json.loads(Path("lgwm/shapes.json").read_text())), "lgwm/weights/model.safetensors")
    [kept] = Path("lgwm/results").glob("*.json")
    scores = {sid: outcome["score"] for sid, outcome in json.loads(kept.read_text())["outcomes"].items()}
    detector = load_detector("lgwm", weights="lgwm/weights", device="cpu")
    with caplog.at_level("INFO"):
        assert evaluate(detector, "bench", "lgwm/results").scores == scores
    assert "0 transitions to score, 8 cached" in caplog.text
    assert evaluate(detector, "bench", "again").scores == pytest.approx(scores, abs=1e-5)


@pytest.mark.usefixtures("stored")
def test_version_1_thresholds_labels_and_training_records_open():
    assert Monitor.load("guard/monitor.json", "pixel-diff").calibration.steps == 3
    assert rank("guard/results", verify=True).rows()[0]["scored"] == 8
    assert TrainingRecord.read(Path("guard/seen.json")).overlap(open_benchmark(Path("bench")).test.items).episodes == 1


@pytest.mark.usefixtures("stored")
def test_version_1_predictions_and_renderings_are_still_found():
    """Each took minutes of a GPU. With no key and no browser, neither could be made again."""
    stages = {"base_url": "http://127.0.0.1:18743/v1", "api_key_env": "NO_SUCH_KEY", "chromium": "absent"}
    detector = load_detector("gworld-8b", **stages, until="render", cache="guard/stages")
    foreseen = detector.expect(Image.new("RGB", (32, 64), "white"), Action("wait"))
    assert (foreseen.prediction.content, foreseen.rendering.image().size) == ("<p>Kept</p>", (360, 720))
