"""Pages for doing something with an item or a person: chat, player, editor, profile and activity."""

from .canvas import INNER, MARGIN, MIDDLE, Canvas, Control
from .colours import ink_on
from .devices import WIDTH
from .drawing import Rect
from .genres import PEOPLE, REMARKS
from .lettering import text_width
from .navigation import content_top, for_members, header, root_frame
from .system_ui import KEYBOARD_HEIGHT, keyboard
from .widgets import avatar, button, icon_button, item_photo, scrolls, text_entry, wide

_JOTTINGS = (
    "Book the van for Saturday",
    "Check the prices first",
    "Bring the blue folder",
    "Water the plants",
)


def chat(canvas: Canvas) -> None:
    """`slide` counts the typed messages that have been sent."""
    view, state, theme = canvas.view, canvas.state, canvas.theme
    floor = canvas.bottom - (0 if view.focus is None else KEYBOARD_HEIGHT)
    rng = canvas.rng(view.topic)
    history = [(remark, rng.random() < 0.45) for remark in rng.sample(REMARKS, rng.randint(4, 9))]
    y = floor - 46
    for remark, mine in reversed([*history, *((sent, True) for sent in view.entries[: view.slide])]):
        y -= 35
        width, colour = text_width(remark, 11) + 20, theme.brand if mine else theme.surface
        bubble = Rect(WIDTH - MARGIN - width if mine else MARGIN + 28, y, width, 28)
        canvas.box(bubble, colour, theme.radius + 4)
        canvas.text(*bubble.centre, remark, 11, ink_on(colour), align="centre")
        if not mine:
            avatar(canvas, view.topic, MARGIN + 11, y + 14, 22)
    box, draft = Rect(MARGIN, floor - 38, INNER - 32, 30), "".join(view.entries[view.slide :])
    canvas.box(box, theme.surface, 15)
    text_entry(canvas, box, "Write a message", draft)
    canvas.icon("send", WIDTH - 23, floor - 23, 18, theme.accent if draft else theme.faint)
    if draft:
        sent = state.showing(view._replace(slide=view.slide + 1))
        canvas.tap("send", Rect.around(WIDTH - 23, floor - 23, 22), sent)
    else:
        _typing(canvas, box, REMARKS)
    if view.focus is not None:
        keyboard(canvas)
    header(canvas, view.topic)


def _typing(canvas: Canvas, box: Rect, phrases: tuple[str, ...]) -> None:
    if canvas.view.focus is None:
        canvas.tap("focus", box, canvas.state.with_focus(0))
        return
    for phrase in phrases:
        canvas.offer(Control("type", canvas.state.with_entry(phrase), box, "type_text", phrase))


def editor(canvas: Canvas) -> None:
    view, y = canvas.view, content_top(canvas) + 14
    assert view.item
    y = canvas.paragraph(MARGIN, y, view.item.title, 18, "bold") + 8
    for line in canvas.app.genre.prose.rstrip(".").split(". "):
        canvas.box(Rect(MARGIN, y + 6, 13, 13), canvas.theme.faint, 2, 1)
        canvas.text(MARGIN + 22, y + 13, line, 12)
        y += 28
    box = Rect(MARGIN + 10, y, INNER - 10, 26)
    canvas.icon("plus", MARGIN + 6, y + 13, 14, canvas.theme.faint)
    text_entry(canvas, box, "List item", "".join(view.entries), 12)
    if not view.entries:
        _typing(canvas, box, _JOTTINGS)
    if view.focus is not None:
        keyboard(canvas)
    header(canvas, "Edit")
    icon_button(canvas, "send", "check", WIDTH - 22, canvas.top + 20, canvas.state.back(), ink_on(canvas.theme.header))


def player(canvas: Canvas) -> None:
    """`slide` is how far it has played, in tenths."""
    view, state = canvas.view, canvas.state
    assert view.item
    canvas.start(canvas.theme.at_night())
    theme, paused = canvas.theme, "paused" in state.flipped
    icon_button(canvas, "up", "close", 21, canvas.top + 20, state.back())
    canvas.text(MIDDLE, canvas.top + 20, "Now playing", 11, theme.faint, align="centre")
    is_film = len(canvas.app.genre.photos) > 1
    art = Rect(0, canvas.top + 100, WIDTH, 180) if is_film else Rect(25, canvas.top + 56, 220, 220)
    item_photo(canvas, view.item, art)
    y = art.bottom + 28
    canvas.text(25, y, view.item.title, 16, bold=True)
    canvas.text(25, y + 21, view.item.author, 11, theme.faint)
    played = 4 + 22 * view.slide
    canvas.box(Rect(25, y + 48, 220, 3), theme.line)
    canvas.box(Rect(25, y + 48, played, 3), theme.accent)
    canvas.box(Rect.around(25 + played, y + 49, 9), theme.accent, 5)
    canvas.text(25, y + 64, f"{view.slide // 2}:{view.slide % 2 * 3}2", 9, theme.faint)
    canvas.text(245, y + 64, "5:00", 9, theme.faint, align="right")
    canvas.box(Rect.around(MIDDLE, y + 104, 48), theme.brand, 24)
    icon_button(
        canvas,
        "pause",
        "play" if paused else "pause",
        MIDDLE,
        y + 104,
        state.flip("paused"),
        ink_on(theme.brand),
    )
    items = canvas.app.items
    for name, step in (("previous", -1), ("next", 1)):
        neighbour = items[(items.index(view.item) + step) % len(items)]
        icon_button(
            canvas,
            name,
            name,
            MIDDLE + 62 * step,
            y + 104,
            state.showing(view._replace(item=neighbour, slide=0)),
        )
    if not paused and view.slide < 9:
        canvas.offer(Control("listen", state.showing(view._replace(slide=view.slide + 1)), None, "wait"))


def profile(canvas: Canvas) -> None:
    person, state, y = canvas.view.topic, canvas.state, content_top(canvas)
    rng = canvas.rng(person)
    avatar(canvas, person, 46, y + 46, 64)
    for x, label in ((116, "Posts"), (172, "Followers"), (230, "Following")):
        canvas.text(x, y + 38, str(rng.randint(12, 900)), 14, bold=True, align="centre")
        canvas.text(x, y + 55, label, 9, canvas.theme.faint, align="centre")
    follows = person in state.flipped
    outcome = for_members(canvas, state.flip(person))
    button(canvas, "follow", "Following" if follows else "Follow", wide(y + 90), outcome, filled=not follows)
    for number, item in enumerate(rng.sample(canvas.app.items, 12)):
        rect = Rect(MARGIN + 83 * (number % 3), y + 134 + 83 * (number // 3), 80, 80)
        item_photo(canvas, item, rect)
        canvas.tap("item", rect, state.open("detail", item=item))
    header(canvas, person)


def activity(canvas: Canvas) -> None:
    rng, theme, y = canvas.rng("activity"), canvas.theme, content_top(canvas) + 6
    for age, item in enumerate(rng.sample(canvas.app.items, 14), 1):
        person = rng.choice(PEOPLE)
        avatar(canvas, person, MARGIN + 15, y + 23, 30)
        canvas.text(52, y + 15, f"{person} {rng.choice(('shared', 'saved', 'mentioned'))}", 10, theme.faint)
        canvas.text(52, y + 31, item.title, 11, width=180)
        canvas.text(WIDTH - MARGIN, y + 15, f"{age}h", 9, theme.faint, align="right")
        canvas.tap("item", Rect(0, y, WIDTH, 46), canvas.state.open("detail", item=item))
        y += 48
    scrolls(canvas, y)
    root_frame(canvas, "Activity")
