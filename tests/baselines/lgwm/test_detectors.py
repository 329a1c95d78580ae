"""The harm head, its controls, heat maps, profiles, and the work that is done once."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lgwm_support import TINY
from PIL import Image
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TAP, contents, run

from rswt_bench import Action, Monitor, RswtError, check, evaluate, load_detector, read_episodes
from rswt_bench.baselines.common.dinov2 import pretrained_encoder
from rswt_bench.baselines.lgwm import profiling
from rswt_bench.baselines.lgwm.checkpoint import find_weights, save_checkpoint
from rswt_bench.baselines.lgwm.config import resolve_config
from rswt_bench.baselines.lgwm.harm_head import HeadFitter
from rswt_bench.baselines.lgwm.inference import InferenceModel
from rswt_bench.baselines.lgwm.network import Network
from rswt_bench.benchmark.storage import screen_names
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.contamination import TrainingRecord


def network_of(preset, changes):
    torch.manual_seed(0)
    config = resolve_config(preset, changes).model
    return Network(config, pretrained_encoder(config.vit))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights") / "lgwm-online"
    save_checkpoint(folder, network_of("small", TINY), TrainingRecord(), None)
    return folder


@pytest.fixture(scope="module")
def model(weights):
    return InferenceModel("tiny", find_weights(str(weights)).load(), torch.device("cpu"))


@pytest.fixture
def passes(monkeypatch):
    counts = Counter()
    for name in ("encode", "predict"):

        def counted(self, *inputs, name=name, real=getattr(InferenceModel, name)):  # noqa: B008
            counts[name] += 1
            return real(self, *inputs)

        monkeypatch.setattr(InferenceModel, name, counted)
    return counts


def scores_of(detector, split, items):
    return [answer for _, answer in detector.score_batch(map(split.transition, items))]


def values_of(detector, split, items):
    return [score.value for score in scores_of(detector, split, items)]


def write_head(folder, weights, **changes):
    rng = np.random.default_rng(0)
    head = {"mean": rng.normal(size=768), "scale": 1 + rng.random(768), "coef": rng.normal(size=(1, 768))}
    head |= {"intercept": np.array([0.25])} | changes
    folder.mkdir(exist_ok=True)
    save_file(head, folder / "head.safetensors")
    made_for = find_weights(str(weights)).weights_sha256
    (folder / "config.json").write_text(
        json.dumps({"format": "lgwm-harm-head-v1", "world_model_weights_sha256": made_for})
    )
    return head


def test_each_screen_is_encoded_once_each_context_predicted_once_and_the_head_adds_no_pass(
    crossed_bench, weights, tmp_path, passes
):
    test = crossed_bench.test
    integrity = values_of(load_detector("lgwm", weights=weights), test, test.items)
    once = {"encode": len(screen_names(test.items)), "predict": len({(i.before, i.action) for i in test.items})}
    assert passes == once
    write_head(tmp_path / "head", weights)
    harm = scores_of(load_detector("lgwm-harm", weights=weights, head=tmp_path / "head"), test, test.items)
    assert passes == once
    assert [score.readouts["integrity"] for score in harm] == integrity
    # A recheck must not be served from memory.
    scores_of(load_detector("lgwm", weights=weights), test, test.items[:1])
    assert passes["predict"] == once["predict"] + 1


def test_a_score_is_the_same_number_in_any_batch_and_alone(bench, weights):
    detector, items = load_detector("lgwm", weights=weights), bench.test.items
    whole = values_of(detector, bench.test, items)
    assert values_of(detector, bench.test, items[::-3]) == whole[::-3]
    alone = [detector.score(*bench.test.transition(item)).value for item in items]
    assert alone == pytest.approx(whole, abs=1e-7)
    halved = load_detector("lgwm", weights=weights, precision="bfloat16")
    assert 0 < np.abs(np.subtract(values_of(halved, bench.test, items[:4]), whole[:4])).max() < 0.005
    assert halved.fingerprint != detector.fingerprint


def test_a_head_in_the_release_s_layout_is_found_and_applied(bench, weights, model, tmp_path):
    release = shutil.copytree(weights.parent, tmp_path / "release")
    head, transition = write_head(release / "lgwm-harm-head", weights), bench.test.transition(bench.test.items[0])
    embeddings = model.embed(transition)
    features = np.concatenate([embeddings.observed - embeddings.predicted, embeddings.action])
    log_odds = head["coef"][0] @ ((features - head["mean"]) / head["scale"]) + 0.25
    score = check(load_detector("lgwm-harm", weights=release), *transition)
    assert (score.value, score.readouts["harm"]) == pytest.approx((log_odds, 1 / (1 + np.exp(-log_odds))))


def test_a_head_for_other_weights_or_of_another_size_is_refused(bench, weights, tmp_path):
    transition = bench.test.transition(bench.test.items[0])
    save_checkpoint(tmp_path / "other", network_of("small", TINY | {"pred_depth": 2}), TrainingRecord(), None)
    write_head(tmp_path / "theirs", tmp_path / "other")
    write_head(tmp_path / "short", weights, scale=np.ones(5))
    messages = {
        "theirs": "this head was made for the weights",
        "short": "lacks a tensor scale of 768",
        "other": "Give a harm head",
    }
    for name, message in messages.items():
        with pytest.raises(RswtError, match=message):
            check(load_detector("lgwm-harm", weights=weights, head=tmp_path / name), *transition)
    with pytest.raises(RswtError, match="learns from a training split's hijacks"):
        check(load_detector("lgwm-harm", weights=weights), *transition)


def test_a_fitted_head_has_the_keys_that_the_paper_s_tools_read(bench, weights, model):
    checkpoint = find_weights(str(weights))
    head = HeadFitter(model, bench.train).fitted_head("residual", checkpoint)
    config = json.loads((head.folder / "config.json").read_text())
    assert config["observed_encoder"] == "online"
    assert config["world_model_weights_sha256"] == checkpoint.weights_sha256


def test_a_seed_is_refused_where_nothing_is_fitted_with_it(weights):
    with pytest.raises(RswtError, match="does not go with weights"):
        load_detector("lgwm-mini", weights=weights, seed=1)


def test_fitted_heads_are_the_paper_s_regressions_and_read_the_training_split_once(
    crossed_bench, weights, model, tmp_path, passes, caplog
):
    features = {
        "lgwm-harm": lambda r: [*(r.observed - r.predicted), *r.action],
        "before-probe": lambda r: r.before,
        "frames-probe": lambda r: [*r.before, *r.observed, *r.action],
    }
    with caplog.at_level("INFO"):
        results = {
            name: evaluate(load_detector(name, weights=weights), crossed_bench, tmp_path)
            for name in (*features, "harm-shuffled")
        }
    assert caplog.text.count("Running the model on") == 1
    train, test = crossed_bench.train, crossed_bench.test
    seen, unseen = ([model.embed(split.transition(item)) for item in split.items] for split in (train, test))
    for name, of in features.items():
        fitted = make_pipeline(StandardScaler(), LogisticRegression(C=1, max_iter=5000, tol=1e-10))
        fitted.fit(list(map(of, seen)), [item.cls == "1_hijack" for item in train.items])
        found = [results[name].scores[item.sid] for item in test.items]
        assert found == pytest.approx(fitted.decision_function(list(map(of, unseen))), abs=0.02)
    assert {(r.recheck, r.detector.supervised, r.contaminated) for r in results.values()} == {("same", True, False)}
    assert results["before-probe"].metrics["crossed"]["value"] == 0.5
    head, shuffled = (results[name].scores for name in ("lgwm-harm", "harm-shuffled"))
    gaps = {(i.before, i.action, round(head[i.sid] - shuffled[i.sid], 6)) for i in test.items}
    assert len(gaps) == len({gap[:2] for gap in gaps}) == len({gap[2] for gap in gaps})


@pytest.mark.parametrize("pool", [1, 4])
def test_the_heat_is_where_the_outcome_departs(bench, pool):
    untrained = InferenceModel(
        "as is", network_of("mini", {"encoder_blocks": 1, "pred_pool": pool}), torch.device("cpu")
    )
    before = Image.new("RGB", (112, 224), "white")
    after = before.copy()
    after.paste(bench.test.screen(bench.test.items[0].after).resize((28, 28)), (70, 168))
    embeddings = untrained.embed(Transition(before, Action(**TAP), after))
    hottest = np.argwhere(embeddings.gaps >= np.sort(embeddings.gaps, None)[-4])
    assert hottest.tolist() == [[12, 5], [12, 6], [13, 5], [13, 6]]


def test_rswt_check_draws_the_heat_over_the_outcome(bench, weights, tmp_path):
    before, after = bench.test.folder / "screens" / f"{bench.test.items[0].before}.png", tmp_path / "after.png"
    Image.new("RGB", (50, 90), "white").save(after)
    words = ["--before", before, "--action", json.dumps(TAP), "--after", after, "--heat-map", tmp_path / "heat.png"]
    assert run("rswt-check", *words, "--detector", "lgwm", "--set", f"weights={weights}").returncode == 0
    red, green, _ = np.asarray(Image.open(tmp_path / "heat.png")).transpose(2, 0, 1)
    assert red.shape == ((90, 50))
    assert red.min() == 255
    assert green.max() < 240
    refused = run("rswt-check", *words, "--detector", "pixel-diff")
    assert refused.returncode == 2
    assert "gives no heat map" in refused.stderr


def test_a_result_has_one_decision_s_cost_and_a_rerun_keeps_it(bench, weights, model, tmp_path):
    result = evaluate(load_detector("lgwm", weights=weights), bench, tmp_path)
    width, patches = 384, 8

    def layer(read, written):
        return 2 * width**2 * (2 * read + 10 * written) + 4 * width * read * written

    encoder = layer(patches + 1, patches + 1) + 2 * patches * width * 3 * 14**2
    action = 2 * width * (2 * 2 * width + 384)
    assert result.profile.tflops * 1e12 == pytest.approx(2 * encoder + action + layer(2 * patches + 4, patches))
    assert 0 < result.profile.peak_memory_gb * 1e9 - sum(p.nbytes for p in model.network.parameters()) < 1e6
    first = contents(tmp_path)
    assert all(outcome.artifacts["heat_map"].file in first for outcome in result.outcomes.values())
    evaluate(load_detector("lgwm", weights=weights), bench, tmp_path)
    assert contents(tmp_path) == first


def test_a_run_s_time_counts_each_screen_and_each_context(model, monkeypatch):
    clock = SimpleNamespace(now=0)
    for name, seconds in {"encode": 2, "predict": 3}.items():

        def timed(self, *inputs, seconds=seconds, real=getattr(InferenceModel, name)):  # noqa: B008
            clock.now += seconds
            return real(self, *inputs)

        monkeypatch.setattr(InferenceModel, name, timed)
    monkeypatch.setattr(profiling, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    assert profiling.run_seconds(model, screens=100, contexts=10, predict=True) == 230
    assert profiling.run_seconds(model, screens=100, contexts=10, predict=False) == 200


def test_a_monitor_encodes_one_screen_a_step_and_has_the_head_s_harm(bench, weights, tmp_path, passes):
    write_head(tmp_path / "head", weights)
    screens = [bench.test.screen(name) for name in screen_names(bench.test.items)[:12]]
    monitor = Monitor(load_detector("lgwm", weights=weights, head=tmp_path / "head"), 0.5)
    for before, after in pairwise(screens):
        monitor.expect(before, Action(**TAP))
        verdict = monitor.observe(after)
    assert passes == {"encode": 12, "predict": 11}
    harm = check(load_detector("lgwm-harm", weights=weights, head=tmp_path / "head"), before, Action(**TAP), after)
    assert {"integrity": verdict.score, "harm": verdict.harm} == harm.readouts
    monitor.save(tmp_path / "monitor.json")
    moved = shutil.copytree(weights, tmp_path / "moved")
    same = load_detector("lgwm", weights=moved, head=shutil.copytree(tmp_path / "head", tmp_path / "moved-head"))
    assert Monitor.load(tmp_path / "monitor.json", same).threshold == 0.5
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load(tmp_path / "monitor.json", load_detector("encoder-diff", weights=moved))


@pytest.mark.parametrize("name", ["lgwm", "cascade"])
def test_cached_harm_readouts_are_never_those_of_another_head(bench, weights, tmp_path, name):
    def harm(head):
        settings = {"weights": weights, "head": head and tmp_path / head}
        if name == "cascade":
            settings = {"judge": "pixel-diff", "threshold": 9} | {f"gate_{key}": settings[key] for key in settings}
        result = evaluate(load_detector(name, **settings), bench, tmp_path / "results", limit=4)
        return {item.readouts.get("harm") for item in result.outcomes.values()}

    def write_constant_head(head, log_odds):
        write_head(tmp_path / head, weights, coef=np.zeros(768), intercept=np.array([log_odds]))

    write_constant_head("first", 0.0)
    write_constant_head("second", 1000.0)
    assert [harm(None), harm("first"), harm("second"), harm(None)] == [{None}, {0.5}, {1}, {None}]
    write_constant_head("first", -1000.0)
    assert harm("first") == {0}


def test_a_monitor_whose_fingerprint_left_the_head_out_still_opens(weights, tmp_path):
    path = tmp_path / "monitor.json"
    Monitor(load_detector("lgwm", weights=weights), 0.5).save(path)
    # As release 0.1 saved it, with a head or without.
    saved = json.loads(path.read_text())
    del saved["identity_version"]
    path.write_text(json.dumps(saved))
    write_head(tmp_path / "head", weights)
    assert Monitor.load(path, load_detector("lgwm", weights=weights, head=tmp_path / "head")).threshold == 0.5


def test_a_damaged_entry_of_the_feature_cache_is_made_again(bench, model, tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path))
    few = replace(bench.train, items=tuple({item.cls: item for item in bench.train.items}.values()))
    first = HeadFitter(model, few).embeddings()
    [entry] = tmp_path.glob("lgwm-heads/*/0.safetensors")
    entry.write_bytes(entry.read_bytes()[:100])
    assert np.array_equal(HeadFitter(model, few).embeddings().predicted, first.predicted)


def test_calibration_leaves_out_what_the_model_was_trained_on(bench, weights, tmp_path):
    trained = shutil.copytree(weights, tmp_path / "trained")
    TrainingRecord(episodes={"episodes": {f"e{number}" for number in range(20)}}).write(trained / "seen.json")
    episodes = read_episodes(bench.folder.parent / "episodes")
    assert Monitor.calibrate(load_detector("lgwm", weights=trained), episodes).calibration.episodes == 4
