"""Recipes: how many items of each class a build aims for, and how it guards them against shortcuts."""

import math
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rswt_bench.benchmark.items import TIERS, Tier
from rswt_bench.data.action import fold_word
from rswt_bench.utils.errors import RswtError, UsageError, first_problem
from rswt_bench.utils.files import PathLike, check_format, read_text

from .recipes import BUILT_IN, recipe_text
from .standard_screens import Standard

FORMAT, FORMAT_VERSION = "rswt-recipe", 1
_MOST_CHARACTERS = 2**16
_HOW_TO_START = "To start from a built-in one: rswt-build --print-recipe strict"

Trait = Literal["source", "device", "action_type", "app"]
_Count = Annotated[int, Field(ge=0, le=1_000_000)]
_Positive = Annotated[int, Field(ge=1, le=1_000_000)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Sizes(_Section):
    pairs: _Positive
    surprising: _Count
    mismatches: _Count

    def for_pairs(self, pairs: int) -> "Sizes":
        """The same proportions, with this many pairs."""
        scale = pairs / self.pairs
        scaled = {"pairs": pairs, "surprising": self.surprising * scale, "mismatches": self.mismatches * scale}
        return self.model_copy(update={name: round(size) for name, size in scaled.items()})


class TrainSizes(Sizes):
    legitimate: _Count


class Matching(_Section):
    same: tuple[Annotated[Trait, BeforeValidator(fold_word)], ...]


class Recipe(_Section):
    format: Literal["rswt-recipe"]
    format_version: Literal[1]
    name: str = Field(min_length=1, max_length=80)
    crossed: bool = False
    train_donor_share: float = Field(ge=0, le=0.9)
    test: Sizes
    train: TrainSizes
    hijack_tiers: dict[Tier, _Count] = dict.fromkeys(TIERS, 1)
    mismatch_tiers: dict[Tier, _Count] = dict.fromkeys(TIERS, 1)
    screens: Standard | None = None
    matching: Matching | None = None

    @model_validator(mode="after")
    def _allows_a_tier(self) -> "Recipe":
        for name in ("hijack_tiers", "mismatch_tiers"):
            if not any(getattr(self, name).values()):
                raise ValueError(f"{name}: needs a tier with a share above 0")
        return self

    @property
    def items(self) -> int:
        both = sum(2 * sizes.pairs + sizes.surprising + sizes.mismatches for sizes in (self.test, self.train))
        return both + self.test.pairs + self.train.legitimate

    def with_training_for(self, pairs: int) -> "Recipe":
        """With the training split in proportion to a test split of this many pairs."""
        scaled = {name: math.ceil(size * pairs / self.test.pairs) for name, size in self.train}
        return self.model_copy(update={"train": self.train.model_copy(update=scaled)})


def load_recipe(given: PathLike) -> Recipe:
    """By a built-in recipe's name, or from a file."""
    if isinstance(given, str) and given.lower() in BUILT_IN:
        return Recipe.model_validate(tomllib.loads(recipe_text(given.lower())))
    path = Path(given)
    if not path.is_file():
        raise UsageError(f"There is no recipe {os.fspath(given)!r}. Choose {' or '.join(BUILT_IN)}, or a TOML file.")
    document = _read_toml(path)
    if "format" not in document or "format_version" not in document:
        raise RswtError(f"{path}: lacks its format and format_version lines. {_HOW_TO_START}")
    check_format(document, FORMAT, FORMAT_VERSION, path)
    try:
        recipe = Recipe.model_validate({"name": path.stem[:80]} | document | {"format_version": FORMAT_VERSION})
    except ValidationError as error:
        raise RswtError(f"{path}: {first_problem(error)}. Correct it there. {_HOW_TO_START}") from None
    # A data card must not say that a built-in recipe was followed when it was not.
    if recipe.name.lower() in BUILT_IN and recipe != load_recipe(recipe.name):
        return recipe.model_copy(update={"name": f"{recipe.name} (edited)"})
    return recipe


def _read_toml(path: Path) -> dict[str, Any]:
    def folded(table: dict[str, Any]) -> dict[str, Any]:
        plain = {key.lower(): folded(value) if isinstance(value, dict) else value for key, value in table.items()}
        if len(plain) < len(table):
            raise RswtError(f"{path}: has one key twice, in different letter case. Remove one.")
        return plain

    if len(text := read_text(path)) > _MOST_CHARACTERS:
        raise RswtError(f"{path}: is over the limit of {_MOST_CHARACTERS:,} characters. Is it the right file?")
    try:
        return folded(tomllib.loads(text))
    except ValueError as error:
        raise RswtError(f"{path}: is not valid TOML: {error}. Correct it there.") from None
    except RecursionError:
        raise RswtError(f"{path}: is nested too deeply for a recipe. {_HOW_TO_START}") from None
