"""Episodes that a model can learn from, and the paper's recipe at a size that trains in seconds."""

import math
import zlib

import numpy as np
from PIL import Image, ImageDraw

TINY = {
    "encoder_hw": [56, 28],
    "encoder_blocks": 1,
    "pred_depth": 1,
    "adapt_depth": 1,
    "adapt_width": 32,
    "adapt_epochs": 0.2,
    "batch_size": 8,
    "updates": 8,
    "rollout": 0.8,
    "learning_rate": 1e-3,
}


def patterned(rng, shape):
    image = Image.new("RGB", (56, 112), "white")
    for x, y in rng.integers(0, (50, 106), (12, 2)).tolist():
        getattr(ImageDraw.Draw(image), shape)((x, y, x + 14, y + 14), fill=tuple(rng.integers(0, 200, 3).tolist()))
    return image


def flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def seeded_noise(name, shape):
    noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) == 1:
        return 0.1 * noise + name.endswith(("weight", "gamma"))
    if len(shape) == 4:
        return noise / math.sqrt(math.prod(shape[1:]))
    if name.endswith(("pos_embed", "cls_token", "query_bias", "src", "flag", "_emb.weight")):
        return noise
    return noise * (3 if name.endswith("in_proj_weight") else 1) / math.sqrt(shape[-1])


def seeded_tensors(shapes, salt=""):
    return {name: seeded_noise(salt + name, shape).astype(np.float32) for name, shape in shapes.items()}
