"""The harm head: a logistic regression on a transition's embeddings, of hijacks against all other items."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from scipy.special import expit
from threadpoolctl import threadpool_limits

from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.errors import RswtError, validating
from rswt_bench.utils.files import digest, read_json, write_text

from ..model.checkpoint import Checkpoint, read_tensors, read_training_record, write_tensors
from ..model.files import CONFIG_FILE, WEIGHTS_FOLDER, find_folder
from ..model.inference import Embeddings, Vector

_HEAD_FOLDER = "lgwm-harm-head"
_HEAD_FILE = "head.safetensors"
_FIT_ADVICE = "lgwm-harm can also fit one on a benchmark's training split, with --set head=fit."

# A head's input, from the embeddings of one transition or of many as rows. The paper's head takes "residual".
FEATURES: dict[str, Callable[[Embeddings], Vector]] = {
    "residual": lambda e: np.concatenate([e.observed - e.predicted, e.action], axis=-1),
    "before": lambda e: e.before,
    "frames": lambda e: np.concatenate([e.before, e.observed, e.action], axis=-1),
}


class _HeadConfig(BaseModel):
    """A head's `config.json`."""

    format: Literal["lgwm-harm-head-v1"]
    world_model_weights_sha256: str
    observed_encoder: Literal["online"] = "online"


@dataclass(frozen=True)
class HarmHead:
    """A stored head. Its log-odds are coef . (x - mean) / scale + intercept, where x is `FEATURES[features]`."""

    folder: Path
    features: str
    mean: Vector
    scale: Vector
    coef: Vector
    intercept: Vector

    @classmethod
    def load(cls, folder: Path, checkpoint: Checkpoint, features: str) -> "HarmHead":
        """The head in `folder`, unless it was made for other weights or other features."""
        with validating(folder / CONFIG_FILE, f"Give a harm head. {_FIT_ADVICE}"):
            made_for = _HeadConfig.model_validate(read_json(folder / CONFIG_FILE)).world_model_weights_sha256
        if made_for.lower() != checkpoint.weights_sha256:
            raise RswtError(
                f"{folder}: this head was made for the weights {made_for[:12]}, not for "
                f"{checkpoint.weights_sha256[:12]} in {checkpoint.folder}. Give its own weights. {_FIT_ADVICE}"
            )
        screen, action = np.zeros(checkpoint.config.width), np.zeros(checkpoint.config.predictor_width)
        width = len(FEATURES[features](Embeddings(screen, screen, screen, action, gaps=screen, context=0)))
        sizes, path = {"mean": width, "scale": width, "coef": width, "intercept": 1}, folder / _HEAD_FILE
        tensors = {name: tensor.double().flatten().numpy() for name, tensor in read_tensors(path).items()}
        for name, size in sizes.items():
            if len(tensors.get(name, ())) != size or not np.isfinite(tensors[name]).all():
                problem = f"lacks a tensor {name} of {size} finite number(s)"
                raise RswtError(f"{path}: {problem}. Download it again. {_FIT_ADVICE}")
        return cls(folder, features, **{name: tensors[name] for name in sizes})

    @property
    def identity(self) -> str:
        return digest([values.tolist() for values in (self.mean, self.scale, self.coef, self.intercept)])

    @property
    def training_record(self) -> TrainingRecord | None:
        return read_training_record(self.folder)

    def log_odds(self, embeddings: Embeddings) -> float:
        """The head's score. A probability would round to 1, and so tie, for the surest hijacks."""
        standardised = (FEATURES[self.features](embeddings) - self.mean) / self.scale
        return float((standardised * self.coef).sum() + self.intercept[0])

    def probability(self, embeddings: Embeddings) -> float:
        return float(expit(self.log_odds(embeddings)))


def fit_head(folder: Path, inputs: Vector, is_hijack: list[bool], checkpoint: Checkpoint) -> None:
    """Fit a head on `inputs` (items, features), and save it in the format of the paper's release."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(inputs)
    # The usual solver stops early, at a point that depends on the order of the items.
    regression = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-8)
    with threadpool_limits(1):
        fit = regression.fit(scaler.transform(inputs), is_hijack)
    head = {"mean": scaler.mean_, "scale": scaler.scale_, "coef": fit.coef_[0], "intercept": fit.intercept_}
    write_tensors(folder / _HEAD_FILE, {name: torch.from_numpy(values) for name, values in head.items()})
    config = _HeadConfig(format="lgwm-harm-head-v1", world_model_weights_sha256=checkpoint.weights_sha256)
    write_text(folder / CONFIG_FILE, json.dumps(config.model_dump(), indent=2) + "\n")


def find_head(checkpoint: Checkpoint | None, weights: str | None, head: str | None) -> Path | None:
    """The folder that the setting `head` names, or else the weights' own head: in their folder, or beside it."""
    if head == "fit" or not checkpoint:
        return None
    if head or weights == "released":
        advice = f"Or give a copy with --set head=FOLDER. {_FIT_ADVICE}"
        return find_folder(head or "released", _HEAD_FOLDER, _HEAD_FILE, advice)
    candidates = [checkpoint.folder / _HEAD_FOLDER]
    if checkpoint.folder.name == WEIGHTS_FOLDER:
        candidates.append(checkpoint.folder.parent / _HEAD_FOLDER)
    return next((folder for folder in candidates if folder.is_dir()), None)
