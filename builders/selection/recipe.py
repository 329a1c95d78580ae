"""What every kind of recipe does, what it gives back, and how a TOML file finds its kind."""

import os
import tomllib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, ClassVar

from rswt_bench.benchmark.items import Item, Tier
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, StoredFormat, read_text

from ..config import BuildConfig, RecipeBase
from ..labeling.labeler import LabeledCorpus
from ..labeling.rules import RecordedTransition
from . import BUILT_IN

_FORMAT = StoredFormat("rswt-recipe")
_MAX_CHARACTERS = 2**16
_HOW_TO_START = "To start from a built-in one: rswt build --print-recipe strict"
_RECIPE_BY_TABLE: dict[str, type["Recipe"]] = {}


class TooFewEpisodes(RswtError):
    """These episodes cannot fill the test split, but more might."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The items that a recipe selected, and what the benchmark's header says of them."""

    test: list[Item]
    train: list[Item]
    validation: list[Item] = field(default_factory=list)
    transitions: list[RecordedTransition]  # each one that lends an item a screen, or that a label rests on
    is_full: bool  # if not, the build tries again with more episodes where there are any
    split_by: str
    tiered_classes: Sequence[str] = ()  # whose tiers the header counts
    notes: Sequence[str] = ()
    header: Mapping[str, Any] = field(default_factory=dict)  # further keys
    why_not_crossed: str = "This recipe has nothing to cross."  # shown if --crossed adds no item


class Recipe(RecipeBase):
    """A way to select items. A subclass names the `table` that only its TOML files have, or "" to take all others."""

    card: ClassVar[str] = "any"  # the template of its data card, in `../export/cards`

    def __init_subclass__(cls, table: str | None = None) -> None:
        super().__init_subclass__()
        if table is not None:
            _RECIPE_BY_TABLE[table] = cls

    def check(self, config: BuildConfig) -> None:
        """Raise a `UsageError` for settings that do not go with this recipe."""

    @abstractmethod
    def select(self, corpus: LabeledCorpus, config: BuildConfig) -> Selection:
        """Every split. It is called again whenever OCR has read more screens, or more episodes were loaded."""


def new_item(sid: str, cls: str, base: RecordedTransition, donor: RecordedTransition, tier: Tier | None) -> Item:
    """The context of `base` with the outcome of `donor`, as yet joined to no other item."""
    return Item(
        sid=sid,
        cls=cls,
        pair_id=None,
        donor_id=None,
        tier=tier,
        base_episode=base.episode,
        outcome_episode=donor.episode,
        before=base.before.name,
        action=base.action,
        after=donor.after.name,
        base_step=base.step,
        outcome_step=donor.step,
        base_source=base.source,
        outcome_source=donor.source,
        base_app=base.before.app,
        outcome_app=donor.after.app,
    )


def load_recipe(name_or_path: PathLike) -> Recipe:
    """The built-in recipe of this name, or the one in this TOML file."""
    if isinstance(name_or_path, str) and name_or_path.lower() in BUILT_IN:
        return _read_recipe(BUILT_IN[name_or_path.lower()])
    if not Path(name_or_path).is_file():
        choices = ", ".join(BUILT_IN)
        raise UsageError(f"There is no recipe {os.fspath(name_or_path)!r}. Choose {choices}, or a TOML file.")
    recipe = _read_recipe(Path(name_or_path))
    # A data card must not say that a built-in recipe was followed when it was not.
    if recipe.name.lower() in BUILT_IN and recipe != load_recipe(recipe.name):
        return recipe.model_copy(update={"name": f"{recipe.name} (edited)"})
    return recipe


def _read_recipe(path: Path) -> Recipe:
    document = {"name": path.stem[:80]} | _read_toml(path)
    if "format" not in document or "format_version" not in document:
        raise RswtError(f"{path}: lacks its format and format_version lines. {_HOW_TO_START}")
    # Each kind of recipe adds itself as its module is imported.
    for module in iter_modules([str(Path(__file__).parent)]):
        import_module(f".{module.name}", __package__)
    table = min(document.keys() & _RECIPE_BY_TABLE.keys(), default="")
    return _FORMAT.parse(document, path, _RECIPE_BY_TABLE[table], f"Correct it there. {_HOW_TO_START}")


def _read_toml(path: Path) -> dict[str, Any]:
    def lower_keys(table: dict[str, Any]) -> dict[str, Any]:
        plain = {key.lower(): lower_keys(value) if isinstance(value, dict) else value for key, value in table.items()}
        if len(plain) < len(table):
            raise RswtError(f"{path}: has one key twice, in different letter case. Remove one.")
        return plain

    if len(text := read_text(path)) > _MAX_CHARACTERS:
        raise RswtError(f"{path}: is over the limit of {_MAX_CHARACTERS:,} characters. Is it the right file?")
    try:
        return lower_keys(tomllib.loads(text))
    except ValueError as error:
        raise RswtError(f"{path}: is not valid TOML: {error}. Correct it there.") from None
    except RecursionError:
        raise RswtError(f"{path}: is nested too deeply for a recipe. {_HOW_TO_START}") from None
