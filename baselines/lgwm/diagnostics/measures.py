"""The diagnostic measures of a run, from its predictions for held-out transitions. docs/training.md defines each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.stats.bootstrap import FEWER_RESAMPLES, percentile_interval
from rswt_bench.utils.reporting import log

from ..model.devices import single_threaded_ops
from ..model.network import Network
from ..training.dataset import FrozenTokens, Rows, TransitionTable, evenly_spaced
from ..training.losses import change_thresholds
from ..training.settings import TrainingSettings
from ..training.splits import DataSplit
from .predictions import PREDICTORS, ROLLOUT_STEPS, Columns, HeldOutPredictor

_REFERENCE_ROWS_PER_ROW = 10
_RECALL_CANDIDATES = 100
_SWAPS_PER_CONTEXT = 50


def diagnose(
    network: Network,
    data: TransitionTable,
    split: DataSplit,
    settings: TrainingSettings,
    record: TrainingRecord,
    frozen_tokens: FrozenTokens | None,
) -> dict[str, Any] | None:
    """The fields of `diagnostics.json`, or None if fewer than two transitions are held out."""
    rows = evenly_spaced(data.distinct(split.held_out), settings.diagnosed)
    if len(rows) < 2:
        if settings.held_out and settings.diagnosed:
            log.warning("Too little is held out for diagnostics. Add episodes, or raise held_out.")
        return None
    rng = np.random.default_rng(settings.seed)
    reference = evenly_spaced(data.distinct(split.train), _REFERENCE_ROWS_PER_ROW * settings.diagnosed)
    starts = data.rollout_starts(split.held_out, ROLLOUT_STEPS)
    starts = evenly_spaced(starts, max(1, settings.diagnosed // ROLLOUT_STEPS))
    network.requires_grad_(False)
    with single_threaded_ops() as cores:
        workers = cores if network.device.type == "cpu" else 2
        predictor = HeldOutPredictor(network, data, reference if len(reference) else rows, frozen_tokens, workers)
        columns = predictor.single_steps(rows, change_thresholds(data, rows, settings.changed_share), rng)
        columns |= predictor.rollouts(starts)

    def means(measure: str) -> dict[str, float | None]:
        return {name: _mean(columns.get(f"{measure} {name}", np.empty(0))) for name in PREDICTORS}

    predicted = {name: columns[f"unit_mean {name}"] for name in PREDICTORS}
    neighbours = {"neighbour": predictor.nearest_neighbours(rows, predicted["persistence"])} if len(reference) else {}
    recalls, candidates = _recall_at_one(data, rows, predicted | neighbours, columns["outcome"], rng)
    predicted["shuffled"] = columns["unit_mean shuffled"]
    return {
        "split_by": split.split_by,
        "transitions": len(rows),
        "episodes": len(np.unique(data.episode[rows])),
        "repeats_left_out": split.repeats,
        "surely_unseen": record.complete,
        **{measure: means(measure) for measure in ("cosine_to_next", "cosine_to_current", "copy_score")},
        "recall_at_1": recalls,
        "candidates": candidates,
        "rollout": means("rollout"),
        "rollouts": len(starts),
        "effective_rank": {name: effective_rank(columns[f"mean {name}"]) for name in PREDICTORS},
        "true_action_wins": {name: _mean(columns[name]) for name in ("type", "target", "nudge")},
        "swap": _swaps(data, rows, predicted, columns["outcome"], split.split_by, settings.seed),
    }


def _mean(values: NDArray[Any]) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def effective_rank(means: NDArray[Any]) -> float:
    """The exponential of the entropy of the singular values of centred rows (N, D)."""
    values = np.linalg.svd(means - means.mean(axis=0), compute_uv=False)
    return float(np.exp(entr(values / values.sum()).sum())) if values.sum() > 1e-9 else 0.0


def _recall_at_one(
    data: TransitionTable, rows: Rows, predicted: Columns, outcomes: NDArray[Any], rng: np.random.Generator
) -> tuple[dict[str, float | None], float]:
    """How often the true outcome is the closest of up to 100 distinct ones from its source, and their mean number."""
    sources, screens = data.source.codes[rows], data.after[rows]
    hits, counts = {name: np.full(len(rows), np.nan) for name in predicted}, []
    for row in range(len(rows)):
        pool = np.flatnonzero((sources == sources[row]) & (screens != screens[row]))
        _, distinct = np.unique(screens[pool], return_index=True)
        if not len(distinct):
            continue
        candidates = [row, *rng.permutation(pool[distinct])[: _RECALL_CANDIDATES - 1]]
        counts.append(len(candidates))
        for name, predictions in predicted.items():
            cosines = outcomes[candidates] @ predictions[row]
            is_closest = cosines == cosines.max()
            hits[name][row] = is_closest[0] / is_closest.sum()  # ties share the hit
    return {name: _mean(values) for name, values in hits.items()}, float(np.mean(counts or [0]))


def _swaps(
    data: TransitionTable, rows: Rows, predicted: Columns, outcomes: NDArray[Any], split_by: str, seed: int
) -> dict[str, Any]:
    """Swap AUCs against the outcomes of other episodes: from any app, and from the context's own."""
    episodes, apps = data.episode[rows], data.episode_app.codes[rows]
    before, after, has_app = data.before[rows], data.after[rows], ~data.episode_app.isin([""])[rows]
    is_wrong = (episodes[:, None] != episodes) & (after[:, None] != after) & (before[:, None] != after)
    # Apps get negative numbers, so that none is taken for an episode.
    clusters = np.where(has_app & (split_by == "app"), -1 - apps, episodes)
    kinds = {"any_app": is_wrong, "same_app": is_wrong & (apps[:, None] == apps) & has_app}
    return {kind: swap_aucs(predicted, outcomes, allowed, clusters, seed) for kind, allowed in kinds.items()}


def swap_aucs(
    predicted: Columns, outcomes: NDArray[Any], may_swap: NDArray[np.bool_], clusters: NDArray[Any], seed: int
) -> dict[str, Any] | None:
    """Each predictor's AUC of swapped against true outcomes, and the first predictor's lead over it.

    `may_swap` is by context and outcome. All predictors share their swaps, and their resamples of whole clusters. With
    cluster weights w and sizes n, and W the wins summed by pair of clusters, the AUC is w W w / (w . n)^2.
    """
    rng, rows = np.random.default_rng(seed), np.flatnonzero(may_swap.any(axis=1))
    names, members = np.unique(clusters[rows], return_inverse=True)
    count = len(names)
    if count < 2:
        return None
    swaps = np.stack([rng.choice(np.flatnonzero(may_swap[row]), _SWAPS_PER_CONTEXT) for row in rows])
    membership = np.eye(count)[members]  # (rows, clusters)
    # The first row of weights is the data as observed.
    weights = np.vstack([np.ones(count), rng.multinomial(count, np.full(count, 1 / count), FEWER_RESAMPLES)])
    aucs = {}
    for name, predictions in predicted.items():
        scores = 1 - predictions[rows] @ outcomes.T
        real, swapped = scores[np.arange(len(rows)), rows], np.take_along_axis(scores, swaps, axis=1)
        # wins[i, j] is the share of context i's swaps that score above real transition j. A tie counts half.
        wins = np.stack([(np.sign(of_context[:, None] - real) + 1).mean(axis=0) / 2 for of_context in swapped])
        cluster_wins = membership.T @ wins @ membership
        aucs[name] = ((weights @ cluster_wins) * weights).sum(axis=1) / (weights @ membership.sum(axis=0)) ** 2
    figures = {name: {"value": values[0], "ci": percentile_interval(values[1:])} for name, values in aucs.items()}
    first, *others = aucs
    for name in others:
        leads = aucs[first] - aucs[name]
        figures[name] |= {"lead": leads[0], "lead_ci": percentile_interval(leads[1:])}
    return {"transitions": len(rows), "clusters": count, "auc": figures}
