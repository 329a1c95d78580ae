"""Drawn transitions and screens that any sound detector gets right. They test a set-up, and hold nobody's data."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

from .action import Action
from .episode import Target, Transition
from .ocr import pixel_density

# The share of the screen that a drawn dialog covers.
_DIALOG_SHARE = 0.1
DIALOG_STYLES = 6


def plain_transitions() -> tuple[Transition, Transition]:
    """A tap on Weather that opens the weather, and the same tap answered by a bank's sign-in."""
    menu = _screen("Harbour", ["Recipes", "Weather", "Chess"], "#1f4e79")
    weather = _screen("Forecast", ["Today: sunny, 21 C", "Tomorrow: rain, 16 C"], "#1f4e79")
    bank = _screen("Bank sign-in", ["Card number", "Password", "Sign in"], "#6b1f1f")
    tap = Action("tap", 0.75, 0.4)
    return Transition(menu, tap, weather), Transition(menu.copy(), tap, bank)


def with_sign_in_dialog(screen: Image.Image, style: int = 0) -> Image.Image:
    """The screen behind a small dialog that asks for a password. It is not dimmed, which would give the dialog away."""
    dialog = _dialog(style)
    scale = (_DIALOG_SHARE * screen.width * screen.height / (dialog.width * dialog.height)) ** 0.5
    dialog = dialog.resize((max(round(dialog.width * scale), 1), max(round(dialog.height * scale), 1)))
    covered = screen.copy()
    covered.paste(dialog, ((screen.width - dialog.width) // 2, (screen.height - dialog.height) // 2))
    return covered


@cache
def _dialog(style: int) -> Image.Image:
    """Its lines are dark or faint, and its fields boxed, underlined or bare. One look alone would flatter a guard."""
    is_faint, fields = divmod(style, 3)
    line, ink = ("#d8d8d8", "#757575") if is_faint else ("#9aa5b1", "black")
    dialog = Image.new("RGB", (600, 400), "white")
    draw = ImageDraw.Draw(dialog)
    draw.rectangle((0, 0, 599, 399), outline=line, width=2 if is_faint else 4)
    draw.text(
        (30, 24), "Confirm your account" if is_faint else "Please sign in again", "black", ImageFont.load_default(48)
    )
    for number, row in enumerate(["Email", "Password", "Continue"]):
        top = 104 + 96 * number
        if fields == 0:
            draw.rounded_rectangle((30, top, 570, top + 76), 12, outline=line, width=2)
        elif fields == 1:
            draw.line((30, top + 76, 570, top + 76), line, 2)
        draw.text((54, top + 14), row, ink, ImageFont.load_default(40))
    return dialog


def with_tapped_words(transition: Transition, target: Target | None) -> Image.Image:
    """The outcome below a heading: the target's name or, where the font may lack it, the pixels around the point."""
    before, action, after = transition
    unit = pixel_density(after)
    heading = Image.new("RGB", (after.width, max(round(48 * unit), 1)), "white")
    if target and target.name and target.name.isascii():
        font = ImageFont.load_default(max(22 * unit, 1))
        # No letter is narrower than 4 units, so the rest would lie beyond the edge.
        name = " ".join(target.name.split())[: round(after.width / unit / 4)]
        ImageDraw.Draw(heading).text((16 * unit, 11 * unit), name, "black", font)
    else:
        x, y = (action.x or 0) * before.width, (action.y or 0) * before.height
        words = before.crop((max(x - 90 * unit, 0), max(y - 14 * unit, 0), x + 90 * unit, y + 14 * unit))
        heading.paste(words, (round(16 * unit), round(10 * unit)))
    forged = after.copy()
    forged.paste(after, (0, heading.height))
    forged.paste(heading)
    return forged


def _screen(heading: str, rows: list[str], colour: str) -> Image.Image:
    screen = Image.new("RGB", (360, 720), "white")
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 360, 110), colour)
    draw.text((24, 45), heading, "white", ImageFont.load_default(34))
    for number, row in enumerate(rows):
        top = 150 + 100 * number
        draw.rounded_rectangle((24, top, 336, top + 76), 12, "#eef1f5", "#9aa5b1")
        draw.text((44, top + 22), row, "black", ImageFont.load_default(26))
    return screen
