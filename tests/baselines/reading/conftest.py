"""A drawn shop whose menu leads to pages with matching titles, and a recording of it."""

import pytest
from PIL import Image, ImageDraw, ImageFont
from support import Corpus

from rswt_bench import Action

MENU = ["Sign in", "View order", "Shipping rates", "Gift ideas"]
PAGES = {
    "Sign in": ["Welcome back", "Email", "Password", "Forgot password?"],
    "View order": ["Your order", "Two blue mugs", "Arrives on Monday"],
    "Shipping rates": ["Delivery costs", "Letters go free", "Parcels by weight"],
    "Gift ideas": ["Gift ideas", "Socks for winter", "A pot of honey"],
}


def drawn(lines, top=80, colour="white"):
    screen = Image.new("RGB", (360, 720), colour)
    for row, line in enumerate(lines):
        ImageDraw.Draw(screen).text((30, top + 80 * row), line, "black", ImageFont.load_default(26))
    return screen


class Shop:
    menu = drawn(MENU)
    drawn = staticmethod(drawn)

    def __init__(self):
        self.pages = {
            name: drawn(lines, colour=(255 - 25 * row, 235, 200)) for row, (name, lines) in enumerate(PAGES.items())
        }
        self.taps = {name: Action("tap", 0.2, (95 + 80 * row) / 720) for row, name in enumerate(MENU)}


@pytest.fixture(scope="session")
def shop():
    return Shop()


@pytest.fixture(scope="session")
def shop_episodes(shop, tmp_path_factory):
    corpus = Corpus(tmp_path_factory.mktemp("shop") / "episodes")
    for name in MENU:
        start = corpus.step("\n".join(MENU), shop.taps[name].to_dict(), shop.menu, app="shop")
        corpus.add(start, corpus.step("\n".join(PAGES[name]), None, shop.pages[name], app="shop"))
    return corpus.write()
