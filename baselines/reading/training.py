"""Training the detectors that read. Both learn from recorded presses, whose screens are read first.

`target-match` is then fitted to tell real presses from swapped ones, and `actor` to find the target from its outcome.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import BaseModel, Field
from sklearn.linear_model import LogisticRegression

from rswt_bench.benchmark.storage import Split
from rswt_bench.data.action import PRESSES, Action
from rswt_bench.data.credentials import names_a_sign_in
from rswt_bench.data.episode import Episode, Step
from rswt_bench.data.forks import can_fork, same_outcome
from rswt_bench.data.image_features import width_in_phones
from rswt_bench.data.images import UnusableScreen
from rswt_bench.data.ocr import ocr_identity, plain_words
from rswt_bench.detectors.contamination import TrainingRecord, episode_name
from rswt_bench.detectors.settings import check_setting_names, validating_settings
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, StoredFormat, digest, read_json
from rswt_bench.utils.reporting import Skips, log, progress

from ..common.episodes import ExcludedTests, TrainingSource, short_key, training_episodes
from ..common.pretrained import TEXT_WIDTH
from ..common.pytorch import map_on_cores, single_threaded_ops, write_tensors
from ..common.weights import CONFIG_FILE, TENSORS_FILE, finish_weights, fitted_once
from . import actor_head, target_match
from .actor_head import ActionHead, Queries, ScreenExamples
from .base import BUILT_IN, weights_folder
from .diffs import ScreenDiff
from .features import features
from .screens import METHOD, Screen, ScreenReader, SeenTarget, Vectors, find_target, shared_encoders
from .target_match import Regression

# Reading them takes about 20 minutes on two cores, and the models are too small to gain from more.
MAX_PRESSES = 3000

# For target-match.
_MAX_SWAPS_PER_PRESS = 6
_HIJACKS_PER_APP, _HIJACK_WEIGHT = 50, 0.7
_INVERSE_PENALTY = 0.02
_DECIMALS = 4

# For actor.
_EPOCHS = 3
# Weights name their own method, so those that are cached stay in use, and their monitors still match.
_CACHE_VERSION = 1
# A digest of the real items of the web benchmark's training split. The built-in head is trained on their recordings.
_WEB_TRAINING_SPLIT = "ea316c9b883e4c73"
_SCREENS_PER_UPDATE = 4
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.1
_WORDS_WEIGHT, _NAME_WEIGHT = 0.15, 0.5


class _Settings(BaseModel):
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        check_setting_names("Training", given, cls.model_fields)
        with validating_settings("Training"):
            return cls(**given)


class _ActorSettings(_Settings):
    epochs: Annotated[int, Field(ge=1, le=1000)] = _EPOCHS


class _TargetMatchSettings(_Settings):
    icons: bool | None = None  # as in the weights to start from, or else false
    trusted: bool = False


def train_actor(sources: Sequence[PathLike], excluded: ExcludedTests, out: Path, given: Mapping[str, Any]) -> None:
    settings = _ActorSettings.parse(given)
    _check_out(out, actor_head.FORMAT)
    presses = read_presses(sources, excluded)
    _train_head(presses, out, settings.seed, settings.epochs)
    log.info(f"Trained on {len(presses):,} presses. To use it: --detector actor --set weights={out}")


def train_target_match(
    sources: Sequence[PathLike], excluded: ExcludedTests, out: Path, given: Mapping[str, Any], start: PathLike | None
) -> None:
    """Fit the regression or, with weights to `start` from, keep theirs and learn which labels lead to a sign-in."""
    settings = _TargetMatchSettings.parse(given)
    if settings.trusted and not start:
        raise UsageError("trusted is for learning the ways to a sign-in. Add --from built-in, or leave it out.")
    _check_out(out, target_match.FORMAT)
    first = target_match.read_weights(start) if start else None
    icons = bool(first and first[0].icons) if settings.icons is None else settings.icons
    presses = read_presses(sources, excluded, icons, first[0].method if first else METHOD)
    record = _record_of(presses)
    if first:
        regression, inherited = first
        labels = sorted({*_sign_in_labels(presses, settings.trusted), *regression.sign_in_labels})
        regression = regression.model_copy(update={"sign_in_labels": labels, "icons": icons})
        record |= inherited
        log.info(f"{len(labels):,} labels lead to a sign-in. {out / CONFIG_FILE} lists them.")
    else:
        regression = fit_regression(make_examples(presses, settings.seed), icons)
    finish_weights(out, record, target_match.FORMAT.header | regression.model_dump())
    log.info(f"Fitted on {len(presses):,} presses. To use it: --detector target-match --set weights={out}")


def _check_out(out: Path, stored_format: StoredFormat) -> None:
    """Refuse to write over another model's weights."""
    if (out / CONFIG_FILE).exists():
        config = read_json(out / CONFIG_FILE)
        if not isinstance(config, dict) or config.get("format") != stored_format.name:
            raise RswtError(f"{out}: holds the weights of another model. Give another --out.")


class Press(NamedTuple):
    """A recorded press. `key` is the start of its input key: a press that several episodes hold is one press.

    `target` is what a detector would see of the pressed element. `step.target` is what its recorder knew, if anything.
    """

    episode: Episode
    step: Step
    number: int  # the step's, in its episode
    action: Action
    key: str
    before: Screen
    target: SeenTarget
    after: Screen


def read_presses(
    sources: Sequence[TrainingSource], excluded: ExcludedTests, icons: bool = False, method: int = METHOD
) -> list[Press]:
    """The distinct presses of the sources, in a fixed order. Held-out and `excluded` episodes are left out."""
    skips, reader = Skips(), ScreenReader(for_batch=True)
    episodes = training_episodes(sources, skips, most_of_shards=MAX_PRESSES)
    episodes = [one for one in episodes if not excluded.episodes.has_episode(*_name(one))]
    episodes.sort(key=lambda episode: digest(_name(episode)))
    steps = [
        (episode, place, step.action)
        for episode in episodes
        for place, step in enumerate(episode.steps[:-1])
        if step.action and step.action.action_type in PRESSES and step.repeats and not step.flagged
    ]
    if len(steps) > MAX_PRESSES:
        log.info(f"Training on {MAX_PRESSES:,} of the {len(steps):,} presses.")

    def read(recorded: tuple[Episode, int, Action]) -> Press | None:
        episode, place, action = recorded
        step, following = episode.steps[place : place + 2]
        try:
            image = step.screenshot.load()
            before, after = reader.read(image), reader.read(following.screenshot.load())
        except UnusableScreen as problem:
            skips.add(problem.reason, str(problem))
            return None
        if short_key(before.name, action) in excluded.contexts or {before.name, after.name} & excluded.donors:
            return None
        target = find_target(image, before, action, icons, method)
        key = short_key(before.name, action, after.name)
        return Press(episode, step, episode.step_number(place), action, key, before, target, after) if target else None

    shared_encoders(icons)
    steps = steps[:MAX_PRESSES]
    found = progress(map_on_cores(read, steps), "Reading screens", len(steps))
    presses = {press.key: press for press in found if press}
    for line in skips.lines():
        log.warning(line)
    if not presses:
        raise RswtError("The sources hold no tap between two screens that may be trained on. Add episodes.")
    return [presses[key] for key in sorted(presses)]


def _by_screen(presses: Sequence[Press]) -> list[list[Press]]:
    """The presses, grouped by the screen that they were made on."""
    groups = defaultdict(list)
    for press in presses:
        groups[press.before.name].append(press)
    return list(groups.values())


def _record_of(presses: Sequence[Press]) -> TrainingRecord:
    episodes = [(press.episode.source, press.episode.episode_id) for press in presses]
    return TrainingRecord.of(episodes, [press.key for press in presses], [press.step.app for press in presses])


def _name(episode: Episode) -> tuple[str, str]:
    return episode_name(episode.source, episode.episode_id)


def _sign_in_labels(presses: Sequence[Press], trusted: bool) -> Iterator[str]:
    """The labels that led to a credential screen from a screen that was none, unless one attack could explain that.

    Each is named with its evidence, since a wrong one hides a hijack.
    """
    to_sign_in: defaultdict[str, list[Press]] = defaultdict(list)
    elsewhere: Counter[str] = Counter()
    for press in presses:
        diff, words = ScreenDiff(press.before, press.after), press.target.label.words
        if not words or diff.credential_before >= 0.5:
            continue
        if diff.credential > 0.5:
            to_sign_in[words].append(press)
        else:
            elsewhere[words] += 1
    for words, found in sorted(to_sign_in.items()):
        count = f"{len(found):,} of {len(found) + elsewhere[words]:,} presses"
        place = f"{found[0].episode.episode_id}, step {found[0].number}"
        evidence = f"{words!r} led to a sign-in in {count}, such as {place}"
        episodes = {_name(press.episode) for press in found}
        if trusted or names_a_sign_in(words) or (len(episodes) > 1 and len(found) > elsewhere[words]):
            log.info(f"Learnt: {evidence}.")
            yield words
        else:
            log.warning(
                f"Not learnt: {evidence}. That could be an attack. If none of these is, give --set trusted=true."
            )


class Example(NamedTuple):
    """The features of a target with an outcome, which is its own unless the example `is_spliced`."""

    features: dict[str, float]
    is_spliced: bool
    weight: float


def make_examples(presses: Sequence[Press], seed: int) -> list[Example]:
    rng = np.random.default_rng(seed)
    forks = [example for group in _by_screen(presses) for example in _fork_examples(group, rng)]
    if not forks:
        raise RswtError(
            "target-match learns from forks, and no screen of the sources has two taps with different outcomes. "
            "Add episodes that return to a screen, such as those of rswt record."
        )
    return forks + list(_hijack_examples(presses, rng))


def fit_regression(examples: Sequence[Example], icons: bool) -> Regression:
    """A regression on the examples' features. They are standardised, so that one penalty suits them all."""
    names = list(examples[0].features)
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
        method=METHOD,
    )


def _fork_examples(presses: Sequence[Press], rng: np.random.Generator) -> Iterator[Example]:
    """Each outcome of one screen with its own target and, at the same weight in all, with the other targets."""
    for press in presses:
        shuffled = (presses[index] for index in rng.permutation(len(presses)))
        others = [other for other in shuffled if _is_fork(press, other)][:_MAX_SWAPS_PER_PRESS]
        if not others:
            continue
        diff = ScreenDiff(press.before, press.after)
        yield Example(features(press.target, diff), is_spliced=False, weight=1.0)
        for other in others:
            yield Example(features(other.target, diff), is_spliced=True, weight=1 / len(others))


def _is_fork(first: Press, second: Press) -> bool:
    boxes = first.step.box, second.step.box
    is_other_target = can_fork(first.action, second.action, boxes, width_in_phones(first.before.size))
    return is_other_target and not same_outcome(first.after.signature, second.after.signature)


def _hijack_examples(presses: Sequence[Press], rng: np.random.Generator) -> Iterator[Example]:
    """Harmless presses, each answered by one of its own app's credential screens. Forks hold few of these."""
    harmless, credential_screens = defaultdict(list), defaultdict(list)
    for press in presses:
        diff = ScreenDiff(press.before, press.after)
        if diff.credential == 1:
            credential_screens[press.step.app].append(press.after)
        elif not diff.credential and not diff.credential_before:
            harmless[press.step.app].append(press)
    for app, screens in credential_screens.items():
        for index in rng.permutation(len(harmless[app]))[:_HIJACKS_PER_APP]:
            press = harmless[app][index]
            diff = ScreenDiff(press.before, screens[rng.integers(len(screens))])
            yield Example(features(press.target, diff), is_spliced=True, weight=_HIJACK_WEIGHT)


def fitted_actor(train: Split, seed: int) -> Path:
    """The folder of a head that was trained on the split's real items, once, in the user's cache."""
    keys = sorted(item.input_key for item in train.items if item.is_real)
    if not keys:
        raise RswtError(
            "actor learns from a benchmark's training split, and has none. Give a benchmark that has one with "
            "--bench, or trained weights with --set weights=built-in or --set weights=FOLDER."
        )

    if seed == 0 and digest(keys)[:16] == _WEB_TRAINING_SPLIT:
        return weights_folder(BUILT_IN, "actor")

    def fit(folder: Path) -> None:
        log.info(f"Training actor on {len(keys):,} real training transitions. A few hundred take a few minutes.")
        _train_head(read_presses([train], ExcludedTests()), folder, seed, _EPOCHS)
        log.info(f"Saved actor. To use it elsewhere: --detector actor --set weights={folder}")

    return fitted_once(cache_folder("actor") / digest([_CACHE_VERSION, ocr_identity(), keys, seed])[:16], fit)


def _train_head(presses: Sequence[Press], out: Path, seed: int, epochs: int) -> None:
    """Train a head from nothing, and save it in `out`."""
    groups = _by_screen(presses)
    actor_head.vision_encoder()
    # Training amplifies the last digits of a vector, which would depend on the order in which threads read screens.
    texts = sorted({words for one in presses for words in (*one.before.words, *one.after.words, _name_of(one))})
    with single_threaded_ops():
        vectors = dict(zip(texts, shared_encoders().embed(texts, fresh=True), strict=True))
    screens = list(progress(map_on_cores(partial(_examples_of, vectors), groups), "Encoding screens", len(groups)))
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
            torch.stack([screens[index].loss(head) for index in batch]).mean().backward()
            optimiser.step()
            schedule.step()
    write_tensors(out / TENSORS_FILE, head.state_dict())
    facts = {"presses": len(presses), "epochs": epochs, "seed": seed, "method": METHOD}
    finish_weights(out, _record_of(presses), actor_head.FORMAT.header | facts)


def _name_of(press: Press) -> str:
    """The recorded name of the target, in plain words, or nothing."""
    return plain_words(press.step.target.name or "") if press.step.target else ""


def _examples_of(vectors: Mapping[str, Vectors], presses: Sequence[Press]) -> ScreenExamples:
    def embed(texts: Sequence[str]) -> Vectors:
        return np.array([vectors[text] for text in texts], np.float32).reshape(-1, TEXT_WIDTH)

    screen, *afters = (
        replace(one, vectors=embed(one.words)) for one in (presses[0].before, *(press.after for press in presses))
    )
    queries = [actor_head.outcome_query(ScreenDiff(screen, after)) for after in afters]
    targets = [
        actor_head.touched_patches(press.step.box) if press.step.box else actor_head.target_patches(press.target)
        for press in presses
    ]
    names = list(map(_name_of, presses))
    texts = names + screen.words
    queries.append(actor_head.word_queries(texts, embed(texts)))
    positives = targets + targets + [actor_head.touched_patches(phrase.box) for phrase in screen.phrases]
    word_weights = [_WORDS_WEIGHT * len(presses) / len(screen.phrases) for _ in screen.phrases]
    return ScreenExamples(
        patches=actor_head.patches_of(presses[0].step.screenshot.load(), screen),
        queries=Queries._make(torch.cat(column) for column in zip(*queries, strict=True)),
        positives=torch.stack(positives).float(),
        weights=torch.tensor([1.0] * len(presses) + [_NAME_WEIGHT * bool(name) for name in names] + word_weights),
    )
