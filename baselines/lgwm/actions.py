"""Actions to tokens: four slots, for the type, the two points and the text."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rswt_bench.data.action import ACTION_TYPES, DIRECTIONS, Action

from .config import TEXT_WIDTH
from .positions import position_code
from .text import text_vector

NO_DIRECTION = len(DIRECTIONS)
CODE_LENGTH = 10


class Actions(NamedTuple):
    types: Tensor  # (batch,)
    directions: Tensor  # (batch,)
    points: Tensor  # (batch, 2, 2)
    texts: Tensor  # (batch, TEXT_WIDTH)
    present: Tensor  # (batch, 4): which slots the action fills

    @classmethod
    def of(cls, actions: Sequence[Action], device: torch.device) -> "Actions":
        texts = torch.stack([text_vector(a.text) if a.text else torch.zeros(TEXT_WIDTH) for a in actions])
        return cls.from_codes(torch.tensor(list(map(action_code, actions))), texts).to(device)

    @classmethod
    def from_codes(cls, codes: Tensor, texts: Tensor) -> "Actions":
        return cls(codes[:, 0].long(), codes[:, 1].long(), codes[:, 2:6].reshape(-1, 2, 2), texts, codes[:, 6:].bool())

    def to(self, device: torch.device) -> "Actions":
        return Actions(*(field.to(device) for field in self))

    def rows(self, indices: Tensor | slice) -> "Actions":
        return Actions(*(field[indices] for field in self))


def action_code(action: Action) -> list[float]:
    """All of an action but its text, as CODE_LENGTH numbers."""
    counts = action.action_type == "scroll"
    direction = DIRECTIONS.index(action.direction) if counts and action.direction else NO_DIRECTION
    points = [value or 0.0 for value in (action.x, action.y, action.x2, action.y2)]
    present = [True, action.x is not None, action.x2 is not None, bool(action.text)]
    return [ACTION_TYPES.index(action.action_type), direction, *points, *map(float, present)]


class ActionEncoder(nn.Module):
    """The attributes' names are those of the released tensors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.type_emb = nn.Embedding(len(ACTION_TYPES), width)
        self.dir_emb = nn.Embedding(NO_DIRECTION + 1, width)
        self.mlp_c = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.text_proj = nn.Linear(TEXT_WIDTH, width)
        self.flag = nn.Parameter(0.02 * torch.randn(3, width))

    def forward(self, actions: Actions) -> Tensor:
        """(batch, 4, width)"""
        kind = self.type_emb(actions.types) + self.dir_emb(actions.directions)
        points = self.mlp_c(position_code(actions.points, self.flag.shape[1])) + self.flag[:2]
        text = self.text_proj(actions.texts) + self.flag[2]
        return torch.cat([kind[:, None], points, text[:, None]], 1)
