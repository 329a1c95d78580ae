"""Screens to patch tokens, with transformers' DINOv2."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load, load_file
from torch import Tensor, nn
from transformers import Dinov2Config, Dinov2Model

from .config import PATCH, ModelConfig
from .dinov2_names import POSITIONS, to_hub_names, to_timm_names
from .hub import download, quietly

DINOV2_REVISIONS = {
    "small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
}
_FILE = "model.safetensors"


def to_pixels(screen: Image.Image, size: tuple[int, int], device: torch.device) -> Tensor:
    """(1, 3, height, width). Resized as floats and left unclamped, as the released weights were trained."""
    pixels = as_floats(torch.from_numpy(np.array(screen.convert("RGB")))[None].to(device))
    resized: Tensor = F.interpolate(pixels, size, mode="bicubic", antialias=True)
    return resized


def as_floats(frames: Tensor) -> Tensor:
    """(batch, height, width, 3) in bytes, to (batch, 3, height, width) in 0..1."""
    return frames.permute(0, 3, 1, 2).float() / 255


class Encoder(nn.Module):
    imagenet_mean: Tensor
    imagenet_deviation: Tensor

    def __init__(self, config: ModelConfig, tensors: Mapping[str, Tensor]) -> None:
        """`tensors` have the release's names."""
        super().__init__()
        for name, values in (("mean", [0.485, 0.456, 0.406]), ("deviation", [0.229, 0.224, 0.225])):
            self.register_buffer(f"imagenet_{name}", torch.tensor(values).view(3, 1, 1), persistent=False)
        shape = Dinov2Config(
            hidden_size=config.width,
            num_hidden_layers=config.encoder_depth,
            num_attention_heads=config.encoder_heads,
            image_size=list(config.encoder_hw),
            patch_size=PATCH,
            use_mask_token=False,
        )
        with quietly():
            loaded: Any = Dinov2Model.from_pretrained(
                None,
                config=shape,
                state_dict=to_hub_names(tensors, config.encoder_depth),
                dtype=torch.float32,
                output_loading_info=True,
            )
        self.vit, report = loaded
        # transformers fills what it cannot match with noise, which would give scores that only look right.
        if unmatched := sorted([*report["missing_keys"], *report["unexpected_keys"]]):
            raise RuntimeError(f"this version of transformers does not take the tensor {unmatched[0]}")

    def forward(self, pixels: Tensor, shown: Tensor | None = None) -> Tensor:
        """(batch, 3, height, width) in 0..1, to (batch, patches, width). `shown` lists the only patches to read."""
        # The library's own embedding step takes the position table to be square. Ours fits the grid already.
        embeddings, places = self.vit.embeddings, self.vit.embeddings.position_embeddings
        patches = embeddings.patch_embeddings((pixels - self.imagenet_mean) / self.imagenet_deviation) + places[:, 1:]
        if shown is not None:
            patches = patches.take_along_dim(shown[..., None], 1)
        tokens = torch.cat([(embeddings.cls_token + places[:, :1]).expand(len(pixels), -1, -1), patches], 1)
        patches = self.vit.layernorm(self.vit.encoder(tokens).last_hidden_state)[:, 1:]
        return F.layer_norm(patches, patches.shape[-1:])

    def stages(self) -> list[nn.Module]:
        """From the pixels up."""
        return [self.vit.embeddings, *self.vit.encoder.layer, self.vit.layernorm]

    def released_tensors(self) -> dict[str, Tensor]:
        # Only by saving does transformers give the hub's names, which are the same in every version.
        with TemporaryDirectory() as folder, quietly():
            self.vit.save_pretrained(folder)
            return to_timm_names(load(Path(folder, _FILE).read_bytes()), len(self.vit.encoder.layer))


def pretrained_encoder(config: ModelConfig) -> dict[str, Tensor]:
    """DINOv2 under the release's names, with its position table resized to the grid."""
    folder = download(f"facebook/dinov2-{config.size}", [_FILE], DINOV2_REVISIONS.get(config.size))
    tensors = to_timm_names(load_file(folder / _FILE), config.encoder_depth)
    of_class, of_patches = tensors[POSITIONS][:, :1], tensors[POSITIONS][:, 1:]
    side = round(of_patches.shape[1] ** 0.5)
    square = of_patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)
    resized = F.interpolate(square, config.grid, mode="bicubic", antialias=True)
    tensors[POSITIONS] = torch.cat([of_class, resized.flatten(2).transpose(1, 2)], 1)
    return tensors
