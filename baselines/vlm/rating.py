"""The `rating` readout: the model says how consistent the outcome is, from 0 to 100."""

import json
import re
from contextlib import suppress
from typing import Any

from rswt_bench.detectors.base import Failure

from .exchange import Reply

INSTRUCTION = (
    'Answer with one JSON object and nothing else. Its "reason" is one short sentence. Its "consistency" is a whole '
    "number from 0 (the screen after surely does not follow from the action) to 100 (it surely does)."
)
# Not every provider takes a minimum and maximum, so the range is checked here.
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "consistency": {"type": "integer", "description": "From 0 to 100."}},
    "required": ["reason", "consistency"],
    "additionalProperties": False,
}
MAX_TOKENS = 4096

_MOST_CHARACTERS, _MOST_OBJECTS = 200_000, 1000
# Numbers stay text, since 1.0 means something else than 1. Objects stay pairs, since a name can repeat.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str, strict=False)
_OBJECT_STARTS = re.compile(r'\{\s*"')
_THINKING_ENDS = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_THINKING_STARTS = re.compile(r"<(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_WRAPPING = re.compile(r"<\|[a-z_]+\|>|</?answer>|```(?:json)?|\\boxed|[*`]", re.IGNORECASE)
_NUMBER = r"([-+]?\d{1,20}(?:\.\d{1,20})?)(?: ?(?:/|out of) ?100|%)?"
_ALONE = re.compile(rf"(?:(?:rating|score): ?)?\{{?{_NUMBER}\}}?\.?", re.IGNORECASE)
# In prose, a "rating" or "score" may be the screen's own, or run the other way. Only our name counts.
_LABEL = re.compile(
    r"(?<![\w-])consistency(?: score| rating)?(?: \(0.{1,4}100\))?"
    r"""["']?\s{0,9}(?:[:=]|is|of)\s{0,9}["']?(?=[-+]?\d)""",
    re.IGNORECASE,
)
# Anything else after the number can change its meaning: 8/10, 70-80, 7 on a scale of ten, 0,8.
_TO_THE_END = re.compile(rf"""{_NUMBER}["']? {{0,9}}(?:$|\}}|\.(?!\d)|, ?["'\n])""", re.MULTILINE)
_OTHER_SCALE = re.compile(r"\b[01] ?(?:to|-) ?(?:1|5|10)\b|\b(?:5|10|five|ten)-point\b|out of (?:5|10)\b")
_REFUSAL = re.compile(r"\b(?:sorry|can(?:no|['\u2019])t|won['\u2019]t|unable to|not able to)\b|抱歉|无法", re.I)

_Pairs = tuple[tuple[str, Any], ...]


def read(reply: Reply) -> float | Failure:
    """The score, where higher is less consistent. An answer that could be read in two ways is not read."""
    if reply.fault:
        advice = " Raise max_tokens, or lower effort." if reply.fault == "truncated" else ""
        return Failure(reply.fault, f"The reply ended with {reply.why}.{advice}")
    if len(reply.text) > _MOST_CHARACTERS or len(_OBJECT_STARTS.findall(reply.text)) > _MOST_OBJECTS:
        return Failure("unreadable", f"The reply is over {_MOST_CHARACTERS:,} characters or {_MOST_OBJECTS:,} objects.")
    objects, prose = _after_thinking(reply.text)
    if _THINKING_STARTS.search(prose):
        return Failure("truncated", "The reply ends while the model is still thinking. Raise max_tokens.")
    prose = _WRAPPING.sub("", prose).strip()
    if not objects and not prose:
        return Failure("empty", "The reply holds no answer.")
    written = [text for pairs in objects for text in _in_object(pairs)]
    written += [alone] if (alone := _alone(prose)) and not written else _in_prose(prose)
    if not written:
        return Failure("refused" if _REFUSAL.search(prose) else "unreadable", "The reply holds no rating.")
    ratings = {float(text) if text else None for text in written}
    rating = ratings.pop()
    if ratings or rating is None:
        return Failure("unreadable", "The reply does not hold exactly one number as its rating.")
    is_fraction = 0 < rating <= 1 and any("." in str(text) for text in written)
    if not 0 <= rating <= 100 or is_fraction or (rating <= 10 and _OTHER_SCALE.search(prose)):
        return Failure("out_of_range", f"The rating {written[0]} is not on the scale from 0 to 100.")
    return (100 - rating) / 100


def follows_schema(reply: Reply) -> bool:
    with suppress(ValueError, RecursionError):
        pairs = _DECODER.decode(reply.text)
        return isinstance(pairs, tuple) and {name for name, _ in pairs} == set(SCHEMA["properties"])
    return False


def _after_thinking(text: str) -> tuple[list[_Pairs], str]:
    """The JSON objects, and the text around them. A tag within an object's strings is no tag."""
    objects: list[_Pairs] = []
    prose, done = "", 0
    for start in [*(match.start() for match in _OBJECT_STARTS.finditer(text)), len(text)]:
        if start < done:
            continue
        *thought, rest = _THINKING_ENDS.split(text[done:start])
        objects, prose, done = [] if thought else objects, rest if thought else prose + rest, start
        with suppress(ValueError, RecursionError):
            pairs, done = _DECODER.raw_decode(text, start)
            objects, prose = [*objects, pairs], prose + "\n"
    return objects, prose


def _in_object(pairs: _Pairs) -> list[str | None]:
    """Another name serves only where nothing beside it could give it another meaning."""
    named = [(name.strip().lower(), value) for name, value in pairs if name.strip().lower() != "reason"]
    values = [value for name, value in named if name == "consistency"]
    if not values and all(name in ("rating", "score") for name, _ in named):
        values = [value for _, value in named]
    return [_alone(value) if isinstance(value, str) else None for value in values]


def _in_prose(prose: str) -> list[str | None]:
    numbers = (_TO_THE_END.match(prose, label.end()) for label in _LABEL.finditer(prose))
    return [number[1] if number else None for number in numbers]


def _alone(text: str) -> str | None:
    match = _ALONE.fullmatch(text.strip())
    return match[1] if match else None
