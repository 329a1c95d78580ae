"""Line icons."""

from functools import cache

from PIL import Image, ImageDraw

_GRID = 24
_SCALE = 4

# Strokes on a 24 x 24 grid: "l" is a line through points, "f" a filled polygon, "o" a ring and "d" a dot.
_HEART = "12 21 4 13 2.5 9 4 5.5 8 4 12 7.5 16 4 20 5.5 21.5 9 20 13 12 21"
_STROKES = {
    "back": "l 20 12 4 12; l 11 5 4 12 11 19",
    "previous": "l 15 5 8 12 15 19",
    "next": "l 9 6 15 12 9 18",
    "close": "l 5 5 19 19; l 19 5 5 19",
    "menu": "l 3 6 21 6; l 3 12 21 12; l 3 18 21 18",
    "more": "d 12 5 2; d 12 12 2; d 12 19 2",
    "search": "o 10 10 7.5; l 15 15 21 21",
    "home": "l 4 21 4 10 12 3 20 10 20 21 15 21 15 14 9 14 9 21 4 21",
    "grid": "o 7 7 4.5; o 17 7 4.5; o 7 17 4.5; o 17 17 4.5",
    "person": "o 12 8 5; l 4 21 5 17 9 15 15 15 19 17 20 21 4 21",
    "cart": "l 2 4 5 4 8 16 19 16 21 7 6 7; d 9 20 2; d 18 20 2",
    "bag": "l 5 8 19 8 20 21 4 21 5 8; l 9 11 9 5 12 3 15 5 15 11",
    "heart": f"l {_HEART}",
    "full_heart": f"f {_HEART}",
    "star": "f 12 2 15 9 22 9.5 16.5 14.5 18.5 22 12 18 5.5 22 7.5 14.5 2 9.5 9 9",
    "chat": "l 3 4 21 4 21 17 8 17 3 21 3 4",
    "mail": "l 3 5 21 5 21 19 3 19 3 5 12 13 21 5",
    "send": "f 3 3 22 12 3 21 5 13 13 12 5 11",
    "share": "d 18 5 3; d 6 12 3; d 18 19 3; l 18 5 6 12 18 19",
    "bell": "l 4 18 6 15 6 9 8 5 12 3.5 16 5 18 9 18 15 20 18 4 18; d 12 21 2",
    "sliders": "l 3 7 21 7; l 3 17 21 17; d 9 7 3.5; d 16 17 3.5",
    "lock": "l 5 10 19 10 19 21 5 21 5 10; l 8 10 8 6 10 3 14 3 16 6 16 10; d 12 15.5 2",
    "eye": "l 2 12 7 7 12 5.5 17 7 22 12 17 17 12 18.5 7 17 2 12; d 12 12 3",
    "plus": "l 12 4 12 20; l 4 12 20 12",
    "check": "l 4 13 9 18 20 6",
    "play": "f 7 4 20 12 7 20",
    "pause": "f 6 4 10 4 10 20 6 20; f 14 4 18 4 18 20 14 20",
    "note": "l 9 18 9 5 19 3 19 16; d 6.5 18 3.5; d 16.5 16 3.5",
    "page": "l 5 3 19 3 19 21 5 21 5 3; l 9 8 15 8; l 9 12 15 12; l 9 16 12 16",
    "card": "l 2 5 22 5 22 19 2 19 2 5; l 2 10 22 10; l 6 15 10 15",
    "place": "l 12 22 6 13 5 9 7 4.5 12 2.5 17 4.5 19 9 18 13 12 22; d 12 9 2.5",
    "clock": "o 12 12 10; l 12 7 12 12 16 14",
    "info": "o 12 12 10; l 12 11 12 17; d 12 7.5 1.4",
    "camera": "l 2 7 7 7 9 4 15 4 17 7 22 7 22 20 2 20 2 7; o 12 13 4.5",
    "cup": "l 4 7 17 7 16 17 13 20 8 20 5 17 4 7; l 17 9 21 9 21 13 17 15",
    "bolt": "f 14 2 5 14 11 14 10 22 19 10 13 10",
    "leaf": "f 4 20 5 11 11 5 21 3 19 13 13 19",
    "erase": "l 8 5 22 5 22 19 8 19 2 12 8 5; l 12 9 17 15; l 17 9 12 15",
    "shift": "l 12 4 20 13 15 13 15 19 9 19 9 13 4 13 12 4",
    "wifi": "f 12 21 0 7 6 4 12 3 18 4 24 7",
    "signal": "f 2 21 21 21 21 2",
    "bars": "l 3 20 3 17; l 9 20 9 13; l 15 20 15 9; l 21 20 21 4",
    "triangle": "f 19 4 5 12 19 20",
    "disc": "d 12 12 8",
    "ring": "o 12 12 9",
    "square": "f 5 5 19 5 19 19 5 19",
}


@cache
def icon_mask(name: str, size: int) -> Image.Image:
    mask = Image.new("L", (size * _SCALE, size * _SCALE))
    pen, unit = ImageDraw.Draw(mask), size * _SCALE / _GRID
    for stroke in _STROKES[name].split(";"):
        kind, *words = stroke.split()
        numbers = [float(word) * unit for word in words]
        if kind == "l":
            pen.line(numbers, 255, round(2 * unit), "curve")
        elif kind == "f":
            pen.polygon(numbers, 255)
        else:
            pen.circle(numbers[:2], numbers[2], 255 if kind == "d" else None, 255, round(2 * unit))
    return mask.reduce(_SCALE)
