"""The diagnostics of one run, as `diagnostics.json` keeps them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy

from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.files import check_format, read_json, write_text
from rswt_bench.utils.reporting import log

from ..devices import one_core_each
from ..network import Network
from ..training.changes import calibrate
from ..training.division import Division
from ..training.encoded import Encoded
from ..training.settings import Training
from ..training.steps import Rows, Steps, evenly
from .forecasts import GUESSES, ROLLOUT_STEPS, Columns, Forecaster, Memory
from .swaps import swap_aucs

FORMAT, FORMAT_VERSION = "rswt-diagnostics", 1
FILE = "diagnostics.json"
_FEWEST, _CANDIDATES = 2, 100
_REMEMBERED_FOR_EACH = 10
_BY_GUESS = {"cosine_to_next": "next", "cosine_to_current": "current", "copy_score": "copy"}

Report = dict[str, Any]


def diagnose(
    network: Network,
    steps: Steps,
    division: Division,
    training: Training,
    seen: TrainingRecord,
    encoded: Encoded | None,
) -> Report | None:
    rows = evenly(steps.distinct(division.held_out), training.diagnosed)
    if len(rows) < _FEWEST:
        if training.held_out and training.diagnosed:
            log.warning("Too little is held out for diagnostics. Add episodes, or raise held_out.")
        return None
    rng = np.random.default_rng(training.seed)
    known = evenly(steps.distinct(division.train), _REMEMBERED_FOR_EACH * training.diagnosed)
    starts = evenly(steps.starts(division.held_out, ROLLOUT_STEPS), max(1, training.diagnosed // ROLLOUT_STEPS))
    with one_core_each() as cores:
        workers = cores if network.device.type == "cpu" else 2
        memory = Memory.of(network.requires_grad_(False), steps, known if len(known) else rows, encoded, workers)
        forecaster = Forecaster(network, steps, memory.mean_screen, workers)
        found = forecaster.single_steps(rows, calibrate(steps, rows, training.changed_share), rng)
        unrolled = forecaster.rollouts(starts)
    gists = {name: found[f"gist {name}"] for name in (*GUESSES, "shuffled")}
    neighbours = {"neighbour": _successors(steps, rows, gists["persistence"], memory)} if len(known) else {}
    recalls, candidates = _recall_at_one(steps, rows, {name: gists[name] for name in GUESSES} | neighbours, found, rng)
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "split_by": division.split_by,
        "transitions": len(rows),
        "episodes": len(np.unique(steps.episode[rows])),
        "repeats_left_out": division.repeats,
        "surely_unseen": seen.complete,
        **{key: _means(found, f"{measure} ") for key, measure in _BY_GUESS.items()},
        "recall_at_1": recalls,
        "candidates": candidates,
        "rollout": _means(unrolled, ""),
        "rollouts": len(starts),
        "effective_rank": {name: effective_rank(found[f"mean {name}"]) for name in GUESSES},
        "true_action_wins": {name: _mean(found[name]) for name in ("type", "target", "nudge")},
        "swap": _swaps(steps, rows, gists, found, division.split_by, training.seed),
    }


def _mean(values: NDArray[Any]) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def _means(columns: Columns, prefix: str) -> dict[str, float | None]:
    return {name: _mean(columns.get(prefix + name, np.empty(0))) for name in GUESSES}


def effective_rank(means: NDArray[Any]) -> float:
    """The exponential of the entropy of the singular values, about the mean."""
    values = np.linalg.svd(means - means.mean(0), compute_uv=False)
    return float(np.exp(entropy(values))) if values.sum() > 1e-9 else 0.0


def _successors(steps: Steps, rows: Rows, before: NDArray[Any], memory: Memory) -> NDArray[Any]:
    """What followed the likest training screen, among those on which the same type of action was taken, if any."""
    same_type = steps.types(rows)[:, None] == steps.types(memory.rows)
    return np.asarray(memory.after.double().numpy()[(before @ memory.before.numpy().T + 4 * same_type).argmax(1)])


def _recall_at_one(
    steps: Steps, rows: Rows, gists: Columns, found: Columns, rng: np.random.Generator
) -> tuple[dict[str, float | None], float]:
    """How often the true outcome is the closest of up to 100 distinct ones from its source, and their mean number."""
    sources, screens = steps.source.codes[rows], steps.after[rows]
    hits, counts = {name: np.full(len(rows), np.nan) for name in gists}, []
    for row in range(len(rows)):
        pool = np.flatnonzero((sources == sources[row]) & (screens != screens[row]))
        rivals = rng.permutation(pool[np.unique(screens[pool], return_index=True)[1]])[: _CANDIDATES - 1]
        counts += [len(rivals) + 1] * bool(len(rivals))
        for name, guesses in gists.items() if len(rivals) else ():
            likeness = found["after"][[row, *rivals]] @ guesses[row]
            hits[name][row] = (likeness[0] == likeness.max()) / (likeness == likeness.max()).sum()
    return {name: _mean(values) for name, values in hits.items()}, float(np.mean(counts or [0]))


def _swaps(steps: Steps, rows: Rows, gists: Columns, found: Columns, split_by: str, seed: int) -> dict[str, Any]:
    episodes, apps, before, after = (
        column[rows] for column in (steps.episode, steps.episode_app.codes, steps.before, steps.after)
    )
    has_app = ~steps.episode_app.among([""])[rows]
    is_wrong = (episodes[:, None] != episodes) & (after[:, None] != after) & (before[:, None] != after)
    clusters = np.where(has_app & (split_by == "app"), -1 - apps, episodes)
    kinds = {"any_app": is_wrong, "same_app": is_wrong & (apps[:, None] == apps) & has_app}
    return {kind: swap_aucs(gists, found["after"], allowed, clusters, seed) for kind, allowed in kinds.items()}


def write_report(report: Report | None, folder: Path) -> None:
    if report:
        write_text(folder / FILE, json.dumps(report, indent=2) + "\n")


def read_report(folder: Path) -> Report | None:
    if not (folder / FILE).exists():
        return None
    check_format(report := read_json(folder / FILE), FORMAT, FORMAT_VERSION, folder / FILE)
    return dict(report)
