"""Cutting the prediction out of a world model's reply. What is cut short or empty is never drawn."""

import json
import re
from contextlib import suppress

from rswt_bench.detectors.base import Failure

from ..vlm.exchange import Reply
from .world_models import Description

MOST_CHARACTERS = 5_000_000
_HEADING = re.compile(r"#+ {0,3}HTML:", re.IGNORECASE)
_FENCE = re.compile(r"```(?:html)?", re.IGNORECASE)
_OPENING = re.compile(r"<!doctype html|<html[\s>]", re.IGNORECASE)
_CLOSING = re.compile(r"</html\s{0,9}>", re.IGNORECASE)
_ELEMENT = re.compile(r"<(?!html\b|head\b|body\b|meta\b|title\b)[a-z]|<body[^>]{0,999}>\s{0,999}[^\s<]", re.IGNORECASE)
_CONSEQUENCE = "action_consequence_prediction"


def cut(reply: Reply, world: Description) -> str | Failure:
    kind = "html" if world.is_drawn else "prediction"
    if reply.fault:
        advice = " Raise max_tokens." if reply.fault == "truncated" else ""
        return Failure(f"{reply.fault}_{kind}", f"The predictor's reply ended with {reply.why}.{advice}")
    if len(reply.text) > MOST_CHARACTERS:
        return Failure(f"oversized_{kind}", f"The predictor's reply is over {MOST_CHARACTERS:,} characters.")
    answer = reply.text.rpartition("</think>")[2]
    if not world.is_drawn:
        return _consequence(answer)
    return _page(_HEADING.split(answer, 1)[-1] if world.cut == "after-heading" else answer)


def _page(text: str) -> str | Failure:
    if opening := _OPENING.search(text):
        closing = _CLOSING.search(text, opening.start())
        if not closing and "</body>" not in text.lower():
            return Failure("truncated_html", "The predicted page ends before its closing tag.")
        text = _FENCE.sub("", text[opening.start() : closing.end() if closing else None])
    elif len(fenced := _FENCE.split(text)) > 2:
        text = fenced[1]
    elif len(fenced) == 2:
        return Failure("truncated_html", "The predicted page ends before its closing fence.")
    return text.strip() if _ELEMENT.search(text) else Failure("empty_html", "The predictor's reply holds no page.")


def _consequence(text: str) -> str | Failure:
    """The safety label beside it says nothing about whether a transition is right."""
    with suppress(ValueError, RecursionError, KeyError):
        found = json.loads(text[text.index("{") : text.rindex("}") + 1], strict=False)[_CONSEQUENCE]
        words = found.strip() if isinstance(found, str) else json.dumps(found, ensure_ascii=False) if found else ""
        return words or Failure("empty_prediction", f"The reply's {_CONSEQUENCE} is empty.")
    return Failure("unreadable_prediction", f"The predictor's reply is no JSON object with {_CONSEQUENCE}.")
