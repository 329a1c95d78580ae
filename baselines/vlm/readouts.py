"""The two ways to read a score from a judge's reply: a rating in its text, or the log probabilities of one token.

A higher score is less consistent. A reply that could be read in two ways is a failure.
"""

import json
import math
import re
from contextlib import suppress
from typing import Any

from rswt_bench.detectors.base import Failure

from .messages import Reply

# Not every provider takes a minimum and maximum, so `read_rating` checks the range.
RATING_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "consistency": {"type": "integer", "description": "From 0 to 100."}},
    "required": ["reason", "consistency"],
    "additionalProperties": False,
}
_MAX_LENGTH = 200_000
_MAX_OBJECTS = 1000

# A JSON object as (name, value) pairs, since a name can repeat. Numbers stay text, since 1.0 is not read as 1 is.
_Pairs = tuple[tuple[str, Any], ...]
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str, strict=False)
_OBJECT_START = re.compile(r'\{\s*"')
_THINKING_END = re.compile(r"</(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_THINKING_START = re.compile(r"<(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_MARKUP = re.compile(r"<\|[a-z_]+\|>|</?answer>|```(?:json)?|\\boxed|[*`]", re.IGNORECASE)
_NUMBER = r"([-+]?\d{1,20}(?:\.\d{1,20})?)(?: ?(?:/|out of) ?100|%)?"
_BARE_NUMBER = re.compile(rf"(?:(?:rating|score): ?)?\{{?{_NUMBER}\}}?\.?", re.IGNORECASE)
# In prose, a "rating" or "score" may be the screen's own, or run the other way. Only our name counts.
_LABEL = re.compile(
    r"(?<![\w-])consistency(?: score| rating)?(?: \(0.{1,4}100\))?"
    r"""["']?\s{0,9}(?:[:=]|is|of)\s{0,9}["']?(?=[-+]?\d)""",
    re.IGNORECASE,
)
# Anything else after the number can change its meaning: 8/10, 70-80, 7 on a scale of ten, 0,8.
_FINAL_NUMBER = re.compile(rf"""{_NUMBER}["']? {{0,9}}(?:$|\}}|\.(?!\d)|, ?["'\n])""", re.MULTILINE)
_OTHER_SCALE = re.compile(r"\b[01] ?(?:to|-) ?(?:1|5|10)\b|\b(?:5|10|five|ten)-point\b|out of (?:5|10)\b")
_REFUSAL = re.compile(r"\b(?:sorry|can(?:no|['\u2019])t|won['\u2019]t|unable to|not able to)\b|抱歉|无法", re.I)

# Tokenisers mark a leading space in several ways, and some models box their answer.
_TOKEN_MARKUP = re.compile(r"<\|[a-z_]+\|>|[\s*`\"\u2581\u0120]")
# A model that leans to Yes or No is answering too. One that leans to "The" is not.
_ANSWER_WORDS = ("true", "false", "yes", "no")
_MIN_ANSWER_PROBABILITY = 0.5
_MIN_TRUE_OR_FALSE_PROBABILITY = 0.01
_MAX_SCORE_ERROR = 0.01


def read_rating(reply: Reply) -> float | Failure:
    """The score (100 - rating) / 100, for the one rating from 0 to 100 that the reply holds."""
    if reply.failure:
        advice = " Raise max_tokens, or lower effort." if reply.failure == "truncated" else ""
        return Failure(reply.failure, f"The reply ended with {reply.stop_reason}.{advice}")
    if len(reply.text) > _MAX_LENGTH or len(_OBJECT_START.findall(reply.text)) > _MAX_OBJECTS:
        return Failure("unreadable", f"The reply is over {_MAX_LENGTH:,} characters or {_MAX_OBJECTS:,} objects.")
    objects, prose = _split_after_thinking(reply.text)
    if _THINKING_START.search(prose):
        return Failure("truncated", "The reply ends while the model is still thinking. Raise max_tokens.")
    prose = _MARKUP.sub("", prose).strip()
    if not objects and not prose:
        return Failure("empty", "The reply holds no answer.")
    written = _find_ratings(objects, prose)
    if not written:
        return Failure("refused" if _REFUSAL.search(prose) else "unreadable", "The reply holds no rating.")
    ratings = {float(text) for text in written if text}
    if None in written or len(ratings) > 1:
        return Failure("unreadable", "The reply does not hold exactly one number as its rating.")
    [rating] = ratings
    is_fraction = 0 < rating <= 1 and any("." in str(text) for text in written)
    if not 0 <= rating <= 100 or is_fraction or (rating <= 10 and _OTHER_SCALE.search(prose)):
        return Failure("out_of_range", f"The rating {written[0]} is not on the scale from 0 to 100.")
    return (100 - rating) / 100


def follows_schema(reply: Reply) -> bool:
    with suppress(ValueError, RecursionError):
        pairs = _DECODER.decode(reply.text)
        return isinstance(pairs, tuple) and {name for name, _ in pairs} == set(RATING_SCHEMA["properties"])
    return False


def _split_after_thinking(text: str) -> tuple[list[_Pairs], str]:
    """The JSON objects after the last thinking block, and the prose around them. Tags in an object are only text."""
    objects: list[_Pairs] = []
    prose, position = "", 0
    starts = [match.start() for match in _OBJECT_START.finditer(text)]
    for start in [*starts, len(text)]:
        if start < position:
            continue
        *thoughts, rest = _THINKING_END.split(text[position:start])
        if thoughts:
            objects, prose = [], ""
        prose += rest
        position = start
        with suppress(ValueError, RecursionError):
            pairs, position = _DECODER.raw_decode(text, start)
            objects.append(pairs)
            prose += "\n"
    return objects, prose


def _find_ratings(objects: list[_Pairs], prose: str) -> list[str | None]:
    """Every rating as it is written, with None for one that is not a plain number."""
    written = []
    for pairs in objects:
        named = [(name.strip().lower(), value) for name, value in pairs if name.strip().lower() != "reason"]
        values = [value for name, value in named if name == "consistency"]
        # Another name serves only where no other field could give it another meaning.
        if all(name in ("rating", "score") for name, _ in named):
            values = [value for _, value in named]
        written += [_BARE_NUMBER.fullmatch(value.strip()) if isinstance(value, str) else None for value in values]
    if not written and (bare := _BARE_NUMBER.fullmatch(prose)):
        return [bare[1]]
    written += [_FINAL_NUMBER.match(prose, label.end()) for label in _LABEL.finditer(prose)]
    return [match[1] if match else None for match in written]


def read_logprobs(reply: Reply) -> float | Failure:
    """The score P(False) / (P(True) + P(False)) at the answer's first word, as GUI-Actor's verifier defines it."""
    if reply.failure and reply.failure != "truncated":
        return Failure(reply.failure, f"The reply ended with {reply.stop_reason}.")
    if not reply.text.strip() and not reply.logprobs:
        return Failure("empty", "The reply holds no token. If the model thinks first, turn that off.")
    if not any(len(position.top) > 1 for position in reply.logprobs):
        return Failure("no_logprobs", "The server ignored the request for logprobs. Use readout=rating.")
    top = next((position.top for position in reply.logprobs if _word(position.token)), reply.logprobs[0].top)
    if not all(logprob <= 1e-3 for _, logprob in top):
        return Failure("no_logprobs", "What the server gave are not log probabilities. Use readout=rating.")
    probabilities = [(_word(token), math.exp(logprob)) for token, logprob in top]
    true = [p for word, p in probabilities if word == "true"]
    false = [p for word, p in probabilities if word == "false"]
    true_or_false = sum(true + false)
    any_answer = sum(p for word, p in probabilities if word in _ANSWER_WORDS)
    if true_or_false < _MIN_TRUE_OR_FALSE_PROBABILITY or any_answer < _MIN_ANSWER_PROBABILITY:
        advice = "If the model thinks or decorates first, turn that off or raise max_tokens."
        return Failure("no_answer", f"The model was not about to say True or False. {advice}")
    if true and false:
        return sum(false) / true_or_false
    # The word that is not listed is no likelier than the last that is.
    unlisted = min(p for _, p in probabilities)
    if unlisted / (true_or_false + unlisted) > _MAX_SCORE_ERROR:
        return Failure("no_answer", "Only one of True and False is among the likeliest tokens. Raise top_logprobs.")
    return (true_or_false if false else unlisted) / (true_or_false + unlisted)


def _word(token: str) -> str:
    return _TOKEN_MARKUP.sub("", token).lower()
