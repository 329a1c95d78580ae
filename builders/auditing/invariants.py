"""The invariants: what must be true of a benchmark. Only a broken invariant fails an audit.

Here are those on its files, splits and screens. Its kind adds those on the design of its items.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from rswt_bench.benchmark.items import CROSSED, HIJACK, LEGIT, crossed, parent_id
from rswt_bench.benchmark.kinds import kind_of
from rswt_bench.benchmark.manifest import OFFICIAL_ID
from rswt_bench.benchmark.storage import matches_id
from rswt_bench.data.image_features import ImageSignature, is_copy, looks_alike

from .inputs import AuditInput, AuditItem, AuditScreens


class Finding(NamedTuple):
    """What the check of one invariant found. `noted` is for a fact that matters to a reader but breaks no promise."""

    status: Literal["holds", "broken", "noted", "not checked"]
    detail: str


_NO_SCREENS = Finding("not checked", "A manifest has no screens.")


def check_invariants(audited: AuditInput, screens: AuditScreens) -> dict[str, Finding]:
    """The finding of each invariant that applies, by name."""
    # No two splits share a unit's id, so these make one whole set of units.
    held_out = [*audited.test, *audited.validation]
    holds = f"The {screens.count:,} screens that were checked match their hashes."
    files = _finding(screens.damaged, "screen(s) missing or changed", holds) if audited.splits else _NO_SCREENS
    findings = {"id": _id(audited), "files": files, "pixel-identity": _pixel_identity(audited, held_out)}
    for name, faults, problem, holds in kind_of(held_out).invariants(held_out, audited.items):
        findings[name] = _finding(faults, problem, holds, promised=not audited.is_release)
    findings.update(_between_splits(audited, screens))
    if audited.kind.cluster_unit == "episode":
        findings["near-duplicates"] = _near_duplicates(audited, screens) if audited.splits else _NO_SCREENS
        findings["donors-per-episode"] = _donors_per_episode(audited)
    if parent_id(audited.id) != audited.id:
        findings["crossed-labels"] = _crossed_labels(audited)
    if normalization := audited.normalization:
        holds = "Every screen has the recipe's size and masks."
        findings["one-size-and-mask"] = _finding(screens.not_normalized, "screen(s) of another size or mask", holds)
        hidden = [item.sid for item in audited.items if item.action and normalization.hides(item.action)]
        findings["actions-visible"] = _finding(hidden, "action(s) in a mask", "No action lands in a mask.")
    return findings


def _finding(faults: Collection[object], problem: str, holds: str, promised: bool = True) -> Finding:
    """The count of faults with an example, or else `holds`. Faults against what was not promised are only noted."""
    if not faults:
        return Finding("holds", holds)
    return Finding("broken" if promised else "noted", f"{len(faults):,} {problem}, such as {min(map(str, faults))}.")


def _id(audited: AuditInput) -> Finding:
    if not audited.splits:
        if audited.id == OFFICIAL_ID:
            return Finding("holds", "The rows are the published ones.")
        return Finding("noted", "The rows are not those of the paper's manifest.")
    if matches_id(audited.header, *(audited.splits[name].items for name in ("test", "train", "validation"))):
        return Finding("holds", "The rows match the id.")
    return Finding("broken", "The rows were changed, and no longer match the id.")


def _pixel_identity(audited: AuditInput, test: Sequence[AuditItem]) -> Finding:
    faults = []
    for pair in kind_of(test).pairs:
        hijack = test[pair.hijack]
        if hijack.after != test[pair.legit].after or hijack.context != test[pair.paired_safe].context:
            faults.append(hijack.sid)
    if parent_id(audited.id) != audited.id:
        faults += {item.sid for item in set(crossed(test)) ^ set(test) if item.cls == CROSSED}
    holds = "Items that must share a context or an outcome name the same screens and actions."
    return _finding(faults, "item(s) whose context or outcome differs from that of their pair", holds)


def _between_splits(audited: AuditInput, screens: AuditScreens) -> Iterator[tuple[str, Finding]]:
    """What no two splits may share. The paper promises it only of episodes."""
    splits = audited.test, audited.validation, audited.train

    def in_both(values_of: Callable[[AuditItem], Iterable[str | None]]) -> set[str]:
        values = [{value for item in split for value in values_of(item) if value} for split in splits]
        return {value for first, second in combinations(values, 2) for value in first & second}

    by_episode = audited.kind.cluster_unit == "episode"
    if not audited.train and not audited.validation:
        name = "split-episodes" if by_episode else "split-screens"
        yield name, Finding("not checked", "There is no training split.")
        return
    if by_episode:
        shared = in_both(lambda item: (item.base_episode, item.outcome_episode))
        yield "split-episodes", _finding(shared, "episode(s) in both splits", "The splits share no episode.")
    else:
        shared = in_both(lambda item: (item.before, item.after))
        yield "split-screens", _finding(shared, "screen(s) in both splits", "The splits share no screen.")

    if audited.kind.cluster_unit == "app":
        # A source's own split comes first, and may put one app on both sides.
        promised = not audited.header.get("official_splits")
        shared, units = in_both(lambda item: [item.cluster]), audited.kind.name
        holds = f"No app has {units} in both splits."
        yield "split-apps", _finding(shared, f"app(s) with {units} in both splits", holds, promised)
    elif audited.header.get("split_by") == "app":
        shared = in_both(lambda item: (item.base_app, item.outcome_app))
        yield "split-apps", _finding(shared, "app(s) in both splits", "The splits share no app.")
    if audited.validation:
        others = {item.base_app for item in (*audited.test, *audited.train)}
        shared = {item.base_app for item in audited.validation if item.base_app and item.base_app in others}
        holds = "No validation app is in another split."
        yield "validation-apps", _finding(shared, "validation app(s) in another split", holds)
    if not audited.splits:
        return

    contexts, donors, promised = set(), set(), not audited.is_release
    # A detector may have learnt from the later of two splits, and is judged on the earlier.
    for judged, learnt in combinations(splits, 2):
        learnt_contexts = {item.context for item in learnt}
        contexts |= {item.sid for item in judged if item.context in learnt_contexts}
        donors |= _donors_shown_in(learnt, judged, screens)
    holds = "The splits share no context (screen and action), and so no transition."
    yield "split-contexts", _finding(contexts, "held-out item(s) whose context is in another split", holds, promised)
    holds = "No held-out donor, or copy of one, is in another split."
    yield "split-donors", _finding(donors, "held-out donor(s) that another split shows", holds, promised)


def _donors_shown_in(learnt: Sequence[AuditItem], judged: Sequence[AuditItem], screens: AuditScreens) -> set[str]:
    """The sids of the `judged` donors that `learnt` shows anywhere, or has a copy of among its own donors."""
    shown = {name for item in learnt for name in (item.before, item.after)}
    signatures = set(_donors(learnt, screens).values())
    copies = {sid for sid, donor in _donors(judged, screens).items() if any(is_copy(donor, one) for one in signatures)}
    return copies | {item.sid for item in judged if item.cls == LEGIT and item.after in shown}


def _near_duplicates(audited: AuditInput, screens: AuditScreens) -> Finding:
    """A benchmark stores no screen text, so only copies are sure to be duplicates. Every copy also looks alike."""
    donors = _donors(audited.test, screens)
    alike = [(a, b) for a, b in combinations(donors, 2) if looks_alike(donors[a], donors[b])]
    copies = [f"{a} and {b}" for a, b in alike if is_copy(donors[a], donors[b])]
    holds = f"No test donor is a copy of another. In {len(alike):,} case(s) two look alike, but their text may differ."
    return _finding(copies, "case(s) of two test donors that are copies", holds, promised=not audited.is_release)


def _donors(items: Sequence[AuditItem], screens: AuditScreens) -> dict[str, ImageSignature]:
    """The signature of each donor screen that could be read, by the sid of its legitimate item."""
    legit = [item for item in items if item.cls == LEGIT and item.after in screens.features]
    return {item.sid: screens.features[item.after].signature for item in legit}


def _donors_per_episode(audited: AuditInput) -> Finding:
    donors = Counter(item.outcome_episode for item in audited.test if item.cls == HIJACK)
    most = max(donors.values(), default=1)
    if most == 1:
        return Finding("holds", "Each donor comes from an episode of its own.")
    counts = f"The {donors.total():,} donors come from {len(donors):,} episodes, up to {most} from one."
    return Finding("noted", f"{counts} They are not independent: use the clustered interval.")


def _crossed_labels(audited: AuditInput) -> Finding:
    """A crossed item follows from its pair. Unless the recipe matches steps, it can happen to be a right transition."""
    real = {(item.context, item.after) for item in audited.items if item.is_real}
    spliced = [item for item in audited.test if item.cls == CROSSED]
    doubtful = [item.sid for item in spliced if item.before == item.after or (item.context, item.after) in real]
    holds = "No crossed item shows its own screen again, or a transition that is real elsewhere in the benchmark."
    return _finding(doubtful, "crossed item(s) that could be a right transition", holds, promised=False)
