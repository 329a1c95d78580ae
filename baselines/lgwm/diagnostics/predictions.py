"""Predictions for held-out transitions: the network's, and those of two baselines that learnt nothing.

`persistence` predicts the current screen. `blend` predicts half of that plus half of the mean training screen.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import progress

from ..model.network import NO_DIRECTION, ActionBatch, Network, as_floats, unit_mean
from ..training.dataset import FrozenTokens, Rows, TransitionTable, encode_screens
from ..training.losses import colour_change

PREDICTORS = ("model", "persistence", "blend")
ROLLOUT_STEPS = 10
_NUDGE = 0.05
_ROWS_PER_BATCH = 8

# Named arrays with a row for each transition.
Columns = dict[str, NDArray[Any]]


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
            is_changed = colour_change(*frames) >= thresholds[data.source.codes[rows[part]], None].to(device)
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
