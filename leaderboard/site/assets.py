"""The styles and scripts of the site, which the page of mistakes shares."""

import json
from importlib.resources import files

_ENTRY_POINTS = ("main.js", "mistakes.js")


def styles() -> str:
    return files(__package__).joinpath("site.css").read_text("utf-8")


def scripts(entry_point: str) -> str:
    """The scripts as one, so that a page has all of its code or none. The entry point is last, and starts it."""
    folder = files(__package__)
    names = sorted(file.name for file in folder.iterdir() if file.name.endswith(".js"))
    shared = [name for name in names if name not in _ENTRY_POINTS]
    return "\n".join(folder.joinpath(name).read_text("utf-8") for name in [*shared, entry_point])


def data_script(address: str, value: object) -> str:
    """A script that hands a value to loading.js. It may stand inside a page."""
    # The value goes in as a JSON string: an object literal would take a key named __proto__ for its prototype.
    text = json.dumps(json.dumps(value, separators=(",", ":"), allow_nan=False)).replace("<", "\\u003c")
    return f'received("{address}", JSON.parse({text}));\n'
