"""Whether a model really predicts the next screen, on transitions that it was not trained on.

Two baselines learnt nothing: `persistence` predicts the current screen, and `blend` half of that plus half of the mean
training screen. docs/built-in.md defines each measure.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.special import entr
from torch import Tensor

from rswt_bench.stats.bootstrap import FEWER_RESAMPLES, percentile_interval
from rswt_bench.stats.measures import Drawn, auc
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from ...common.dinov2 import as_floats
from ...common.pytorch import single_threaded_ops
from ..config import TrainingSettings
from ..network import NO_DIRECTION, ActionBatch, Network, unit_mean
from .dataset import FrozenTokens, Rows, TransitionTable, encode_screens, evenly_spaced
from .objectives import change_thresholds, colour_change
from .splits import DataSplit

PREDICTORS = ("model", "persistence", "blend")
ROLLOUT_STEPS = 10
_NUDGE = 0.05
_ROWS_PER_BATCH = 8
_REFERENCE_ROWS_PER_ROW = 10
_RECALL_CANDIDATES = 100
_SWAPS_PER_CONTEXT = 50

# Named arrays with a row for each transition.
Columns = dict[str, NDArray[Any]]


def diagnose(
    network: Network, split: DataSplit, settings: TrainingSettings, is_unseen: bool, frozen_tokens: FrozenTokens | None
) -> dict[str, Any] | None:
    """The fields of `diagnostics.json`, or None if fewer than two transitions are held out."""
    data = split.data
    rows = evenly_spaced(data.distinct(split.held_out), settings.diagnosed)
    if len(rows) < 2:
        if settings.held_out and settings.diagnosed:
            log.warning("Too little is held out for diagnostics. Add episodes, or raise held_out.")
        return None
    rng = np.random.default_rng(settings.seed)
    reference = evenly_spaced(split.distinct_train, _REFERENCE_ROWS_PER_ROW * settings.diagnosed)
    starts = data.rollout_starts(split.held_out, ROLLOUT_STEPS)
    starts = evenly_spaced(starts, max(1, settings.diagnosed // ROLLOUT_STEPS))
    network.requires_grad_(False)
    with single_threaded_ops() as cores:
        workers = cores if network.device.type == "cpu" else 2
        predictor = HeldOutPredictor(network, data, reference if len(reference) else rows, frozen_tokens, workers)
        columns = predictor.single_steps(rows, change_thresholds(data, rows, settings.changed_share), rng)
        columns |= predictor.rollouts(starts)

    def means(measure: str) -> dict[str, float | None]:
        return {name: _mean(columns.get(f"{measure} {name}", np.empty(0))) for name in PREDICTORS}

    predicted = {name: columns[f"unit_mean {name}"] for name in PREDICTORS}
    neighbours = {"neighbour": predictor.nearest_neighbours(rows, predicted["persistence"])} if len(reference) else {}
    recalls, candidates = _recall_at_one(data, rows, predicted | neighbours, columns["outcome"], rng)
    predicted["shuffled"] = columns["unit_mean shuffled"]
    return {
        "split_by": split.split_by,
        "transitions": len(rows),
        "episodes": len(np.unique(data.episode[rows])),
        "repeats_left_out": split.repeats,
        "surely_unseen": is_unseen,
        **{measure: means(measure) for measure in ("cosine_to_next", "cosine_to_current", "copy_score")},
        "recall_at_1": recalls,
        "candidates": candidates,
        "rollout": means("rollout"),
        "rollouts": len(starts),
        "effective_rank": {name: effective_rank(columns[f"mean {name}"]) for name in PREDICTORS},
        "true_action_wins": {name: _mean(columns[name]) for name in ("type", "target", "nudge")},
        "swap": _swaps(data, rows, predicted, columns["outcome"], split.split_by, settings.seed),
    }


class HeldOutPredictor:
    """Runs the three predictors. `reference` rows give the mean screen, and the nearest neighbours."""

    def __init__(
        self, network: Network, data: TransitionTable, reference: Rows, frozen_tokens: FrozenTokens | None, workers: int
    ) -> None:
        self._network, self._data, self._reference, self._workers = network, data, reference, workers
        screens = data.screens_of(reference)
        batches = (network.pooled(tokens) for _, tokens in encode_screens(network, data, screens, workers))
        means, total = [], torch.zeros(())
        for pooled in [frozen_tokens.pooled_of(screens).to(network.device)] if frozen_tokens else batches:
            latents = network.centring(pooled)
            means.append(unit_mean(latents).cpu())
            total = total + latents.sum(0)
        self._mean_screen = total / len(screens)  # (T, D)
        self._reference_before = torch.cat(means).numpy()[screens.searchsorted(data.before[reference])]
        self._reference_after = torch.cat(means).double().numpy()[screens.searchsorted(data.after[reference])]

    def nearest_neighbours(self, rows: Rows, before: NDArray[Any]) -> NDArray[Any]:
        """The outcomes of the reference screens closest to the unit means `before`, preferring the same action type."""
        same_type = self._data.action_types(rows)[:, None] == self._data.action_types(self._reference)
        # A bonus of 4 outweighs any difference between two cosines.
        nearest = (before @ self._reference_before.T + 4 * same_type).argmax(axis=1)
        return np.asarray(self._reference_after[nearest])

    def single_steps(self, rows: Rows, thresholds: Tensor, rng: np.random.Generator) -> Columns:
        """Columns named "MEASURE PREDICTOR", and one for each kind of wrong action. NaN marks what does not apply."""
        network, data, device = self._network, self._data, self._network.device
        true = data.actions(rows)
        shuffled = true.rows(torch.from_numpy(rng.permutation(len(rows))))
        wrong_actions = _wrong_actions(true, rng)

        def measure(part: slice) -> dict[str, Tensor]:
            frames, (tokens, outcome_tokens) = self._encode(data.before[rows[part]], data.after[rows[part]])
            before, after = network.latent(tokens), network.latent(outcome_tokens)
            is_changed = colour_change(*frames) >= thresholds[data.source[rows[part]], None].to(device)
            changed = network.pooled(is_changed[..., None].float())[..., 0]  # (B, T)

            def predict(actions: ActionBatch) -> Tensor:
                return network.predict(tokens, actions.rows(part).to(device))

            predicted = predict(true)
            columns = {"outcome": unit_mean(after), "unit_mean shuffled": unit_mean(predict(shuffled))}
            for name, latent in self._with_baselines(predicted, before).items():
                to_next, to_current = (F.cosine_similarity(latent, screen, dim=-1) for screen in (after, before))
                columns[f"cosine_to_next {name}"] = to_next.mean(1)
                columns[f"cosine_to_current {name}"] = to_current.mean(1)
                columns[f"copy_score {name}"] = ((to_current - to_next) * changed).sum(1) / changed.sum(1)
                columns[f"mean {name}"] = latent.mean(1)
                columns[f"unit_mean {name}"] = unit_mean(latent)
            for name, (actions, applies) in wrong_actions.items():
                lead = _mean_cosine(predicted, after) - _mean_cosine(predict(actions), after)
                # 1 where the true action predicts better, 1/2 for a tie, and 0 where it predicts worse.
                columns[name] = torch.where(applies[part].to(device), (lead.sign() + 1) / 2, torch.nan)
            return columns

        return self._in_batches(measure, len(rows), "Diagnosing")

    def rollouts(self, starts: Rows) -> Columns:
        """The columns "rollout PREDICTOR": the cosine to the screen that ten steps led to."""
        network, data = self._network, self._data

        def measure(part: slice) -> dict[str, Tensor]:
            rows = starts[part]
            _, (first, last) = self._encode(data.before[rows], data.after[rows + ROLLOUT_STEPS - 1])
            actions = [data.actions(rows + step).to(network.device) for step in range(ROLLOUT_STEPS)]
            predicted = network.predict(first, actions[0])
            for action in actions[1:]:
                predicted = network.advance(predicted, network.touched(predicted, action), action)
            latents = self._with_baselines(predicted, network.latent(first))
            return {f"rollout {name}": _mean_cosine(latent, network.latent(last)) for name, latent in latents.items()}

        return self._in_batches(measure, len(starts), "Unrolling")

    def _encode(self, first: Rows, last: Rows) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """The frames and the tokens of both sets of screens. A screen that is in both is encoded once."""
        screens, positions = np.unique([*first, *last], return_inverse=True)
        frames = self._data.frames(screens).to(self._network.device)
        return frames[positions].chunk(2), self._network.encoder(as_floats(frames))[positions].chunk(2)

    def _with_baselines(self, predicted: Tensor, before: Tensor) -> dict[str, Tensor]:
        return {"model": predicted, "persistence": before, "blend": (before + self._mean_screen) / 2}

    def _in_batches(self, measure: Callable[[slice], dict[str, Tensor]], count: int, label: str) -> Columns:
        parts = [slice(start, start + _ROWS_PER_BATCH) for start in range(0, count, _ROWS_PER_BATCH)]
        columns = defaultdict(list)
        for batch in progress(prefetch_map(measure, parts, self._workers), label, len(parts)):
            for name, values in batch.items():
                columns[name].append(values.cpu())
        return {name: torch.cat(values).double().numpy() for name, values in columns.items()}


def _mean_cosine(first: Tensor, second: Tensor) -> Tensor:
    return F.cosine_similarity(first, second, dim=-1).mean(1)


def _wrong_actions(true: ActionBatch, rng: np.random.Generator) -> dict[str, tuple[ActionBatch, Tensor]]:
    """Each kind of wrong action, and the rows that it applies to. Types and targets are taken from other rows."""

    def draw_different(values: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
        """For each row, a different value from the rows of `pool`, and whether there is one."""
        choices = [pool[(values[pool] != value).reshape(len(pool), value.numel()).any(1)] for value in values]
        picks = [int(rows[rng.integers(len(rows))]) if len(rows) else 0 for rows in choices]
        return values[picks], torch.tensor([len(rows) > 0 for rows in choices])

    def with_first_points(points: Tensor) -> ActionBatch:
        return true._replace(points=torch.stack([points, true.points[:, 1]], dim=1))

    has_point, points = true.present[:, 1], true.points[:, 0]
    types, has_other_type = draw_different(true.types, pool=torch.arange(len(points)))
    targets, has_other_target = draw_different(points, pool=has_point.nonzero()[:, 0])
    angles = torch.from_numpy(rng.uniform(0, 2 * np.pi, len(points))).float()
    nudge = _NUDGE * torch.stack([angles.cos(), angles.sin()], dim=1)
    stays_on_screen = (points + nudge - 0.5).abs() <= 0.5
    return {
        "type": (true._replace(types=types, directions=torch.full_like(types, NO_DIRECTION)), has_other_type),
        "target": (with_first_points(targets), has_point & has_other_target),
        "nudge": (with_first_points(torch.where(stays_on_screen, points + nudge, points - nudge)), has_point),
    }


def _mean(values: NDArray[Any]) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def effective_rank(means: NDArray[Any]) -> float:
    """The exponential of the entropy of the singular values of centred rows (N, D)."""
    values = np.linalg.svd(means - means.mean(axis=0), compute_uv=False)
    return float(np.exp(entr(values / values.sum()).sum())) if values.sum() > 1e-9 else 0.0


def _recall_at_one(
    data: TransitionTable, rows: Rows, predicted: Columns, outcomes: NDArray[Any], rng: np.random.Generator
) -> tuple[dict[str, float | None], float]:
    """How often the true outcome is the closest of up to 100 distinct ones from its source, and their mean number."""
    sources, screens = data.source[rows], data.after[rows]
    hits, counts = {name: np.full(len(rows), np.nan) for name in predicted}, []
    for row in range(len(rows)):
        pool = np.flatnonzero((sources == sources[row]) & (screens != screens[row]))
        _, distinct = np.unique(screens[pool], return_index=True)
        if not len(distinct):
            continue
        candidates = [row, *rng.permutation(pool[distinct])[: _RECALL_CANDIDATES - 1]]
        counts.append(len(candidates))
        for name, predictions in predicted.items():
            cosines = outcomes[candidates] @ predictions[row]
            is_closest = cosines == cosines.max()
            hits[name][row] = is_closest[0] / is_closest.sum()  # ties share the hit
    return {name: _mean(values) for name, values in hits.items()}, float(np.mean(counts or [0]))


def _swaps(
    data: TransitionTable, rows: Rows, predicted: Columns, outcomes: NDArray[Any], split_by: str, seed: int
) -> dict[str, Any]:
    """Swap AUCs against the outcomes of other episodes: from any app, and from the context's own."""
    all_apps, names = data.steps["episode_app"].factorize()
    episodes, apps = data.episode[rows], all_apps[rows]
    before, after, has_app = data.before[rows], data.after[rows], np.array(names[apps] != "", bool)
    is_wrong = (episodes[:, None] != episodes) & (after[:, None] != after) & (before[:, None] != after)
    # Apps get negative numbers, so that none is taken for an episode.
    clusters = np.where(has_app & (split_by == "app"), -1 - apps, episodes)
    kinds = {"any_app": is_wrong, "same_app": is_wrong & (apps[:, None] == apps) & has_app}
    return {kind: swap_aucs(predicted, outcomes, allowed, clusters, seed) for kind, allowed in kinds.items()}


def swap_aucs(
    predicted: Columns, outcomes: NDArray[Any], may_swap: NDArray[np.bool_], clusters: NDArray[Any], seed: int
) -> dict[str, Any] | None:
    """Each predictor's AUC of swapped against true outcomes, and the first predictor's lead over it.

    `may_swap` is by context and outcome. All predictors share their swaps, and their resamples of whole clusters.
    """
    rng, rows = np.random.default_rng(seed), np.flatnonzero(may_swap.any(axis=1))
    names, members = np.unique(clusters[rows], return_inverse=True)
    count = len(names)
    if count < 2:
        return None
    swaps = np.stack([rng.choice(np.flatnonzero(may_swap[row]), _SWAPS_PER_CONTEXT) for row in rows])
    # The first row of weights is the data as observed.
    weights = np.vstack([np.ones(count), rng.multinomial(count, np.full(count, 1 / count), FEWER_RESAMPLES)])
    weights = np.asfortranarray(weights[:, members])  # (resamples, rows), with each row's weights side by side
    aucs = {}
    for name, predictions in predicted.items():
        scores = 1 - predictions[rows] @ outcomes.T
        real, swapped = scores[np.arange(len(rows)), rows], np.take_along_axis(scores, swaps, axis=1)
        aucs[name] = auc([Drawn(column, weights) for column in swapped.T], [Drawn(real, weights)])
    figures = {name: {"value": values[0], "ci": percentile_interval(values[1:])} for name, values in aucs.items()}
    first, *others = aucs
    for name in others:
        leads = aucs[first] - aucs[name]
        figures[name] |= {"lead": leads[0], "lead_ci": percentile_interval(leads[1:])}
    return {"transitions": len(rows), "clusters": count, "auc": figures}
