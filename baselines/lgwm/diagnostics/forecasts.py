"""What a network, and two guesses that learnt nothing, make of each held-out transition."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import progress

from ..actions import NO_DIRECTION, Actions
from ..encoder import as_floats
from ..network import Network, gist
from ..training.changes import colour_change
from ..training.encoded import Encoded, each_encoded
from ..training.steps import Rows, Steps

GUESSES = ("model", "persistence", "blend")
ROLLOUT_STEPS = 10
_NUDGE = 0.05
_ROWS_AT_A_TIME = 8

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Memory:
    """Training transitions: the gists of their screens, and their mean screen."""

    rows: Rows
    before: Tensor
    after: Tensor
    mean_screen: Tensor

    @classmethod
    def of(cls, network: Network, steps: Steps, rows: Rows, encoded: Encoded | None, workers: int) -> "Memory":
        screens, gists, total = steps.screens_of(rows), [], torch.zeros(())
        fresh = (network.pooled(tokens) for _, tokens in each_encoded(network, steps, screens, workers))
        for pooled in [encoded.pooled_of(screens).to(network.device)] if encoded else fresh:
            views = network.centring(pooled)
            gists.append(gist(views).cpu())
            total = total + views.sum(0)
        before, after = (torch.cat(gists)[screens.searchsorted(side[rows])] for side in (steps.before, steps.after))
        return cls(rows, before, after, total / len(screens))


class Forecaster:
    def __init__(self, network: Network, steps: Steps, mean_screen: Tensor, workers: int) -> None:
        self._network, self._steps, self._mean_screen, self._workers = network, steps, mean_screen, workers

    def single_steps(self, rows: Rows, thresholds: Tensor, rng: np.random.Generator) -> Columns:
        """A value for each row, by name. It is NaN where a measure does not apply."""
        true = self._steps.actions(rows)
        shuffled, others = true.rows(torch.from_numpy(rng.permutation(len(rows)))), _counterfactuals(true, rng)

        def work(part: slice) -> dict[str, Tensor]:
            network, steps, device = self._network, self._steps, self._network.device
            frames, (tokens, outcomes) = self._encode(steps.before[rows[part]], steps.after[rows[part]])
            after = network.view(outcomes)
            changed = colour_change(*frames) >= thresholds[steps.source.codes[rows[part]], None].to(device)
            weights, before = network.pooled(changed[..., None].float())[..., 0], network.view(tokens)

            def predict(actions: Actions) -> Tensor:
                return network.predict(tokens, actions.rows(part).to(device))

            guesses = self._guesses(predicted := predict(true), before)
            found = {"after": gist(after), "gist shuffled": gist(predict(shuffled))}
            for name, guess in guesses.items():
                to_next, to_current = (F.cosine_similarity(guess, view, dim=-1) for view in (after, before))
                copying = ((to_current - to_next) * weights).sum(1) / weights.sum(1)
                measures = {"next": to_next.mean(1), "current": to_current.mean(1), "copy": copying}
                found |= {
                    f"{key} {name}": value
                    for key, value in (measures | {"mean": guess.mean(1), "gist": gist(guess)}).items()
                }
            for name, (actions, applies) in others.items():
                lead = _closeness(predicted, after) - _closeness(predict(actions), after)
                found[name] = torch.where(applies[part].to(device), (lead.sign() + 1) / 2, torch.nan)
            return found

        return self._in_parts(work, len(rows), "Diagnosing")

    def rollouts(self, starts: Rows) -> Columns:
        """How close each guess is to the screen that ten steps led to."""

        def work(part: slice) -> dict[str, Tensor]:
            network, steps, rows = self._network, self._steps, starts[part]
            _, (first, last) = self._encode(steps.before[rows], steps.after[rows + ROLLOUT_STEPS - 1])
            actions = [steps.actions(rows + ahead).to(network.device) for ahead in range(ROLLOUT_STEPS)]
            predicted = network.predict(first, actions[0])
            for action in actions[1:]:
                predicted = network.advance(predicted, network.touched(predicted, action), action)
            guesses = self._guesses(predicted, network.view(first))
            return {name: _closeness(guess, network.view(last)) for name, guess in guesses.items()}

        return self._in_parts(work, len(starts), "Unrolling")

    def _encode(self, first: Rows, last: Rows) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """The frames and the tokens of both. One step's outcome is the next one's screen, and is encoded once."""
        screens, places = np.unique([*first, *last], return_inverse=True)
        frames = self._steps.frames(screens).to(self._network.device)
        return frames[places].chunk(2), self._network.encoder(as_floats(frames))[places].chunk(2)

    def _guesses(self, predicted: Tensor, before: Tensor) -> dict[str, Tensor]:
        return dict(zip(GUESSES, (predicted, before, (before + self._mean_screen) / 2), strict=True))

    def _in_parts(self, work: Callable[[slice], dict[str, Tensor]], count: int, label: str) -> Columns:
        parts = [slice(start, start + _ROWS_AT_A_TIME) for start in range(0, count, _ROWS_AT_A_TIME)]
        columns = defaultdict(list)
        for found in progress(prefetch_map(work, parts, self._workers), label, len(parts)):
            for name, values in found.items():
                columns[name].append(values.cpu())
        return {name: torch.cat(values).double().numpy() for name, values in columns.items()}


def _closeness(guess: Tensor, view: Tensor) -> Tensor:
    return F.cosine_similarity(guess, view, dim=-1).mean(1)


def _counterfactuals(true: Actions, rng: np.random.Generator) -> dict[str, tuple[Actions, Tensor]]:
    """Each kind of wrong action, and the rows that can have it. Types and targets are those of other rows."""

    def unlike(values: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
        choices = [pool[(values[pool] != value).reshape(len(pool), value.numel()).any(1)] for value in values]
        picks = [int(rows[rng.integers(len(rows))]) if len(rows) else 0 for rows in choices]
        return values[picks], torch.tensor([len(rows) > 0 for rows in choices])

    def pointing(first: Tensor) -> Actions:
        return true._replace(points=torch.stack([first, true.points[:, 1]], 1))

    has_point, first = true.present[:, 1], true.points[:, 0]
    types, has_other_type = unlike(true.types, torch.arange(len(first)))
    targets, has_other_target = unlike(first, has_point.nonzero()[:, 0])
    angles = torch.from_numpy(rng.uniform(0, 2 * np.pi, len(first))).float()
    nudge = _NUDGE * torch.stack([angles.cos(), angles.sin()], 1)
    nudged = torch.where((first + nudge - 0.5).abs() <= 0.5, first + nudge, first - nudge)
    return {
        "type": (true._replace(types=types, directions=torch.full_like(types, NO_DIRECTION)), has_other_type),
        "target": (pointing(targets), has_point & has_other_target),
        "nudge": (pointing(nudged), has_point),
    }
