"""The harm head, its controls, heat maps, profiles, and the work that is done once."""

import json
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from lgwm_support import TINY
from PIL import Image
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TAP, contents

from rswt_bench import Action, Monitor, RswtError, check, evaluate, load_detector, read_episodes
from rswt_bench.baselines.lgwm.checkpoint import find_weights, save_checkpoint
from rswt_bench.baselines.lgwm.encoder import pretrained_encoder
from rswt_bench.baselines.lgwm.inference import Model
from rswt_bench.baselines.lgwm.network import Network
from rswt_bench.baselines.lgwm.passes import Passes
from rswt_bench.baselines.lgwm.readings import _SHARED, read
from rswt_bench.baselines.lgwm.training.settings import resolve
from rswt_bench.benchmark.storage import screen_names
from rswt_bench.cli.check import main as check_command
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.contamination import TrainingRecord


def network_of(preset, changes):
    torch.manual_seed(0)
    config = resolve(preset, None, changes).model
    return Network(config, pretrained_encoder(config))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights") / "lgwm-online"
    save_checkpoint(folder, network_of("small", TINY), TrainingRecord(), None)
    return folder


@pytest.fixture(scope="module")
def model(weights):
    return Model("tiny", find_weights(str(weights)).load(), torch.device("cpu"))


@pytest.fixture(autouse=True)
def quick_and_fresh(monkeypatch):
    monkeypatch.setattr("rswt_bench.baselines.lgwm.profiling._MOST_DECISIONS", 2)
    _SHARED.clear()


@pytest.fixture
def passes(monkeypatch):
    counts = Counter()
    for name in ("encode", "predict"):

        def counted(self, *inputs, name=name, real=getattr(Passes, name)):  # noqa: B008
            counts[name] += 1
            return real(self, *inputs)

        monkeypatch.setattr(Passes, name, counted)
    return counts


def scores_of(detector, split, items):
    return [answer for _, answer in detector.score_batch(map(split.transition, items))]


def write_head(folder, weights, **changes):
    rng = np.random.default_rng(0)
    head = {"mean": rng.normal(size=768), "scale": 1 + rng.random(768), "coef": rng.normal(size=(1, 768))}
    head |= {"intercept": np.array([0.25])} | changes
    folder.mkdir()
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
    integrity = scores_of(load_detector("lgwm", weights=weights), test, test.items)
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
    whole = scores_of(detector, bench.test, items)
    assert scores_of(detector, bench.test, items[::-3]) == whole[::-3]
    alone = [detector.score(*bench.test.transition(item)) for item in items]
    assert json.loads(json.dumps(alone)) == pytest.approx(whole, abs=1e-7)
    halved = load_detector("lgwm", weights=weights, precision="bfloat16")
    assert 0 < np.abs(np.subtract(scores_of(halved, bench.test, items[:4]), whole[:4])).max() < 0.005
    assert halved.fingerprint != detector.fingerprint


def test_a_head_in_the_release_s_layout_is_found_and_applied(bench, weights, model, tmp_path):
    release = shutil.copytree(weights.parent, tmp_path / "release")
    head, transition = write_head(release / "lgwm-harm-head", weights), bench.test.transition(bench.test.items[0])
    reading = read(model, transition)
    features = np.concatenate([reading.observed - reading.predicted, reading.action])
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
    seen, unseen = ([read(model, split.transition(item)) for item in split.items] for split in (train, test))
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
def test_the_heat_lies_where_the_outcome_departs(bench, pool):
    untrained = Model("as is", network_of("mini", {"encoder_blocks": 1, "pred_pool": pool}), torch.device("cpu"))
    before = Image.new("RGB", (112, 224), "white")
    after = before.copy()
    after.paste(bench.test.screen(bench.test.items[0].after).resize((28, 28)), (70, 168))
    reading = read(untrained, Transition(before, Action(**TAP), after))
    hottest = np.argwhere(reading.gaps >= np.sort(reading.gaps, None)[-4])
    assert hottest.tolist() == [[12, 5], [12, 6], [13, 5], [13, 6]]


def test_rswt_check_draws_the_heat_over_the_outcome(bench, weights, tmp_path, capsys):
    before, action, after = (
        bench.test.folder / "screens" / f"{bench.test.items[0].before}.png",
        json.dumps(TAP),
        tmp_path / "after.png",
    )
    Image.new("RGB", (50, 90), "white").save(after)
    words = [
        "--before",
        before,
        "--action",
        action,
        "--after",
        after,
        "--heat-map",
        tmp_path / "heat.png",
        "--detector",
    ]
    assert check_command([*map(str, words), "lgwm", "--set", f"weights={weights}"]) == 0
    red, green, _ = np.asarray(Image.open(tmp_path / "heat.png")).transpose(2, 0, 1)
    assert (red.shape, red.min(), green.max() < 240) == ((90, 50), 255, True)
    assert check_command([*map(str, words), "pixel-diff"]) == 2
    assert "gives no heat map" in capsys.readouterr().err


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
    assert Monitor.load(tmp_path / "monitor.json", load_detector("lgwm", weights=moved)).threshold == 0.5
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load(tmp_path / "monitor.json", load_detector("encoder-diff", weights=moved))


def test_calibration_leaves_out_what_the_model_was_trained_on(bench, weights, tmp_path):
    trained = shutil.copytree(weights, tmp_path / "trained")
    TrainingRecord(episodes={"episodes": {f"e{number}" for number in range(20)}}).write(trained / "seen.json")
    episodes = read_episodes(bench.folder.parent / "episodes")
    assert Monitor.calibrate(load_detector("lgwm", weights=trained), episodes).calibration.episodes == 4
