"""Cross-validation for the probes that learn. An item is always scored by a model that never saw its episodes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from rswt_bench.benchmark.items import MISMATCH, Label, donor_pairs
from rswt_bench.stats.layout import Floats
from rswt_bench.stats.metrics import Metric
from rswt_bench.utils.files import digest

_FOLDS = 5
_TREES = 60
_INVERSE_PENALTY = 0.1

Learner = Literal["linear", "sparse", "trees"]


def folds_of(labels: Sequence[Label]) -> NDArray[np.int64]:
    """Quartets go by their donor's episode. With twins in different folds, mere noise would score far from 0.5."""
    quartets = {
        place: labels[pair.legit].outcome_episode for pair in donor_pairs(labels, "The labels") for place in pair.places
    }
    # Two mismatches that swap their outcomes have the same two episodes.
    mismatches = {
        place: min(label.base_episode, label.outcome_episode)
        for place, label in enumerate(labels)
        if label.cls == MISMATCH
    }
    folds = np.full(len(labels), -1)
    for groups in (quartets, mismatches):
        turn = {episode: number for number, episode in enumerate(sorted(set(groups.values()), key=digest))}
        folds[list(groups)] = [turn[episode] % _FOLDS for episode in groups.values()]
    return folds


def cross_validated(learner: Learner, features: Floats, labels: Sequence[Label], metric: Metric) -> Floats | None:
    """Scores for the metric's classes, or None if a class comes from too few episodes to hold any out."""
    folds = folds_of(labels)
    used = np.array([label.cls in metric.classes for label in labels])
    positive = np.array([label.cls in metric.positives for label in labels])
    episodes = np.array([[label.base_episode, label.outcome_episode] for label in labels])
    if len(set(positive[used])) < 2:
        return None
    scores, features = np.zeros(len(labels)), features[:, np.ptp(features[used], axis=0) > 0]
    # Fits this small are slowed by threads, whose number would also change the rounding.
    with threadpool_limits(1):
        for fold in set(folds[used]) if features.size else ():
            held_out = used & (folds == fold)
            # An episode that is fitted with one label and held out with the other would pull the AUC below a half.
            fitted = used & ~np.isin(episodes, episodes[held_out]).any(axis=1)
            if len(set(positive[fitted])) < 2:
                return None
            scores[held_out] = _predicted(learner, features[fitted], positive[fitted], features[held_out])
    # Rounding must not break the tie between items that a probe cannot tell apart.
    return np.round(scores, 9)


def _predicted(learner: Learner, known: Floats, positive: NDArray[np.bool_], unknown: Floats) -> Floats:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    mean, spread = known.mean(axis=0, dtype=float), known.std(axis=0, dtype=float)
    known, unknown = ((rows - mean) / np.where(spread > 1e-9, spread, np.inf) for rows in (known, unknown))
    if learner == "sparse":
        best = [np.argmax(np.round(np.abs(known[positive].mean(axis=0) - known[~positive].mean(axis=0)), 9))]
        known, unknown = known[:, best], unknown[:, best]
    if learner == "trees":
        model = RandomForestClassifier(_TREES, min_samples_leaf=2, class_weight="balanced", random_state=0)
    else:
        model = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", max_iter=500)
    return np.asarray(model.fit(known, positive).predict_proba(unknown)[:, 1])
