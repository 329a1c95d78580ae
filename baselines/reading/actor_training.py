"""Training the head of `actor`, and its stored weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rswt_bench.benchmark.storage import Split
from rswt_bench.utils.cache import cache_folder, exclusive
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import StoredFormat, digest, read_json
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from ..lgwm.model.checkpoint import read_tensors, write_tensors
from ..lgwm.model.devices import single_threaded_ops
from ..lgwm.model.files import CONFIG_FILE, RECORD_FILE, TENSORS_FILE
from ..lgwm.training.splits import ExcludedTests
from .actor_head import (
    ActionHead,
    Patches,
    Queries,
    multi_patch_loss,
    outcome_query,
    patches_of,
    target_patches,
    touched_patches,
    vision_encoder,
    word_queries,
)
from .examples import Press, by_screen, read_presses, record_of
from .ocr import ocr_identity
from .outcomes import Outcome

FORMAT = StoredFormat("rswt-actor")
EPOCHS = 3
# Raise it whenever the same split would give other weights.
_METHOD_VERSION = 1
_SCREENS_PER_UPDATE = 4
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.1
_WORDS_WEIGHT = 0.15


class ScreenExamples(NamedTuple):
    """A screen's queries, each with its positive patches and its weight: the outcomes, and the screen's own phrases."""

    patches: Patches
    queries: Queries
    positives: Tensor
    weights: Tensor


def train_head(presses: Sequence[Press], out: Path, seed: int, epochs: int) -> None:
    head = fit_head(screen_examples(presses), seed, epochs)
    write_tensors(out / TENSORS_FILE, head.state_dict())
    record_of(presses).write(out / RECORD_FILE)
    # Last, so that a folder with a config is whole.
    FORMAT.write(out / CONFIG_FILE, {"presses": len(presses), "epochs": epochs, "seed": seed}, indent=2)


def screen_examples(presses: Sequence[Press]) -> list[ScreenExamples]:
    groups = by_screen(presses)
    vision_encoder()
    with single_threaded_ops() as cores:
        return list(progress(prefetch_map(_examples_of, groups, cores), "Encoding screens", len(groups)))


def fit_head(screens: Sequence[ScreenExamples], seed: int, epochs: int) -> ActionHead:
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(len(screens)) for _ in range(epochs)])
    batches = [order[start : start + _SCREENS_PER_UPDATE] for start in range(0, len(order), _SCREENS_PER_UPDATE)]
    # On one core, the weights are the same whatever the machine's count.
    with single_threaded_ops(), torch.random.fork_rng([]):
        torch.manual_seed(seed)
        head = ActionHead()
        optimiser = torch.optim.AdamW(head.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
        for batch in progress(batches, "Training actor", len(batches)):
            optimiser.zero_grad()
            torch.stack([_loss(head, screens[index]) for index in batch]).mean().backward()
            optimiser.step()
            schedule.step()
    return head.eval().requires_grad_(False)


def fitted_weights(train: Split, seed: int) -> Path:
    """The folder of a head that was trained on the split's real items, once, in the user's cache."""
    keys = sorted(item.input_key for item in train.items if item.is_real)
    if not keys:
        raise RswtError(
            "actor learns from a benchmark's training split, and has none. Give a benchmark that has one with "
            "--bench, or trained weights with --set weights=built-in or --set weights=FOLDER."
        )
    folder = cache_folder("actor") / digest([_METHOD_VERSION, ocr_identity(), keys, seed])[:16]
    with exclusive(folder.with_suffix(".lock")):
        if not (folder / CONFIG_FILE).exists():
            log.info(f"Training actor on {len(keys):,} real training transitions. A few hundred take a few minutes.")
            train_head(read_presses([train], ExcludedTests(), icons=False), folder, seed, EPOCHS)
            log.info(f"Saved actor. To use it elsewhere: --detector actor --set weights={folder}")
    return folder


def load_head(folder: Path) -> ActionHead:
    FORMAT.check(read_json(folder / CONFIG_FILE), folder / CONFIG_FILE)
    with torch.random.fork_rng([]):
        head = ActionHead()
    try:
        head.load_state_dict(read_tensors(folder / TENSORS_FILE))
    except RuntimeError:
        raise RswtError(f"{folder / TENSORS_FILE}: is not the head of actor. Train it again.") from None
    return head.eval().requires_grad_(False)


def _examples_of(presses: Sequence[Press]) -> ScreenExamples:
    screen = presses[0].before
    outcomes = [outcome_query(Outcome(screen, press.after)) for press in presses]
    positives = [target_patches(press.control) for press in presses]
    positives += [touched_patches(phrase.box) for phrase in screen.phrases]
    word_weights = [_WORDS_WEIGHT * len(presses) / len(screen.phrases) for _ in screen.phrases]
    return ScreenExamples(
        patches=patches_of(presses[0].screenshot.load(), screen),
        queries=Queries.join([*outcomes, word_queries(screen.words, screen.vectors)]),
        positives=torch.stack(positives).float(),
        weights=torch.tensor([1.0] * len(presses) + word_weights),
    )


def _loss(head: ActionHead, screen: ScreenExamples) -> Tensor:
    log_attention = head(screen.patches, head.keys(screen.patches), screen.queries)
    return screen.weights @ multi_patch_loss(log_attention, screen.positives)
