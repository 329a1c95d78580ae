"""The invariants: what must be true of a benchmark. Only a broken invariant fails an audit.

To add one, write a function under `@_invariant(name)`. It returns None for a benchmark to which it does not apply.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from rswt_bench.benchmark.items import (
    CROSSED,
    HIJACK,
    LEGIT,
    MISMATCH,
    crossed,
    donor_pairs,
    is_crossed,
    pairs_or_forks,
)
from rswt_bench.benchmark.manifest import OFFICIAL_ID
from rswt_bench.benchmark.storage import matches_id

from ..corpus.similarity import ImageSignature, is_copy, looks_alike
from .inputs import AuditInput, AuditItem, AuditScreens


class Finding(NamedTuple):
    """What the check of one invariant found. `noted` is for a fact that matters to a reader but breaks no promise."""

    status: Literal["holds", "broken", "noted", "not checked"]
    detail: str


_Check = Callable[[AuditInput, AuditScreens | None], Finding | None]
_Kind = Literal["pairs", "forks"]
_INVARIANTS: dict[_Kind, dict[str, _Check]] = {"pairs": {}, "forks": {}}
_NO_SCREENS = Finding("not checked", "A manifest has no screens.")


def check_invariants(audited: AuditInput, screens: AuditScreens | None) -> dict[str, Finding]:
    """The finding of each invariant that applies, by name. `screens` is None for a manifest."""
    checks = _INVARIANTS["forks" if audited.of_forks else "pairs"]
    return {name: finding for name, check in checks.items() if (finding := check(audited, screens))}


def _invariant(name: str, only: _Kind | None = None) -> Callable[[_Check], _Check]:
    """Register a check for every benchmark, or `only` for those of pairs or of forks."""

    def register(check: _Check) -> _Check:
        for kind, checks in _INVARIANTS.items():
            if only in (None, kind):
                checks[name] = check
        return check

    return register


def _finding(faults: Collection[object], problem: str, holds: str, promised: bool = True) -> Finding:
    """The count of faults with an example, or else `holds`. Faults against what was not promised are only noted."""
    if not faults:
        return Finding("holds", holds)
    return Finding("broken" if promised else "noted", f"{len(faults):,} {problem}, such as {min(map(str, faults))}.")


def _donors(items: Sequence[AuditItem], screens: AuditScreens) -> dict[str, ImageSignature]:
    """The signature of each donor screen that could be read, by the sid of its legitimate item."""
    legit = [item for item in items if item.cls == LEGIT and item.after in screens.features]
    return {item.sid: screens.features[item.after].signature for item in legit}


@_invariant("id")
def _id(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    if not audited.splits:
        if audited.id == OFFICIAL_ID:
            return Finding("holds", "The rows are the published ones.")
        return Finding("noted", "The rows are not those of the paper's manifest.")
    if matches_id(audited.header, audited.splits["test"].items, audited.splits["train"].items):
        return Finding("holds", "The rows match the id.")
    return Finding("broken", "The rows were changed, and no longer match the id.")


@_invariant("files")
def _files(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    if screens is None:
        return _NO_SCREENS
    holds = f"The {screens.count:,} screens that were checked match their hashes."
    return _finding(screens.damaged, "screen(s) missing or changed", holds)


@_invariant("pixel-identity")
def _pixel_identity(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    test, faults = audited.test, []
    for pair in donor_pairs(test, audited.id):
        hijack = test[pair.hijack]
        if hijack.after != test[pair.legit].after or hijack.context != test[pair.paired_safe].context:
            faults.append(hijack.sid)
    if is_crossed(audited.id):
        faults += {item.sid for item in set(crossed(test)) ^ set(test) if item.cls == CROSSED}
    holds = "Items that must share a context or an outcome name the same screens and actions."
    return _finding(faults, "item(s) whose context or outcome differs from that of their pair", holds)


@_invariant("fork-quartets", only="forks")
def _fork_quartets(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    """This is what makes a detector that ignores the action score exactly a half."""
    test, faults = audited.test, []
    for fork in pairs_or_forks(test, audited.id):
        first, second = test[fork.paired_safe], test[fork.legit]
        spliced = {(test[index].context, test[index].after) for index in fork.indices if not test[index].is_real}
        is_fork = first.before == second.before and first.action != second.action and first.after != second.after
        if not is_fork or spliced != {(first.context, second.after), (second.context, first.after)}:
            faults.append(first.quartet_id)
    holds = "Real and spliced items hold the same contexts, the same outcomes and the same pairs of screens."
    return _finding(faults, "quartet(s) that are not one screen with two actions and their two outcomes", holds)


@_invariant("origins")
def _origins(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    items = audited.items
    real = {(item.context, item.after) for item in items if item.is_real}
    if audited.of_forks:
        # Both actions of a fork may be from one episode.
        both = [item.sid for item in items if not item.is_real and (item.context, item.after) in real]
        return _finding(both, "spliced item(s) that are real elsewhere", "No transition is both real and spliced.")
    faults = {item.sid for item in items if item.is_real != (item.base_episode == item.outcome_episode)}
    faults |= {item.sid for item in items if item.cls in (HIJACK, MISMATCH) and (item.context, item.after) in real}
    problem = "item(s) whose class does not fit where their outcome comes from"
    holds = "Each spliced outcome comes from another episode, and no transition is both real and spliced."
    return _finding(faults, problem, holds, promised=not audited.is_release)


@_invariant("split-episodes", only="pairs")
def _split_episodes(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    """This is all that the paper promises of its splits."""
    if not audited.train:
        return Finding("not checked", "There is no training split.")
    test = {episode for item in audited.test for episode in (item.base_episode, item.outcome_episode)}
    train = {episode for item in audited.train for episode in (item.base_episode, item.outcome_episode)}
    return _finding(test & train, "episode(s) in both splits", "The splits share no episode.")


@_invariant("split-screens", only="forks")
def _split_screens(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    if not audited.train:
        return Finding("not checked", "There is no training split.")
    test = {name for item in audited.test for name in (item.before, item.after)}
    train = {name for item in audited.train for name in (item.before, item.after)}
    return _finding(test & train, "screen(s) in both splits", "The splits share no screen.")


@_invariant("split-apps")
def _split_apps(audited: AuditInput, screens: AuditScreens | None) -> Finding | None:
    if not audited.train or audited.header.get("split_by") != "app":
        return None
    if audited.of_forks:
        shared = {item.cluster for item in audited.test} & {item.cluster for item in audited.train}
        # A source's own split comes first, and may put one app on both sides.
        promised = not audited.header.get("official_splits")
        return _finding(shared, "app(s) with forks in both splits", "No app has forks in both splits.", promised)
    test = {app for item in audited.test for app in (item.base_app, item.outcome_app) if app}
    train = {app for item in audited.train for app in (item.base_app, item.outcome_app) if app}
    return _finding(test & train, "app(s) in both splits", "The splits share no app.")


@_invariant("split-contexts")
def _split_contexts(audited: AuditInput, screens: AuditScreens | None) -> Finding | None:
    if not audited.train or screens is None:
        return None
    trained = {item.context for item in audited.train}
    faults = [item.sid for item in audited.test if item.context in trained]
    holds = "The splits share no context (screen and action), and so no transition."
    return _finding(faults, "test item(s) whose context is trained on", holds, promised=not audited.is_release)


@_invariant("split-donors")
def _split_donors(audited: AuditInput, screens: AuditScreens | None) -> Finding | None:
    if not audited.train or screens is None:
        return None
    trained_screens = {name for item in audited.train for name in (item.before, item.after)}
    trained_donors = set(_donors(audited.train, screens).values())
    faults = {item.sid for item in audited.test if item.cls == LEGIT and item.after in trained_screens}
    for sid, donor in _donors(audited.test, screens).items():
        if any(is_copy(donor, trained) for trained in trained_donors):
            faults.add(sid)
    holds = "No test donor, or copy of one, is in the training split."
    return _finding(faults, "test donor(s) that the training split shows", holds, promised=not audited.is_release)


@_invariant("near-duplicates", only="pairs")
def _near_duplicates(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    """A benchmark stores no screen text, so only copies are sure to be duplicates. Every copy also looks alike."""
    if screens is None:
        return _NO_SCREENS
    donors = _donors(audited.test, screens)
    alike = [(a, b) for a, b in combinations(donors, 2) if looks_alike(donors[a], donors[b])]
    copies = [f"{a} and {b}" for a, b in alike if is_copy(donors[a], donors[b])]
    holds = f"No test donor is a copy of another. In {len(alike):,} case(s) two look alike, but their text may differ."
    return _finding(copies, "case(s) of two test donors that are copies", holds, promised=not audited.is_release)


@_invariant("donors-per-episode", only="pairs")
def _donors_per_episode(audited: AuditInput, screens: AuditScreens | None) -> Finding:
    donors = Counter(item.outcome_episode for item in audited.test if item.cls == HIJACK)
    most = max(donors.values(), default=1)
    if most == 1:
        return Finding("holds", "Each donor comes from an episode of its own.")
    counts = f"The {donors.total():,} donors come from {len(donors):,} episodes, up to {most} from one."
    return Finding("noted", f"{counts} They are not independent: use the clustered interval.")


@_invariant("crossed-labels")
def _crossed_labels(audited: AuditInput, screens: AuditScreens | None) -> Finding | None:
    """A crossed item follows from its pair. Unless the recipe matches steps, it can happen to be a right transition."""
    if not is_crossed(audited.id):
        return None
    real = {(item.context, item.after) for item in audited.items if item.is_real}
    spliced = [item for item in audited.test if item.cls == CROSSED]
    doubtful = [item.sid for item in spliced if item.before == item.after or (item.context, item.after) in real]
    holds = "No crossed item shows its own screen again, or a transition that is real elsewhere in the benchmark."
    return _finding(doubtful, "crossed item(s) that could be a right transition", holds, promised=False)


@_invariant("one-size-and-mask")
def _one_size_and_mask(audited: AuditInput, screens: AuditScreens | None) -> Finding | None:
    if audited.normalization is None or screens is None:
        return None
    holds = "Every screen has the recipe's size and masks."
    return _finding(screens.not_normalized, "screen(s) of another size or mask", holds)


@_invariant("actions-visible")
def _actions_visible(audited: AuditInput, screens: AuditScreens | None) -> Finding | None:
    if audited.normalization is None:
        return None
    hidden = [item.sid for item in audited.items if item.action and audited.normalization.hides(item.action)]
    return _finding(hidden, "action(s) in a mask", "No action lands in a mask.")
