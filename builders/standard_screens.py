"""Screens brought to one size, with the system bars masked, so that neither can give a splice away."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Screenshot

_BLACK = (0, 0, 0)


class Standard(BaseModel):
    """The masks are shares of the height."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    width: int = Field(ge=32, le=4096)
    height: int = Field(ge=32, le=4096)
    mask_top: float = Field(default=0, ge=0, le=0.25)
    mask_bottom: float = Field(default=0, ge=0, le=0.25)

    @property
    def _visible_rows(self) -> tuple[int, int]:
        return round(self.height * self.mask_top), self.height - round(self.height * self.mask_bottom)

    def applied_to(self, image: Image.Image) -> Image.Image:
        screen = image.resize((self.width, self.height), Image.Resampling.BICUBIC)
        top, bottom = self._visible_rows
        screen.paste(_BLACK, (0, 0, self.width, top))
        screen.paste(_BLACK, (0, bottom, self.width, self.height))
        return screen

    def hides(self, action: Action) -> bool:
        """Whether the finger lands or lifts in a mask."""
        top, bottom = self._visible_rows
        rows = (y * self.height for y in (action.y, action.y2) if y is not None)
        return any(row < top or (bottom < self.height and row >= bottom) for row in rows)


@dataclass(frozen=True)
class StandardScreen:
    recorded: Screenshot
    standard: Standard

    def __str__(self) -> str:
        return str(self.recorded)

    @property
    def path(self) -> Path:
        """The file by which a stale scan is told."""
        return self.recorded.path  # type: ignore[attr-defined,no-any-return]

    def load(self) -> Image.Image:
        return self.standard.applied_to(self.recorded.load())
