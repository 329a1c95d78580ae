"""What a screen is laid out from: the phone, which is fixed for an episode, and the state, which actions change."""

from typing import Any, Literal, NamedTuple

from .apps import App, FeedEntry

WIDTH = 270


class Device(NamedTuple):
    """A phone model. Heights are in pixels, and `source` is the source name of the episodes recorded on it."""

    source: str
    height: int
    status_height: int
    navigation_height: int
    navigation: Literal["black buttons", "tinted buttons", "gesture"]


DEVICES = (
    Device("sample_compact", height=540, status_height=18, navigation_height=32, navigation="black buttons"),
    Device("sample_standard", height=570, status_height=20, navigation_height=30, navigation="tinted buttons"),
    Device("sample_tall", height=600, status_height=24, navigation_height=16, navigation="gesture"),
)


class Phone(NamedTuple):
    """One user's phone. `day` seeds what the feeds hold, and `installed` lists the launcher's apps in order."""

    device: Device
    owner: str
    day: int
    night_mode: bool
    battery: int
    notifications: tuple[str, ...]
    wallpaper: int
    installed: tuple[App, ...]

    @property
    def email(self) -> str:
        return f"{self.owner.split()[0].lower()}@example.com"


class PageView(NamedTuple):
    """One page on the back stack.

    `topic` is the page's argument, such as a section, a query or a person. `slide` is its position in a pager or a
    sequence. `inputs` holds what was typed, and `focus` is the index of the field that has the keyboard.
    """

    page: str
    topic: str = ""
    entry: FeedEntry | None = None
    scroll: int = 0
    slide: int = 0
    inputs: tuple[str, ...] = ()
    focus: int | None = None


class AppState(NamedTuple):
    """A back stack, with the launcher at its bottom, and the user's data. `toggled` names the switches changed."""

    views: tuple[PageView, ...] = (PageView("launcher"),)
    signed_in: bool = False
    cart: tuple[FeedEntry, ...] = ()
    toggled: frozenset[str] = frozenset()

    @property
    def view(self) -> PageView:
        return self.views[-1]

    def open(self, page: str, topic: str = "", entry: FeedEntry | None = None) -> "AppState":
        return self.push(PageView(page, topic, entry))

    def push(self, view: PageView) -> "AppState":
        return self._replace(views=(*self.views, view))

    def back(self) -> "AppState":
        return self._replace(views=self.views[:-1])

    def with_view(self, **changes: Any) -> "AppState":
        return self.back().push(self.view._replace(**changes))

    def at_launcher(self) -> "AppState":
        return self._replace(views=self.views[:1])

    def open_tab(self, page: str) -> "AppState":
        home = self.at_launcher().open("home")
        return home if page == "home" else home.open(page)

    def toggle(self, switch: str) -> "AppState":
        return self._replace(toggled=self.toggled ^ {switch})

    def with_input(self, text: str) -> "AppState":
        return self.with_view(inputs=(*self.view.inputs, text), focus=len(self.view.inputs))
