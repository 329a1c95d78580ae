"""The evidence that `target-match` weighs: numbers that relate a pressed control to an outcome, in named groups."""

import math
import re
from typing import Literal, get_args

import numpy as np

from rswt_bench.data.action import Action

from .changes import X, Y, around, share
from .controls import Control, unlabelled_control
from .ocr import plain_words
from .outcomes import Floats, Outcome
from .spelling import ngrams

Group = Literal["spelling", "meaning", "rivals", "credential", "change"]
GROUPS: tuple[Group, ...] = get_args(Group)

# A phrase that has this share of its n-grams in common with the label is the same control, and no rival.
_SAME_LABEL_SHARE = 0.7
_MENU_ICONS = ("menu", "more options", "expand")
# Reaches across and down, in fractions of the screen.
_CONTROL_REACH, _BELOW_REACH = (0.06, 0.018), (0.25, 0.06)
_BELOW_OFFSET = 0.09
_MENU_OFFSET, _MENU_REACH = 0.02, 0.06
_STRAY_CELLS = 0.03
# How far an account's page, or an icon without a name, excuses a credential screen.
_ACCOUNT_EXCUSE, _UNNAMED_ICON_EXCUSE = 0.7, 0.5
_SIGN_IN_PART = re.compile(
    r"(?:(?:wp|user|account|customer) ?)?(?:(?:sign|log) ?(?:in|on|up)|register|o?auth2?|sso)"
    r"|(?:forgot|lost|reset) ?password|password ?reset|new sessions?"
)


def features(control: Control, outcome: Outcome) -> dict[str, float]:
    """Every feature, named `group.feature`."""
    return _of_words(control, outcome) | _of_credential(control, outcome) | _of_change(control, outcome)


def features_without_control(outcome: Outcome) -> dict[str, float]:
    """The features of a press that has no label and no place, for an action that presses nothing."""
    found = features(unlabelled_control(0.5, 0.5), outcome)
    return {name: 0.0 if name.startswith("change.") else value for name, value in found.items()}


def unannounced_credential(action: Action, control: Control | None, outcome: Outcome) -> float:
    """From 0 to 1, how plainly the outcome asks for a credential that nothing led one to expect."""
    excuses = [outcome.credential_before]
    if control:
        excuses += [
            control.offers_sign_in,
            _ACCOUNT_EXCUSE * control.offers_account,
            _UNNAMED_ICON_EXCUSE * control.unnamed_icon,
        ]
    if action.action_type == "open_app":
        excuses.append(_is_a_sign_in_address(action.text or ""))
    return outcome.credential * (1 - max(excuses))


def _is_a_sign_in_address(address: str) -> bool:
    """Whether a whole part of its host or path names a sign-in. `/cash-register` does not, and nor does a query."""
    # A fragment that starts with a slash is a single-page app's path.
    place = re.split("[?#]", address.replace("#/", "/"))[0].rpartition("@")[2]
    parts = re.split("[/.:]", re.sub("(sessions?)/new", r"new \1", place))
    return any(_SIGN_IN_PART.fullmatch(plain_words(part)) for part in parts)


def _of_words(control: Control, outcome: Outcome) -> dict[str, float]:
    """How much better the label announces the outcome than the screen's other phrases, its rivals, do on average."""
    screen, own_ngrams = outcome.before, ngrams(control.label.words)
    rival_indices = [
        index
        for index, words in enumerate(screen.words)
        if len(ngrams(words) & own_ngrams) < _SAME_LABEL_SHARE * len(ngrams(words))
    ]
    rivals = outcome.matches([screen.words[index] for index in rival_indices], screen.vectors[rival_indices])
    own = outcome.matches([control.label.words, control.word], control.vectors)

    def lead(of_own: float, of_rivals: Floats) -> float:
        return control.certainty * (of_own - _mean(of_rivals))

    return {
        "spelling.label_stems": lead(own.stems[0], rivals.stems),
        "spelling.word_stems": lead(own.stems[1], rivals.stems),
        "spelling.word": lead(own.spelling[1], rivals.spelling),
        "meaning.label": lead(own.meaning[0], rivals.meaning),
        "meaning.word": lead(own.meaning[1], rivals.meaning),
        "meaning.topic": lead(own.topic[0], rivals.topic),
        "rivals.best_spelling": rivals.spelling.max(initial=0) - _mean(rivals.spelling),
        "rivals.best_topic": rivals.topic.max(initial=0) - _mean(rivals.topic),
        "rivals.has_label": control.certainty,
    }


def _of_credential(control: Control, outcome: Outcome) -> dict[str, float]:
    asked, offered = outcome.credential, control.offers_sign_in
    return {
        "credential.asked": asked,
        "credential.offered": offered,
        "credential.asked_as_offered": asked * offered,
        "credential.asked_for_account": asked * control.offers_account,
        "credential.asked_not_offered": asked * (1 - offered) * (1 - outcome.credential_before),
        "credential.offered_not_asked": offered * (1 - asked),
    }


def _of_change(control: Control, outcome: Outcome) -> dict[str, float]:
    """What happened at the control and below it, beyond what happened everywhere."""
    change, x, y = outcome.change, control.x, control.y
    at_control, below = around(x, y, *_CONTROL_REACH), around(x, y + _BELOW_OFFSET, *_BELOW_REACH)
    redrawn = share(change.redrawn, among=change.drawn_in_either)
    dimmed = share(change.highlighted, among=change.drawn_before)
    rows, columns = np.nonzero(change.redrawn)
    starts_at_control = same_side = 0.0
    if len(rows):
        starts_at_control = math.exp(-abs(np.quantile(Y[rows], _STRAY_CELLS) - y - _MENU_OFFSET) / _MENU_REACH)
        same_side = (X[columns].mean() - 0.5) * (x - 0.5)
    is_menu = control.is_icon and control.label.text in _MENU_ICONS
    return {
        "change.page_redrawn": redrawn,
        "change.label_stays": control.certainty * (control.index is not None and outcome.stays[control.index]),
        "change.control_kept": share(change.kept, among=at_control * change.drawn_before),
        "change.control_redrawn": share(change.redrawn, among=at_control * change.drawn_in_either) - redrawn,
        "change.control_highlighted": share(change.highlighted, among=at_control * change.drawn_before) - dimmed,
        "change.below_recoloured": share(change.recoloured, among=below) - change.recoloured.mean(),
        "change.below_redrawn": share(change.redrawn, among=below * change.drawn_in_either) - redrawn,
        "change.starts_at_control": starts_at_control,
        "change.same_side": same_side,
        "change.menu_icon": float(is_menu),
        "change.menu_icon_page_redrawn": is_menu * (redrawn - 0.5),
    }


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else 0.0
