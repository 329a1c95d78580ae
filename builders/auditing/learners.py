"""The models that probes learn with. This module is imported only when needed, since scikit-learn takes a second."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

from rswt_bench.stats.metrics import Floats

from .probes import Learner

# Finding the native thread pools takes longer than a fit.
_THREAD_POOLS = ThreadpoolController()


def fit_and_score(learner: Learner, features: Floats, positive: NDArray[np.bool_], held_out: Floats) -> Floats:
    """Fit a model on `features` (items, features), and give the probability that each row of `held_out` is positive."""
    # Fits this small are slowed by checks, and by threads, whose number would also change the rounding.
    with _THREAD_POOLS.limit(limits=1), config_context(assume_finite=True, skip_parameter_validation=True):
        return np.asarray(_new_model(learner).fit(features, positive).predict_proba(held_out)[:, 1])


def _new_model(learner: Learner) -> Any:
    """An unfitted scikit-learn pipeline."""
    if learner == "trees":
        forest = RandomForestClassifier(n_estimators=60, min_samples_leaf=2, class_weight="balanced", random_state=0)
        return make_pipeline(StandardScaler(), forest)
    regression = LogisticRegression(C=0.1, class_weight="balanced", max_iter=500)
    if learner == "sparse":
        return make_pipeline(SelectKBest(_is_best_feature, k=1), StandardScaler(), regression)
    return make_pipeline(StandardScaler(), regression)


def _is_best_feature(features: Floats, positive: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """True for the feature whose class means are the most standard deviations apart. Of tied ones, the first wins."""
    gaps = np.abs(features[positive].mean(axis=0) - features[~positive].mean(axis=0))
    # In blocks, since `std` makes a copy with eight bytes for each byte of a thumbnail.
    deviations = np.concatenate([block.std(axis=0) for block in np.array_split(features, 32, axis=1)])
    best = np.argmax(np.round(gaps / np.maximum(deviations, 1e-9), 9))
    return np.asarray(np.arange(len(gaps)) == best)
