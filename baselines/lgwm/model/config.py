"""A model's shape, as its `config.json` gives it. This module does not import PyTorch."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

PATCH = 14  # pixels a side
TEXT_WIDTH = 384

EncoderName = Literal[
    "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m", "vit_large_patch14_dinov2.lvd142m"
]
Precision = Literal["auto", "float32", "bfloat16"]
_WIDTH_AND_DEPTH = {"small": (384, 12), "base": (768, 12), "large": (1024, 24)}
_Side = Annotated[int, Field(gt=0, le=2048, multiple_of=PATCH)]
_Count = Annotated[int, Field(gt=0, le=64)]


class ModelConfig(BaseModel):
    """The shape of a network. The paper's weights have the first four fields, and the defaults of the others."""

    model_config = ConfigDict(frozen=True)

    encoder: EncoderName
    encoder_hw: tuple[_Side, _Side]
    pred_depth: _Count
    pred_heads: _Count

    encoder_blocks: _Count | None = None  # keep only the encoder's first blocks
    pred_width: Annotated[int, Field(gt=0, le=4096, multiple_of=4)] | None = None
    pred_pool: _Count = 1  # the predictor sees the mean of each square of this many patches a side
    residual: bool = False  # predict the change from the current screen, and not from queries
    centred: bool = False  # compare screens as differences from the mean training screen

    @model_validator(mode="after")
    def _check_shapes(self) -> "ModelConfig":
        if self.predictor_width % self.pred_heads:
            raise ValueError(f"pred_heads must divide the predictor's width, {self.predictor_width}")
        if any(side % self.pred_pool for side in self.grid):
            raise ValueError(f"pred_pool must divide the grid of patches, {self.grid}")
        if self.encoder_depth > (full_depth := _WIDTH_AND_DEPTH[self.size][1]):
            raise ValueError(f"encoder_blocks must be at most {full_depth}")
        if not self.residual and (self.pred_width or self.pred_pool > 1):
            raise ValueError("pred_width and pred_pool are for a residual predictor")
        return self

    @property
    def size(self) -> str:
        return self.encoder.split("_")[1]

    @property
    def width(self) -> int:
        return _WIDTH_AND_DEPTH[self.size][0]

    @property
    def encoder_depth(self) -> int:
        return self.encoder_blocks or _WIDTH_AND_DEPTH[self.size][1]

    @property
    def predictor_width(self) -> int:
        return self.pred_width or self.width

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        return self.encoder_hw[0] // PATCH, self.encoder_hw[1] // PATCH
