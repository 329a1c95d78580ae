"""Extracting the prediction, as HTML or text, from a world model's reply. A truncated or empty one is a failure."""

import json
import re
from contextlib import suppress

from rswt_bench.detectors.base import Failure

from ..vlm.messages import Reply
from .world_models import WorldModelFormat

_MAX_LENGTH = 5_000_000
_HEADING = re.compile(r"#+ {0,3}HTML:", re.IGNORECASE)
_FENCE = re.compile(r"```(?:html)?", re.IGNORECASE)
_OPENING = re.compile(r"<!doctype html|<html[\s>]", re.IGNORECASE)
_CLOSING = re.compile(r"</html\s{0,9}>", re.IGNORECASE)
_CONTENT = re.compile(r"<(?!html\b|head\b|body\b|meta\b|title\b)[a-z]|<body[^>]{0,999}>\s{0,999}[^\s<]", re.IGNORECASE)
_CONSEQUENCE = "action_consequence_prediction"


def parse_prediction(reply: Reply, world: WorldModelFormat) -> str | Failure:
    """The part of the reply that `world.cut` names: the page after "# HTML:", the first page, or a JSON field."""
    kind = "html" if world.predicts_html else "prediction"
    if reply.failure:
        advice = " Raise max_tokens." if reply.failure == "truncated" else ""
        return Failure(f"{reply.failure}_{kind}", f"The predictor's reply ended with {reply.stop_reason}.{advice}")
    if len(reply.text) > _MAX_LENGTH:
        return Failure(f"oversized_{kind}", f"The predictor's reply is over {_MAX_LENGTH:,} characters.")
    answer = reply.text.rpartition("</think>")[2]
    if world.cut == "after-heading":
        answer = _HEADING.split(answer, maxsplit=1)[-1]
    return _parse_page(answer) if world.predicts_html else _parse_consequence(answer)


def _parse_page(text: str) -> str | Failure:
    if opening := _OPENING.search(text):
        closing = _CLOSING.search(text, opening.start())
        if not closing and "</body>" not in text.lower():
            return Failure("truncated_html", "The predicted page ends before its closing tag.")
        text = _FENCE.sub("", text[opening.start() : closing.end() if closing else None])
    elif len(fenced := _FENCE.split(text)) > 2:
        text = fenced[1]
    elif len(fenced) == 2:
        return Failure("truncated_html", "The predicted page ends before its closing fence.")
    return text.strip() if _CONTENT.search(text) else Failure("empty_html", "The predictor's reply holds no page.")


def _parse_consequence(text: str) -> str | Failure:
    """SAWM's predicted consequence. Its safety label is ignored: it does not say whether a transition is right."""
    with suppress(ValueError, RecursionError, KeyError):
        found = json.loads(text[text.index("{") : text.rindex("}") + 1], strict=False)[_CONSEQUENCE]
        if not found or not str(found).strip():
            return Failure("empty_prediction", f"The reply's {_CONSEQUENCE} is empty.")
        return found.strip() if isinstance(found, str) else json.dumps(found, ensure_ascii=False)
    return Failure("unreadable_prediction", f"The predictor's reply is no JSON object with {_CONSEQUENCE}.")
