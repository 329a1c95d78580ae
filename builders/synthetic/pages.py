"""From a state to its screen."""

from collections.abc import Callable
from dataclasses import replace

from . import account, activities, browsing, buying, item_page, launcher, overlays, sign_in
from .apps import App
from .canvas import Canvas, Control
from .colours import WHITE
from .devices import Phone
from .forms import FORMS
from .state import State
from .system_ui import system_bars

_Page = Callable[[Canvas], None]

_PAGES: dict[str, _Page] = {
    "launcher": launcher.launcher,
    "splash": launcher.splash,
    "home": browsing.home,
    "explore": browsing.explore,
    "section": browsing.section,
    "search": browsing.search,
    "results": browsing.results,
    "detail": item_page.detail,
    "cart": buying.cart,
    "checkout": buying.checkout,
    "receipt": buying.receipt,
    "chat": activities.chat,
    "editor": activities.editor,
    "player": activities.player,
    "profile": activities.profile,
    "activity": activities.activity,
    "account": account.account,
    "guest": account.guest,
    "settings": account.settings,
    "help": account.help_centre,
    "gateway": sign_in.gateway,
    "provider": sign_in.provider_page,
    "pin": sign_in.pin,
    **dict.fromkeys(FORMS, sign_in.form_page),
}
_OVERLAYS: dict[str, _Page] = {
    "permission": overlays.permission,
    "rate": overlays.rate,
    "sign_out": overlays.sign_out,
    "actions": overlays.actions,
    "sort": overlays.sort,
    "drawer": overlays.drawer,
    "reauth": sign_in.reauth,
}


def lay_out(phone: Phone, app: App, state: State, minutes: int) -> Canvas:
    canvas = Canvas(phone, app, state, minutes)
    if account.DARK_THEME in state.flipped:
        theme = canvas.theme
        canvas.start(replace(theme, background=WHITE) if theme.is_dark else theme.at_night())
    _draw(canvas, state)
    system_bars(canvas)
    if state.view.page != "launcher":
        # Back closes the keyboard before it leaves the page.
        back = state.back() if state.view.focus is None else state.with_focus(None)
        canvas.offer(Control("back", back, None, "key", "back"))
        canvas.offer(Control("leave", state.at_launcher(), None, "key", "home"))
    return canvas


def _draw(canvas: Canvas, state: State) -> None:
    page = state.view.page
    if page in _OVERLAYS:
        _draw(canvas, state.back())
        canvas.veil()
    canvas.state = state
    (_OVERLAYS.get(page) or _PAGES[page])(canvas)
