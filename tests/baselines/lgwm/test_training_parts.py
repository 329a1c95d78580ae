"""The recipe's parts, against the paper's settings and against values worked out another way."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lgwm_support import TINY, patterned
from PIL import Image
from sklearn.metrics import roc_auc_score
from support import ROOT, TAP, Corpus
from transformers import Dinov2Config, Dinov2Model

from rswt_bench import Action, RswtError, TrainingRecord
from rswt_bench.baselines.common.dinov2 import pretrained_encoder
from rswt_bench.baselines.common.episodes import ExcludedTests
from rswt_bench.baselines.common.pytorch import ProcessGroup
from rswt_bench.baselines.lgwm.config import resolve_config
from rswt_bench.baselines.lgwm.network import Network, action_code, action_from_code
from rswt_bench.baselines.lgwm.training.dataset import TransitionTable, open_store
from rswt_bench.baselines.lgwm.training.diagnostics import effective_rank, swap_aucs
from rswt_bench.baselines.lgwm.training.loop import learning_rate, new_optimiser, train_step
from rswt_bench.baselines.lgwm.training.objectives import (
    AdaptationObjective,
    InverseDynamics,
    PredictionObjective,
    change_thresholds,
    colour_change,
    draw_masks,
    fork_contrastive,
    patch_colours,
    vicreg,
    weighted_errors,
)
from rswt_bench.baselines.lgwm.training.report import read_report, report_markdown
from rswt_bench.baselines.lgwm.training.splits import BatchSampler, DataSplit, split_data
from rswt_bench.data.images import ScreenFile

PAPER = resolve_config("paper", {})


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """AITW's steps darken a quarter of the screen by their number, and GUIOdyssey's a tenth as much."""
    folder = tmp_path_factory.mktemp("steps")
    corpus = Corpus(folder)
    for source, strength in (("mobileworld_aitw", 10), ("gui_odyssey", 1)):
        for number in range(1, 10):
            screens = [Image.new("RGB", (28, 56), (250, 250, 240 + number)) for _ in range(4)]
            for place, screen in enumerate(screens):
                screen.paste((250 - place * number * strength * 9 // 10,) * 3, (0, 0, 28, 14))
            corpus.add(*(corpus.step(image=screen) for screen in screens), source=source)
    with open_store(folder, (56, 28)) as store:
        store.ingest([corpus.write()])
        yield TransitionTable(store)


def test_the_paper_s_preset_has_its_parameters(monkeypatch):
    def unloaded(_, config, **__):
        return Dinov2Model(config), {"missing_keys": [], "unexpected_keys": []}

    monkeypatch.setattr(Dinov2Model, "from_pretrained", unloaded)
    monkeypatch.setattr("rswt_bench.baselines.common.dinov2.dinov2_names", lambda depth: {})
    with torch.device("meta"):
        network, inverse = Network(PAPER.model, {}), InverseDynamics(PAPER.model)
    assert isinstance(network.encoder.vit.config, Dinov2Config)
    assert round(count(network) / 1e6, 2) == 172.86
    assert round((count(network) + count(network.encoder) + count(inverse)) / 1e6) == 261


def test_the_rate_warms_up_for_ten_thousand_updates_and_ends_at_a_millionth():
    rates = [learning_rate(PAPER.settings, update, 120_000) for update in (4_999, 9_999, 65_000, 119_999)]
    assert rates == pytest.approx([0.75e-4, 1.5e-4, 0.755e-4, 1e-6], rel=1e-4)


def test_lower_layers_learn_more_slowly_and_the_target_follows_without_a_gradient(data):
    config = resolve_config("small", TINY | {"encoder_blocks": 2, "warm_up": 0})
    network = Network(config.model, pretrained_encoder(config.model.vit))
    objective = AdaptationObjective(network, config.settings, ProcessGroup(torch.device("cpu")), data, np.arange(60))
    optimiser, start = new_optimiser(objective), network.encoder.vit.layernorm.weight.clone()
    train_step(objective, optimiser, objective.batches(np.random.default_rng(0), 0), 0)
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


def test_each_source_s_threshold_makes_its_median_step_the_first_to_change(data):
    rows = np.arange(len(data))
    thresholds = change_thresholds(data, rows, 0.08)
    assert dict(zip(data.source_names, thresholds.tolist(), strict=True)) == {
        "gui_odyssey": pytest.approx(0.6, abs=0.2),
        "mobileworld_aitw": pytest.approx(5.8, abs=1),
    }
    changed = colour_change(data.frames(data.before), data.frames(data.after)) >= thresholds[data.source, None]
    for source in (0, 1):
        assert (changed[data.source == source].float().mean(1) >= 0.08).sum() == 14


def test_the_losses_have_the_values_worked_out_by_hand():
    predicted, weights = torch.tensor([[[0.5, 0.5], [3.0, 3.0]]]), torch.tensor([[8.0, 1.0]])
    assert weighted_errors(predicted, torch.zeros(1, 2, 2), weights).tolist() == [[8 * 0.125 + 2.5, 9]]
    assert vicreg(torch.zeros(4, 3)) == pytest.approx(0.99)
    assert vicreg(torch.tensor([[1.0, 1.0], [-1.0, -1.0]])) == pytest.approx(0.01 * (2**2 + 2**2) / 2)
    label = InverseDynamics(PAPER.model).point_label(torch.tensor([[4.5 / 16, 20.5 / 32]])).view(32, 16)
    assert label[20, 4] == pytest.approx(1 / (2 * np.pi), rel=1e-3)
    assert [label[21, 4] / label[20, 4], label[20, 5] / label[20, 4]] == pytest.approx([np.exp(-0.5)] * 2, rel=1e-4)


def test_batches_follow_the_source_shares_and_the_rollout_schedule(data):
    rows, rng = np.arange(len(data)), np.random.default_rng(0)
    sampler = BatchSampler(data, rows, PAPER)
    assert {sampler.draw(rng, 4, 0.25).length for _ in range(100)} == {1}
    draws = [sampler.draw(rng, 16, 1) for _ in range(600)]
    drawn = data.steps["source"].take(np.concatenate([draw.starts for draw in draws])).tolist()
    assert drawn.count("gui_odyssey") / len(drawn) == pytest.approx(9.8 / 64.8, abs=0.015)
    unrolled = [draw for draw in draws if draw.length > 1]
    assert len(unrolled) / 600 == pytest.approx(0.3, abs=0.05)
    assert {draw.length for draw in unrolled} == {2, 3}
    assert np.mean([draw.teacher_forced.mean() for draw in unrolled]) == pytest.approx(0.5, abs=0.03)
    for draw in unrolled:
        assert (data.episode[draw.starts] == data.episode[draw.starts + draw.length - 1]).all()
    with pytest.raises(RswtError, match="no entry for the source 'gui_odyssey'"):
        BatchSampler(data, rows, resolve_config("paper", {"shares": '{"aitw": 1}'}))


def test_a_rollout_keeps_about_as_many_activations_as_one_step(data):
    config = resolve_config("small", TINY | {"pred_depth": 6})
    network, rows = Network(config.model, pretrained_encoder(config.model.vit)), np.arange(len(data))
    split, sampler = (
        DataSplit(data, rows, data.distinct(rows), rows[:0], "episode", 0, 0),
        BatchSampler(data, rows, config),
    )
    objective = PredictionObjective(network, config.settings, ProcessGroup(torch.device("cpu")), split, sampler, None)

    def kept(batch):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda one: sizes.append(one.nbytes) or one, lambda one: one):
            objective.losses(batch)
        return sum(sizes)

    longest, [single] = objective.largest_batch(), objective.batches(np.random.default_rng(0), 0)
    assert longest.plan.length == 3
    assert single.plan.length == 1
    assert kept(longest) < 1.1 * kept(single)


def test_the_fork_loss_counts_only_the_other_outcomes_of_one_screen():
    outcomes, screens = torch.eye(3), torch.tensor([[0, 1], [0, 2], [5, 6]])
    assert fork_contrastive(outcomes, outcomes, screens) == pytest.approx(0, abs=1e-3)
    # Taking another screen's outcome costs no more than a guess between two.
    assert fork_contrastive(outcomes[[2, 2, 0]], outcomes, screens) == pytest.approx(4 / 3 * np.log(2))
    assert fork_contrastive(outcomes[[1, 0, 2]], outcomes, screens) > 10


def test_with_forks_every_second_example_is_its_neighbour_s_other_branch(tmp_path):
    with open_store(tmp_path, (56, 28)) as store:
        store.ingest([Corpus(tmp_path).fill_forks(apps=2).write()])
        data = TransitionTable(store)
        sampler = BatchSampler(data, np.arange(len(data)), resolve_config("mini", {"forks": 1}))
    first, second = sampler.draw(np.random.default_rng(0), 8, progress=0).starts.reshape(4, 2).T
    assert (data.before[first] == data.before[second]).all()
    assert (data.after[first] != data.after[second]).all()


@pytest.mark.parametrize(("second_y", "has_fork"), [(0.54, False), (0.56, True)])
def test_two_taps_on_one_target_are_no_fork_to_train_on(corpus, tmp_path, caplog, second_y, has_fork):
    start = corpus.step()
    for y, shape in ((0.5, "ellipse"), (second_y, "rectangle")):
        corpus.add(start | {"action": TAP | {"y": y}}, corpus.step(action=None, image=patterned(corpus.rng, shape)))
    with open_store(tmp_path, (56, 28)) as store:
        store.ingest([corpus.write()])
        BatchSampler(TransitionTable(store), np.arange(2), resolve_config("mini", {"forks": 1}))
    assert ("no fork to train on" not in caplog.text) == has_fork


@pytest.mark.parametrize(
    "action",
    [
        Action("tap", 0.0, 0.25),
        Action("swipe", 0.5, 0.75, 0.5, 0.25),
        Action("scroll", direction="left"),
        Action("key", text="back"),
    ],
)
def test_an_action_comes_back_from_its_code(action):
    assert action_from_code(action_code(action), action.text or "") == action


def test_an_episode_that_the_starting_weights_saw_under_a_build_s_id_is_not_held_out(data):
    episodes = set(zip(data.steps["source"], data.steps["episode"], strict=True))
    seen = TrainingRecord.of([(source, f"{episode}#0123abcd") for source, episode in episodes], input_keys=())
    settings = resolve_config("mini", {"held_out": 0.5}).settings
    assert len(split_data(data, settings, ExcludedTests(), TrainingRecord()).held_out) > 0
    assert len(split_data(data, settings, ExcludedTests(), seen).held_out) == 0


def test_a_store_keeps_what_its_sources_hold_now_and_decodes_no_episode_twice(corpus, tmp_path, monkeypatch):
    with open_store(tmp_path, (56, 28)) as store:
        store.ingest([corpus.fill(0, 3).write()])
    corpus.episodes.pop()
    folder = corpus.write()
    monkeypatch.delattr(ScreenFile, "load")
    with open_store(tmp_path, (56, 28)) as store:
        store.ingest([folder])
        assert set(TransitionTable(store).steps["episode"]) == {"e0", "e1"}


def test_an_empty_store_has_nothing_to_train_on(tmp_path):
    with open_store(tmp_path, (56, 28)) as store:
        store.ingest([])
        with pytest.raises(RswtError, match="hold no transition"):
            split_data(TransitionTable(store), PAPER.settings, ExcludedTests(), TrainingRecord())


def test_a_damaged_store_is_named(tmp_path):
    (tmp_path / "data-1-56x28.sqlite").write_text("no database " * 20)
    with pytest.raises(RswtError, match="sqlite: file is not a database"), open_store(tmp_path, (56, 28)) as store:
        TransitionTable(store)


def test_stored_diagnostics_are_printed():
    assert "| Actions shuffled " in report_markdown(read_report(ROOT / "tests" / "stored" / "v1" / "training"))


def test_starting_weights_choose_the_preset_and_fix_the_shape():
    config = resolve_config(None, {}, start=PAPER.model)
    assert config.preset == "paper"
    assert config.settings.adapt_epochs == 0
    assert config.settings.updates_for(51_200) == 500
    assert resolve_config(None, {}, start=SimpleNamespace(residual=True)).preset == "mini"
    with pytest.raises(RswtError, match="pred_depth is fixed by the weights"):
        resolve_config(None, {"pred_depth": 2}, start=PAPER.model)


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
