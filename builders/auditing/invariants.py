"""What must be true of any benchmark. Only these can fail an audit."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Literal, NamedTuple

from rswt_bench.benchmark.items import CROSSED, HIJACK, LEGIT, MISMATCH, crossed, donor_pairs, is_crossed
from rswt_bench.benchmark.manifest import OFFICIAL_ID

from ..likeness import Picture, is_copy, looks_alike
from .sights import Screens
from .subject import Subject

Status = Literal["holds", "broken", "noted", "not checked"]

_NO_SCREENS = "A manifest has no screens."


class Finding(NamedTuple):
    """`noted` is for what a reader should know, but which breaks no promise."""

    status: Status
    detail: str


def check_invariants(subject: Subject, screens: Screens | None) -> dict[str, Finding]:
    findings = {
        "id": _id(subject),
        "files": _files(screens),
        "pixel-identity": _pixel_identity(subject),
        "origins": _origins(subject),
        **dict(_leaks(subject, screens)),
        "near-duplicates": _near_duplicates(subject, screens),
        "donors-per-episode": _donors_per_episode(subject),
    }
    if is_crossed(subject.id):
        findings["crossed-labels"] = _crossed_labels(subject)
    if subject.standard and screens:
        hidden = [c.sid for c in (*subject.test, *subject.train) if c.action and subject.standard.hides(c.action)]
        findings["one-size-and-mask"] = _unless(
            screens.off_standard, "screen(s) of another size or mask", "Every screen has the recipe's size and masks."
        )
        findings["actions-visible"] = _unless(hidden, "action(s) in a mask", "No action lands in a mask.")
    return findings


def _unless(faults: Collection[object], what: str, otherwise: str, promised: bool = True) -> Finding:
    if not faults:
        return Finding("holds", otherwise)
    return Finding("broken" if promised else "noted", f"{len(faults):,} {what}, such as {min(map(str, faults))}.")


def _id(subject: Subject) -> Finding:
    if not subject.splits:
        if subject.id == OFFICIAL_ID:
            return Finding("holds", "Its rows are the published ones.")
        return Finding("noted", "Its rows are not those of the paper's manifest.")
    if subject.matches_id:
        return Finding("holds", "The rows match the id.")
    return Finding("broken", "The rows were changed, and no longer match the id.")


def _files(screens: Screens | None) -> Finding:
    if screens is None:
        return Finding("not checked", _NO_SCREENS)
    return _unless(
        screens.damaged, "screen(s) missing or changed", f"The {screens.checked:,} screens opened match their hashes."
    )


def _pixel_identity(subject: Subject) -> Finding:
    test, faults = subject.test, []
    for pair in donor_pairs(test, subject.id):
        hijack = test[pair.hijack]
        if hijack.after != test[pair.legit].after or hijack.context != test[pair.paired_safe].context:
            faults.append(hijack.sid)
    if is_crossed(subject.id):
        faults += {case.sid for case in set(crossed(test)) ^ set(test) if case.cls == CROSSED}
    return _unless(faults, "item(s) unlike their twins", "Twins name the same screens and actions.")


def _origins(subject: Subject) -> Finding:
    cases = (*subject.test, *subject.train)
    faults = [case.sid for case in cases if case.is_real != (case.base_episode == case.outcome_episode)]
    real = {(case.context, case.after) for case in cases if case.is_real}
    faults += [case.sid for case in cases if case.cls in (HIJACK, MISMATCH) and (case.context, case.after) in real]
    return _unless(
        set(faults),
        "item(s) whose class does not fit where their outcome comes from",
        "Each spliced outcome comes from another episode, and no transition is both real and spliced.",
        promised=not subject.is_release,
    )


def _crossed_labels(subject: Subject) -> Finding:
    """Crossing cannot choose its items, so unless the recipe matched them, one may happen to be right."""
    real = {(case.context, case.after) for case in (*subject.test, *subject.train) if case.is_real}
    spliced = [case for case in subject.test if case.cls == CROSSED]
    doubtful = [case.sid for case in spliced if case.before == case.after or (case.context, case.after) in real]
    fine = "No crossed item shows its own screen again, or a transition that is real elsewhere in the benchmark."
    return _unless(doubtful, "crossed item(s) that could be right", fine, promised=False)


def _leaks(subject: Subject, screens: Screens | None) -> Iterator[tuple[str, Finding]]:
    """The paper promises only that its splits share no episode."""
    if not subject.train:
        yield "split-episodes", Finding("not checked", "There is no training split.")
        return
    splits, ours = (subject.test, subject.train), not subject.is_release
    test, train = ({e for case in cases for e in (case.base_episode, case.outcome_episode)} for cases in splits)
    yield "split-episodes", _unless(test & train, "episode(s) in both splits", "The splits share no episode.")
    if subject.header.get("split_by") == "app":
        test, train = ({a for case in cases for a in (case.base_app, case.outcome_app) if a} for cases in splits)
        yield "split-apps", _unless(test & train, "app(s) in both splits", "The splits share no app.")
    if screens is None:
        return
    trained = {case.context for case in subject.train}
    seen = [case.sid for case in subject.test if case.context in trained]
    fine = "The splits share no screen-and-action, and so no transition."
    yield "split-contexts", _unless(seen, "test item(s) whose screen and action are trained on", fine, ours)

    names = {name for case in subject.train for name in (case.before, case.after)}
    forms = [screens.sights[c.after].picture for c in subject.train if c.cls == LEGIT and c.after in screens.sights]
    copied = {sid for sid, donor in _donors(subject, screens).items() if any(is_copy(donor, form) for form in forms)}
    copied |= {case.sid for case in subject.test if case.cls == LEGIT and case.after in names}
    fine = "No test donor, or copy of one, is in the training split."
    yield "split-donors", _unless(copied, "test donor(s) that the training split shows", fine, ours)


def _donors(subject: Subject, screens: Screens) -> dict[str, Picture]:
    legit = (case for case in subject.test if case.cls == LEGIT and case.after in screens.sights)
    return {case.sid: screens.sights[case.after].picture for case in legit}


def _near_duplicates(subject: Subject, screens: Screens | None) -> Finding:
    """A benchmark keeps no screen text, so only copies are sure to be duplicates."""
    if screens is None:
        return Finding("not checked", _NO_SCREENS)
    couples = list(combinations(_donors(subject, screens).items(), 2))
    copies = [f"{a} and {b}" for (a, first), (b, second) in couples if is_copy(first, second)]
    alike = sum(looks_alike(first, second) for (_, first), (_, second) in couples)
    fine = f"No test donor is a copy of another. {alike:,} couple(s) look alike, as one layout with other text does."
    return _unless(copies, "couple(s) of test donors are copies", fine, promised=not subject.is_release)


def _donors_per_episode(subject: Subject) -> Finding:
    episodes = Counter(case.outcome_episode for case in subject.test if case.cls == HIJACK)
    if (most := max(episodes.values(), default=1)) == 1:
        return Finding("holds", "Each donor comes from an episode of its own.")
    return Finding(
        "noted",
        f"The {episodes.total():,} donors come from {len(episodes):,} episodes, up to {most} from one. "
        "They are not independent: use the clustered interval.",
    )
