"""From a screen's tokens and an action's to the next screen's. Attributes have the released tensors' names."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import ModelConfig
from .positions import patch_centres, position_code

_SCREEN, _ACTION, _QUERY = range(3)


class _Predictor(nn.Module):
    places: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, (rows, columns) = config.predictor_width, (side // config.pred_pool for side in config.grid)
        self.tf = transformer(width, config.pred_heads, config.pred_depth)
        self.src = nn.Parameter(0.02 * torch.randn(3, width))
        self.query_bias = nn.Parameter(0.02 * torch.randn(rows * columns, width))
        self.register_buffer("places", position_code(patch_centres(rows, columns), width), persistent=False)

    def _attend(self, action: Tensor, present: Tensor, others: Tensor) -> Tensor:
        """The outputs for the last tokens, one a place. The order of the tokens is of no account to attention."""
        visible = F.pad(present, (0, others.shape[1]), value=True)[:, None, None]
        tokens = torch.cat([action + self.src[_ACTION], others], 1)
        *early, last = self.tf.layers
        for layer in early:
            tokens = _last_outputs(layer, tokens, visible, tokens.shape[1])
        return _last_outputs(last, tokens, visible, len(self.places))


def _last_outputs(layer: Any, tokens: Tensor, visible: Tensor, count: int) -> Tensor:
    """A pre-norm layer's outputs for its last `count` tokens. The others are needed only as keys and values."""
    attention, width, normed = layer.self_attn, tokens.shape[-1], layer.norm1(tokens)
    weight, bias = attention.in_proj_weight, attention.in_proj_bias
    queries = F.linear(normed[:, -count:], weight[:width], bias[:width])
    keys, values = F.linear(normed, weight[width:], bias[width:]).chunk(2, -1)
    q, k, v = (part.unflatten(2, (attention.num_heads, -1)).transpose(1, 2) for part in (queries, keys, values))
    attended = F.scaled_dot_product_attention(q, k, v, attn_mask=visible).transpose(1, 2).flatten(2)
    tokens = tokens[:, -count:] + attention.out_proj(attended)
    outputs: Tensor = tokens + layer.linear2(F.gelu(layer.linear1(layer.norm2(tokens))))
    return outputs


def transformer(width: int, heads: int, depth: int) -> nn.TransformerEncoder:
    layer = partial(nn.TransformerEncoderLayer, width, heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
    stack = nn.TransformerEncoder(layer(), 1, enable_nested_tensor=False)
    # PyTorch would start every layer as a copy of the first.
    stack.layers.extend(layer() for _ in range(depth - 1))
    return stack


class QueryPredictor(_Predictor):
    """The paper's: one learned query for each patch of the next screen."""

    def forward(self, screen: Tensor, touched: Tensor, action: Tensor, present: Tensor) -> Tensor:
        queries = (self.query_bias + self.places + self.src[_QUERY]).expand_as(screen)
        outputs = self._attend(action, present, torch.cat([screen + self.places + self.src[_SCREEN], queries], 1))
        return F.layer_norm(outputs, screen.shape[-1:])


class ResidualPredictor(_Predictor):
    """Starts from "nothing changes" and learns the difference, which takes far less data than queries do."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.read = nn.Linear(config.width, config.predictor_width)
        self.read_touched = nn.Linear(config.width, config.predictor_width)
        self.write = nn.Linear(config.predictor_width, 2 * config.width)
        nn.init.zeros_(self.write.weight)
        nn.init.zeros_(self.write.bias)

    def forward(self, screen: Tensor, touched: Tensor, action: Tensor, present: Tensor) -> Tensor:
        """`touched` is the token under the action's first point. It joins that point's slot."""
        action = action + F.pad(self.read_touched(touched)[:, None], (0, 0, 1, 2))
        tokens = self.read(screen) + self.query_bias + self.places + self.src[_SCREEN]
        outputs = self._attend(action, present, tokens)
        fading, change = self.write(F.layer_norm(outputs, outputs.shape[-1:])).chunk(2, -1)
        predicted: Tensor = (1 - fading) * screen + change
        return predicted
