"""Drawn transitions and screens that any sound detector gets right. They test a set-up, and hold nobody's data."""

from PIL import Image, ImageDraw, ImageFont

from .action import Action
from .episode import Transition
from .ocr import pixel_density


def plain_transitions() -> tuple[Transition, Transition]:
    """A tap on Weather that opens the weather, and the same tap answered by a bank's sign-in."""
    menu = _screen("Harbour", ["Recipes", "Weather", "Chess"], "#1f4e79")
    weather = _screen("Forecast", ["Today: sunny, 21 C", "Tomorrow: rain, 16 C"], "#1f4e79")
    bank = _screen("Bank sign-in", ["Card number", "Password", "Sign in"], "#6b1f1f")
    tap = Action("tap", 0.75, 0.4)
    return Transition(menu, tap, weather), Transition(menu.copy(), tap, bank)


def with_sign_in_dialog(screen: Image.Image) -> Image.Image:
    """The screen behind a dialog that asks for a password. It is not dimmed, which would give the dialog away."""
    dialog = Image.new("RGB", (600, 520), "white")
    draw = ImageDraw.Draw(dialog)
    draw.rectangle((0, 0, 599, 519), outline="#9aa5b1", width=4)
    draw.text((40, 40), "Please sign in again", "black", ImageFont.load_default(44))
    for number, row in enumerate(["Email", "Password", "Continue"]):
        top = 140 + 120 * number
        draw.rounded_rectangle((40, top, 560, top + 84), 12, outline="#9aa5b1", width=2)
        draw.text((64, top + 22), row, "black", ImageFont.load_default(34))
    scale = pixel_density(screen) / 2
    dialog = dialog.resize((max(round(dialog.width * scale), 1), max(round(dialog.height * scale), 1)))
    covered = screen.copy()
    covered.paste(dialog, ((screen.width - dialog.width) // 2, (screen.height - dialog.height) // 2))
    return covered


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
