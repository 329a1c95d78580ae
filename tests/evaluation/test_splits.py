"""Scoring the validation and training splits, and tuning off the test split."""

import csv
import json

import pytest
from support import Corpus, build_native, run
from toy_detectors import Paid, brightness

from rswt_bench import (
    Detector,
    TrainingRecord,
    UsageError,
    dry_run,
    evaluate,
    import_scores,
    stress,
    write_scores_template,
)
from rswt_bench.baselines.common.episodes import ExcludedTests
from rswt_bench.detectors.contamination import episode_names

GRID = ["--detector", "mine.py:score", "--grid", "scale=1,2"]
SCALED = "def score(before, action, after, scale: float = 1):\n    return scale * after.getpixel((0, 0))[0]\n"


class Fitted(Detector):
    def fit(self, train):
        self.fitted_on = train.items

    def score(self, before, action, after):
        return brightness(before, action, after)


def trained_on(split):
    class Trained(Fitted):
        training_record = TrainingRecord.of(episode_names(split.items), [item.input_key for item in split.items])

    return Trained()


def sids(split):
    return {item.sid for item in split.items}


def eval_command(bench, folder, *options):
    (folder / "mine.py").write_text(SCALED)
    return run("rswt", "eval", "--bench", bench.folder, *options, cwd=folder)


@pytest.mark.parametrize(("split", "suffix"), [("test", ""), ("validation", "-validation"), ("train", "-train")])
def test_a_split_s_result_has_its_items_under_an_id_of_its_own(split_bench, tmp_path, split, suffix):
    result = evaluate(brightness, split_bench, tmp_path, split=split)
    assert result.scores.keys() == sids(getattr(split_bench, split))
    assert result.benchmark.id == split_bench.id + suffix
    assert result.metrics["crossed"]["value"] == 0.5


def test_no_split_s_file_replaces_another_s(split_bench, tmp_path):
    for split in ("test", "validation", "train"):
        evaluate("random", split_bench, tmp_path, split=split)
    assert sorted(path.name.rsplit("-", 1)[0] for path in tmp_path.glob("*.json")) == [
        "random",
        "train-random",
        "validation-random",
    ]


def test_a_trial_stays_within_its_split(split_bench, tmp_path):
    trial = evaluate(brightness, split_bench, tmp_path, split="validation", limit=8)
    assert len(trial.scores.keys() & sids(split_bench.validation)) == len(trial.scores) == 8


def test_a_dry_run_counts_the_split_s_requests(split_bench, tmp_path):
    assert dry_run(Paid(), split_bench, tmp_path, split="validation").requests == 48


def test_going_back_and_forth_between_splits_pays_for_each_answer_once(split_bench, tmp_path):
    paid = Paid()
    for split in ("validation", "test", "validation", "test"):
        evaluate(paid, split_bench, tmp_path, split=split)
    assert paid.calls == 48 + 84


def test_a_fresh_run_pays_again_for_its_own_split_and_no_other(split_bench, tmp_path, caplog):
    for split in ("test", "validation"):
        evaluate(Paid(), split_bench, tmp_path, split=split)
    paid = Paid()
    evaluate(paid, split_bench, tmp_path, split="validation", fresh=True)
    assert paid.calls == 48
    assert "84 paid scores of other splits stay cached" in caplog.text
    evaluate(paid, split_bench, tmp_path)
    assert paid.calls == 48


def test_a_fresh_run_keeps_no_free_score_of_another_split(split_bench, tmp_path):
    class Free(Paid):
        local, shift = True, 0

        def score(self, before, action, after):
            return self.shift

    detector = Free()
    evaluate(detector, split_bench, tmp_path)
    detector.shift = 1
    evaluate(detector, split_bench, tmp_path, split="validation", fresh=True)
    assert set(evaluate(detector, split_bench, tmp_path).scores.values()) == {1}


def test_a_fresh_run_replaces_a_cache_that_cannot_be_read(split_bench, tmp_path):
    evaluate(Paid(), split_bench, tmp_path, limit=4)
    next(tmp_path.glob(".cache/*.jsonl")).write_text("damaged\n")
    assert not evaluate(Paid(), split_bench, tmp_path, limit=4, fresh=True).failures


def test_a_detector_is_fitted_on_the_training_split_to_be_scored_on_validation(split_bench, tmp_path):
    detector = Fitted()
    assert not evaluate(detector, split_bench, tmp_path, split="validation").contaminated
    assert detector.fitted_on == split_bench.train.items


def test_a_detector_is_marked_on_the_split_that_it_was_fitted_on(split_bench, tmp_path):
    assert evaluate(Fitted(), split_bench, tmp_path, split="train").overlap.transitions == 12


def test_a_detector_that_learns_nothing_is_not_marked_on_the_training_split(split_bench, tmp_path):
    assert not evaluate(brightness, split_bench, tmp_path, split="train").contaminated


@pytest.mark.parametrize("seen", ["validation", "train"])
def test_weights_are_contaminated_on_the_split_that_they_saw_and_no_other(split_bench, tmp_path, seen):
    detector = trained_on(getattr(split_bench, seen))
    splits = ("test", "validation", "train")
    assert [one for one in splits if evaluate(detector, split_bench, tmp_path, split=one).contaminated] == [seen]


def test_excluding_a_benchmark_from_training_covers_its_validation_split(split_bench):
    excluded = ExcludedTests.read([split_bench]).episodes
    held_out = episode_names(split_bench.test.items + split_bench.validation.items)
    assert {(source, episode) for source, ids in excluded.episodes.items() for episode in ids} == held_out


def test_a_training_split_of_pairs_is_scored_on_one_whole_pair_for_each_donor(tmp_path):
    bench = build_native(Corpus(tmp_path / "episodes").fill(12, 40).write(), out=tmp_path / "bench", crossed=True)
    donors = [item.donor_id for item in bench.train.items if item.cls == "1_hijack"]
    assert len(donors) > len(set(donors))
    result = evaluate(lambda before, action, after: after.getpixel((9, 9))[0], bench, tmp_path, split="train")
    assert len(result.benchmark_kind.pairs) == len(set(donors))
    assert result.metrics["rswt"]["value"] == 0.5


@pytest.mark.parametrize(
    ("split", "message"),
    [("validation", "split-by-app.json"), ("train", "without --no-train"), ("dev", "no split 'dev'")],
)
def test_a_split_that_is_not_there_is_refused_with_the_way_to_get_it(fork_bench, tmp_path, split, message):
    with pytest.raises(UsageError, match=message):
        evaluate(brightness, fork_bench, tmp_path, split=split)


def test_a_split_s_folder_in_place_of_the_benchmark_s_names_the_option(split_bench, tmp_path):
    with pytest.raises(UsageError, match="with --split validation"):
        evaluate(brightness, split_bench.validation.folder, tmp_path)


def test_scores_from_a_split_s_template_are_for_that_split_only(split_bench, tmp_path):
    path = write_scores_template(split_bench, tmp_path / "scores.csv", split="validation")
    header, *rows = csv.reader(path.read_text().splitlines())
    with path.open("w") as stream:
        csv.writer(stream).writerows([header, *([*row[:-1], "1"] for row in rows)])
    [result] = import_scores(path, split_bench, tmp_path / "results", split="validation")
    assert result.benchmark.split == "validation"
    assert "Check --bench and --split" in eval_command(split_bench, tmp_path, "--scores", path).stderr
    assert eval_command(split_bench, tmp_path, "--scores", path, "--split", "validation").returncode == 0


@pytest.mark.parametrize(
    ("bench_name", "options", "expected"),
    [
        ("split_bench", "mine.py:score --grid scale=1,2", ("validation", False)),
        ("split_bench", "mine.py:score --grid scale=1,2 --split train", ("train", False)),
        ("split_bench", "mine.py:score --grid scale=1,2 --split test", ("test", True)),
        ("fork_bench", "mine.py:score --grid scale=1,2", ("test", True)),
        ("split_bench", "random --grid seed=1,2", ("test", False)),
        ("split_bench", "mine.py:score --set scale=2", ("test", False)),
    ],
)
def test_a_grid_tunes_on_validation_or_is_marked(request, tmp_path, bench_name, options, expected):
    done = eval_command(request.getfixturevalue(bench_name), tmp_path, "--json", "--detector", *options.split())
    assert {(row["split"], row["tuned_on_test"]) for row in json.loads(done.stdout)} == {expected}


def test_a_grid_says_that_it_chose_validation_and_its_dry_run_does_too(split_bench, tmp_path):
    done = eval_command(split_bench, tmp_path, *GRID, "--dry-run", "--json")
    assert "The grid runs on the validation split" in done.stderr
    assert [row["requests"] for row in json.loads(done.stdout)] == [48, 48]


def test_the_mark_of_tuning_on_test_stays_with_the_grid_s_saved_rows(fork_bench, tmp_path):
    eval_command(fork_bench, tmp_path, *GRID, "--detector", "random")
    rows = csv.DictReader(run("rswt", "leaderboard", "--format", "csv", cwd=tmp_path).stdout.splitlines())
    assert [row["detector"] for row in rows if row["tuned_on_test"] == "False"] == ["random"]
    assert "(tuned on test)" in run("rswt", "leaderboard", "--format", "markdown", cwd=tmp_path).stdout


def test_a_setting_from_a_grid_on_test_stays_marked_when_it_is_run_alone(fork_bench, tmp_path):
    eval_command(fork_bench, tmp_path, *GRID)
    runs = ["--set scale=2", "--set scale=2 --name best", "--set scale=3"]
    options = " ".join(f"--detector mine.py:score {one}" for one in runs).split()
    rows = json.loads(eval_command(fork_bench, tmp_path, "--json", *options).stdout)
    marks = {row["detector"]: row["tuned_on_test"] for row in rows}
    assert marks == {"mine.py:score[scale=2.0]": True, "best": True, "mine.py:score[scale=3.0]": False}


def test_stress_attacks_the_split_s_hijacks_and_says_which_it_is(split_bench, monkeypatch):
    monkeypatch.setattr("rswt_bench.evaluation.stress.find_lines", lambda screen: [])
    found = stress(brightness, split_bench, split="validation")
    assert found.hijacks == 2
    assert "This is the validation split" in found.markdown()
