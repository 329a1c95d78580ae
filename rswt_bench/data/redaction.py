"""Keeping typed secrets out of all that is stored or sent."""

import hashlib
import hmac
import json
import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from platformdirs import user_config_path

from ..utils.cache import exclusive
from ..utils.errors import RswtError
from ..utils.files import replacing
from .action import Action
from .credentials import ScreenType, classify
from .episode import Episode

PLACEHOLDER = "<redacted>"
_KEY_BYTES = 32
# A shorter text would be found in every message.
_SHORTEST_HIDDEN_TEXT = 3
_UNKEYED_DIGEST = re.compile(r"<redacted [0-9a-f]{8}>")
_ANY_DIGEST = re.compile(r"<redacted (?:[0-9a-f]{8}|hmac:[0-9a-f]{32})>")
_ADDRESS_SECRETS = re.compile(r"(?<=://)[^/]*@|[?#].*", re.DOTALL)
_NAMED_KEY = re.compile(
    r"(?:keycode_)?(?:back|home|enter|return|menu|tab|del|delete|backspace|search|escape|recents?|app_?switch|power"
    r"|volume_?(?:up|down)|forward|reload)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class RedactionKey:
    """The key of the HMAC that stands for a typed secret in a cache. Without it, no guess can be tested."""

    secret: bytes = field(repr=False)

    @classmethod
    def load(cls) -> "RedactionKey":
        """The key at $RSWT_REDACTION_KEY_FILE or in the user's configuration folder. It is made on first use."""
        path = Path(os.environ.get("RSWT_REDACTION_KEY_FILE") or user_config_path("rswt-bench") / "redaction.key")
        fix = "Set $RSWT_REDACTION_KEY_FILE to a new file outside the cache."
        try:
            if not path.exists():
                with exclusive(path.with_name(f"{path.name}.lock")):
                    if not path.exists():
                        with replacing(path) as scratch:
                            scratch.touch(mode=0o600)
                            scratch.write_bytes(secrets.token_bytes(_KEY_BYTES))
            if path.stat().st_size != _KEY_BYTES:
                raise RswtError(f"{path}: is not a redaction key, which has {_KEY_BYTES} bytes. {fix}")
            return cls(path.read_bytes())
        except OSError as error:
            raise RswtError(f"{path}: cannot hold the redaction key ({error.strerror}). {fix}") from None

    @property
    def name(self) -> str:
        """A public name for this key."""
        return hmac.digest(self.secret, b"name", "sha256").hex()[:16]

    def digest(self, text: str) -> str:
        """What stands for the text. It is an HMAC of the unkeyed digest, so that stored ones can be converted."""
        inner = _unkeyed_digest(text)
        if not _UNKEYED_DIGEST.fullmatch(inner):
            return inner
        return f"<redacted hmac:{hmac.digest(self.secret, inner.encode(), 'sha256').hex()[:32]}>"

    def hide(self, action: Action) -> Action:
        """The action with a digest for its typed text, by which `without_secrets` finds where else that was typed."""
        return replace(action, text=self.digest(text)) if (text := _typed_text(action)) else action

    def rehash(self, action: Action) -> Action:
        """The action with a keyed digest, if it has an unkeyed one."""
        return self.hide(action) if _UNKEYED_DIGEST.fullmatch(action.text or "") else action


def _unkeyed_digest(text: str) -> str:
    """A digest that must never be stored, since a short secret can be found from it by trying every one."""
    if _ANY_DIGEST.fullmatch(text):
        return text
    return f"<redacted {hashlib.blake2b(text.encode(errors='replace'), digest_size=4).hexdigest()}>"


def without_secrets(
    steps: Sequence[tuple[str, ScreenType, Action, ScreenType]], key: RedactionKey | None = None
) -> list[Action]:
    """The actions without what was typed on or into a sign-in, and without the same text wherever else it was typed.

    The steps are in order, each as its episode, the screen's type, the action and the next screen's type.
    `key` is the one that has hidden some of the actions already, if any has.
    """
    digest = key.digest if key else _unkeyed_digest
    hidden, signing_in = set(), None
    for episode, before, action, after in steps:
        # A screen with no text that follows a sign-in is likely to be its next page.
        continues = signing_in == episode and before is ScreenType.UNREAD
        signing_in = episode if continues or max(before, after) >= ScreenType.GATEWAY else None
        if (text := _typed_text(action)) and (signing_in or _ANY_DIGEST.fullmatch(text)):
            hidden.add(digest(text))
    return [
        action if (text := _typed_text(action)) and digest(text) not in hidden else without_typed_text(action)
        for _, _, action, _ in steps
    ]


def redacted_actions(episode: Episode) -> dict[int, Action]:
    """Each action that leads to a next step, without secrets, by the place of its step in the episode."""
    actions = {place: step.action for place, step in enumerate(episode.steps[:-1]) if step.action}
    if not any(map(_typed_text, actions.values())):
        return {place: _without_address_secrets(action) for place, action in actions.items()}
    kinds = [classify(step.screen_text, step.password_field) for step in episode.steps]
    steps = [(episode.episode_id, kinds[place], action, kinds[place + 1]) for place, action in actions.items()]
    return dict(zip(actions, without_secrets(steps), strict=True))


def without_typed_text(action: Action) -> Action:
    return replace(action, text=PLACEHOLDER) if _typed_text(action) else _without_address_secrets(action)


def _without_address_secrets(action: Action) -> Action:
    """The action, without the password, query and fragment of any address that it opens. They often hold tokens."""
    if action.action_type != "open_app" or not re.search(r"[/=]", action.text or ""):
        return action
    return replace(action, text=_ADDRESS_SECRETS.sub("", str(action.text)))


def without_quoted_text(message: str, action: Action) -> str:
    """A message about the action, without its secret text in any of the ways that a program would quote that."""
    text = action.text or ""
    if len(text.strip()) < _SHORTEST_HIDDEN_TEXT or without_typed_text(action) == action:
        return message
    for quoted in (text, repr(text)[1:-1], json.dumps(text)[1:-1], " ".join(text.split())):
        message = message.replace(quoted, PLACEHOLDER)
    return message


def kept_typed_text(action: Action) -> str | None:
    """The typed text that an action still holds."""
    return None if action.text == PLACEHOLDER else _typed_text(action)


def _typed_text(action: Action) -> str | None:
    """The action's text, unless that names an app or a key."""
    if action.action_type == "open_app" or (action.action_type == "key" and _NAMED_KEY.fullmatch(action.text or "")):
        return None
    return action.text
