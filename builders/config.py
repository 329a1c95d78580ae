"""What a build is asked for: its settings, and what the stages before the selection need to know of its recipe."""

import math
import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from rswt_bench.data.action import Action
from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import PathLike


class RecipeTable(BaseModel):
    """A table of a recipe's TOML file."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class ScreenNormalization(RecipeTable):
    """One size for all screens, and black masks over the system bars, given as shares of the height."""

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
        screen.paste((0, 0, 0), (0, 0, self.width, top))
        screen.paste((0, 0, 0), (0, bottom, self.width, self.height))
        return screen

    def hides(self, action: Action) -> bool:
        """Whether the finger lands or lifts in a mask."""
        top, bottom = self._visible_rows
        rows = (y * self.height for y in (action.y, action.y2) if y is not None)
        return any(row < top or (bottom < self.height and row >= bottom) for row in rows)


class RecipeBase(RecipeTable):
    """What loading and labeling read of a recipe. `selection.recipe.Recipe` adds how it selects."""

    format: Literal["rswt-recipe"]
    format_version: Literal[1]
    name: str = Field(min_length=1, max_length=80)
    screens: ScreenNormalization | None = None

    needs_donors: ClassVar[bool] = False
    has_validation: ClassVar[bool] = False  # if not, a source's validation episodes stay out of every split

    @property
    @abstractmethod
    def test_size(self) -> int:
        """The number of pairs, quartets or other units in a full test split."""

    @property
    @abstractmethod
    def items(self) -> int:
        """About how many items it makes of transitions of their own. This sets how much of a large corpus is loaded."""

    def donors_to_find(self, pairs: int) -> tuple[int, int]:
        """The numbers of donors to search for: for a test split of this many pairs, and for training."""
        return 0, 0


@dataclass(frozen=True, kw_only=True)
class BuildConfig:
    """The validated settings of one build. Each field but the last is the argument of `build` that has its name."""

    sources: tuple[PathLike, ...]
    contexts: tuple[PathLike, ...]
    recipe: RecipeBase
    crossed: bool
    pairs: int | None
    seed: int
    split_by: Literal["episode", "app"] | None
    split: tuple[str, ...]
    train: bool
    ocr: bool | None
    workers: int | None
    typed_text: bool
    licence: str | None
    scales_training: bool = False  # whether the training split is in proportion to `pairs`

    def __post_init__(self) -> None:
        if self.licence is not None and not re.fullmatch(r"[\w.+-]{1,64}", self.licence):
            raise UsageError("Give the licence by its id on the Hugging Face hub, such as cc-by-4.0.")
        if self.split_by not in ("episode", "app", None):
            raise UsageError(f"split_by is {self.split_by!r}. Choose episode or app.")
        if any(number is not None and number < 1 for number in (self.pairs, self.workers)):
            raise UsageError("The numbers of pairs and of workers must be 1 or more.")

    @property
    def wanted_pairs(self) -> int:
        return self.pairs or self.recipe.test_size

    @property
    def wanted_items(self) -> float:
        return self.recipe.items * max(1, self.wanted_pairs / self.recipe.test_size)

    def training_size(self, size: int) -> int:
        """What this build makes of a size that the recipe gives for the training split."""
        return math.ceil(size * self.wanted_pairs / self.recipe.test_size) if self.scales_training else size
