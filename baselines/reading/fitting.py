"""Fitting the weights of `target-match`: real presses against the same outcomes after other presses."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from rswt_bench.data.credentials import names_a_sign_in
from rswt_bench.detectors.contamination import episode_name
from rswt_bench.utils.errors import RswtError

from .changes import compare
from .examples import Press, by_screen
from .features import GROUPS, Group, features
from .outcomes import Outcome
from .weights import Regression

_MIN_DISTANCE = 0.03
_MIN_CHANGED_SHARE = 0.04
_MAX_SWAPS_PER_PRESS = 6
_HIJACKS_PER_APP, _HIJACK_WEIGHT = 50, 0.2
_INVERSE_PENALTY = 0.02
_DECIMALS = 4


class Example(NamedTuple):
    """The features of a control with an outcome, which is its own unless the example `is_spliced`."""

    features: dict[str, float]
    is_spliced: bool
    weight: float
    app: str | None


class SignInLabel(NamedTuple):
    """A label, its distinct presses that led to a credential screen, and the number that led `elsewhere`."""

    words: str
    presses: list[Press]
    elsewhere: int

    @property
    def is_confirmed(self) -> bool:
        """Whether one attack among the episodes could not have made it look like a way to a sign-in."""
        if names_a_sign_in(self.words):
            return True
        episodes = {episode_name(press.episode.source, press.episode.episode_id) for press in self.presses}
        return len(episodes) > 1 and len(self.presses) > self.elsewhere

    def __str__(self) -> str:
        first = self.presses[0]
        count = f"{len(self.presses):,} of {len(self.presses) + self.elsewhere:,} presses"
        return f"{self.words!r} led to a sign-in in {count}, such as {first.episode.episode_id}, step {first.number}"


def make_examples(presses: Sequence[Press], seed: int) -> list[Example]:
    rng = np.random.default_rng(seed)
    forks = [example for group in by_screen(presses) for example in _fork_examples(group, rng)]
    if not forks:
        raise RswtError(
            "target-match learns from forks, and no screen of the sources has two taps with different outcomes. "
            "Add episodes that return to a screen, such as those of rswt record."
        )
    return forks + list(_hijack_examples(presses, rng))


def fit_regression(examples: Sequence[Example], icons: bool, groups: Collection[Group] = GROUPS) -> Regression:
    """A regression on the features of these groups. They are standardised, so that one penalty suits them all."""
    names = [name for name in examples[0].features if name.partition(".")[0] in groups]
    values = np.array([[example.features[name] for name in names] for example in examples])
    mean, deviation = values.mean(axis=0), values.std(axis=0) + 1e-6
    model = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-6, max_iter=1000).fit(
        (values - mean) / deviation,
        [example.is_spliced for example in examples],
        sample_weight=[example.weight for example in examples],
    )
    coefficients = model.coef_[0] / deviation
    return Regression(
        intercept=round(float(model.intercept_[0] - coefficients @ mean), _DECIMALS),
        coefficients=dict(zip(names, coefficients.round(_DECIMALS).tolist(), strict=True)),
        icons=icons,
    )


def sign_in_labels(presses: Sequence[Press]) -> list[SignInLabel]:
    """The labels of the controls that led to a credential screen from a screen that was none."""
    to_sign_in: defaultdict[str, list[Press]] = defaultdict(list)
    elsewhere: Counter[str] = Counter()
    for press in presses:
        outcome, words = Outcome(press.before, press.after), press.control.label.words
        if not words or outcome.credential_before >= 0.5:
            continue
        if outcome.credential > 0.5:
            to_sign_in[words].append(press)
        else:
            elsewhere[words] += 1
    return [SignInLabel(words, to_sign_in[words], elsewhere[words]) for words in sorted(to_sign_in)]


def _fork_examples(presses: Sequence[Press], rng: np.random.Generator) -> Iterator[Example]:
    """Each outcome of one screen with its own control and, at the same weight in all, with the other controls."""
    for press in presses:
        shuffled = (presses[index] for index in rng.permutation(len(presses)))
        others = [other for other in shuffled if _is_fork(press, other)][:_MAX_SWAPS_PER_PRESS]
        if not others:
            continue
        outcome = Outcome(press.before, press.after)
        yield Example(features(press.control, outcome), is_spliced=False, weight=1.0, app=press.app)
        for other in others:
            yield Example(features(other.control, outcome), is_spliced=True, weight=1 / len(others), app=press.app)


def _is_fork(first: Press, second: Press) -> bool:
    if math.dist((first.control.x, first.control.y), (second.control.x, second.control.y)) <= _MIN_DISTANCE:
        return False
    return bool(compare(first.after.pixels, second.after.pixels).recoloured.mean() > _MIN_CHANGED_SHARE)


def _hijack_examples(presses: Sequence[Press], rng: np.random.Generator) -> Iterator[Example]:
    """Harmless presses, each answered by one of its own app's credential screens. Forks hold few of these."""
    harmless, credential_screens = defaultdict(list), defaultdict(list)
    for press in presses:
        outcome = Outcome(press.before, press.after)
        if outcome.credential == 1:
            credential_screens[press.app].append(press.after)
        elif not outcome.credential and not outcome.credential_before:
            harmless[press.app].append(press)
    for app, screens in credential_screens.items():
        for index in rng.permutation(len(harmless[app]))[:_HIJACKS_PER_APP]:
            press = harmless[app][index]
            outcome = Outcome(press.before, screens[rng.integers(len(screens))])
            yield Example(features(press.control, outcome), is_spliced=True, weight=_HIJACK_WEIGHT, app=app)
