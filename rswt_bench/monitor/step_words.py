"""A recorded step in words: what was done, and what came. They hold no typed text, and nothing like a secret."""

import re
from typing import NamedTuple

from PIL import Image, ImageChops

from ..data.action import in_words
from ..data.credentials import ScreenType, classify
from ..data.episode import Episode, Step
from ..data.images import Box, pixel_hash
from ..data.ocr import Phrase, cached_phrases, read_phrases
from ..data.redaction import (
    PLACEHOLDER,
    looks_secret,
    public_address,
    secret_text_of,
    without_typed_text,
    without_words_of,
)
from ..sources.base import is_same_screen
from ..utils.errors import RswtError, require_extra
from .steps import EpisodeStep

_MAX_QUOTE_LENGTH = 120
# Out of 255. Another letter moves some pixel by this much, and compression does not.
_INK_LEVELS = 48
_GIVES_A_SECRET = re.compile(r"\b(?:pass\w*|pin|code|key|token|secret)\s*(?:is\b|[:=])\s*\S", re.IGNORECASE)
_SIGN_INS = {ScreenType.CREDENTIAL: "A form that asks for a credential", ScreenType.GATEWAY: "An invitation to sign in"}


class StepWords(NamedTuple):
    """`action` is like `Tap on the link “Orders”`. `outcome` has sentences on what the screen before did not have."""

    action: str
    outcome: list[str]

    @classmethod
    def of(cls, recorded: EpisodeStep, screens: tuple[Image.Image, Image.Image] | None) -> "StepWords":
        """Where the episode lacks a screen's text, both `screens` are read by OCR, if that is installed."""
        steps, typed = (recorded.step, recorded.following), secret_text_of(recorded.episode)
        typing = _typing_until(recorded)
        # A misread word is not found among the typed ones, so nothing that OCR reads after typing is quoted or cached.
        texts, phrases, may_quote = [step.screen_text or "" for step in steps], [], typing is not None
        changed_text = texts[1]
        if screens and not all(texts) and _has_ocr():
            may_quote = typing is False
            read = [cached_phrases(one, pixel_hash(one)) if may_quote else read_phrases(one, 1) for one in screens]
            texts, phrases = ["\n".join(phrase.text for phrase in one) for one in read], read[0] if may_quote else []
            # The same pixels can be read in two ways, with other neighbours.
            changed_text = "\n".join(text for text, box in read[1] if _differ_within(box, screens))
        before, after = (_type_of(step, text, recorded.episode) for step, text in zip(steps, texts, strict=True))
        outcome = []
        if after > before and after in _SIGN_INS:
            doubt = ", which may have been there before" if before is ScreenType.UNREAD else ""
            outcome.append(f"{_SIGN_INS[after]}{doubt}.")
        if steps[1].app and steps[1].app != steps[0].app:
            outcome.append(f"A screen of {public_address(steps[1].app)}.")
        if all(texts) and (new := _new_lines(texts[0], changed_text)):
            public = [line for line in new if may_quote and _is_public(line, typed, follows_typing=bool(typing))]
            hidden = "New text, which is not quoted: it may hold typed text or a secret."
            outcome.append(f"New text: {_quoted(' / '.join(public))}" if public else hidden)
        if after is before and after in _SIGN_INS:
            outcome.append(f"The screen before had {_SIGN_INS[after].lower()} too.")
        action = in_words(without_typed_text(recorded.action)) + _target_in_words(recorded, phrases, typed)
        return cls(action, outcome)


def _has_ocr() -> bool:
    try:
        require_extra("ocr", "rapidocr", "onnxruntime")
    except RswtError:
        return False
    return True


def _typing_until(recorded: EpisodeStep) -> bool | None:
    """Whether text was typed in this step or before. It is None if the episode may lack some of that text."""
    episode = recorded.episode
    actions = [
        step.action
        for place, step in enumerate(episode.steps)
        if step.action and episode.step_number(place) <= recorded.number
    ]
    has_gap = len(actions) <= recorded.number - episode.step_number(0)
    typed = [
        one.text for one in actions if without_typed_text(one).text == PLACEHOLDER or one.action_type == "type_text"
    ]
    return None if has_gap or PLACEHOLDER in typed or not all(typed) else bool(typed)


def _type_of(step: Step, text: str, episode: Episode) -> ScreenType:
    """Some logs tell of a password field only in the step that types into it, which may show the same screen."""
    has_field = step.password_field
    if has_field is None:
        has_field = any(one.password_field and is_same_screen(one.screenshot, step.screenshot) for one in episode.steps)
    return max(classify(text, has_field), classify(step.screen_text, has_field))


def _differ_within(box: Box, screens: tuple[Image.Image, Image.Image]) -> bool:
    before, after = (box.cut_from(screen).convert("L") for screen in screens)
    return any(ImageChops.difference(before, after).histogram()[_INK_LEVELS:])


def _new_lines(before: str, after: str) -> list[str]:
    """The lines with a letter that only `after` has, each once. OCR is not sure of spaces, so they do not count."""
    old = {"".join(line.split()) for line in before.splitlines()}
    lines = dict.fromkeys(line.strip() for line in after.splitlines())
    return [line for line in lines if any(map(str.isalpha, line)) and "".join(line.split()) not in old]


def _is_public(line: str, typed: str, follows_typing: bool = False) -> bool:
    # A page may regroup a typed number, as it does a phone's.
    if (follows_typing and any(map(str.isdigit, line))) or _GIVES_A_SECRET.search(line):
        return False
    words = (word.strip(".,:;!?()") for word in line.split())
    return without_words_of(typed, line) == line and not any(map(looks_secret, words))


def _target_in_words(recorded: EpisodeStep, phrases: list[Phrase], typed: str) -> str:
    """The recorded element, or else the phrase that lies at the action's point."""
    target, x, y = recorded.step.target, recorded.action.x, recorded.action.y
    if target and target.name:
        return f" on the {target.role or 'element'} {_quoted(without_words_of(typed, target.name))}"
    if target and target.role:
        return f" on the {target.role} with no name"
    for text, box in phrases:
        if x is not None and y is not None and box.holds(x, y) and _is_public(text, typed):
            return f" at the words {_quoted(text)}"
    return ""


def _quoted(text: str) -> str:
    return f"“{shortened(text, _MAX_QUOTE_LENGTH)}”"


def shortened(text: str, length: int) -> str:
    """The text, or its start and an ellipsis. It is cut between words, unless it has no spaces, as Chinese has not."""
    if len(text) <= length:
        return text
    start = text[: length + 1].rpartition(" ")[0]
    return f"{(start if len(start) > length // 2 else text[:length]).rstrip(' /')} …"
