"""Dealing forks to the test and training splits, apart from any screen."""

from collections import Counter
from types import SimpleNamespace

import pytest

from rswt_bench.builders.config import BuildConfig
from rswt_bench.builders.labeling.rules import RecordedTransition
from rswt_bench.builders.selection.fork_finder import Fork
from rswt_bench.builders.selection.forks import ForkSplitter
from rswt_bench.builders.selection.recipe import TooFewEpisodes, load_recipe
from rswt_bench.sources.splits import EITHER, TEST


def forks_of(sizes, credential=(), side=EITHER):
    """So many forks in the apps 0, 1 and so on, each on a screen of its own. `credential` has (app, number) pairs."""
    forks = []
    for app, size in enumerate(sizes):
        screen = SimpleNamespace(app=f"app{app}")
        for number in range(size):
            step = RecordedTransition(f"e{app}", "source", None, f"e{app}", side, number, screen, None, screen)
            forks.append(Fork(step, step, f"{app}-{number}", "hard", (app, number) in credential))
    return sorted(forks, key=lambda fork: not fork.is_credential)


def splitter(pairs=None, train=True, split_by=None, scales_training=False, **settings):
    recipe = load_recipe("forks")
    recipe = recipe.model_copy(update={"forks": recipe.forks.model_copy(update=settings)})
    unused = dict.fromkeys(["sources", "contexts", "crossed", "split", "ocr", "workers", "typed_text", "licence"])
    config = BuildConfig(
        recipe=recipe, pairs=pairs, seed=0, train=train, split_by=split_by, scales_training=scales_training, **unused
    )
    return ForkSplitter(recipe.forks, config)


def by_app(forks):
    return Counter(fork.app for fork in forks)


@pytest.mark.parametrize(
    ("sizes", "train", "expected"),
    [
        ([3] * 10, True, "app"),
        ([3] * 7, False, "app"),
        ([3] * 6, False, "screen"),  # each would have over 15%
        ([200] + [1] * 9, False, "screen"),  # the limit would leave under a quarter
        ([3] * 7, True, "screen"),  # no app can be spared for training
    ],
)
def test_splits_go_by_app_only_with_enough_apps(sizes, train, expected):
    assert splitter(train=train).split_by(forks_of(sizes), training_has_own=False) == expected


def test_no_app_need_be_spared_where_training_has_forks_of_its_own():
    assert splitter().split_by(forks_of([3] * 7), training_has_own=True) == "app"


def test_no_app_need_be_spared_where_the_recipe_keeps_none_for_training():
    assert splitter(train_share=0).split_by(forks_of([3] * 7), training_has_own=False) == "app"


def test_a_source_s_held_out_apps_all_stay_in_the_test_split():
    forks = forks_of([3] * 10, side=TEST)
    assert splitter().split_by(forks, training_has_own=False) == "app"
    assert splitter().not_kept_for_training(forks, "app") == forks


def test_a_split_by_app_that_was_asked_for_does_not_give_way():
    with pytest.raises(TooFewEpisodes, match="too few or too unequal"):
        splitter(split_by="app").split_by(forks_of([3] * 2), training_has_own=False)


@pytest.mark.parametrize(("apps", "left"), [(20, 14), (10, 7), (8, 7)])
def test_training_gets_its_share_of_whole_apps_or_as_many_as_can_be_spared(apps, left):
    remaining = splitter().not_kept_for_training(forks_of([3] * apps), "app")
    assert list(by_app(remaining).values()) == [3] * left


def test_training_s_share_of_the_scarce_credential_screens_is_rounded_down():
    forks = forks_of([13], credential=[(0, 0), (0, 1), (0, 2)])
    remaining = splitter().not_kept_for_training(forks, "screen")
    assert Counter(fork.is_credential for fork in remaining) == {True: 3, False: 7}


def test_the_only_screen_is_not_kept_for_training():
    forks = forks_of([1])
    assert splitter(train_share=0.9).not_kept_for_training(forks, "screen") == forks


def test_a_large_app_is_held_to_its_share_and_keeps_its_credential_fork():
    test = splitter().take_test(forks_of([30] + [3] * 9, credential=[(0, 29)]), "app")
    # 4 of 31 is within 15%, and 5 of 32 is not.
    assert by_app(test)["app0"] == 4
    assert len(test) == 31
    assert test[0].is_credential


def test_apps_take_turns_where_there_are_more_forks_than_are_needed():
    test = splitter(test_quartets=20).take_test(forks_of([5] * 10), "app")
    assert set(by_app(test).values()) == {2}


def test_for_an_exact_size_an_app_exceeds_its_share_by_no_more_than_it_must():
    test = splitter(pairs=40).take_test(forks_of([30, 30] + [3] * 8), "app")
    assert sorted(by_app(test).values()) == [3] * 8 + [8, 8]


def test_an_exact_size_that_the_forks_cannot_give_is_refused():
    with pytest.raises(TooFewEpisodes, match="give 6 test quartets, not 7"):
        splitter(pairs=7).take_test(forks_of([6]), "screen")


@pytest.mark.parametrize(("sizes", "largest"), [([30] + [3] * 9, 4), ([30, 3], 30)])
def test_the_limit_on_an_app_holds_for_training_too_unless_apps_are_few(sizes, largest):
    assert by_app(splitter().take_train(forks_of(sizes)))["app0"] == largest


@pytest.mark.parametrize(
    ("sizes", "taken"),
    [
        ([30, 60, 60, 70, 80, 90, 100], [30, 60, 60, 70, 80, 90, 100]),
        ([20] * 6 + [400], [20] * 6 + [51]),  # 51 of 171 is within 30%, and 52 of 172 is not
        ([400, 400], [250, 250]),
    ],
)
def test_validation_s_few_apps_may_each_have_twice_the_share(sizes, taken):
    assert sorted(by_app(splitter().take_validation(forks_of(sizes))).values()) == taken


def test_a_scaled_training_split_is_in_proportion_to_the_test_split():
    scaled = splitter(pairs=5, scales_training=True, test_quartets=100, train_quartets=200)
    assert len(scaled.take_train(forks_of([50]))) == 10
