"""The LGWM network: a screen encoder, an action encoder, and a predictor of the next screen's tokens.

In shapes, B is the batch, P the patches of a screen, and D the encoder's width. A *latent* is a screen as the predictor
reads and writes it: (B, T, D), pooled to T tokens and centred. In the paper's model it is the encoder's tokens as they
stand. Attributes that hold weights are named as the paper's tensors are, so they cannot be renamed.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rswt_bench.data.action import ACTION_TYPES, DIRECTIONS, Action

from .config import TEXT_WIDTH, ModelConfig
from .pretrained import export_dinov2, load_dinov2, text_vector

NO_DIRECTION = len(DIRECTIONS)
ACTION_CODE_LENGTH = 10
# The rows of the predictor's `src`, an embedding of where a token came from.
_SCREEN, _ACTION, _QUERY = range(3)


def position_code(points: Tensor, width: int) -> Tensor:
    """The sinusoidal code (..., width) of points (..., 2) as x, y in 0..1: blocks of sin x, cos x, sin y, cos y."""
    frequencies = 10_000 ** -(torch.arange(width // 4, device=points.device) / (width // 4))
    x, y = points[..., :1] * frequencies, points[..., 1:] * frequencies
    return torch.cat([x.sin(), x.cos(), y.sin(), y.cos()], dim=-1)


def patch_centres(rows: int, columns: int) -> Tensor:
    """The centres (rows * columns, 2) of a grid's patches as x, y in 0..1, row by row."""
    y, x = torch.meshgrid((torch.arange(rows) + 0.5) / rows, (torch.arange(columns) + 0.5) / columns, indexing="ij")
    return torch.stack([x, y], dim=-1).flatten(0, 1)


def as_floats(frames: Tensor) -> Tensor:
    """Pixels (B, 3, height, width) in 0..1, from frames (B, height, width, 3) in bytes."""
    return frames.permute(0, 3, 1, 2).float() / 255


def unit_mean(tokens: Tensor) -> Tensor:
    """The mean token (B, D), scaled to length 1. The paper's score is one minus the dot product of two of these."""
    return F.normalize(tokens.mean(-2), dim=-1)


def action_code(action: Action) -> list[float]:
    """All of an action but its text, as 10 numbers: type, direction, two points, and which slots it fills."""
    is_scroll = action.action_type == "scroll"
    direction = DIRECTIONS.index(action.direction) if is_scroll and action.direction else NO_DIRECTION
    points = [value or 0.0 for value in (action.x, action.y, action.x2, action.y2)]
    present = [True, action.x is not None, action.x2 is not None, bool(action.text)]
    return [ACTION_TYPES.index(action.action_type), direction, *points, *map(float, present)]


class ActionBatch(NamedTuple):
    """Actions as tensors. An action has four slots: its type, its first point, its second point and its text."""

    types: Tensor  # (B,)
    directions: Tensor  # (B,)
    points: Tensor  # (B, 2, 2)
    texts: Tensor  # (B, TEXT_WIDTH)
    present: Tensor  # (B, 4): which slots the action fills

    @classmethod
    def of(cls, action: Action, device: torch.device) -> "ActionBatch":
        text = text_vector(action.text) if action.text else torch.zeros(TEXT_WIDTH)
        return cls.from_codes(torch.tensor([action_code(action)]), text[None]).to(device)

    @classmethod
    def from_codes(cls, codes: Tensor, texts: Tensor) -> "ActionBatch":
        return cls(codes[:, 0].long(), codes[:, 1].long(), codes[:, 2:6].reshape(-1, 2, 2), texts, codes[:, 6:].bool())

    def to(self, device: torch.device) -> "ActionBatch":
        return ActionBatch(*(field.to(device) for field in self))

    def rows(self, indices: Tensor | slice) -> "ActionBatch":
        return ActionBatch(*(field[indices] for field in self))


class ActionEncoder(nn.Module):
    """Actions to tokens (B, 4, width), one for each slot."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.type_emb = nn.Embedding(len(ACTION_TYPES), width)
        self.dir_emb = nn.Embedding(NO_DIRECTION + 1, width)
        self.mlp_c = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.text_proj = nn.Linear(TEXT_WIDTH, width)
        self.flag = nn.Parameter(0.02 * torch.randn(3, width))  # marks the first point, the second point and the text

    def forward(self, actions: ActionBatch) -> Tensor:
        kind = self.type_emb(actions.types) + self.dir_emb(actions.directions)  # (B, width)
        points = self.mlp_c(position_code(actions.points, self.flag.shape[1])) + self.flag[:2]  # (B, 2, width)
        text = self.text_proj(actions.texts) + self.flag[2]  # (B, width)
        return torch.cat([kind[:, None], points, text[:, None]], dim=1)


class ScreenEncoder(nn.Module):
    """DINOv2, from pixels (B, 3, height, width) in 0..1 to patch tokens (B, P, D)."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, config: ModelConfig, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        # ImageNet's statistics, which DINOv2 was trained with.
        self.register_buffer("pixel_mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)
        self.vit = load_dinov2(config, tensors)

    def forward(self, pixels: Tensor, visible: Tensor | None = None) -> Tensor:
        """With `visible`, indices (B, V), only those patches are read, and the output is (B, V, D)."""
        # The library's own embedding step takes the position table to be square. Ours fits the grid already.
        embeddings, positions = self.vit.embeddings, self.vit.embeddings.position_embeddings
        patches = embeddings.patch_embeddings((pixels - self.pixel_mean) / self.pixel_std) + positions[:, 1:]
        if visible is not None:
            patches = patches.take_along_dim(visible[..., None], dim=1)
        tokens = torch.cat([(embeddings.cls_token + positions[:, :1]).expand(len(pixels), -1, -1), patches], dim=1)
        patches = self.vit.layernorm(self.vit.encoder(tokens).last_hidden_state)[:, 1:]  # without the class token
        return F.layer_norm(patches, patches.shape[-1:])

    def stages(self) -> list[nn.Module]:
        """The encoder's parts, from the pixels up."""
        return [self.vit.embeddings, *self.vit.encoder.layer, self.vit.layernorm]


def transformer(width: int, heads: int, depth: int) -> nn.TransformerEncoder:
    """A pre-norm transformer with GELU, a feed-forward width of 4 * width, no dropout and no final norm."""
    layer = partial(nn.TransformerEncoderLayer, dropout=0.0, activation="gelu", batch_first=True, norm_first=True)
    stack = nn.TransformerEncoder(layer(width, heads, 4 * width), num_layers=1, enable_nested_tensor=False)
    # PyTorch would start every layer as a copy of the first.
    stack.layers.extend(layer(width, heads, 4 * width) for _ in range(depth - 1))
    return stack


def _layer_outputs(layer: Any, tokens: Tensor, mask: Tensor, count: int) -> Tensor:
    """A pre-norm layer's outputs for its last `count` tokens. The others are needed only as keys and values."""
    attention, width, normed = layer.self_attn, tokens.shape[-1], layer.norm1(tokens)
    weight, bias = attention.in_proj_weight, attention.in_proj_bias
    queries = F.linear(normed[:, -count:], weight[:width], bias[:width])  # (B, count, width)
    keys, values = F.linear(normed, weight[width:], bias[width:]).chunk(2, dim=-1)  # (B, all tokens, width) each
    q, k, v = (part.unflatten(2, (attention.num_heads, -1)).transpose(1, 2) for part in (queries, keys, values))
    attended = F.scaled_dot_product_attention(q, k, v, attn_mask=mask).transpose(1, 2).flatten(2)
    tokens = tokens[:, -count:] + attention.out_proj(attended)
    outputs: Tensor = tokens + layer.linear2(F.gelu(layer.linear1(layer.norm2(tokens))))
    return outputs


class QueryPredictor(nn.Module):
    """The paper's predictor: a transformer over the action, the screen, and one learned query for each patch."""

    positions: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.predictor_width
        rows, columns = (side // config.pred_pool for side in config.grid)
        self.tf = transformer(width, config.pred_heads, config.pred_depth)
        self.src = nn.Parameter(0.02 * torch.randn(3, width))
        self.query_bias = nn.Parameter(0.02 * torch.randn(rows * columns, width))
        self.register_buffer("positions", position_code(patch_centres(rows, columns), width), persistent=False)

    def forward(self, latent: Tensor, touched: Tensor, action: Tensor, present: Tensor) -> Tensor:
        """The next latent (B, T, D). `touched` is for `ResidualPredictor` only."""
        queries = (self.query_bias + self.positions + self.src[_QUERY]).expand_as(latent)
        tokens = torch.cat([latent + self.positions + self.src[_SCREEN], queries], dim=1)  # (B, 2 * T, D)
        return self._attend(action, present, tokens)

    def _attend(self, action: Tensor, present: Tensor, others: Tensor) -> Tensor:
        """The normalised outputs for the last T of `others`. An action's empty slots are masked."""
        mask = F.pad(present, (0, others.shape[1]), value=True)[:, None, None]  # (B, 1, 1, all tokens)
        # The paper puts the action after the screen. The order of the tokens makes no difference to attention.
        tokens = torch.cat([action + self.src[_ACTION], others], dim=1)
        *early, last = self.tf.layers
        for layer in early:
            tokens = _layer_outputs(layer, tokens, mask, count=tokens.shape[1])
        outputs = _layer_outputs(last, tokens, mask, count=len(self.positions))
        return F.layer_norm(outputs, outputs.shape[-1:])


class ResidualPredictor(QueryPredictor):
    """The mini model's predictor. It starts from "nothing changes" and learns the difference, from far less data."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.read = nn.Linear(config.width, config.predictor_width)
        self.read_touched = nn.Linear(config.width, config.predictor_width)
        self.write = nn.Linear(config.predictor_width, 2 * config.width)
        nn.init.zeros_(self.write.weight)
        nn.init.zeros_(self.write.bias)

    def forward(self, latent: Tensor, touched: Tensor, action: Tensor, present: Tensor) -> Tensor:
        """The next latent. `touched` (B, D) is the token under the action's first point, and joins that slot."""
        action = action + F.pad(self.read_touched(touched)[:, None], (0, 0, 1, 2))
        queries = self.read(latent) + self.query_bias + self.positions + self.src[_SCREEN]
        forget, change = self.write(self._attend(action, present, queries)).chunk(2, dim=-1)  # (B, T, D) each
        predicted: Tensor = (1 - forget) * latent + change
        return predicted


class Centring(nn.Module):
    """A fixed map that removes the mean token and rescales the rest, since raw tokens of screens all point one way."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.eye(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return (tokens - self.mean) @ self.scale

    def fit(self, before: Tensor, after: Tensor) -> None:
        """Whiten by the changes (N, T, D) of real transitions, so that what an app keeps between steps counts more."""
        changes = (after - before).mean(1).double()  # (N, D)
        variances, directions = torch.linalg.eigh(changes.T @ changes / len(changes))
        # The floor keeps rare directions from blowing up. It rises where N < D, since the covariance is then noise.
        floor = (0.1 + (len(variances) / len(changes)) ** 2) * variances.mean() + 1e-9
        mean = (before.mean((0, 1)) + after.mean((0, 1))) / 2
        scale = (directions / (variances.clamp(min=0) + floor).sqrt()).float()
        self.mean.copy_(mean)
        self.scale.copy_(scale / ((before - mean) @ scale).std().clamp(min=1e-9))


class Network(nn.Module):
    """The whole model. One encoder serves both screens. It starts from `encoder_tensors`, and the rest from noise."""

    def __init__(self, config: ModelConfig, encoder_tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.config = config
        self.encoder = ScreenEncoder(config, encoder_tensors)
        self.centring = Centring(config.width) if config.centred else nn.Identity()
        self.action_encoder = ActionEncoder(config.predictor_width)
        self.predictor = ResidualPredictor(config) if config.residual else QueryPredictor(config)

    @property
    def device(self) -> torch.device:
        return self.action_encoder.flag.device

    def predict(self, tokens: Tensor, actions: ActionBatch) -> Tensor:
        """The next screen's latent, from the encoder's tokens (B, P, D) of the current screen."""
        return self.advance(self.latent(tokens), self.centring(self.touched(tokens, actions)), actions)

    def advance(self, latent: Tensor, touched: Tensor, actions: ActionBatch) -> Tensor:
        """The next latent, from the current one. A rollout calls it on its own prediction."""
        predicted: Tensor = self.predictor(latent, touched, self.action_encoder(actions), actions.present)
        return predicted

    def latent(self, tokens: Tensor) -> Tensor:
        latent: Tensor = self.centring(self.pooled(tokens))
        return latent

    def pooled(self, tokens: Tensor) -> Tensor:
        """(B, P, D) to (B, T, D): the mean of each square of `pred_pool` patches a side."""
        if self.config.pred_pool == 1:
            return tokens
        return F.avg_pool2d(self.as_grid(tokens), self.config.pred_pool).flatten(2).transpose(1, 2)

    def touched(self, tokens: Tensor, actions: ActionBatch) -> Tensor:
        """The token (B, D) under each action's first point, interpolated from patch tokens or from a latent."""
        points = 2 * actions.points[:, :1, None] - 1  # (B, 1, 1, 2) in -1..1
        return F.grid_sample(self.as_grid(tokens), points, padding_mode="border", align_corners=False)[:, :, 0, 0]

    def as_grid(self, tokens: Tensor) -> Tensor:
        """Patch tokens or a latent as (B, D, rows, columns)."""
        rows, columns = self.config.grid
        pool = 1 if tokens.shape[1] == rows * columns else self.config.pred_pool
        return torch.unflatten(tokens.transpose(1, 2), 2, (rows // pool, columns // pool))

    def non_encoder_tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("encoder.")}

    def exported_tensors(self) -> dict[str, Tensor]:
        """Every tensor, under its name in the paper's weights."""
        return export_dinov2(self.encoder.vit) | self.non_encoder_tensors()
