"""Keeping typed secrets out of all that is stored or sent."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace

from .action import Action
from .credentials import ScreenType, classify
from .episode import Episode

PLACEHOLDER = "<redacted>"
_DISGUISED = re.compile(r"<redacted [0-9a-f]{8}>")
_NAMED_KEY = re.compile(
    r"(?:keycode_)?(?:back|home|enter|return|menu|tab|del|delete|backspace|search|escape|recents?|app_?switch|power"
    r"|volume_?(?:up|down))",
    re.IGNORECASE,
)


def without_secrets(steps: Sequence[tuple[str, ScreenType, Action, ScreenType]]) -> list[Action]:
    """Hide what was typed on or into a sign-in, and the same text wherever else it was typed.

    The steps are in order, each as its episode, the screen's kind, the action and the next screen's kind.
    """
    secrets, signing_in = set(), None
    for episode, before, action, after in steps:
        # A screen with no text that follows a sign-in is likely to be its next page.
        goes_on = signing_in == episode and before is ScreenType.UNREAD
        signing_in = episode if goes_on or max(before, after) >= ScreenType.GATEWAY else None
        if (text := _typed(action)) and (signing_in or _DISGUISED.fullmatch(text)):
            secrets.add(_disguise(text))
    return [
        without_typed_text(action) if (text := _typed(action)) and _disguise(text) in secrets else action
        for _, _, action, _ in steps
    ]


def redacted_actions(episode: Episode) -> dict[int, Action]:
    """By the step's place, each action that leads to a next step."""
    if not any(step.action and _typed(step.action) for step in episode.steps):
        return {place: step.action for place, step in enumerate(episode.steps[:-1]) if step.action}
    kinds = [classify(step.screen_text, step.password_field) for step in episode.steps]
    steps = {
        place: (episode.episode_id, kinds[place], step.action, kinds[place + 1])
        for place, step in enumerate(episode.steps[:-1])
        if step.action
    }
    return dict(zip(steps, without_secrets(list(steps.values())), strict=True))


def disguised(action: Action) -> Action:
    """For a cache: it hides the text, but `without_secrets` can still find where else that was typed."""
    return replace(action, text=_disguise(text)) if (text := _typed(action)) else action


def _disguise(text: str) -> str:
    short_hash = hashlib.blake2b(text.encode(errors="replace"), digest_size=4).hexdigest()
    return text if _DISGUISED.fullmatch(text) else f"<redacted {short_hash}>"


def without_typed_text(action: Action) -> Action:
    return replace(action, text=PLACEHOLDER) if _typed(action) else action


def _typed(action: Action) -> str | None:
    kind, text = action.action_type, action.text
    return None if not text or kind == "open_app" or (kind == "key" and _NAMED_KEY.fullmatch(text)) else text
