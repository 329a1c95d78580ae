"""A folder of weights in the release's format: `config.json` beside `model.safetensors`."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.errors import RswtError, first_problem
from rswt_bench.utils.files import digest, file_digest, read_json, reading, replacing, write_text

from .config import ModelConfig
from .dinov2_names import POSITIONS, timm_names
from .hub import download
from .network import Network

RELEASED = "released"
CONFIG, TENSORS, SEEN = "config.json", "model.safetensors", "seen.json"
_RELEASED_REPOSITORY = "jiamingzz/lgwm"
SUBFOLDER = "lgwm-online"
_REPOSITORY_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ADVICE = "Or give a copy with --set weights=FOLDER, or run --detector lgwm-mini, which needs no large model."
_PARTS = ("encoder.", "centring.", "action_encoder.", "predictor.")


class _Config(BaseModel):
    # The second marks settings that the release's own loader would ignore, and so misread.
    format: Literal["lgwm-inference-v1", "rswt-lgwm-v1"]
    observed_encoder: Literal["online"] = "online"
    model: ModelConfig


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: ModelConfig
    weights_sha256: str

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        try:
            config = _Config.model_validate(read_json(folder / CONFIG)).model
        except ValidationError as error:
            raise RswtError(f"{folder / CONFIG}: {first_problem(error)}. Give LGWM's inference weights.") from None
        with reading(folder / TENSORS):
            return cls(folder, config, file_digest(folder / TENSORS))

    @property
    def identity(self) -> str:
        return digest([self.config.model_dump(exclude_defaults=True), self.weights_sha256])

    def load(self) -> Network:
        tensors = read_tensors(self.folder / TENSORS)
        rows, columns = self.config.grid
        encoder_shapes: dict[str, torch.Size | None] = dict.fromkeys(timm_names(self.config.encoder_depth))
        encoder_shapes[POSITIONS] = torch.Size([1, 1 + rows * columns, self.config.width])
        self._check(tensors, encoder_shapes, ("encoder.",))
        network = Network(self.config, tensors)
        shapes = {name: tensor.shape for name, tensor in network.own_tensors().items()}
        self._check(tensors, shapes, _PARTS[1:])
        network.load_state_dict({name: tensors[name] for name in shapes}, strict=False)
        return network.eval()

    def _check(
        self, tensors: Mapping[str, Tensor], shapes: Mapping[str, torch.Size | None], parts: tuple[str, ...]
    ) -> None:
        for name in sorted({*shapes, *(name for name in tensors if name.startswith(parts))}):
            if name not in tensors:
                problem = f"lacks the tensor {name}"
            elif name not in shapes:
                problem = f"has the extra tensor {name}"
            elif shapes[name] not in (None, tensors[name].shape):
                problem = f"has {name} in the shape {list(tensors[name].shape)}, not {list(shapes[name] or ())}"
            else:
                continue
            raise RswtError(f"{self.folder / TENSORS}: {problem}. Give the weights that go with its {CONFIG}.")


def seen_in(folder: Path) -> TrainingRecord | None:
    return TrainingRecord.read(folder / SEEN) if (folder / SEEN).exists() else None


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        with reading(path):
            return load_file(path)
    except SafetensorError as error:
        raise RswtError(f"{path}: is damaged ({error}). Delete it, and download or fit it again.") from None


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    with replacing(path) as scratch:
        # The library's own writer would make a file that only its owner can read.
        scratch.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))


def hub_repository(given: str) -> str | None:
    """None where a path is meant."""
    path = Path(given).expanduser()
    if given == RELEASED:
        return _RELEASED_REPOSITORY
    return given if _REPOSITORY_NAME.fullmatch(given) and not path.parent.exists() else None


def find_folder(given: str, subfolder: str, tensors: str, advice: str, optional: Sequence[str] = ()) -> Path:
    """From `released`, a folder, or a hub repository laid out like the release's."""
    if repository := hub_repository(given):
        files, extras = ([f"{subfolder}/{name}" for name in names] for names in ((CONFIG, tensors), optional))
        return download(repository, files, None, advice, extras) / subfolder
    path = Path(given).expanduser()
    if not path.exists():
        raise RswtError(f"{path}: no such folder. Give one that holds {CONFIG} and {tensors}.")
    folder = path if path.is_dir() else path.parent
    return folder / subfolder if (folder / subfolder).is_dir() else folder


def find_weights(weights: str, advice: str = _ADVICE) -> Checkpoint:
    return Checkpoint.open(find_folder(weights, SUBFOLDER, TENSORS, advice, [SEEN]))


def save_checkpoint(folder: Path, network: Network, seen: TrainingRecord, training: Any) -> None:
    """The config is written last, so a folder that has one is whole."""
    write_tensors(folder / TENSORS, network.released_tensors())
    seen.write(folder / SEEN)
    model = network.config.model_dump(exclude_defaults=True)
    is_the_papers = all(ModelConfig.model_fields[name].is_required() for name in model)
    config = _Config(format="lgwm-inference-v1" if is_the_papers else "rswt-lgwm-v1", model=network.config)
    document = config.model_dump() | {"model": model, "training": training}
    write_text(folder / CONFIG, json.dumps(document, indent=2) + "\n")
