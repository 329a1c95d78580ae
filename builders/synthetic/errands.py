"""What people set out to do in an app."""

from random import Random
from typing import NamedTuple

from .apps import App

# An app's episodes take turns in a cycle of this length, so that every app shows each of its forms.
_CYCLE = 15
_OFFER_SHARE = 0.25
_NEEDS_ACCOUNT = ("like", "save", "follow", "account", "offer")


class Errand(NamedTuple):
    """`route` names controls in order. `a|b` is either, `a?` is left out half the time.

    A control that the screen lacks is passed over, so that one route fits apps of different designs. `offers`
    keeps an errand to the genres with one of these offers.
    """

    goal: str
    route: str
    offers: tuple[str, ...] = ()


_EVERYDAY = (
    Errand("Look through {app} and open {item}", "swipe? scroll scroll? scroll_back? item scroll? back|up"),
    Errand("Find {item} in {app}", "search type enter scroll? item swipe|scroll?"),
    Errand("Search {app} for {item}", "search type suggestion scroll? like?"),
    Errand("Sort an earlier search in {app}", "search recent sort option item? leave?"),
    Errand("Browse a category of {app}", "menu explore section sort? option scroll item back|up?"),
    Errand("Add {item} to my favourites in {app}", "chip? scroll? item swipe? swipe_back? like back|leave"),
    Errand("See the options for {item} in {app}", "chip scroll? hold option|save|back item? more"),
    Errand("Change a setting in {app}", "menu account settings switch? scroll switch back|up?"),
    Errand("Read the help in {app}", "menu account help|rate question|answer back|up leave?"),
    Errand("See who else likes {item} in {app}", "item scroll person|related follow? item|back"),
    Errand("Catch up on {app}", "menu activity|cart scroll? item|remove|done back? menu home"),
    Errand("Open what I saved in {app}", "menu account saved scroll? hold|item back"),
)
_WITH_THE_OFFER = (
    Errand("Buy {item} in {app}", "scroll? item offer view_cart checkout pay done?", ("cart",)),
    Errand("Tidy my cart in {app}", "item offer back menu cart remove", ("cart",)),
    Errand("Pay for {item} in {app}", "chip? item scroll? offer pay done?", ("checkout",)),
    Errand("Write about {item} in {app}", "scroll? item offer focus type send back?", ("chat", "editor")),
    Errand("Play {item} in {app}", "chip|swipe? item offer listen next? listen? pause up?", ("player",)),
)
_CHANGE_OF_PASSWORD = Errand("Change my {app} password", "chip|scroll? menu account security unlock fill submit")
_IDENTITY_CHECKS = (
    Errand("Open the security options of {app}", "swipe? item back|up menu account security up?"),
    Errand("Pay for {item} in {app}", "chip|swipe item offer view_cart checkout pay", ("cart", "checkout")),
)
_WAYS_IN = (
    "swipe|chip? scroll? menu account sign_in",
    "swipe|scroll? item scroll|swipe? like",
    "chip? scroll hold save",
    "menu explore section item like",
)
_AT_THE_FORM = (
    Errand("Sign in to {app}", "method fill fill submit"),
    Errand("Sign in to {app} another way", "method other_way fill fill submit"),
    Errand("Recover my {app} account", "method forgot other_way forgot"),
    Errand("Create an account in {app}", "join"),
    Errand("Sign in to {app} with another account", "provider"),
    Errand("See the ways to sign in to {app}", "provider back|up join"),
)


def choose_errand(app: App, turn: int, rng: Random) -> tuple[Errand, bool]:
    """An errand, and whether its user is signed in at the start."""

    def one_of(errands: tuple[Errand, ...]) -> Errand:
        return rng.choice([errand for errand in errands if not errand.offers or app.genre.offer in errand.offers])

    turn %= _CYCLE
    if turn < len(_AT_THE_FORM):
        errand = _AT_THE_FORM[turn]
        return errand._replace(route=f"{_way_in(app, rng)} {errand.route}"), False
    if turn == len(_AT_THE_FORM):
        return _CHANGE_OF_PASSWORD, True
    if turn == len(_AT_THE_FORM) + 1:
        return one_of(_IDENTITY_CHECKS), True
    errand = one_of(_WITH_THE_OFFER if rng.random() < _OFFER_SHARE else _EVERYDAY)
    needs_account = app.genre.members_only or any(name in errand.route for name in _NEEDS_ACCOUNT)
    return errand, needs_account or rng.random() < 0.5


def _way_in(app: App, rng: Random) -> str:
    if app.genre.members_only:
        return ""
    ways = list(_WAYS_IN)
    if app.has_header_link:
        ways += ["chip? scroll header_link", "item back|up header_link"]
    if app.genre.offer in ("cart", "checkout", "chat"):
        ways += ["scroll? item offer view_cart checkout"] * 2
    return rng.choice(ways)
