"""`metrics`, on the tables that users hold."""

import json
import shutil
from dataclasses import replace

import datasets
import numpy as np
import pandas as pd
import pytest
from support import fork_labels, paper_labels, run

from rswt_bench import RswtError, evaluate, metrics, open_benchmark

FORKS = fork_labels([2, 2, 2], credential=2)
SIDS = [label.sid for label in FORKS]
SCORES = np.random.default_rng(0).random(len(FORKS)).tolist()
ROWS = [label.label_fields() for label in FORKS]


def score(before, action, after):
    return (before.getpixel((9, 9))[0] + after.getpixel((9, 9))[0] * action.x) % 7


def scores_of(split):
    return {item.sid: score(*split.transition(item)) for item in split.items}


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("split_bench", "test"),
        ("split_bench", "validation"),
        ("split_bench", "train"),
        ("bench", "test"),
        ("bench", "train"),
        ("crossed_bench", "test"),
    ],
)
def test_a_shuffled_data_set_gives_the_figures_of_rswt_eval_with_its_folder_gone(request, tmp_path, name, split):
    folder = shutil.copytree(request.getfixturevalue(name).folder, tmp_path / "bench")
    words = ["--detector", f"{__file__}:score", "--split", split, "--json"]
    [printed] = json.loads(run("rswt", "eval", *words, cwd=tmp_path).stdout)
    scores = scores_of(getattr(open_benchmark(folder), split))
    items = datasets.load_dataset(str(folder), split=split, cache_dir=str(tmp_path / "cache")).shuffle(seed=0)
    shutil.rmtree(folder)
    assert metrics(items, [scores[sid] for sid in items["sid"]]) == printed["metrics"]


@pytest.mark.parametrize(
    ("items", "scores"),
    [
        (ROWS, np.array(SCORES)),
        (iter(ROWS), iter(SCORES)),
        (pd.DataFrame(ROWS), pd.Series(SCORES)),
        (pd.DataFrame(ROWS).convert_dtypes(), pd.Series(SCORES, SIDS)[::-1]),
        (datasets.Dataset.from_list(ROWS).with_format("pandas"), dict(zip(SIDS[::-1], SCORES[::-1], strict=True))),
        (datasets.Dataset.from_list(ROWS).to_iterable_dataset(), SCORES),
    ],
)
def test_every_form_of_items_and_scores_gives_the_same_figures(items, scores):
    assert metrics(items, scores) == metrics(FORKS, SCORES)


def test_a_series_must_be_in_the_order_of_its_table():
    table = pd.DataFrame(ROWS).assign(score=SCORES)
    shuffled = table.sample(frac=1, random_state=0)
    assert metrics(shuffled, shuffled.score) == metrics(table, table.score)
    with pytest.raises(RswtError, match="its index is not that of the items"):
        metrics(shuffled, table.score)


def test_an_item_s_label_is_a_perfect_score(fork_bench):
    items = fork_bench.test.items
    assert metrics(items, [item.label for item in items])["crossed"]["value"] == 1


def test_a_training_split_whose_sids_do_not_say_so_is_known_by_its_recurring_donors(bench):
    items = bench.train.items
    scores = list(scores_of(bench.train).values())
    renamed = [replace(item, sid=item.sid.removeprefix("train-")) for item in items]
    assert metrics(renamed, scores) == metrics(items, scores)


@pytest.mark.parametrize("name", ["fork_bench", "crossed_bench"])
def test_a_short_run_gives_the_figures_of_a_trial(request, tmp_path, name):
    trial = evaluate(score, request.getfixturevalue(name), tmp_path, limit=20)
    assert metrics(trial.labels, trial.scores) == trial.metrics


def test_a_cut_quartet_is_refused_with_a_way_to_choose_whole_ones():
    with pytest.raises(RswtError, match=r"q0002a is not in a whole quartet\. For a short run, .* of quartet_id"):
        metrics(FORKS[:10], SCORES[:10])


def test_the_advice_for_a_cut_pair_gives_whole_pairs(crossed_bench):
    table = pd.read_parquet(crossed_bench.test.folder / "metadata.parquet")
    with pytest.raises(RswtError, match=r"lacks one of its items\. .* 1_hijack, and keep all with their pair_id or"):
        metrics(table[:5], table.label[:5])
    hijacks = table[table.cls == "1_hijack"][:3]
    chosen = table[table.pair_id.isin(hijacks.pair_id) | table.donor_id.isin(hijacks.donor_id)]
    assert metrics(chosen, chosen.label)["crossed"]["value"] == 1


@pytest.mark.parametrize("failure", [None, float("nan"), np.float32("nan"), pd.NA])
def test_a_failure_leaves_bounds_and_no_value(failure):
    scores = [failure, *(label.label for label in FORKS[1:])]
    expected = {"value": None, "ci": None, "ci_clustered": None, "coverage": 23 / 24, "worst": 11 / 12, "best": 1}
    assert metrics(FORKS, scores)["crossed"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (SCORES[1:], "has 23 values for 24 items"),
        (["0.5", *SCORES[1:]], "q0000a is '0.5', not a finite number"),
        (np.array(SCORES).astype(str), "q0000a is .*, not a finite number"),
        ([*SCORES[1:], -np.inf], "q0005d is -inf, not a finite number"),
        (np.ones((24, 2)), "q0000a is array"),
        (set(SCORES), "is a set"),
        (score, "is a function"),
        (dict.fromkeys([*SIDS, "other"], 1), "no item has the sid 'other'"),
        (dict.fromkeys(SIDS[2:], 1), "lacks 2 of the items, such as q0000a"),
        (pd.Series(SCORES).sort_values(), "its index is not that of the items"),
        (pd.Series(1, [*SIDS, SIDS[0]]), "has the sid q0000a 2 times"),
    ],
)
def test_wrong_scores_are_refused(scores, message):
    with pytest.raises(RswtError, match=f"^scores: .*{message}"):
        metrics(FORKS, scores)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (FORKS * 2, "has the sid q0000a 2 times"),
        ([], "is empty"),
        ([*ROWS, *(row | {"sid": f"train-{row['sid']}"} for row in ROWS)], r"several splits \(test, train\)"),
        ({"test": FORKS}, "Give the rows of one split"),
        ("bench/", "is a str"),
        (pd.DataFrame(ROWS).drop(columns="cls"), "cls: Field required"),
        (pd.DataFrame(ROWS).drop(columns="quartet_id"), "lacks its quartet_id"),
        (paper_labels(0, singles=2), "holds no donor pairs. For a short run"),
    ],
)
def test_wrong_items_are_refused(items, message):
    with pytest.raises(RswtError, match=f"^items.*{message}"):
        metrics(items, [0] * len(items))
