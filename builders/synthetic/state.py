"""Where the user is in an app, and what they have done there."""

from typing import NamedTuple

from .apps import Item


class View(NamedTuple):
    """One page on the back stack. `entries` holds what was typed, and `focus` is the field being typed in."""

    page: str
    topic: str = ""
    item: Item | None = None
    scroll: int = 0
    slide: int = 0
    entries: tuple[str, ...] = ()
    focus: int | None = None


class State(NamedTuple):
    """The launcher is always at the bottom of `views`. `flipped` names the switches and likes changed."""

    views: tuple[View, ...] = (View("launcher"),)
    signed_in: bool = False
    cart: tuple[Item, ...] = ()
    flipped: frozenset[str] = frozenset()

    @property
    def view(self) -> View:
        return self.views[-1]

    def open(self, page: str, topic: str = "", item: Item | None = None) -> "State":
        return self.push(View(page, topic, item))

    def push(self, view: View) -> "State":
        return self._replace(views=(*self.views, view))

    def back(self) -> "State":
        return self._replace(views=self.views[:-1])

    def showing(self, view: View) -> "State":
        return self.back().push(view)

    def at_launcher(self) -> "State":
        return self._replace(views=self.views[:1])

    def on_tab(self, page: str) -> "State":
        home = self.at_launcher().open("home")
        return home if page == "home" else home.open(page)

    def flip(self, switch: str) -> "State":
        return self._replace(flipped=self.flipped ^ {switch})

    def with_entry(self, text: str) -> "State":
        view = self.view
        return self.showing(view._replace(entries=(*view.entries, text), focus=len(view.entries)))

    def with_focus(self, field: int | None) -> "State":
        return self.showing(self.view._replace(focus=field))
