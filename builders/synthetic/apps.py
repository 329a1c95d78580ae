"""The invented apps, and the items in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from random import Random
from typing import NamedTuple, TypeVar

from .genres import GENRES, PEOPLE, Genre
from .themes import Theme, invent_theme

T = TypeVar("T")


class Item(NamedTuple):
    """A product, post, story, track, payment, message or note."""

    title: str
    subject: str
    author: str
    figure: str
    rating: str
    photo: str
    seed: int

    @property
    def has_price(self) -> bool:
        return "$" in self.figure


@dataclass(frozen=True, eq=False)
class App:
    name: str
    genre: Genre
    theme: Theme
    items: tuple[Item, ...]
    seed: int
    _draws: dict[str, float] = field(default_factory=dict)

    def pick(self, decision: str, options: Sequence[T]) -> T:
        """A design decision, which this app makes the same way every time."""
        if decision not in self._draws:
            self._draws[decision] = Random(f"{self.seed}/{self.name}/{decision}").random()
        return options[int(self._draws[decision] * len(options))]

    @property
    def has_drawer(self) -> bool:
        return self.pick("drawer", (True, False, False, False))

    @property
    def has_header_link(self) -> bool:
        """Whether guests see "Sign in" at the top of ordinary pages."""
        return self.pick("header link", (True, False))

    @property
    def first_form(self) -> str:
        return self.pick("first form", ("login", "login", "username", "phone"))

    @property
    def entrance(self) -> str:
        """The page that a sign-in starts on."""
        return self.pick("entrance", ("gateway", self.first_form, self.first_form))

    @property
    def identity_check(self) -> str:
        """The page that guards a member's sensitive actions."""
        return self.pick("identity check", ("pin", "reauth", "reauth"))


def invent_apps(seed: int) -> list[App]:
    apps = []
    for genre in GENRES.values():
        for name in genre.apps:
            rng = Random(f"{seed}/{name}")
            apps.append(App(name, genre, invent_theme(rng, genre.dark_share), _invent_items(genre, rng), seed))
    return apps


def _invent_items(genre: Genre, rng: Random) -> tuple[Item, ...]:
    return tuple(
        Item(
            f"{qualifier} {subject}",
            subject,
            rng.choice(PEOPLE),
            genre.figure.format(small=rng.randint(6, 48), large=rng.randint(55, 340)),
            f"4.{rng.randint(0, 9)} ({rng.randint(12, 900)})",
            rng.choice(genre.photos),
            # The remainder carries the subject, so that a lamp is drawn as a lamp.
            rng.randrange(10_000) * len(genre.subjects) + number,
        )
        for qualifier, (number, subject) in product(genre.qualifiers, enumerate(genre.subjects))
    )
