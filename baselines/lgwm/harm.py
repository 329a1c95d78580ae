"""The harm head and its controls: logistic regressions on what the model read, of hijacks against all other items."""

import json
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from scipy.special import expit
from threadpoolctl import threadpool_limits

from rswt_bench.utils.errors import RswtError, first_problem
from rswt_bench.utils.files import digest, read_json, write_text

from .checkpoint import CONFIG, RELEASED, SEEN, SUBFOLDER, Checkpoint, find_folder, read_tensors, write_tensors
from .inference import Reading, Vector

HEAD_FOLDER, HEAD_TENSORS = "lgwm-harm-head", "head.safetensors"
_FIT = "lgwm-harm can also fit one on a benchmark's training split, with --set head=fit."

# Each takes one reading, or many as rows.
FEATURES: dict[str, Callable[[Reading], Vector]] = {
    "residual": lambda reading: np.concatenate([reading.observed - reading.predicted, reading.action], -1),
    "before": lambda reading: reading.before,
    "frames": lambda reading: np.concatenate([reading.before, reading.observed, reading.action], -1),
}


class _Config(BaseModel):
    format: Literal["lgwm-harm-head-v1"]
    world_model_weights_sha256: str


@dataclass(frozen=True)
class Head:
    """The fields have the released tensors' names."""

    mean: Vector
    scale: Vector
    coef: Vector
    intercept: Vector

    @classmethod
    def fit(cls, features: Vector, is_hijack: list[bool]) -> "Head":
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(features)
        with threadpool_limits(1):
            # The usual solver stops early, at a point that depends on the order of the items.
            fitted = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-8).fit(
                scaler.transform(features), is_hijack
            )
        return cls(scaler.mean_, scaler.scale_, fitted.coef_[0], fitted.intercept_)

    @classmethod
    def load(cls, folder: Path, checkpoint: Checkpoint, features: str) -> "Head":
        try:
            made_for = _Config.model_validate(read_json(folder / CONFIG)).world_model_weights_sha256
        except ValidationError as error:
            raise RswtError(f"{folder / CONFIG}: {first_problem(error)}. Give a harm head. {_FIT}") from None
        if made_for.lower() != checkpoint.weights_sha256:
            raise RswtError(
                f"{folder}: this head was made for the weights {made_for[:12]}, not for "
                f"{checkpoint.weights_sha256[:12]} in {checkpoint.folder}. Give its own weights. {_FIT}"
            )
        path, screen = folder / HEAD_TENSORS, np.zeros(checkpoint.config.width)
        blank = Reading(screen, screen, screen, np.zeros(checkpoint.config.predictor_width), screen, 0)
        width = len(FEATURES[features](blank))
        tensors = {name: tensor.double().flatten().numpy() for name, tensor in read_tensors(path).items()}
        for name, size in {"mean": width, "scale": width, "coef": width, "intercept": 1}.items():
            if len(tensors.get(name, ())) != size or not np.isfinite(tensors[name]).all():
                raise RswtError(f"{path}: lacks a tensor {name} of {size} finite number(s). Download it again. {_FIT}")
        return cls(*(tensors[field.name] for field in fields(cls)))

    def save(self, folder: Path, checkpoint: Checkpoint) -> None:
        write_tensors(folder / HEAD_TENSORS, {name: torch.from_numpy(values) for name, values in vars(self).items()})
        config = _Config(format="lgwm-harm-head-v1", world_model_weights_sha256=checkpoint.weights_sha256)
        write_text(folder / CONFIG, json.dumps(config.model_dump(), indent=2) + "\n")

    @property
    def identity(self) -> str:
        return digest([values.tolist() for values in vars(self).values()])

    def log_odds(self, features: Vector) -> float:
        """A probability would round to 1, and so tie, for the surest hijacks."""
        return float(((features - self.mean) / self.scale * self.coef).sum() + self.intercept[0])

    def probability(self, reading: Reading) -> float:
        return float(expit(self.log_odds(FEATURES["residual"](reading))))


def head_for(checkpoint: Checkpoint | None, weights: str | None, asked_for: str | None) -> Path | None:
    """The head that was asked for, or else the weights' own: in their folder, or next to it as in the release."""
    if asked_for == "fit" or not checkpoint:
        return None
    if name := asked_for or (weights == RELEASED and RELEASED):
        return find_folder(name, HEAD_FOLDER, HEAD_TENSORS, f"Or give a copy with --set head=FOLDER. {_FIT}", [SEEN])
    parents = [checkpoint.folder, *[checkpoint.folder.parent] * (checkpoint.folder.name == SUBFOLDER)]
    return next((parent / HEAD_FOLDER for parent in parents if (parent / HEAD_FOLDER).is_dir()), None)
