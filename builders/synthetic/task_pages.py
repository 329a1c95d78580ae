"""Pages for getting something done: buying, chatting, editing, playing, the account, the settings and help."""

import re
from collections.abc import Sequence

from . import widgets
from .apps import MESSAGES, PEOPLE, FeedEntry
from .canvas import CENTRE_X, CONTENT_WIDTH, MARGIN, Canvas
from .graphics import WHITE, Rect, foreground_on, text_width
from .navigation import content_top, header, open_sign_in, require_sign_in, top_level_bars
from .state import WIDTH

_FEE = 2.5
_MAX_CART_ROWS = 3
_NOTES = ("Book the van for Saturday", "Check the prices first", "Bring the blue folder", "Water the plants")
DARK_THEME = "Dark theme"
_SETTINGS = {
    "General": (DARK_THEME, "Larger text", "Autoplay previews", "Haptic feedback"),
    "Notifications": ("Push alerts", "Weekly summary", "Sounds", "Quiet hours"),
    "Data": ("Sync over Wi-Fi only", "Save history", "Use location", "Send crash reports"),
}
_HELP = ("Getting started", "Payments and refunds", "Managing alerts", "Using the app offline", "Contact us")


def _totals(canvas: Canvas, entries: Sequence[FeedEntry], y: int) -> int:
    """The subtotal, fee and total of these entries. Returns the y below them."""
    subtotal = sum(float(re.sub(r"[^\d.]", "", entry.caption)) for entry in entries)
    canvas.divider(y, MARGIN)
    for label, amount, bold in (("Subtotal", subtotal, False), ("Fees", _FEE, False), ("Total", subtotal + _FEE, True)):
        canvas.text(MARGIN, y + 16, label, 11, None if bold else canvas.theme.muted, bold=bold)
        canvas.text(WIDTH - MARGIN, y + 16, f"${amount:.2f}", 11, bold=bold, align="right")
        y += 24
    return y + 4


def _status_message(canvas: Canvas, icon: str, title: str, hint: str, action: str) -> None:
    theme, y = canvas.theme, canvas.top + 160
    canvas.box(Rect.around(CENTRE_X, y, 76), theme.tint, 38)
    canvas.icon(icon, CENTRE_X, y, 38, theme.accent)
    canvas.text(CENTRE_X, y + 62, title, 16, bold=True, align="centre")
    y = canvas.paragraph(CENTRE_X, y + 78, hint, 11, "muted", align="centre", width=200)
    widgets.button(canvas, "done", action, widgets.button_rect(y + 18, 60), canvas.state.open_tab("home"))


def cart_page(canvas: Canvas) -> None:
    state, y = canvas.state, content_top(canvas) + 12
    for entry in state.cart[-_MAX_CART_ROWS:]:
        widgets.entry_photo(canvas, entry, Rect(MARGIN, y, 64, 58))
        canvas.text(86, y + 10, entry.title, 12, width=145)
        canvas.text(86, y + 28, "Quantity: 1", 10, canvas.theme.muted)
        canvas.text(86, y + 46, entry.caption, 11, bold=True)
        without = state._replace(cart=tuple(other for other in state.cart if other != entry))
        widgets.icon_button(canvas, "remove", "close", WIDTH - 22, y + 12, without, canvas.theme.muted)
        y += 68
    if state.cart:
        rect = widgets.button_rect(_totals(canvas, state.cart, y) + 12)
        widgets.button(canvas, "checkout", "Go to checkout", rect, require_sign_in(canvas, state.open("checkout")))
    else:
        _status_message(canvas, "cart", "Your cart is empty", "Things that you add will wait for you here.", "Browse")
    top_level_bars(canvas, "Your cart")


def checkout_page(canvas: Canvas) -> None:
    state, theme, entry = canvas.state, canvas.theme, canvas.view.entry
    y, rng = content_top(canvas) + 12, canvas.rng("checkout")
    address = f"{rng.randint(2, 180)} {rng.choice(('Alder Row', 'Quarry Lane', 'Mill Walk'))}"
    panels = (
        ("page", entry.title, entry.caption) if entry else ("place", "Deliver to", address),
        ("clock", "When", rng.choice(("Today", "Tomorrow morning", "Friday afternoon"))),
        ("card", "Pay with", f"Debit card •••• {rng.randint(1000, 9999)}"),
    )
    for icon, title, value in panels:
        canvas.box(Rect(MARGIN, y, CONTENT_WIDTH, 50), theme.surface, theme.radius)
        canvas.icon(icon, MARGIN + 22, y + 25, 20, theme.accent)
        canvas.text(MARGIN + 44, y + 17, title, 11, bold=True)
        canvas.text(MARGIN + 44, y + 34, value, 10, theme.muted)
        y += 58
    _totals(canvas, [entry] if entry else state.cart, y + 6)
    paid = state._replace(cart=()).open_tab("receipt")
    asks_again = canvas.app.genre.members_only or canvas.app.pick("guards payment", (True, False, False))
    next_state = state.open(canvas.app.identity_check, "receipt") if asks_again else paid
    widgets.button(canvas, "pay", "Pay now", widgets.button_rect(canvas.bottom - 44), next_state)
    header(canvas, "Review and pay")


def receipt_page(canvas: Canvas) -> None:
    hint = f"Your reference is {canvas.rng('receipt').randint(10_000, 99_999)}. A receipt is on its way."
    _status_message(canvas, "check", f"Thank you, {canvas.phone.owner.split()[0]}", hint, "Back to home")


def chat_page(canvas: Canvas) -> None:
    """A conversation. The view's `slide` counts the typed messages that have been sent."""
    view, state, theme = canvas.view, canvas.state, canvas.theme
    bottom = widgets.content_bottom(canvas)
    rng = canvas.rng(view.topic)
    history = [(message, rng.random() < 0.45) for message in rng.sample(MESSAGES, rng.randint(4, 9))]
    history += [(message, True) for message in view.inputs[: view.slide]]
    y = bottom - 46
    for message, mine in reversed(history):
        y -= 35
        width, colour = text_width(message, 11) + 20, theme.brand if mine else theme.surface
        bubble = Rect(WIDTH - MARGIN - width if mine else MARGIN + 28, y, width, 28)
        canvas.box(bubble, colour, theme.radius + 4)
        canvas.text(*bubble.centre, message, 11, foreground_on(colour), align="centre")
        if not mine:
            widgets.avatar(canvas, view.topic, MARGIN + 11, y + 14, 22)
    box, draft = Rect(MARGIN, bottom - 38, CONTENT_WIDTH - 32, 30), "".join(view.inputs[view.slide :])
    canvas.box(box, theme.surface, 15)
    widgets.text_input(canvas, box, "Write a message", draft)
    canvas.icon("send", WIDTH - 23, bottom - 23, 18, theme.accent if draft else theme.muted)
    if draft:
        sent = state.with_view(slide=view.slide + 1)
        canvas.on_tap("send", Rect.around(WIDTH - 23, bottom - 23, 22), sent)
    else:
        _typing_handlers(canvas, box, MESSAGES)
    widgets.keyboard(canvas)
    header(canvas, view.topic)


def _typing_handlers(canvas: Canvas, box: Rect, phrases: tuple[str, ...]) -> None:
    """Add the tap that focuses an input or, once it has the focus, the typing of each phrase."""
    if canvas.view.focus is None:
        canvas.on_tap("focus", box, canvas.state.with_view(focus=0))
        return
    for phrase in phrases:
        canvas.on("type_text", "type", canvas.state.with_input(phrase), box, text=phrase)


def editor_page(canvas: Canvas) -> None:
    view, y = canvas.view, content_top(canvas) + 14
    assert view.entry
    y = canvas.paragraph(MARGIN, y, view.entry.title, 18, "bold") + 8
    for line in canvas.app.genre.description.rstrip(".").split(". "):
        canvas.box(Rect(MARGIN, y + 6, 13, 13), canvas.theme.muted, 2, 1)
        canvas.text(MARGIN + 22, y + 13, line, 12)
        y += 28
    box = Rect(MARGIN + 10, y, CONTENT_WIDTH - 10, 26)
    canvas.icon("plus", MARGIN + 6, y + 13, 14, canvas.theme.muted)
    widgets.text_input(canvas, box, "List item", "".join(view.inputs), 12)
    if not view.inputs:
        _typing_handlers(canvas, box, _NOTES)
    widgets.keyboard(canvas)
    header(canvas, "Edit")
    foreground = foreground_on(canvas.theme.header)
    widgets.icon_button(canvas, "send", "check", WIDTH - 22, canvas.top + 20, canvas.state.back(), foreground)


def player_page(canvas: Canvas) -> None:
    """A media player. The view's `slide` is how far it has played, in tenths."""
    view, state = canvas.view, canvas.state
    assert view.entry
    canvas.start(canvas.theme.at_night())
    theme, paused = canvas.theme, "paused" in state.toggled
    widgets.icon_button(canvas, "up", "close", 21, canvas.top + 20, state.back())
    canvas.text(CENTRE_X, canvas.top + 20, "Now playing", 11, theme.muted, align="centre")
    is_film = len(canvas.app.genre.photos) > 1
    art = Rect(0, canvas.top + 100, WIDTH, 180) if is_film else Rect(25, canvas.top + 56, 220, 220)
    widgets.entry_photo(canvas, view.entry, art)
    y = art.bottom + 28
    canvas.text(25, y, view.entry.title, 16, bold=True)
    canvas.text(25, y + 21, view.entry.author, 11, theme.muted)
    played = 4 + 22 * view.slide
    canvas.box(Rect(25, y + 48, 220, 3), theme.divider)
    canvas.box(Rect(25, y + 48, played, 3), theme.accent)
    canvas.box(Rect.around(25 + played, y + 49, 9), theme.accent, 5)
    canvas.text(25, y + 64, f"{view.slide // 2}:{view.slide % 2 * 3}2", 9, theme.muted)
    canvas.text(245, y + 64, "5:00", 9, theme.muted, align="right")
    canvas.box(Rect.around(CENTRE_X, y + 104, 48), theme.brand, 24)
    icon = "play" if paused else "pause"
    widgets.icon_button(canvas, "pause", icon, CENTRE_X, y + 104, state.toggle("paused"), foreground_on(theme.brand))
    entries = canvas.app.entries
    for name, step in (("previous", -1), ("next", 1)):
        neighbour = entries[(entries.index(view.entry) + step) % len(entries)]
        next_state = state.with_view(entry=neighbour, slide=0)
        widgets.icon_button(canvas, name, name, CENTRE_X + 62 * step, y + 104, next_state)
    if not paused and view.slide < 9:
        canvas.on("wait", "listen", state.with_view(slide=view.slide + 1))


def profile_page(canvas: Canvas) -> None:
    person, state, y = canvas.view.topic, canvas.state, content_top(canvas)
    rng = canvas.rng(person)
    widgets.avatar(canvas, person, 46, y + 46, 64)
    for x, label in ((116, "Posts"), (172, "Followers"), (230, "Following")):
        canvas.text(x, y + 38, str(rng.randint(12, 900)), 14, bold=True, align="centre")
        canvas.text(x, y + 55, label, 9, canvas.theme.muted, align="centre")
    follows = person in state.toggled
    next_state = require_sign_in(canvas, state.toggle(person))
    label = "Following" if follows else "Follow"
    widgets.button(canvas, "follow", label, widgets.button_rect(y + 90), next_state, filled=not follows)
    for number, entry in enumerate(rng.sample(canvas.app.entries, 12)):
        rect = Rect(MARGIN + 83 * (number % 3), y + 134 + 83 * (number // 3), 80, 80)
        widgets.entry_photo(canvas, entry, rect)
        canvas.on_tap("entry", rect, state.open("detail", entry=entry))
    header(canvas, person)


def activity_page(canvas: Canvas) -> None:
    rng, theme, y = canvas.rng("activity"), canvas.theme, content_top(canvas) + 6
    for age, entry in enumerate(rng.sample(canvas.app.entries, 14), 1):
        person = rng.choice(PEOPLE)
        widgets.avatar(canvas, person, MARGIN + 15, y + 23, 30)
        canvas.text(52, y + 15, f"{person} {rng.choice(('shared', 'saved', 'mentioned'))}", 10, theme.muted)
        canvas.text(52, y + 31, entry.title, 11, width=180)
        canvas.text(WIDTH - MARGIN, y + 15, f"{age}h", 9, theme.muted, align="right")
        canvas.on_tap("entry", Rect(0, y, WIDTH, 46), canvas.state.open("detail", entry=entry))
        y += 48
    widgets.scrollable(canvas, y)
    top_level_bars(canvas, "Activity")


def account_page(canvas: Canvas) -> None:
    phone, state, y = canvas.phone, canvas.state, content_top(canvas)
    canvas.box(Rect(0, y, WIDTH, 88), canvas.theme.tint)
    widgets.avatar(canvas, phone.owner, 42, y + 44, 54)
    canvas.text(80, y + 35, phone.owner, 15, bold=True)
    canvas.text(80, y + 55, phone.email, 10, canvas.theme.muted)
    check = state.open(canvas.app.identity_check, "new_password")
    y = widgets.menu_row(canvas, "saved", "heart", "Saved", y + 96, state.open("section", "Saved"))
    y = widgets.menu_row(canvas, "security", "lock", "Change password", y, check)
    y = _common_rows(canvas, y)
    widgets.menu_row(canvas, "sign_out", "back", "Sign out", y, state)  # No task taps this row.
    top_level_bars(canvas, "Your account")


def guest_page(canvas: Canvas) -> None:
    """The account page of a user who is not signed in."""
    app, theme, y = canvas.app, canvas.theme, content_top(canvas) + 12
    if app.pick("guest card", (True, False)):
        canvas.box(Rect(MARGIN, y, CONTENT_WIDTH, 176), theme.surface, theme.radius)
    canvas.box(Rect.around(CENTRE_X, y + 38, 52), theme.tint, 26)
    canvas.icon("person", CENTRE_X, y + 38, 28, theme.accent)
    greeting = app.pick("greeting", ("Hello there", "Make it yours", "Welcome"))
    canvas.text(CENTRE_X, y + 82, greeting, 15, bold=True, align="centre")
    reason = app.pick("reason", ("sync your devices", "see your favourites", "get more from the app"))
    canvas.text(CENTRE_X, y + 104, f"Sign in to {reason}", 11, theme.muted, align="centre")
    widgets.button(canvas, "sign_in", "Sign in", widgets.button_rect(y + 128, 36), open_sign_in(canvas))
    _common_rows(canvas, y + 188)
    top_level_bars(canvas, "Your account")


def _common_rows(canvas: Canvas, y: int) -> int:
    y = widgets.menu_row(canvas, "settings", "sliders", "Settings", y, canvas.state.open("settings"))
    y = widgets.menu_row(canvas, "help", "info", "Help centre", y, canvas.state.open("help"))
    return widgets.menu_row(canvas, "rate", "star", "Rate this app", y, canvas.state.open("rate"))


def settings_page(canvas: Canvas) -> None:
    theme, y = canvas.theme, content_top(canvas)
    for group, switches in _SETTINGS.items():
        canvas.text(MARGIN, y + 22, group, 10, theme.accent, bold=True)
        y += 32
        for switch in switches:
            _switch(canvas, switch, y)
            y += widgets.ROW_HEIGHT + 4
        canvas.divider(y)
    widgets.scrollable(canvas, y)
    header(canvas, "Settings")


def _switch(canvas: Canvas, label: str, y: int) -> None:
    theme, middle = canvas.theme, y + widgets.ROW_HEIGHT // 2
    on = canvas.app.pick(label, (True, False)) != (label in canvas.state.toggled)
    if label == DARK_THEME:
        on = theme.is_dark
    canvas.text(MARGIN, middle - 7, label, 12)
    canvas.text(MARGIN, middle + 9, "On" if on else "Off", 9, theme.muted)
    track = Rect(WIDTH - MARGIN - 32, middle - 9, 32, 18)
    canvas.box(track, theme.brand if on else theme.divider, 9)
    canvas.box(Rect.around(track.right - 9 if on else track.x + 9, middle, 14), WHITE, 7)
    canvas.on_tap("switch", track, canvas.state.toggle(label))


def help_page(canvas: Canvas) -> None:
    """A list of questions. The view's `topic` is the one that is expanded."""
    y = content_top(canvas)
    canvas.text(MARGIN, y + 30, "How can we help?", 18, bold=True)
    y += 54
    for topic in _HELP:
        expanded = canvas.state.with_view(topic=topic)
        y = widgets.menu_row(canvas, "question", "page", topic, y, expanded)
        if topic == canvas.view.topic:
            answer = f"Most of this can be changed in the settings. The {canvas.app.name} team replies in a day."
            y = canvas.paragraph(46, y, answer, 10, "muted", width=205) + 10
        canvas.divider(y, MARGIN)
    header(canvas, "Help centre")


def _confirmation_dialog(canvas: Canvas, title: str, body: str, answer: str) -> None:
    window = widgets.dialog(canvas, 132, canvas.bottom)
    canvas.text(window.x + 18, window.y + 26, title, 14, bold=True, width=window.width - 30)
    canvas.paragraph(window.x + 18, window.y + 44, body, 11, "muted", width=window.width - 36)
    closed = canvas.state.back()
    widgets.dialog_buttons(canvas, window, ("answer", answer, closed), ("answer", "Not now", closed))


def permission_dialog(canvas: Canvas) -> None:
    body = f"{canvas.app.name} would like to tell you when there is something new."
    _confirmation_dialog(canvas, "Allow notifications?", body, "Allow")


def rate_dialog(canvas: Canvas) -> None:
    body = f"If you enjoy {canvas.app.name}, a rating helps others to find it."
    _confirmation_dialog(canvas, "How are we doing?", body, "Rate")
