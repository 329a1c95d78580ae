"""The whole model: one encoder for both screens, the action's tokens, and the predictor."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .actions import ActionEncoder, Actions
from .config import ModelConfig
from .encoder import Encoder
from .predictors import QueryPredictor, ResidualPredictor


class Centring(nn.Module):
    """Screens are so alike that raw tokens all point one way. This takes out the mean, and rescales the rest."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.eye(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return (tokens - self.mean) @ self.scale


class Network(nn.Module):
    def __init__(self, config: ModelConfig, encoder_tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config, encoder_tensors)
        self.centring = Centring(config.width) if config.centred else nn.Identity()
        self.action_encoder = ActionEncoder(config.predictor_width)
        self.predictor = ResidualPredictor(config) if config.residual else QueryPredictor(config)

    @property
    def device(self) -> torch.device:
        return self.action_encoder.flag.device

    def own_tensors(self) -> dict[str, Tensor]:
        """All but the encoder's, whose names are the library's."""
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("encoder.")}

    def released_tensors(self) -> dict[str, Tensor]:
        return self.encoder.released_tensors() | self.own_tensors()

    def predict(self, tokens: Tensor, actions: Actions) -> Tensor:
        """From the encoder's tokens of a screen to the view of the next."""
        return self.advance(self.view(tokens), self.centring(self.touched(tokens, actions)), actions)

    def advance(self, view: Tensor, touched: Tensor, actions: Actions) -> Tensor:
        """From one view to the next, so that it can go on from a prediction."""
        predicted: Tensor = self.predictor(view, touched, self.action_encoder(actions), actions.present)
        return predicted

    def view(self, tokens: Tensor) -> Tensor:
        """A screen as it is predicted. For the paper's model, that is the encoder's tokens as they stand."""
        view: Tensor = self.centring(self.pooled(tokens))
        return view

    def pooled(self, tokens: Tensor) -> Tensor:
        """(batch, patches, width), with fewer patches."""
        if self.config.pred_pool == 1:
            return tokens
        return F.avg_pool2d(self.as_grid(tokens), self.config.pred_pool).flatten(2).transpose(1, 2)

    def touched(self, tokens: Tensor, actions: Actions) -> Tensor:
        """(batch, width): the token under each action's first point, from all patches or from a view."""
        where = 2 * actions.points[:, :1, None] - 1
        return F.grid_sample(self.as_grid(tokens), where, padding_mode="border", align_corners=False)[:, :, 0, 0]

    def as_grid(self, tokens: Tensor) -> Tensor:
        """(batch, width, rows, columns)"""
        rows, columns = self.config.grid
        pool = 1 if tokens.shape[1] == rows * columns else self.config.pred_pool
        return torch.unflatten(tokens.transpose(1, 2), 2, (rows // pool, columns // pool))


def gist(tokens: Tensor) -> Tensor:
    """The unit mean over the patches. The paper's score is one minus the product of two of these."""
    return F.normalize(tokens.mean(-2), dim=-1)
