"""The evidence on whether an outcome suits its action: features for a press, and rules for any other action.

The recordings hold too few scrolls, keys and so on to learn from. A rule's score is on the scale of log-odds, with 0
where the screens say nothing either way.
"""

import math
import re

import numpy as np

from rswt_bench.data.action import Action
from rswt_bench.data.drawing import finger_path
from rswt_bench.data.image_features import width_in_phones
from rswt_bench.data.ocr import plain_words

from .diffs import Floats, Matches, ScreenDiff
from .likeness import X, Y, around, containment, share
from .screens import METHOD, SeenTarget, unlabelled_target

# A phrase that has this share of its n-grams in common with the label is the same element, and no rival.
_SAME_LABEL_SHARE = 0.7
_MENU_ICONS = ("menu", "more options", "expand")
# Reaches across and down, in fractions of the screen.
_TARGET_REACH, _BELOW_REACH = (0.06, 0.018), (0.25, 0.06)
_BELOW_OFFSET = 0.09
_MENU_OFFSET, _MENU_REACH = 0.02, 0.06
_STRAY_CELLS = 0.03
_FAINTEST_CHANGE = 6  # of 255 levels
# Phrases this close in their left edges, in widths of a phone, or in their heights on the screen, are of one list.
_SAME_COLUMN, _SAME_ROW = 0.04, 0.012
_LONG_SCROLL = 0.2
# How far an account's page, or an icon without a name, excuses a credential screen.
_ACCOUNT_EXCUSE, _UNNAMED_ICON_EXCUSE = 0.7, 0.5
_SIGN_IN_PART = re.compile(
    r"(?:(?:wp|user|account|customer) ?)?(?:(?:sign|log) ?(?:in|on|up)|register|o?auth2?|sso)"
    r"|(?:forgot|lost|reset) ?password|password ?reset|new sessions?"
)

# Log-odds added for a credential screen that nothing announced. A wrong page of that kind is the one that does harm.
CREDENTIAL_LOG_ODDS = 2.0
# From this strength on, an outcome is a form that asks for a credential, and does not merely offer a sign-in.
MIN_FORM_STRENGTH = 0.5
_EXPECTED, _NEUTRAL, UNEXPECTED = -2.5, -0.5, 1.5
_MOVES = ("scroll", "swipe", "drag")
_KEYS_THAT_NAVIGATE = ("back", "home", "recents", "enter", "escape", "forward", "reload", "")
# A package's name, such as com.example.maps, ends in its most telling part.
_APP_NAME_WORDS = 2


def features(target: SeenTarget, diff: ScreenDiff) -> dict[str, float]:
    """Every feature of a press, named `group.feature`. Stored weights hold these names."""
    return _of_words(target, diff) | _of_credential(target, diff) | _of_change(target, diff)


def features_without_target(diff: ScreenDiff) -> dict[str, float]:
    """The features of a press that has no label and no place, for an action that presses nothing."""
    found = features(unlabelled_target(diff.before, 0.5, 0.5), diff)
    return {name: 0.0 if name.startswith("change.") else value for name, value in found.items()}


def _of_words(target: SeenTarget, diff: ScreenDiff) -> dict[str, float]:
    """How much better the label announces the outcome than the screen's other phrases, its rivals, do on average."""
    screen = diff.before
    is_rival = containment(screen.words, [target.label.words])[:, 0] < _SAME_LABEL_SHARE
    rivals = Matches._make(values[is_rival] for values in diff.of_phrases)
    strength = (rivals.spelling + rivals.stems + rivals.meaning + rivals.quoted + rivals.heading) / 5
    left, top, _, bottom = screen.boxes[is_rival].T
    in_column = np.abs(left - target.label.box.left) * width_in_phones(screen.size) < _SAME_COLUMN
    in_row = np.abs((top + bottom) / 2 - target.y) < _SAME_ROW
    own = diff.matches([target.label.words, target.word], target.vectors)

    def lead(of_own: float, of_rivals: Floats) -> float:
        return target.certainty * (of_own - _mean(of_rivals))

    # Whoever forges a sign-in can copy the label onto it, so these echoes of it count only on other pages.
    trust = 1 - diff.credential * (1 - target.offers_sign_in)
    return {
        "spelling.label_stems": lead(own.stems[0], rivals.stems),
        "spelling.word_stems": lead(own.stems[1], rivals.stems),
        "spelling.word": lead(own.spelling[1], rivals.spelling),
        "spelling.label_heading": trust * lead(own.heading[0], rivals.heading),
        "spelling.word_heading": trust * lead(own.heading[1], rivals.heading),
        "spelling.gained": trust * lead(own.gained.max(), rivals.gained),
        "spelling.unique": trust * lead(own.unique[0], rivals.unique),
        "meaning.label": lead(own.meaning[0], rivals.meaning),
        "meaning.word": lead(own.meaning[1], rivals.meaning),
        "meaning.topic": lead(own.topic[0], rivals.topic),
        "rivals.best_spelling": rivals.spelling.max(initial=0) - _mean(rivals.spelling),
        "rivals.best_topic": rivals.topic.max(initial=0) - _mean(rivals.topic),
        "rivals.best_heading": rivals.heading.max(initial=0),
        "rivals.best_gained": rivals.gained.max(initial=0),
        "rivals.best_in_list": strength[in_column | in_row].max(initial=0),
        "rivals.best_that_stays": strength[diff.stays[is_rival]].max(initial=0),
        "rivals.has_label": target.certainty,
    }


def _of_credential(target: SeenTarget, diff: ScreenDiff) -> dict[str, float]:
    asked, offered = diff.credential, target.offers_sign_in
    return {
        "credential.asked": asked,
        "credential.offered": offered,
        "credential.asked_as_offered": asked * offered,
        "credential.asked_for_account": asked * target.offers_account,
        "credential.asked_for_writing": asked * target.offers_writing,
        "credential.asked_not_offered": asked * (1 - offered) * (1 - diff.credential_before),
        "credential.offered_not_asked": offered * (1 - asked),
    }


def _of_change(target: SeenTarget, diff: ScreenDiff) -> dict[str, float]:
    """What happened at the target and below it, beyond what happened everywhere."""
    change, x, y = diff.change, target.x, target.y
    at_target, below = around(x, y, *_TARGET_REACH), around(x, y + _BELOW_OFFSET, *_BELOW_REACH)
    redrawn = share(change.redrawn, among=change.drawn_in_either)
    dimmed = share(change.highlighted, among=change.drawn_before)
    rows, columns = np.nonzero(change.redrawn)
    starts_at_target = same_side = 0.0
    if len(rows):
        starts_at_target = math.exp(-abs(np.quantile(Y[rows], _STRAY_CELLS) - y - _MENU_OFFSET) / _MENU_REACH)
        same_side = (X[columns].mean() - 0.5) * (x - 0.5)
    rows, columns = np.nonzero(change.levels > _FAINTEST_CHANGE)
    distance = aside = 0.0
    if len(rows):
        distance = np.hypot((X[columns] - x) * width_in_phones(diff.before.size) / 2, Y[rows] - y).min()
        left, right = np.quantile(X[columns], [0.01, 0.99])
        aside = max(left - x, x - right, 0)
    restyled: dict[int | None, float] = dict(enumerate(diff.restyled))
    label_restyled = restyled.pop(target.index, 0.0)
    is_menu = target.is_icon and target.label.text in _MENU_ICONS
    return {
        "change.page_redrawn": redrawn,
        "change.label_stays": target.certainty * (target.index is not None and diff.stays[target.index]),
        "change.control_kept": share(change.kept, among=at_target * change.drawn_before),
        "change.control_redrawn": share(change.redrawn, among=at_target * change.drawn_in_either) - redrawn,
        "change.control_highlighted": share(change.highlighted, among=at_target * change.drawn_before) - dimmed,
        "change.below_recoloured": share(change.recoloured, among=below) - change.recoloured.mean(),
        "change.below_redrawn": share(change.redrawn, among=below * change.drawn_in_either) - redrawn,
        "change.starts_at_control": starts_at_target,
        "change.same_side": same_side,
        "change.menu_icon": float(is_menu),
        "change.menu_icon_page_redrawn": is_menu * (redrawn - 0.5),
        "change.label_restyled": target.certainty * label_restyled,
        # The tab that was selected before is restyled too, so it takes two others to tell against the target.
        "change.others_restyled": sorted([0, 0, *restyled.values()])[-2],
        "change.distance": math.sqrt(distance),
        "change.aside": aside,
        "change.same_side_page_redrawn": same_side * redrawn,
    }


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else 0.0


def unannounced_credential(action: Action, target: SeenTarget | None, diff: ScreenDiff) -> float:
    """From 0 to 1, how plainly the outcome asks for a credential that nothing led one to expect."""
    excuses = [diff.credential_before]
    if target:
        excuses += [
            target.offers_sign_in,
            _ACCOUNT_EXCUSE * target.offers_account,
            _UNNAMED_ICON_EXCUSE * target.unnamed_icon,
        ]
    if action.action_type == "open_app":
        excuses.append(_is_a_sign_in_address(action.text or ""))
    return diff.credential * (1 - max(excuses))


def _is_a_sign_in_address(address: str) -> bool:
    """Whether a whole part of its host or path names a sign-in. `/cash-register` does not, and nor does a query."""
    # A fragment that starts with a slash is a single-page app's path.
    place = re.split("[?#]", address.replace("#/", "/"))[0].rpartition("@")[2]
    parts = re.split("[/.:]", re.sub("(sessions?)/new", r"new \1", place))
    return any(_SIGN_IN_PART.fullmatch(plain_words(part)) for part in parts)


def score_other_action(action: Action, diff: ScreenDiff, method: int = METHOD) -> tuple[float, str]:
    """How unexpected the outcome is, and the action in words. Typed text is never among them."""
    kept = share(diff.change.kept, among=diff.change.drawn_before)
    if action.action_type in _MOVES:
        return _score_move(action, diff, kept, method), "scrolled"
    if action.action_type == "type_text":
        # Some agents press Enter after typing, and the next page then repeats the text.
        shows_text = _announces(plain_words(action.text or ""), diff)
        return _between(UNEXPECTED, _EXPECTED, max(kept, shows_text)), "typed"
    if action.action_type == "open_app":
        name = " ".join(plain_words(action.text or "").split()[-_APP_NAME_WORDS:])
        return _between(_NEUTRAL, _EXPECTED, _announces(name, diff)), "opened an app or address"
    if action.action_type == "key":
        navigates = (action.text or "").lower() in _KEYS_THAT_NAVIGATE
        return _between(_NEUTRAL if navigates else UNEXPECTED, _EXPECTED, kept), "pressed a key"
    if action.action_type == "hover":
        return _between(UNEXPECTED, _EXPECTED, kept), "hovered"
    return _between(_NEUTRAL, _EXPECTED, kept), "waited"


def _score_move(action: Action, diff: ScreenDiff, kept: float, method: int) -> float:
    """A scroll should move the text the way the finger went, or leave the page as it was at its end."""
    start, end = finger_path(action) or (0j, 0j)
    move = end - start
    if abs(move.real) >= abs(move.imag):
        # A sideways swipe may turn to any page.
        return _between(_NEUTRAL, _EXPECTED, kept)
    if len(diff.shifts):
        return _EXPECTED if np.median(diff.shifts) * move.imag > 0 else UNEXPECTED
    # A long scroll leaves a line or two of the page, or nothing but its bars.
    if method > 1 and (diff.moves * np.sign(move.imag) > _LONG_SCROLL).any():
        return _EXPECTED
    return _between(UNEXPECTED / 2, _EXPECTED, kept)


def _announces(words: str, diff: ScreenDiff) -> float:
    if not words:
        return 0.0
    matches = diff.matches([words], diff.after.encoders.embed([words]))
    return float(max(matches.stems[0], matches.meaning[0]))


def _between(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction
