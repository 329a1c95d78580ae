"""The recipe's parts, against the paper's settings and against values worked out another way."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lgwm_support import TINY
from PIL import Image
from sklearn.metrics import roc_auc_score
from support import Corpus, shared
from transformers import Dinov2Config, Dinov2Model

from rswt_bench import RswtError
from rswt_bench.baselines.lgwm.checkpoint import save_checkpoint
from rswt_bench.baselines.lgwm.diagnostics.report import effective_rank
from rswt_bench.baselines.lgwm.diagnostics.swaps import swap_aucs
from rswt_bench.baselines.lgwm.encoder import pretrained_encoder
from rswt_bench.baselines.lgwm.network import Network
from rswt_bench.baselines.lgwm.training.adaptation import Adaptation, draw_masks
from rswt_bench.baselines.lgwm.training.changes import calibrate, colour_change, patch_colours
from rswt_bench.baselines.lgwm.training.intake import take_in
from rswt_bench.baselines.lgwm.training.loop import learning_rate, new_optimiser, update_once
from rswt_bench.baselines.lgwm.training.losses import InverseDynamics, vicreg, weighted_errors
from rswt_bench.baselines.lgwm.training.sampling import Sampler
from rswt_bench.baselines.lgwm.training.settings import resolve
from rswt_bench.baselines.lgwm.training.steps import Steps
from rswt_bench.baselines.lgwm.training.store import open_store
from rswt_bench.baselines.lgwm.training.team import Team
from rswt_bench.detectors.contamination import TrainingRecord

PAPER = resolve("paper", None, {})


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """AITW's steps darken a quarter of the screen by their number, and GUIOdyssey's a tenth as much."""
    folder = tmp_path_factory.mktemp("steps")
    corpus = Corpus(folder)
    for source, strength in (("mobileworld_aitw", 10), ("gui_odyssey", 1)):
        for number in range(1, 10):
            screens = [Image.new("RGB", (28, 56), (250, 250, 240 + number)) for _ in range(4)]
            for place, screen in enumerate(screens):
                screen.paste((250 - place * number * strength * 9 // 10,) * 3, (0, 0, 28, 14))
            corpus.add(*(corpus.step(image=screen) for screen in screens), source=source)
    with open_store(folder / "data", create=True) as store:
        take_in([corpus.write()], store, (56, 28))
        yield Steps(store)


def test_the_paper_s_preset_has_its_parameters(monkeypatch):
    def unloaded(_, config, **__):
        return Dinov2Model(config), {"missing_keys": [], "unexpected_keys": []}

    monkeypatch.setattr(Dinov2Model, "from_pretrained", unloaded)
    monkeypatch.setattr("rswt_bench.baselines.lgwm.encoder.to_hub_names", lambda *_: {})
    with torch.device("meta"):
        network, inverse = Network(PAPER.model, {}), InverseDynamics(PAPER.model)
    assert isinstance(network.encoder.vit.config, Dinov2Config)
    assert round(count(network) / 1e6, 2) == 172.86
    assert round((count(network) + count(network.encoder) + count(inverse)) / 1e6) == 261


def test_a_model_of_the_paper_s_kind_is_exported_in_the_release_s_format(tmp_path):
    released = json.loads((shared("conformance/lgwm") / "expected.json").read_text())
    config = resolve("small", None, {"pred_depth": 2}).model
    encoder = pretrained_encoder(config)
    network = Network(config, encoder)
    save_checkpoint(tmp_path, network, TrainingRecord(), None)
    assert json.loads((tmp_path / "config.json").read_text()) == released["config"] | {"training": None}
    exported = network.released_tensors()
    assert {name: list(tensor.shape) for name, tensor in exported.items()} == released["tensors"]
    assert all(torch.equal(tensor, exported[name]) for name, tensor in encoder.items())


def test_the_rate_warms_up_for_ten_thousand_updates_and_ends_at_a_millionth():
    rates = [learning_rate(PAPER.training, update, 120_000) for update in (4_999, 9_999, 65_000, 119_999)]
    assert rates == pytest.approx([0.75e-4, 1.5e-4, 0.755e-4, 1e-6], rel=1e-4)


def test_lower_layers_learn_more_slowly_and_the_target_follows_without_a_gradient(steps):
    recipe = resolve("small", None, TINY | {"encoder_blocks": 2, "warm_up": 0})
    network = Network(recipe.model, pretrained_encoder(recipe.model))
    objective = Adaptation(network, recipe.training, Team(torch.device("cpu")), steps, np.arange(60))
    optimiser, start = new_optimiser(objective), network.encoder.vit.layernorm.weight.clone()
    update_once(objective, optimiser, objective.batches(np.random.default_rng(0), 0), 0)
    group_of = {id(parameter): group for group in optimiser.param_groups for parameter in group["params"]}
    rates = [{group_of[id(p)]["lr"] for p in stage.parameters()} for stage in (*network.encoder.stages(), objective.tf)]
    assert rates == [{1e-3 * 0.75**depth} for depth in (3, 2, 1, 0, 0)]
    decays = [group_of[id(p)]["weight_decay"] for p in (objective.read.weight, objective.read.bias, objective.query)]
    assert decays == [0.05, 0, 0]
    assert not any(id(parameter) in group_of for parameter in objective.target.parameters())
    moved = network.encoder.vit.layernorm.weight - start
    assert moved.abs().mean() > 1e-4
    assert torch.allclose(objective.target.vit.layernorm.weight, start + 0.004 * moved, atol=1e-6, rtol=0)


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), grid=st.sampled_from([(32, 16), (16, 8), (4, 2)]))
def test_the_encoder_is_shown_no_patch_that_it_must_predict(seed, grid):
    shown, hidden = draw_masks(np.random.default_rng(seed), 5, grid)
    assert shown.shape[1] > 0
    assert hidden.shape[1] == 4
    assert not any(np.isin(own, blocks).any() for own, blocks in zip(shown, hidden, strict=True))
    assert grid != (32, 16) or 0.14 <= hidden.shape[2] / 512 <= 0.21


def test_patch_colours_are_cielab():
    colours = torch.tensor([[255, 255, 255], [255, 0, 0], [0, 0, 255], [3, 3, 3]], dtype=torch.uint8)
    found = patch_colours(colours[:, None, None].expand(-1, 14, 14, -1))[:, 0]
    expected = [[100, 0, 0], [53.24, 80.09, 67.20], [32.30, 79.19, -107.86], [0.82, 0, 0]]
    assert found.numpy() == pytest.approx(np.array(expected), abs=0.05)


def test_each_source_s_threshold_makes_its_median_step_the_first_to_change(steps):
    rows = np.arange(len(steps))
    thresholds = calibrate(steps, rows, 0.08)
    assert dict(zip(steps.source[np.arange(2)], thresholds.tolist(), strict=True)) == {
        "gui_odyssey": pytest.approx(0.6, abs=0.2),
        "mobileworld_aitw": pytest.approx(5.8, abs=1),
    }
    changed = (
        colour_change(steps.frames(steps.before), steps.frames(steps.after)) >= thresholds[steps.source.codes, None]
    )
    for source in (0, 1):
        assert (changed[steps.source.codes == source].float().mean(1) >= 0.08).sum() == 14


def test_the_losses_have_the_values_worked_out_by_hand():
    predicted, weights = torch.tensor([[[0.5, 0.5], [3.0, 3.0]]]), torch.tensor([[8.0, 1.0]])
    assert weighted_errors(predicted, torch.zeros(1, 2, 2), weights).tolist() == [[8 * 0.125 + 2.5, 9]]
    assert vicreg(torch.zeros(4, 3)) == pytest.approx(0.99)
    assert vicreg(torch.tensor([[1.0, 1.0], [-1.0, -1.0]])) == pytest.approx(0.01 * (2**2 + 2**2) / 2)
    label = InverseDynamics(PAPER.model).point_label(torch.tensor([[4.5 / 16, 20.5 / 32]])).view(32, 16)
    assert label[20, 4] == pytest.approx(1 / (2 * np.pi), rel=1e-3)
    assert [label[21, 4] / label[20, 4], label[20, 5] / label[20, 4]] == pytest.approx([np.exp(-0.5)] * 2, rel=1e-4)


def test_batches_follow_the_source_shares_and_the_rollout_schedule(steps):
    rows, rng = np.arange(len(steps)), np.random.default_rng(0)
    sampler = Sampler(steps, rows, PAPER)
    assert {sampler.draw(rng, 4, 0.25).length for _ in range(100)} == {1}
    draws = [sampler.draw(rng, 16, 1) for _ in range(600)]
    drawn = steps.source.at(np.concatenate([draw.starts for draw in draws]))
    assert drawn.count("gui_odyssey") / len(drawn) == pytest.approx(9.8 / 64.8, abs=0.015)
    unrolled = [draw for draw in draws if draw.length > 1]
    assert (len(unrolled) / 600, {draw.length for draw in unrolled}) == (pytest.approx(0.3, abs=0.05), {2, 3})
    assert np.mean([draw.forced.mean() for draw in unrolled]) == pytest.approx(0.5, abs=0.03)
    for draw in unrolled:
        assert (steps.episode[draw.starts] == steps.episode[draw.starts + draw.length - 1]).all()
    with pytest.raises(RswtError, match="no entry for the source 'gui_odyssey'"):
        Sampler(steps, rows, resolve("paper", None, {"shares": '{"aitw": 1}'}))


def test_starting_weights_choose_the_preset_and_fix_the_shape():
    recipe = resolve(None, PAPER.model, {})
    assert (recipe.preset, recipe.training.adapt_epochs, recipe.training.updates_for(51_200)) == ("paper", 0, 500)
    assert resolve(None, SimpleNamespace(residual=True), {}).preset == "mini"
    with pytest.raises(RswtError, match="pred_depth is fixed by the weights"):
        resolve(None, PAPER.model, {"pred_depth": 2})


def test_swap_auc_is_the_usual_auc_and_a_guess_has_no_lead_over_itself():
    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=(60, 8))
    good, next_one = outcomes + 2 * rng.normal(size=(60, 8)), np.roll(np.eye(60, dtype=bool), 1, 1)
    found = swap_aucs({"a": good, "b": good, "c": -good}, outcomes, next_one, np.arange(60) // 3, 0)["auc"]
    scores = 1 - good @ outcomes.T
    assert found["a"]["value"] == pytest.approx(
        roc_auc_score([0] * 60 + [1] * 60, [*scores.diagonal(), *scores[next_one]])
    )
    assert found["b"]["lead_ci"] == (0, 0)
    assert 0 < found["c"]["lead_ci"][0] < found["c"]["lead"] < found["c"]["lead_ci"][1]


def test_effective_rank_counts_equally_used_directions():
    assert effective_rank(np.vstack([np.eye(5), -np.eye(5)]) + 7) == pytest.approx(5)
    assert effective_rank(np.ones((4, 3))) == 0
