"""The second phase: from a screen and an action, predict the next screen's tokens."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..actions import Actions
from ..encoder import as_floats
from ..network import Network, gist
from .changes import colour_change
from .encoded import Encoded
from .losses import InverseDynamics, contrast, vicreg, weighted_errors
from .objective import Objective
from .sampling import Draw, Sampler
from .settings import Training
from .steps import Rows, Steps, evenly
from .team import Team

_WATCHED = 64


@dataclass(frozen=True)
class Data:
    """`thresholds` are by source, if changed patches count more. `encoded` is for a frozen encoder."""

    steps: Steps
    train: Rows
    held_out: Rows
    sampler: Sampler
    thresholds: Tensor | None
    encoded: Encoded | None


class Batch(NamedTuple):
    """Runs of steps. There is one screen more than there are actions, and frames only where they are needed."""

    draw: Draw
    actions: list[Actions]
    screens: list[Rows]
    frames: list[Tensor]


class Prediction(Objective):
    name = "prediction"

    def __init__(self, network: Network, training: Training, team: Team, data: Data) -> None:
        self._distinct = data.steps.distinct(data.train)
        super().__init__(network, training, team, training.updates_for(len(self._distinct)), training.freeze_encoder)
        self._data, self._count = data, self.batch_size(len(self._distinct))
        self.inverse = InverseDynamics(network.config) if training.inverse else None

    def batches(self, rng: np.random.Generator, update: int) -> list[Batch]:
        draw = self._data.sampler.draw(rng, self._count, update / self.updates)
        return [self._load(draw.part(part)) for part in self.parts(self._count)]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, gather = self.settings, self.team.gather
        with self.lower_precision():
            views, predicted = self._unroll(batch, settings.input_dropout)
            action = batch.actions[0].to(self.team.device)
            guesses = self.inverse(views[0].mean(1), views[1].mean(1), action) if self.inverse else None
        predicted, wanted = predicted.float(), views[-1].float()
        errors, weights = gather(weighted_errors(predicted, wanted, self._weights(batch, wanted))).sum(0)
        terms, means = {"prediction": errors / weights}, gather(predicted.mean(1))
        if guesses is not None:
            terms["inverse"] = InverseDynamics.total(gather(guesses))
        if settings.vicreg:
            terms["vicreg"] = vicreg(means)
        if settings.contrast:
            screens, others = self._all_outcomes
            places = torch.from_numpy(screens.searchsorted(batch.screens[-1])).to(means.device)
            terms["contrast"] = contrast(means, gather(gist(wanted)), others, gather(places))
        loss = torch.stack([getattr(settings, name, 1) * term for name, term in terms.items()]).sum()
        return {"loss": loss, **terms}

    @torch.no_grad()
    def held_out_loss(self) -> float | None:
        if not self._watched:
            return None
        with self.lower_precision():
            views, predicted = self._unroll(self._watched, 0)
        wanted = views[-1].float()
        errors, weights = weighted_errors(predicted.float(), wanted, self._weights(self._watched, wanted)).sum(0)
        return float(errors / weights)

    @cached_property
    def _watched(self) -> Batch | None:
        rows = watched(self._data.held_out)[:: -(-_WATCHED // self.parts(self._count)[0].stop)]
        still = np.zeros((len(rows), 2, 2), np.float32)
        return self._load(Draw(rows, 1, np.ones((len(rows), 1), bool), still)) if len(rows) else None

    @cached_property
    def _all_outcomes(self) -> tuple[Rows, Tensor | None]:
        """Where their tokens are at hand, a prediction must tell its outcome from every other in training."""
        screens, encoded = np.unique(self._data.steps.after[self._distinct]), self._data.encoded
        means = encoded and encoded.pooled_of(screens).mean(1, keepdim=True).to(self.team.device)
        return screens, None if means is None else gist(self.network.centring(means))

    def _load(self, draw: Draw) -> Batch:
        steps, runs = self._data.steps, [draw.starts + ahead for ahead in range(draw.length)]
        screens = [steps.before[draw.starts], *(steps.after[rows] for rows in runs)]
        needs_frames = not self._data.encoded or self._data.thresholds is not None
        actions = list(map(steps.actions, runs))
        return Batch(draw, actions, screens, list(map(steps.frames, screens)) if needs_frames else [])

    def _unroll(self, batch: Batch, dropout: float) -> tuple[list[Tensor], Tensor]:
        """The true view of each screen, and the prediction of the last."""
        network, device = self.network, self.team.device
        actions = [action.to(device) for action in batch.actions]
        views, touched = self._true_views(batch, actions)
        forced, jitter = (torch.from_numpy(drawn).to(device) for drawn in (batch.draw.forced, batch.draw.jitter))
        predicted = views[0]
        for step, action in enumerate(actions):
            view, under = views[step], touched[step]
            if step:
                view = torch.where(forced[:, step, None, None], view, predicted)
                under = torch.where(forced[:, step, None], under, network.touched(predicted, action))
            shaken = action._replace(points=action.points + jitter)
            predicted = network.advance(F.dropout(view, dropout), F.dropout(under, dropout), shaken)
        return views, predicted

    def _true_views(self, batch: Batch, actions: list[Actions]) -> tuple[list[Tensor], list[Tensor]]:
        """The first screen goes through the encoder that learns, and the others through its target."""
        network, device = self.network, self.team.device
        if encoded := self._data.encoded:
            pooled = list(map(encoded.pooled_of, batch.screens))
            touched = [encoded.touched_of(batch.draw.starts + ahead) for ahead in range(len(actions))]
        else:
            encoders = [network.encoder, *[self.target or network.encoder] * len(actions)]
            tokens = [run(as_floats(frames.to(device))) for run, frames in zip(encoders, batch.frames, strict=True)]
            pooled, touched = list(map(network.pooled, tokens)), list(map(network.touched, tokens, actions))
        views, under = ([network.centring(part.to(device)) for part in parts] for parts in (pooled, touched))
        return views, under

    def _weights(self, batch: Batch, wanted: Tensor) -> Tensor:
        """For each token of the last step's outcome."""
        if (thresholds := self._data.thresholds) is None:
            return torch.ones_like(wanted[..., 0])
        change = colour_change(*(frames.to(wanted.device) for frames in batch.frames[-2:]))
        changed = change >= thresholds[self._data.steps.source.codes[batch.draw.starts], None].to(wanted.device)
        return 1 + (self.settings.changed_weight - 1) * self.network.pooled(changed[..., None].float())[..., 0]


def watched(held_out: Rows) -> Rows:
    """The held-out transitions whose loss the curves show."""
    return evenly(held_out, _WATCHED)
