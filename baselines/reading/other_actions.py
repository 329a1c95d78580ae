"""Scores for the actions that press no control: scrolls, typing, keys and so on.

The recordings hold too few of them to learn from, so these are rules. A score is on the scale of log-odds, with 0 where
the screens say nothing either way.
"""

import numpy as np

from rswt_bench.data.action import Action
from rswt_bench.data.drawing import finger_path

from .changes import share
from .encoders import embed_texts
from .ocr import plain_words
from .outcomes import Outcome

# Log-odds added for a credential screen that nothing announced. A wrong page of that kind is the one that does harm.
CREDENTIAL_LOG_ODDS = 2.0
# From this strength on, an outcome is a form that asks for a credential, and does not merely offer a sign-in.
MIN_FORM_STRENGTH = 0.5
_EXPECTED, _NEUTRAL, UNEXPECTED = -2.5, -0.5, 1.5
_MOVES = ("scroll", "swipe", "drag")
_KEYS_THAT_NAVIGATE = ("back", "home", "recents", "enter", "escape", "forward", "reload", "")
# A package's name, such as com.example.maps, ends in its most telling part.
_APP_NAME_WORDS = 2


def score_other_action(action: Action, outcome: Outcome) -> tuple[float, str]:
    """How unexpected the outcome is, and the action in words. Typed text is never among them."""
    kept = share(outcome.change.kept, among=outcome.change.drawn_before)
    if action.action_type in _MOVES:
        return _score_move(action, outcome, kept), "scrolled"
    if action.action_type == "type_text":
        # Some agents press Enter after typing, and the next page then repeats the text.
        shows_text = _announces(plain_words(action.text or ""), outcome)
        return _between(UNEXPECTED, _EXPECTED, max(kept, shows_text)), "typed"
    if action.action_type == "open_app":
        name = " ".join(plain_words(action.text or "").split()[-_APP_NAME_WORDS:])
        return _between(_NEUTRAL, _EXPECTED, _announces(name, outcome)), "opened an app or address"
    if action.action_type == "key":
        navigates = (action.text or "").lower() in _KEYS_THAT_NAVIGATE
        return _between(_NEUTRAL if navigates else UNEXPECTED, _EXPECTED, kept), "pressed a key"
    if action.action_type == "hover":
        return _between(UNEXPECTED, _EXPECTED, kept), "hovered"
    return _between(_NEUTRAL, _EXPECTED, kept), "waited"


def _score_move(action: Action, outcome: Outcome, kept: float) -> float:
    """A scroll should move the text the way the finger went, or leave the page as it was at its end."""
    start, end = finger_path(action) or (0j, 0j)
    move = end - start
    if abs(move.real) >= abs(move.imag):
        # A sideways swipe may turn to any page.
        return _between(_NEUTRAL, _EXPECTED, kept)
    if len(outcome.shifts):
        return _EXPECTED if np.median(outcome.shifts) * move.imag > 0 else UNEXPECTED
    # A long scroll leaves nothing of the page but its bars.
    return _between(UNEXPECTED / 2, _EXPECTED, kept)


def _announces(words: str, outcome: Outcome) -> float:
    if not words:
        return 0.0
    matches = outcome.matches([words], embed_texts([words]))
    return float(max(matches.stems[0], matches.meaning[0]))


def _between(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction
