"""Stored weights, in the format of the paper's release: a folder with `config.json` and `model.safetensors`."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import fspath
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel
from torch import Tensor

from rswt_bench.data.action import DIRECTIONS
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.sources.gestures import finger_for_scroll
from rswt_bench.sources.splits import DATA_SETS
from rswt_bench.utils.errors import RswtError, validating
from rswt_bench.utils.files import PathLike, digest, file_digest, read_json, reading
from rswt_bench.utils.hub import HubAddress, download_model

from ..common.dinov2 import POSITION_TABLE, dinov2_names
from ..common.pytorch import read_tensors, write_tensors
from ..common.weights import CONFIG_FILE, RECORD_FILE, TENSORS_FILE, finish_weights, read_training_record
from .config import ModelConfig
from .network import NO_DIRECTION, Network

WEIGHTS_FOLDER = "lgwm-online"
_RELEASED_REPOSITORY = "jiamingzz/lgwm"
# The authors' corpus draws on both sides of these data sets' splits, under the names that our readers give them.
_RELEASE_DATA_SETS = (*DATA_SETS, "mobileworld_aitw", "androidcontrol", "amex", "miniwob")
# Their weights know a scroll by the way that the content is scrolled, and an `Action` by the way that the finger moves.
_DIRECTION_TABLE = "action_encoder.dir_emb.weight"
_OPPOSITE_DIRECTIONS = [*(DIRECTIONS.index(finger_for_scroll(way)) for way in DIRECTIONS), NO_DIRECTION]
_ADVICE = "Or give a copy with --set weights=FOLDER, or run --detector lgwm-mini, which needs no large model."


class _WeightsConfig(BaseModel):
    """A `config.json`. The format rswt-lgwm-v1 marks fields that the paper's loader would ignore, and so misread."""

    format: Literal["lgwm-inference-v1", "rswt-lgwm-v1"]
    observed_encoder: Literal["online"] = "online"
    model: ModelConfig
    training: Any = None  # only `rswt train` writes it


@dataclass(frozen=True)
class Checkpoint:
    """A folder of weights. Opening it reads the config and hashes the tensors, and `load` builds the network.

    Weights are `from_release` unless this toolkit trained them. They are then taken for those of the paper's authors.
    """

    folder: Path
    config: ModelConfig
    weights_sha256: str
    from_release: bool = False

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        with validating(folder / CONFIG_FILE, "Give LGWM's inference weights."):
            config = _WeightsConfig.model_validate(read_json(folder / CONFIG_FILE))
        from_release = config.format == "lgwm-inference-v1" and "training" not in config.model_fields_set
        with reading(folder / TENSORS_FILE):
            return cls(folder, config.model, file_digest(folder / TENSORS_FILE), from_release)

    @property
    def identity(self) -> str:
        return digest([self.config.model_dump(exclude_defaults=True), self.weights_sha256])

    @property
    def training_record(self) -> TrainingRecord | None:
        record = read_training_record(self.folder)
        if not record and self.from_release:
            return TrainingRecord(complete=False, data_sets=set(_RELEASE_DATA_SETS))
        return record

    def load(self) -> Network:
        tensors = read_tensors(self.folder / TENSORS_FILE)
        rows, columns = self.config.vit.grid
        encoder_shapes: dict[str, torch.Size | None] = dict.fromkeys(dinov2_names(self.config.vit.depth))
        encoder_shapes[POSITION_TABLE] = torch.Size([1, 1 + rows * columns, self.config.vit.width])
        self._check(tensors, encoder_shapes, prefixes=("encoder.",))
        network = Network(self.config, tensors)
        shapes = {name: tensor.shape for name, tensor in network.non_encoder_tensors().items()}
        self._check(tensors, shapes, prefixes=("centring.", "action_encoder.", "predictor."))
        if self.from_release:
            tensors[_DIRECTION_TABLE] = tensors[_DIRECTION_TABLE][_OPPOSITE_DIRECTIONS]
        network.load_state_dict({name: tensors[name] for name in shapes}, strict=False)
        return network.eval()

    def _check(
        self, tensors: Mapping[str, Tensor], shapes: Mapping[str, torch.Size | None], prefixes: tuple[str, ...]
    ) -> None:
        """Refuse tensors under `prefixes` that are missing, extra or of another shape. None stands for any shape."""
        for name in sorted({*shapes, *(name for name in tensors if name.startswith(prefixes))}):
            if name not in tensors:
                problem = f"lacks the tensor {name}"
            elif name not in shapes:
                problem = f"has the extra tensor {name}"
            elif (shape := shapes[name]) is not None and shape != tensors[name].shape:
                problem = f"has {name} in the shape {list(tensors[name].shape)}, not {list(shape)}"
            else:
                continue
            raise RswtError(f"{self.folder / TENSORS_FILE}: {problem}. Give the weights that go with its config.json.")


def save_checkpoint(folder: Path, network: Network, record: TrainingRecord, training: Any) -> None:
    """Write weights, with `training` as facts about their run."""
    write_tensors(folder / TENSORS_FILE, network.encoder.exported_tensors() | network.non_encoder_tensors())
    model = network.config.model_dump(exclude_defaults=True)
    has_paper_fields_only = all(ModelConfig.model_fields[name].is_required() for name in model)
    config_format = "lgwm-inference-v1" if has_paper_fields_only else "rswt-lgwm-v1"
    document = {"format": config_format, "observed_encoder": "online", "model": model, "training": training}
    finish_weights(folder, record, document)


def find_weights(weights: PathLike, advice: str = _ADVICE) -> Checkpoint:
    return Checkpoint.open(find_folder(weights, WEIGHTS_FOLDER, TENSORS_FILE, advice))


def find_folder(name: PathLike, subfolder: str, tensors_file: str, advice: str) -> Path:
    """The folder of weights or of a head, given as `released`, a path, or a hub repository with that `subfolder`."""
    given, path = fspath(name), Path(name).expanduser()
    is_repository = HubAddress.parse(given) == HubAddress(given) and not path.parent.exists()
    if given == "released" or is_repository:
        repository = _RELEASED_REPOSITORY if given == "released" else given
        files = [f"{subfolder}/{CONFIG_FILE}", f"{subfolder}/{tensors_file}"]
        return download_model(repository, files, None, advice, optional=[f"{subfolder}/{RECORD_FILE}"]) / subfolder
    if not path.exists():
        raise RswtError(f"{path}: no such folder. Give one that holds {CONFIG_FILE} and {tensors_file}.")
    folder = path if path.is_dir() else path.parent
    return folder / subfolder if (folder / subfolder).is_dir() else folder
