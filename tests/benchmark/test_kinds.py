"""Finding a benchmark's kind, and what a new kind or a new metric takes."""

import json
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pytest
from made_up_results import result_of, spliced
from support import fork_labels, paper_labels

from rswt_bench import Label, RswtError
from rswt_bench.benchmark.items import CLASSES, ClassDefinition, crossed
from rswt_bench.benchmark.kinds import KINDS, METRICS, Kind, kind_of
from rswt_bench.benchmark.kinds.base import Metric, Ranking
from rswt_bench.benchmark.kinds.forks import Forks
from rswt_bench.benchmark.kinds.pairs import CrossedPairs, Pairs, SwapOnly
from rswt_bench.leaderboard import compare, rank
from rswt_bench.results.saving import save_result
from rswt_bench.stats.measures import auc, pair_accuracy

WITH_NO_DONOR = [replace(label, pair_id=None) for label in paper_labels(4, 4) if label.cls[0] in "25"]
LABELS = {
    Pairs: paper_labels(6, 4),
    CrossedPairs: crossed(paper_labels(6, 4)),
    SwapOnly: WITH_NO_DONOR,
    Forks: fork_labels([3, 3], credential=2),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("limit", [1, 9, 1000])
def test_a_trial_is_whole_and_of_its_benchmark_s_kind(kind, limit):
    whole = kind_of(LABELS[kind])
    trial = kind_of([whole.labels[index] for index in whole.trial(limit)])
    trial.check()
    assert type(whole) is type(trial) is kind


@pytest.mark.parametrize("kind", LABELS)
def test_a_repeated_sid_is_refused(kind):
    labels = [*LABELS[kind], LABELS[kind][0]]
    with pytest.raises(RswtError, match=f"here: 2 items have the sid {labels[0].sid}"):
        kind_of(labels, "here").check()


@pytest.mark.parametrize("change", [{"cls": "7_fork_real"}, {"quartet_id": None}, {"cluster": "app:other"}])
def test_a_quartet_that_is_not_whole_is_refused(change):
    labels = fork_labels([2])
    labels[5] = replace(labels[5], **change)
    with pytest.raises(RswtError, match="here: q0001a is not in a whole quartet"):
        kind_of(labels, "here").check()


def test_a_training_split_has_its_benchmark_s_kind_but_not_its_test_labels(fork_bench):
    assert isinstance(fork_bench.train.kind, Forks)
    assert fork_bench.train.kind.labels == fork_bench.train.items


@pytest.fixture
def own_registries():
    """What a test's kinds add is taken out again."""
    kinds, metrics, classes = list(KINDS), dict(METRICS), dict(CLASSES)
    yield
    KINDS[:] = kinds
    for registry, before in ((METRICS, metrics), (CLASSES, classes)):
        registry.clear()
        registry.update(before)


def two_rows(labels, folder):
    save_result(result_of("perfect", labels, spliced(labels)), folder)
    save_result(result_of("constant", labels, np.zeros(len(labels))), folder)
    return rank(folder)


def assert_shown_everywhere(board, metric, folder):
    assert board.rows()[0]["metrics"][metric.key]["value"] == 1
    site = (board.site(folder / "site", screens=False).parent / "boards/0/board.js").read_text()
    for text in (board.table(), board.markdown(), board.latex(), site):
        assert metric.title in text
    assert json.dumps(metric.meaning).strip('"') in site
    assert metric.key in board.csv()
    assert compare(folder, metric=metric.key, by="tier").values == {"perfect": 1, "constant": 0.5}


def test_a_metric_of_forks_takes_one_line(own_registries, tmp_path):
    first_action = Metric("first", "FirstAction", pair_accuracy, ["A swapped"], ["A"], "On action A alone.")

    class MoreForks(Forks):
        metrics = (*Forks.metrics, first_action)

    KINDS.remove(Forks)
    assert_shown_everywhere(two_rows(fork_labels([4] * 5), tmp_path), first_action, tmp_path)


def test_a_kind_takes_one_class(own_registries, tmp_path):
    noticed = Metric("noticed", "Noticed", auc, ["stuck"], ["moved"], "Whether a stuck screen is noticed.")

    class Stuck(Kind):
        name = unit_name = "steps"
        ranking = Ranking("noticed", "Noticed", "the AUC of stuck screens", "how often a stuck screen is noticed")
        metrics = (noticed,)
        audit_metrics = ("noticed",)
        classes: ClassVar = {
            "moved": ClassDefinition("Moved", is_real=True, shows="a step", meaning="A step."),
            "stuck": ClassDefinition("Stuck", is_real=False, shows="its screen again", meaning="Nothing happens."),
        }

        @cached_property
        def units(self):
            return [[index, index + 1] for index in range(0, len(self.labels), 2)]

        @cached_property
        def columns(self):
            return {cls: self.column([unit[place] for unit in self.units]) for place, cls in enumerate(self.classes)}

    labels = [Label(f"{n}-{cls}", cls, None, None, "hard", str(n), str(n)) for n in range(9) for cls in Stuck.classes]
    board = two_rows(labels, tmp_path)
    assert board.rows()[0]["significant"] == {"constant": True}
    assert_shown_everywhere(board, noticed, tmp_path)
