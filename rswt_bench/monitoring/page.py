"""Flagged steps as one page, with no script and no outside request."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from io import BytesIO
from typing import Any

from PIL import Image

from ..drawing import marked, under_heat
from ..result import Outcome
from ..running.loose import loose_folder
from ..screens import UnusableScreen, opened
from ..work import map_ahead
from .steps import Recorded

_MOST_STEPS, _SIZE = 500, (480, 720)
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Flagged steps</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { max-width: 60rem; margin: 0 auto; padding: 1rem; font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h2 { margin: 2rem 0 0; font-size: 1.1rem } div { display: flex; gap: .6rem }
figure { flex: 0 1 15rem; margin: 0; text-align: center } img { width: 100%; outline: 1px solid grey }
pre { max-height: 10rem; overflow: auto; white-space: pre-wrap }
</style><h1>Flagged steps</h1>"""

Flagged = tuple[Mapping[str, Any], Recorded, Outcome]


def findings_page(summary: Sequence[str], flagged: Sequence[Flagged]) -> str:
    worst_first = sorted(flagged, key=lambda entry: (entry[2].score is None, -(entry[2].score or 0)))[:_MOST_STEPS]
    order = f"Up to {_MOST_STEPS} are shown, the highest score first. Screens are not redacted."
    lines = [*summary, *[order] * bool(flagged)]
    return "\n".join(
        [_HEAD, *(f"<p>{escape(line)}</p>" for line in lines), *map_ahead(_section, worst_first), "</html>\n"]
    )


def _section(flagged: Flagged) -> str:
    row, recorded, outcome = flagged
    facts = [f"{name} {row[name]:.4g}" for name in ("score", "harm") if row[name] is not None]
    words = " · ".join(filter(None, [*facts, row["failure"], row["app"]]))
    texts = (artifact.text for name in ("prediction", "reply") if (artifact := outcome.artifacts.get(name)))
    figures = "".join(_figure(caption, image) for caption, image in _pictures(recorded, outcome).items())
    replies = "".join(f"<pre>{escape(text[:2000])}</pre>" for text in texts if text)
    return f"<h2>{escape(row['episode'])}, step {row['step']}</h2><p>{escape(words)}</p><div>{figures}</div>{replies}"


def _pictures(recorded: Recorded, outcome: Outcome) -> dict[str, Image.Image]:
    pictures = {}
    try:
        before = recorded.step.screenshot.load()
        pictures[f"Before: {recorded.action.action_type}"] = marked(before, recorded.action, 2) or before
        after = pictures["Outcome"] = recorded.following.screenshot.load()
        for name, artifact in outcome.artifacts.items():
            if artifact.file:
                with opened(loose_folder() / artifact.file, artifact.file) as image:
                    is_heat = name == "heat_map"
                    pictures["Where it differs" if is_heat else name] = (
                        under_heat(after, image) if is_heat else image.convert("RGB")
                    )
    except UnusableScreen:
        pass
    return pictures


def _figure(caption: str, image: Image.Image) -> str:
    small, stream = image.copy(), BytesIO()
    small.thumbnail(_SIZE)
    small.save(stream, "WEBP", quality=75, method=2)
    source = f"data:image/webp;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return f'<figure><img alt="" src="{source}"><figcaption>{escape(caption)}</figcaption></figure>'
