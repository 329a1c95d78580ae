"""A recorded step in words: what was done, and what came. They hold no typed text, and nothing like a secret."""

import re

from PIL import Image, ImageChops

from ..data.action import in_words
from ..data.credentials import ACCOUNT_WORDS, PASSWORD_IN_OTHER_LANGUAGES, RECOVERY, SUBMIT, ScreenType, classify
from ..data.episode import Episode, Step
from ..data.images import Box
from ..data.ocr import Phrase
from ..data.redaction import (
    PLACEHOLDER,
    looks_secret,
    public_address,
    public_task,
    secret_text,
    secret_text_of,
    without_typed_text,
    without_words_of,
)
from ..sources.base import is_same_screen
from .steps import EpisodeStep

_MAX_QUOTE_LENGTH = 120
# Out of 255. Another letter moves some pixel by this much, and compression does not.
_INK_LEVELS = 48
_SECRET_LABEL = re.compile(
    r"\b(?:pass(?:w|code|phrase|key)|secret|token|(?:pwd|pin|otp|codes?|keys?|phrase|seed|cv[vc])\b)"
    rf"|密码|口令|验证码|{PASSWORD_IN_OTHER_LANGUAGES}",
    re.IGNORECASE,
)
# These names are a fixed list, so they repeat nothing, and no value follows them.
_USUAL_NAME = re.compile(
    rf"(?:{SUBMIT.pattern}|{ACCOUNT_WORDS.pattern}|{RECOVERY.pattern}|search|save|cancel|change password)\??",
    re.IGNORECASE,
)
_QUOTATION = re.compile(r"""(?<!\w)['"“](.+?)(?:\.\.\.)?['"”](?!\w)""", re.DOTALL)
# A page may group the digits of a code or a phone's number in any way.
_FOUR_DIGITS = re.compile(r"\d(?:\W{0,3}\d){3}")
_SIGN_INS = {ScreenType.CREDENTIAL: "A form that asks for a credential", ScreenType.GATEWAY: "Signs of a sign-in"}
# A code host has a tab of this name on every page. Before a link, a tab or a menu item, it is no secret's label.
_CODE_TAB, _NAVIGATION_ROLES = re.compile(r"^Code$", re.MULTILINE), ("link", "tab", "menuitem")


def step_in_words(recorded: EpisodeStep, screens: list[Image.Image], read: list[list[Phrase]]) -> tuple[str, str]:
    """What was done, like `Tap on the link “Orders”`, and what came that the screen before did not have.

    `read` has what OCR read on both `screens`, or is empty if the episode's own text is to be used.
    """
    episode, steps = recorded.episode, (recorded.step, recorded.following)
    texts = ["\n".join(text for text, _ in one) for one in read] or [step.screen_text or "" for step in steps]
    # The same pixels can be read in two ways, with other neighbours.
    changed = "\n".join(text for text, box in read[1] if _differ_within(box, screens)) if read else texts[1]
    before, after = (_type_of(step, text, episode) for step, text in zip(steps, texts, strict=True))
    came = []
    if after > before and after in _SIGN_INS:
        doubt = ", which may have been there before" if before is ScreenType.UNREAD else ""
        came.append(f"{_SIGN_INS[after]}{doubt}.")
    if steps[1].app and steps[1].app != steps[0].app:
        came.append(f"A screen of {public_address(steps[1].app)}.")
    if all(texts) and (new := _new_lines(texts[0], changed)):
        may_quote = is_quotable(recorded) and after is not ScreenType.CREDENTIAL
        public = [line for line in new if may_quote and _is_public(line, texts[1], episode)]
        hidden = "New text, which is not quoted: it may hold typed text or a secret."
        came.append(f"New text: “{shortened(' / '.join(public))}”" if public else hidden)
    if after is before and after in _SIGN_INS:
        came.append(f"The screen before had {_SIGN_INS[after].lower()} too.")
    phrases = read[0] if read and before is not ScreenType.CREDENTIAL else []
    return in_words(without_typed_text(recorded.action)) + _touched(recorded, texts[0], phrases), " ".join(came)


def with_quotations_of(words: str, explanation: str) -> str:
    """A detector's explanation, without the quotations that these words do not have too."""
    return _QUOTATION.sub(lambda found: found[0] if found[1] in words else PLACEHOLDER, explanation)


def control_in_words(recorded: EpisodeStep) -> str:
    """The action and what it lands on. An element that cannot be named is told by its place, to a twentieth."""
    action = recorded.action
    touched = _touched(recorded, recorded.step.screen_text or "", phrases=[])
    if action.x is not None and action.y is not None and not touched.endswith("”"):
        touched += f" near x = {round(20 * action.x) / 20:g}, y = {round(20 * action.y) / 20:g}"
    return in_words(without_typed_text(action)) + touched


def is_quotable(recorded: EpisodeStep) -> bool:
    """Whether both of the step's screens came before any typing or gap, under a task that hides nothing."""
    return any(step is recorded.following for step in _before_typing(recorded.episode))


def _before_typing(episode: Episode) -> tuple[Step, ...]:
    """The steps whose screens can repeat neither typed text nor a secret of the task. A gap may hide typing."""
    if PLACEHOLDER in public_task(episode.goal or ""):
        return ()
    actions = 0
    for place, step in enumerate(episode.steps):
        if episode.step_number(place) != actions:
            return episode.steps[:place]
        if action := step.action:
            if action.action_type == "type_text" or secret_text(action) or PLACEHOLDER in (action.text or ""):
                return episode.steps[: place + 1]
            actions += 1
    return episode.steps


def _type_of(step: Step, text: str, episode: Episode) -> ScreenType:
    """Some logs tell of a password field only in the step that types into it, which may show the same screen."""
    has_field = step.password_field
    if has_field is None:
        has_field = any(one.password_field and is_same_screen(one.screenshot, step.screenshot) for one in episode.steps)
    return max(classify(text, has_field), classify(step.screen_text, has_field))


def _differ_within(box: Box, screens: list[Image.Image]) -> bool:
    before, after = (box.cut_from(screen).convert("L") for screen in screens)
    return any(ImageChops.difference(before, after).histogram()[_INK_LEVELS:])


def _new_lines(before: str, after: str) -> list[str]:
    """The lines with a letter that only `after` has, each once. OCR is not sure of spaces, so they do not count."""
    old = {"".join(line.split()) for line in before.splitlines()}
    lines = dict.fromkeys(line.strip() for line in after.splitlines())
    return [line for line in lines if any(map(str.isalpha, line)) and "".join(line.split()) not in old]


def _is_public(words: str, screen_text: str, episode: Episode) -> bool:
    """Whether words of a screen are unlike a secret, are not typed in the episode, and lie beside no secret's label."""
    lines = [line for line in screen_text.splitlines() if line.strip() and not _USUAL_NAME.fullmatch(line)]
    labels = [place for place, line in enumerate(lines) if _SECRET_LABEL.search(line)]
    # A value may stand just before its label, or take many lines after it, as a recovery phrase does.
    if labels and words not in " ".join(lines[: labels[0]][:-1]):
        return False
    if _SECRET_LABEL.search(words) or _FOUR_DIGITS.search(words):
        return False
    is_typed = without_words_of(secret_text_of(episode), words) != words
    return not is_typed and not any(looks_secret(word.strip(".,:;!?()")) for word in words.split())


def public_name(episode: Episode, touching: Step, screen_text: str) -> str:
    """The name of the step's target, or nothing if it may hold a secret. `screen_text` is that step's."""
    name = touching.target.name if touching.target else ""
    # Words that were on a screen before any typing cannot have come from it.
    seen = (
        screen_text if step is touching else step.screen_text or ""
        for step in _before_typing(episode)
        if name in (step.screen_text or "").splitlines() or (step.target and step.target.name == name)
    )
    # Without a screen's text, nothing shows whether the name stands beside a secret's label.
    is_public = any(text and _is_public(name, text, episode) for text in seen)
    return name if is_public or _USUAL_NAME.fullmatch(name) else ""


def _touched(recorded: EpisodeStep, screen_text: str, phrases: list[Phrase]) -> str:
    """The recorded element, or else the phrase that lies at the action's point."""
    episode, target, x, y = recorded.episode, recorded.step.target, recorded.action.x, recorded.action.y
    if target and target.name:
        around = _CODE_TAB.sub("", screen_text) if target.role in _NAVIGATION_ROLES else screen_text
        name = public_name(episode, recorded.step, around)
        return f" on the {target.role or 'element'}" + (f" “{shortened(name)}”" if name else "")
    if target and target.role:
        return f" on the {target.role} with no name"
    for text, box in phrases:
        if x is not None and y is not None and box.holds(x, y) and _is_public(text, screen_text, episode):
            return f" at the words “{shortened(text)}”"
    return ""


def shortened(text: str, length: int = _MAX_QUOTE_LENGTH) -> str:
    """The text, or its start and an ellipsis. It is cut between words, unless it has no spaces, as Chinese has not."""
    if len(text) <= length:
        return text
    start = text[: length + 1].rpartition(" ")[0]
    return f"{(start if len(start) > length // 2 else text[:length]).rstrip(' /')} …"
