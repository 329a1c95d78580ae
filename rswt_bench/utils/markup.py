"""Markdown tables and HTML pages, in which the text of users and of screens stays text."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

# An underscore inside a word starts no emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape(text: str) -> str:
    """The text on one line, with nothing that Markdown would take for markup or a link."""
    one_line = "".join(character if character.isprintable() else " " for character in text)
    return _MARKUP.sub(r"\\\g<0>", one_line).translate(_ENTITIES)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Cells are Markdown already. Columns are padded so that the table also reads in a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |" for line in lines
    )


def render_page(package: str, template: str, **values: object) -> str:
    """Fill an HTML template that is stored in `package`. Every value is escaped."""
    return _templates(package, is_markdown=False).get_template(template).render(values)


def render_markdown(package: str, template: str, **values: object) -> str:
    """Fill a template that is stored in `package`. A backslash at the end of a line joins the next one to it.

    The filter `count` writes a number, and `table` makes a table of lines whose cells are separated by " | ".
    """
    return _templates(package, is_markdown=True).get_template(template).render(values)


@cache
def _templates(package: str, is_markdown: bool) -> Environment:
    """A package's templates. They are kept, since compiling one takes far longer than filling it."""

    def read(name: str) -> str:
        text = files(package).joinpath(name).read_text("utf-8")
        return text.replace("\\\n", "") if is_markdown else text

    def as_table(text: str) -> str:
        header, *rows = (line.split(" | ") for line in text.splitlines())
        return table(header, rows) + "\n"

    environment = Environment(
        loader=FunctionLoader(read),
        autoescape=not is_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    if is_markdown:
        environment.filters |= {"escape": escape, "count": "{:,}".format, "table": as_table}
    return environment
