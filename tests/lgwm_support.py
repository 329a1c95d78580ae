"""Screens that a model can learn from, seeded weights, and the paper's recipe at a size that trains in seconds."""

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


def paper_shapes(blocks, layers, patches):
    """The name and shape of each tensor in the paper's format, for DINOv2-S."""
    width = 384
    shapes = {
        "encoder.vit.cls_token": [1, 1, width],
        "encoder.vit.pos_embed": [1, 1 + patches, width],
        "action_encoder.flag": [3, width],
        "action_encoder.type_emb.weight": [11, width],
        "action_encoder.dir_emb.weight": [5, width],
        "predictor.query_bias": [patches, width],
        "predictor.src": [3, width],
    }
    norm, square, triple, up, down = [width], [width, width], [3 * width, width], [4 * width, width], [width, 4 * width]
    with_bias = {"encoder.vit.patch_embed.proj.": [width, 3, 14, 14], "encoder.vit.norm.": norm}
    with_bias |= {f"action_encoder.{name}.": square for name in ("mlp_c.0", "mlp_c.2", "text_proj")}
    for number in range(blocks):
        parts = {"norm1": norm, "norm2": norm, "attn.qkv": triple, "attn.proj": square, "mlp.fc1": up, "mlp.fc2": down}
        with_bias |= {f"encoder.vit.blocks.{number}.{name}.": shape for name, shape in parts.items()}
        shapes |= {f"encoder.vit.blocks.{number}.{name}.gamma": norm for name in ("ls1", "ls2")}
    for number in range(layers):
        parts = {"norm1.": norm, "norm2.": norm, "linear1.": up, "linear2.": down}
        parts |= {"self_attn.in_proj_": triple, "self_attn.out_proj.": square}
        with_bias |= {f"predictor.tf.layers.{number}.{name}": shape for name, shape in parts.items()}
    for prefix, shape in with_bias.items():
        shapes |= {prefix + "weight": shape, prefix + "bias": shape[:1]}
    return shapes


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
