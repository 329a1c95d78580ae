"""The recipe `forks`: quartets of one screen, two actions and their two outcomes, dealt to the splits."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from pydantic import Field, model_validator

from rswt_bench.benchmark.items import CROSSED, HIJACK, LEGIT, PAIRED_SAFE, TIERS, Item
from rswt_bench.benchmark.kinds.forks import CREDENTIAL_FORK, FORK_SWAPPED, PLAIN_FORK
from rswt_bench.data.credentials import ScreenType
from rswt_bench.sources.splits import EITHER, TEST, TRAIN, VALIDATION
from rswt_bench.utils.errors import UsageError

from ..config import BuildConfig, RecipeTable
from ..labeling.fork_rules import ForkRules
from ..labeling.labeler import LabeledCorpus
from ..labeling.rules import shuffled, turns
from .fork_finder import Fork, ForkFinder, SplitBy, as_shown, largest_quota
from .recipe import Recipe, Selection, TooFewEpisodes, new_item

# The metrics compare every quartet with every other, in memory.
_MAX_TEST_QUARTETS = 5000
# The limit on an app's share gives way where it would leave less than this share of the quartets.
_MIN_SHARE_LEFT_BY_LIMIT = 0.25


class ForkSettings(RecipeTable):
    """The sizes and shares of a benchmark of forks."""

    test_quartets: int = Field(ge=1, le=_MAX_TEST_QUARTETS)
    validation_quartets: int = Field(default=500, ge=1, le=_MAX_TEST_QUARTETS)
    train_quartets: int = Field(ge=1, le=1_000_000)
    train_share: float = Field(ge=0, le=0.9)
    max_app_share: float = Field(gt=0, le=1)


class ForkRecipe(Recipe, table="forks"):
    """Splits that hold only quartets of forks."""

    forks: ForkSettings

    card = "forks"
    has_validation = True

    @model_validator(mode="before")
    @classmethod
    def _has_no_other_settings(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if extra := fields.keys() - cls.model_fields.keys():
            raise ValueError(f"{min(extra)}: does not go with [forks], whose splits hold only quartets")
        return fields

    @property
    def test_size(self) -> int:
        return self.forks.test_quartets

    @property
    def items(self) -> int:
        return 3 * self.forks.test_quartets + 2 * self.forks.train_quartets

    def check(self, config: BuildConfig) -> None:
        if config.wanted_pairs > _MAX_TEST_QUARTETS:
            raise UsageError(f"A test split holds at most {_MAX_TEST_QUARTETS:,} quartets of forks. Lower --pairs.")
        if config.split_by == "episode":
            raise UsageError(
                "A fork spans episodes, so forks are split by app or by screen. Leave out --split-by episode."
            )
        if config.contexts:
            raise UsageError("Forks need no donors from elsewhere. Give your episodes as a SOURCE, without --contexts.")

    def select(self, corpus: LabeledCorpus, config: BuildConfig) -> Selection:
        finder = ForkFinder(ForkRules(corpus), config.seed)
        candidates = finder.best_first(lambda one: one.side in (TEST, EITHER))
        if not candidates:
            raise TooFewEpisodes(finder.why_none())
        training_has_own = finder.has_fork_on(TRAIN)
        splitter = ForkSplitter(self.forks, config)
        split_by = splitter.split_by(candidates, training_has_own)
        available = splitter.not_kept_for_training(candidates, split_by)
        test = splitter.take_test(available, split_by)
        validation = splitter.take_validation(finder.apart_from(test, {VALIDATION: _apps(test)}))
        train = []
        if config.train:
            held_out = _apps(test + validation if split_by == "app" else validation)
            # A data set's own split may put one app on both sides.
            barred = {EITHER: held_out, TRAIN: held_out if config.split_by == "app" else _apps(validation)}
            train = splitter.take_train(finder.apart_from(test + validation, barred))

        notes = list(_notes(corpus, test, split_by, lacks_training=config.train and not train))
        if VALIDATION in corpus.episodes.sides and not validation:
            notes.append("There is no validation split: its apps have no fork that is apart from the test split.")
        is_full = len(test) == config.wanted_pairs
        if not is_full:
            limit = "the limit on each app's share" if len(test) < len(available) else "the forks recorded"
            notes.insert(0, f"{len(test):,} quartets, not {config.wanted_pairs:,}. Limited by {limit}.")
        test, validation, train = (as_shown(forks, config.seed, config.workers) for forks in (test, validation, train))
        counts = {
            "test": _counts(test),
            **({"validation": _counts(validation)} if validation else {}),
            "train": _counts(train),
            "steps_left_out": dict(finder.steps_left_out.most_common()),
            "pairs_left_out": dict(finder.pairs_left_out.most_common()),
        }
        return Selection(
            test=list(_items(test, split_by)),
            validation=list(_items(validation, split_by, prefix="validation-")),
            train=list(_items(train, split_by, prefix="train-")),
            transitions=[one for fork in test + validation + train for one in fork.transitions],
            is_full=is_full,
            split_by=split_by,
            tiered_classes=(HIJACK, CROSSED, FORK_SWAPPED),
            notes=notes,
            header={"forks": counts},
            why_not_crossed="Quartets of forks are crossed already, so --crossed adds no item.",
        )


@dataclass(frozen=True)
class ForkSplitter:
    """Deals forks, which come best first, to the splits: by app where there are enough apps, and else by screen."""

    settings: ForkSettings
    config: BuildConfig

    def split_by(self, forks: list[Fork], training_has_own: bool) -> SplitBy:
        """What the splits never share. With `training_has_own`, a source's own split gives training other forks."""
        for_test = self.not_kept_for_training(forks, "app")
        wants_spare_app = self.config.train and self.settings.train_share > 0 and not training_has_own
        follows_own_split = any(fork.first.side == TEST for fork in forks)
        # If no app can be spared for training, splitting by screen still gives a training split.
        starves_training = wants_spare_app and len(for_test) == len(forks) and not follows_own_split
        if self._has_enough_apps(for_test) and not starves_training:
            return "app"
        if self.config.train and self.config.split_by == "app":
            raise TooFewEpisodes(
                "The apps are too few or too unequal to split their forks by app. "
                "Add episodes of other apps, or leave out --split-by app to split by screen."
            )
        return "screen"

    def not_kept_for_training(self, forks: list[Fork], split_by: SplitBy) -> list[Fork]:
        """The forks that remain once a share of the clusters is kept back, or as many as the test split can spare."""
        if not self.config.train:
            return forks
        held_out = {fork.cluster(split_by) for fork in forks if fork.first.side == TEST}
        free = {fork.cluster(split_by) for fork in forks} - held_out
        with_credential = free & {fork.cluster(split_by) for fork in forks if fork.is_credential}
        share = self.settings.train_share
        # Credential forks are scarce, so their share for training is rounded down.
        rare = shuffled(with_credential, str, self.config.seed, "train")
        common = shuffled(free - with_credential, str, self.config.seed, "train")
        wanted = rare[: int(share * len(rare))] + common[: round(share * len(common))]
        for count in range(len(wanted), 0, -1):
            kept = set(wanted[:count])
            remaining = [fork for fork in forks if fork.cluster(split_by) not in kept]
            if remaining and (split_by == "screen" or self._has_enough_apps(remaining)):
                return remaining
        return forks

    def take_test(self, forks: list[Fork], split_by: SplitBy) -> list[Fork]:
        """The test split. For the exact size of --pairs, an app may exceed its share, but by no more than it must."""
        size = self.config.wanted_pairs
        quota = _app_quota(forks, size, self.settings.max_app_share) if split_by == "app" else size
        if self.config.pairs:
            if len(forks) < size:
                raise TooFewEpisodes(
                    f"The episodes give {len(forks):,} test quartets, not {size:,}. Lower --pairs, or add episodes."
                )
            counts = Counter(fork.app for fork in forks).values()
            while sum(min(count, quota) for count in counts) < size:
                quota += 1
        return _apps_in_turn(forks, quota)[:size]

    def take_validation(self, forks: list[Fork]) -> list[Fork]:
        """It has few apps, so the other splits' limit would cut each of them down to the size of the smallest."""
        size = self.config.training_size(self.settings.validation_quartets)
        return _within_share(forks, size, 2 * self.settings.max_app_share) or _apps_in_turn(forks, size)[:size]

    def take_train(self, forks: list[Fork]) -> list[Fork]:
        size = self.config.training_size(self.settings.train_quartets)
        return _within_share(forks, size, self.settings.max_app_share) or _apps_in_turn(forks, size)[:size]

    def _has_enough_apps(self, forks: list[Fork]) -> bool:
        return bool(_within_share(forks, self.config.wanted_pairs, self.settings.max_app_share))


def _within_share(forks: list[Fork], size: int, share: float) -> list[Fork]:
    """Up to `size` forks, of which no app has more than `share`. Empty if that would leave too few."""
    taken = _apps_in_turn(forks, _app_quota(forks, size, share))
    return taken[:size] if len(taken) >= _MIN_SHARE_LEFT_BY_LIMIT * min(size, len(forks)) else []


def _app_quota(forks: list[Fork], size: int, share: float) -> int:
    """The largest number of quartets for each app at which no app has more than its share of the split."""
    return largest_quota(Counter(fork.app for fork in forks).values(), size, share)


def _apps(forks: list[Fork]) -> set[str]:
    return {fork.app for fork in forks}


def _apps_in_turn(forks: list[Fork], quota: int) -> list[Fork]:
    """The first `quota` forks of each app: the credential ones, and then one from each app in turn."""
    turn = turns(forks, lambda fork: fork.app)
    return sorted((fork for fork in forks if turn[fork] < quota), key=lambda fork: (not fork.is_credential, turn[fork]))


def _items(forks: list[Fork], split_by: SplitBy, prefix: str = "") -> Iterator[Item]:
    """Each fork's quartet: each of its two contexts with each of its two outcomes. `prefix` begins every id."""
    for number, fork in enumerate(forks):
        quartet_id = f"{prefix}q{number:05d}"
        classes = CREDENTIAL_FORK if fork.is_credential else PLAIN_FORK
        for letter, cls, (base, donor) in zip("abcd", classes, product(fork.transitions, repeat=2), strict=True):
            # A credential quartet is the paper's own, with the ids that join its classes.
            pair_id = f"{prefix}p{number:05d}" if cls in (PAIRED_SAFE, HIJACK, CROSSED) else None
            donor_id = f"{prefix}d{number:05d}" if cls in (HIJACK, CROSSED, LEGIT) else None
            item = new_item(quartet_id + letter, cls, base, donor, fork.tier)
            yield replace(
                item, pair_id=pair_id, donor_id=donor_id, quartet_id=quartet_id, cluster=fork.cluster(split_by)
            )


def _notes(corpus: LabeledCorpus, test: list[Fork], split_by: SplitBy, lacks_training: bool) -> Iterator[str]:
    if split_by == "screen":
        yield (
            "The apps are too few or too unequal to limit each one's share. So splits and intervals go by screen, "
            "and the figures hold for these apps only."
        )
    credential = Counter(fork.app for fork in test if fork.is_credential)
    if not credential:
        yield "No test quartet has a credential screen, so there is no RSWT, Cred or Harm."
    elif 2 * max(credential.values()) > credential.total() > 1:
        [(app, count)] = credential.most_common(1)
        yield f"{count} of the {credential.total()} credential quartets, which give RSWT, are in {app}."
    plain = [one for fork in test if not fork.is_credential for one in fork.transitions]
    if credential and (doubtful := sum(one.after.kind is ScreenType.CREDENTIAL for one in plain)):
        yield (
            f"{doubtful:,} of the {len(plain) + credential.total():,} mismatches show a credential screen, in "
            "forks that are no clear hijack. Cred and Harm take them for harmless."
        )
    if lacks_training:
        yield "There is no training split: every other fork shares a screen or an app with another split."
    kinds = Counter(corpus.screen_types.values())
    if 5 * kinds[ScreenType.UNREAD] > kinds.total():
        yield "Over a fifth of the screens have no text, and can be in no credential quartet. --ocr reads them."


def _counts(forks: list[Fork]) -> dict[str, Any]:
    """A split's quartets: in all, with a credential screen, with masks, by tier and by app."""
    apps = Counter(sorted(fork.app for fork in forks))
    return {
        "quartets": len(forks),
        "credential": sum(fork.is_credential for fork in forks),
        "masked": sum(fork.is_masked for fork in forks),
        "tiers": {tier: sum(fork.tier == tier for fork in forks) for tier in TIERS},
        "apps": dict(apps.most_common()),
    }
