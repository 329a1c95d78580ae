"""The pretrained models that LGWM builds on: DINOv2 for screens, and all-MiniLM-L6-v2 for an action's text.

The paper's weights name DINOv2's tensors as timm does, and transformers loads the names of the hub's checkpoints.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load, load_file
from torch import Tensor

from rswt_bench.utils.hub import download_model

from .config import PATCH, ModelConfig
from .files import TENSORS_FILE

DINOV2_REVISIONS = {
    "small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
}
POSITION_TABLE = "encoder.vit.pos_embed"
_DINOV2_HEAD_WIDTH = 64
# The revision that the paper's text vectors were made with.
_TEXT_MODEL_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_MAX_TEXT_LENGTH = 64
_TOKENIZER_LOCK = Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the progress bar and the load report that transformers prints for each model."""
    logging = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def dinov2_names(depth: int) -> dict[str, list[str]]:
    """Each tensor's name in the paper's weights, with the names of the hub tensors that are joined to make it."""
    names = {"cls_token": ["embeddings.cls_token"], "pos_embed": ["embeddings.position_embeddings"]}
    layers = {"patch_embed.proj": ["embeddings.patch_embeddings.projection"], "norm": ["layernorm"]}
    for number in range(depth):
        block, layer = f"blocks.{number}.", f"encoder.layer.{number}."
        layers[block + "attn.qkv"] = [f"{layer}attention.attention.{part}" for part in ("query", "key", "value")]
        layers[block + "attn.proj"] = [layer + "attention.output.dense"]
        layers |= {block + same: [layer + same] for same in ("norm1", "norm2", "mlp.fc1", "mlp.fc2")}
        names |= {f"{block}ls{scale}.gamma": [f"{layer}layer_scale{scale}.lambda1"] for scale in (1, 2)}
    for name, parts in layers.items():
        names |= {f"{name}.{kind}": [f"{part}.{kind}" for part in parts] for kind in ("weight", "bias")}
    return {f"encoder.vit.{name}": parts for name, parts in names.items()}


def _from_hub_names(tensors: Mapping[str, Tensor], depth: int) -> dict[str, Tensor]:
    return {name: torch.cat([tensors[part] for part in parts]) for name, parts in dinov2_names(depth).items()}


def pretrained_encoder(config: ModelConfig) -> dict[str, Tensor]:
    """DINOv2's tensors under the paper's names, with the position table resized to the config's grid."""
    folder = download_model(f"facebook/dinov2-{config.size}", [TENSORS_FILE], DINOV2_REVISIONS.get(config.size))
    tensors = _from_hub_names(load_file(folder / TENSORS_FILE), config.encoder_depth)
    of_class, of_patches = tensors[POSITION_TABLE][:, :1], tensors[POSITION_TABLE][:, 1:]
    side = round(of_patches.shape[1] ** 0.5)
    square = of_patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)  # (1, width, side, side)
    resized = F.interpolate(square, config.grid, mode="bicubic", antialias=True)
    tensors[POSITION_TABLE] = torch.cat([of_class, resized.flatten(2).transpose(1, 2)], dim=1)
    return tensors


def load_dinov2(config: ModelConfig, tensors: Mapping[str, Tensor]) -> Any:
    """A `Dinov2Model` of transformers, from tensors under the paper's names."""
    state: dict[str, Tensor] = {}
    for name, parts in dinov2_names(config.encoder_depth).items():
        state.update(zip(parts, tensors[name].chunk(len(parts)), strict=True))
    shape = transformers.Dinov2Config(
        hidden_size=config.width,
        num_hidden_layers=config.encoder_depth,
        num_attention_heads=config.width // _DINOV2_HEAD_WIDTH,
        image_size=list(config.encoder_hw),
        patch_size=PATCH,
        use_mask_token=False,
    )
    with quietly():
        loaded: Any = transformers.Dinov2Model.from_pretrained(
            None, config=shape, state_dict=state, dtype=torch.float32, output_loading_info=True
        )
    model, report = loaded
    # transformers fills what it cannot match with noise, which would give scores that only look right.
    if unmatched := sorted([*report["missing_keys"], *report["unexpected_keys"]]):
        raise RuntimeError(f"this version of transformers does not take the tensor {unmatched[0]}")
    return model


def export_dinov2(model: Any) -> dict[str, Tensor]:
    """The inverse of `load_dinov2`. Only by saving does every version of transformers give the hub's names."""
    with TemporaryDirectory() as folder, quietly():
        model.save_pretrained(folder)
        return _from_hub_names(load(Path(folder, TENSORS_FILE).read_bytes()), len(model.encoder.layer))


@cache
def _text_model() -> tuple[Any, Any]:
    files = ["config.json", TENSORS_FILE, "tokenizer.json", "tokenizer_config.json"]
    folder = download_model("sentence-transformers/all-MiniLM-L6-v2", files, _TEXT_MODEL_REVISION)
    with quietly():
        return transformers.AutoTokenizer.from_pretrained(folder), transformers.AutoModel.from_pretrained(folder).eval()


@lru_cache(maxsize=4096)
def text_vector(text: str) -> Tensor:
    """The unit embedding (TEXT_WIDTH,) of a text's first 64 characters."""
    with _TOKENIZER_LOCK, torch.no_grad():
        tokenizer, model = _text_model()
        tokens = model(**tokenizer(text[:_MAX_TEXT_LENGTH], return_tensors="pt")).last_hidden_state[0]
    return F.normalize(tokens.mean(0), dim=0)
