"""`load_results`, `rswt compare`, operating points, grids and seeds, and what a paper needs."""

import csv
import json
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest
import yaml
from made_up_results import result_of, spliced
from support import ROOT, fork_labels, paper_labels, run

import rswt_bench
from rswt_bench import RswtError, evaluate, import_scores, load_detector, load_results, open_benchmark
from rswt_bench.benchmark.answer_key import key_of, write_labels
from rswt_bench.benchmark.items import crossed
from rswt_bench.benchmark.kinds import METRICS, kind_of
from rswt_bench.leaderboard import compare, rank
from rswt_bench.results.saving import save_result


@pytest.fixture(scope="module")
def seeds(fork_bench, tmp_path_factory):
    out = tmp_path_factory.mktemp("seeds")
    words = ["--detector", "random", "--grid", "seed=0,1,2", "--detector", "pixel-diff"]
    printed = run("rswt", "eval", *words, "--bench", fork_bench.folder, "--out", out).stdout
    (out / "printed.md").write_text(printed)
    return out


def test_pandas_gets_a_row_for_each_detector_and_item(mixed, crossed_bench):
    table = load_results(mixed, bench=crossed_bench).set_index(["detector", "sid"])
    item = next(item for item in crossed_bench.test.items if item.sid == "h00000")
    row = table.loc["shy", "h00000"]
    assert len(table) == 4 * 32
    assert row.failure == "refused"
    assert np.isnan(row.score)
    assert row.cls == item.cls
    assert row.x == item.action.x
    assert row.before == item.before
    assert row.base_source == item.base_source
    assert load_results([mixed]).score.sum() == pytest.approx(table.score.sum())


def test_a_comparison_has_the_board_s_values_and_p(seeds, fork_bench):
    found = json.loads(run("rswt", "compare", seeds, "--bench", fork_bench.folder, "--by", "app", "--json").stdout)
    rows = {row["detector"]: row for row in rank(seeds).rows()}
    assert len(found["differences"]) == 6
    for entry in found["differences"]:
        a, b = (rows[entry[side]]["metrics"]["crossed"]["value"] for side in "ab")
        assert entry["difference"] == pytest.approx(a - b)
        assert entry["p"] == pytest.approx(rows[entry["a"]]["p_crossed"][entry["b"]])
        assert (entry["ci"][0] > 0) == (entry["p"] < 0.05)
        assert entry["significant"] == (entry["p_holm"] < 0.05) == (entry["more_needed"] == 0)
    assert {(entry["units"], entry["small"]) for entry in found["slices"]} == {(3, True)}
    assert [entry["value"] for entry in found["slices"] if entry["detector"] == "pixel-diff"] == [0.5] * 10


def test_two_chosen_rows_get_the_board_s_verdict_and_not_that_of_their_unadjusted_p(tmp_path):
    labels = fork_labels([10] * 8)
    # One row is perfect in half of the apps, and guesses elsewhere as the six others do everywhere.
    save_result(result_of("half", labels, spliced(labels) * (np.arange(len(labels)) < len(labels) / 2)), tmp_path)
    for name in "abcdef":
        save_result(result_of(name, labels, np.zeros(len(labels))), tmp_path)
    found = compare(tmp_path, detectors=["half", "a"])
    [entry] = found.differences
    assert entry["p"] < 0.05 < entry["p_holm"]
    assert not entry["significant"]
    assert entry["more_needed"] > 0
    assert "| Unadjusted p | Holm p |" in found.markdown()


def test_on_pairs_and_with_failures_a_comparison_has_the_board_s_holm_p(mixed):
    rows = {row["detector"]: row for row in rank(mixed, resamples=10).rows()}
    found = compare(mixed)
    assert len(found.differences) == 6
    for entry in found.differences:
        assert entry["p_holm"] == pytest.approx(rows[entry["a"]]["p_crossed_holm"][entry["b"]])
        assert entry["significant"] == rows[entry["a"]]["significant"][entry["b"]]
        assert (entry["difference"] is None) == ("shy" in (entry["a"], entry["b"]))
    assert "shy (self-reported) has failed items" in found.markdown()


@pytest.mark.parametrize("metric", [key for key in METRICS if kind_of(crossed(paper_labels(2, 2))).measure(key)])
def test_any_metric_can_be_sliced_and_one_slice_is_the_whole(mixed, crossed_bench, metric):
    found = compare(mixed, bench=crossed_bench, detectors=["random"], metric=metric, by="action")
    assert [(entry["slice"], entry["value"]) for entry in found.slices] == [("tap", found.values["random"])]
    assert "tap (small)" in found.markdown()


def test_a_table_of_labels_is_enough_to_slice_by_size(two_sizes_bench, tmp_path):
    test = two_sizes_bench.test
    rows = [f"{item.sid},{int(not item.is_real and test.screen(item.before).width > 32)}\n" for item in test.items]
    (tmp_path / "scores.csv").write_text("sid,score\n" + "".join(rows))
    import_scores(tmp_path / "scores.csv", two_sizes_bench, tmp_path / "results", name="right on desktops")
    write_labels(key_of(two_sizes_bench), tmp_path / "results")
    slices = json.loads(run("rswt", "compare", tmp_path / "results", "--by", "size", "--json").stdout)["slices"]
    assert [(one["slice"], one["units"], one["value"]) for one in slices] == [("phone", 16, 0.5), ("desktop", 8, 1)]


def test_no_size_is_known_unless_every_one_is(bench, bench_copy):
    (bench_copy / "test" / "screens" / f"{bench.test.items[0].before}.png").unlink()
    assert {traits.size for traits in key_of(open_benchmark(bench_copy)).traits.values()} == {None}


def test_a_comparison_says_what_it_lacks(mixed, seeds):
    for arguments, options, message in [
        ([mixed, seeds], {}, "several benchmarks"),
        ([mixed], {"by": "source"}, "Give the benchmark's folder"),
        ([mixed], {"detectors": ["nobody"]}, "Choose from"),
        ([mixed], {"detectors": ["random"]}, "nothing to test"),
        ([seeds], {"metric": "hijack_mauc"}, "lacks the items"),
    ]:
        with pytest.raises(RswtError, match=message):
            compare(*arguments, **options)


def test_the_hijacks_caught_come_with_the_sign_ins_that_the_same_threshold_flags(tmp_path):
    labels = fork_labels([10] * 10, credential=40)
    # Of 200 real items, 10 may be flagged: the sign-ins above 29. Hijacks from 30 to 59 lie above that.
    by_class = {"1_hijack": iter(range(20, 60)), "3_legit_cred": iter(range(40))}
    scores = [next(by_class[label.cls]) if label.cls in by_class else -1 for label in labels]
    board = rank(save_result(result_of("mine", labels, scores), tmp_path))
    assert board.rows()[0]["operating_points"][1]["sign_ins_flagged"] == 10 / 40
    assert "Caught at 5\\% & Sign{-}ins & All wrong" in board.latex(columns=["caught at 5%"])
    assert "& 0.750 & 0.250 & 0.150" in board.latex(columns=["caught at 5%"])
    assert next(csv.DictReader(board.csv().splitlines()))["sign_ins_flagged_at_5"] == "0.25"
    # Of 200 spliced items, only those 30 hijacks are caught.
    assert next(csv.DictReader(board.csv().splitlines()))["wrong_outcomes_caught_at_5"] == "0.15"


def test_a_grid_names_every_value_and_seeds_can_be_one_row(seeds):
    single = {row["detector"]: row["metrics"]["crossed"]["value"] for row in rank(seeds).rows()}
    values = [single[f"random[seed={seed}]"] for seed in range(3)]
    board = rank(seeds, merge_seeds=True)
    [merged] = [row for row in board.rows() if row["detector"] == "random (mean of 3 seeds)"]
    assert merged["metrics"]["crossed"]["value"] == pytest.approx(np.mean(values))
    assert merged["by_seed"] == values
    assert f"{np.std(values, ddof=1):.3f}" in board.markdown(columns=["seed sd"])
    assert merged["p_crossed"].keys() == {"pixel-diff"}


def edited_seeds(seeds, folder, edit):
    """The folder, with copies of the three seeds' results after `edit(document, seed)`."""
    for seed, path in enumerate(sorted(seeds.glob("random-*.json"))):
        document = json.loads(path.read_text())
        edit(document, seed)
        (folder / path.name).write_text(json.dumps(document))
    return folder


def test_the_default_seed_counts_once(seeds, fork_bench, tmp_path):
    evaluate("random", fork_bench, tmp_path)
    assert len(rank(seeds, tmp_path).rows()) == 4
    assert len(compare(seeds, tmp_path).values) == 4
    assert "random (mean of 3 seeds)" in rank(seeds, tmp_path, merge_seeds=True).markdown()


def test_one_command_scores_the_default_seed_once(fork_bench, tmp_path):
    words = ["--detector", "random", "--detector", "random", "--grid", "seed=0,1", "--bench", fork_bench.folder]
    rows = json.loads(run("rswt", "eval", *words, "--out", tmp_path, "--json").stdout)
    assert [row["detector"] for row in rows] == ["random", "random[seed=1]"]


def test_two_names_for_one_seed_may_not_differ_in_their_scores(seeds, fork_bench, tmp_path):
    evaluate("random", fork_bench, tmp_path)
    edited_seeds(seeds, tmp_path, lambda document, seed: next(iter(document["outcomes"].values())).update(score=9.0))
    with pytest.raises(RswtError, match="different scores"):
        rank(tmp_path)


def test_names_that_the_user_chose_stay_apart(fork_bench, tmp_path):
    for name in ("mine", "mine[v2]", "mine[run=3]"):
        evaluate("random", fork_bench, tmp_path, name=name)
    assert len(rank(tmp_path).rows()) == 3


@pytest.mark.parametrize(
    ("edit", "rows"),
    [
        (lambda document, seed: document["detector"].update(supervised=seed == 1), 3),
        (lambda document, seed: document["detector"].update(kind="imported" if seed else "control"), 3),
        (lambda document, seed: document["detector"]["provenance"].update(best_epoch=seed // 2), 1),
    ],
)
def test_seeds_are_merged_unless_that_would_lose_a_mark(seeds, tmp_path, edit, rows):
    assert len(rank(edited_seeds(seeds, tmp_path, edit), merge_seeds=True).rows()) == rows


@pytest.fixture
def one_unstable(seeds, tmp_path):
    """Three seeds, of which the last is perfect but unstable."""

    def edit(document, seed):
        document["detector"]["kind"] = "custom"
        if seed == 2:
            scores = {label["sid"]: {"score": float(label["cls"][0] in "168")} for label in document["labels"]}
            document.update(recheck="differs", outcomes=scores)

    return edited_seeds(seeds, tmp_path, edit)


def test_only_a_ranked_row_is_bold(one_unstable):
    lines = rank(one_unstable).latex(columns=["crossed"]).splitlines()
    [bold] = [line for line in lines if r"\textbf" in line]
    assert "unstable" not in bold


def test_a_comparison_says_why_it_leaves_a_row_out(one_unstable):
    assert "gave other scores when items were run again" in compare(one_unstable).markdown()
    with pytest.raises(RswtError, match=r"random\[seed=2\] \(self-reported\) gave other scores"):
        compare(one_unstable, detectors=["random[seed=0]", "random[seed=2]"])


def test_a_comparison_has_the_board_s_holm_p_beside_an_unstable_row(one_unstable):
    [found] = compare(one_unstable).differences
    assert rank(one_unstable).rows()[0]["p_crossed_holm"] == {found["b"]: found["p"]}
    assert found["p_holm"] == found["p"]


def test_a_comparison_says_that_imported_scores_name_no_benchmark(seeds, fork_bench, tmp_path):
    (tmp_path / "mine.csv").write_text("sid,score\n" + "".join(f"{item.sid},1\n" for item in fork_bench.test.items))
    rswt_bench.import_scores(tmp_path / "mine.csv", fork_bench.folder, tmp_path)
    assert (
        "mine (self-reported) was imported from a file that names no benchmark" in compare(seeds, tmp_path).markdown()
    )


def test_runs_of_different_code_are_not_merged(fork_bench, tmp_path, caplog):
    for seed, screen in [(1, "after"), (2, "before")]:
        code = f"def score(before, action, after, seed: int = 0): return {screen}.getpixel((seed, 0))[0]"
        (tmp_path / "mine.py").write_text(code)
        evaluate(load_detector(f"{tmp_path / 'mine.py'}:score", seed=seed), fork_bench, tmp_path)
    assert [row["by_seed"] for row in rank(tmp_path, merge_seeds=True).rows()] == [[], []]
    assert "they differ in source_sha256" in caplog.text


@pytest.mark.parametrize(("fingerprints", "rows"), [("aaa", 1), ("abc", 1), ("aab", 3)])
def test_seeds_are_merged_only_if_their_fingerprint_is_fixed_or_follows_the_seed(seeds, tmp_path, fingerprints, rows):
    edited_seeds(seeds, tmp_path, lambda document, seed: document["detector"].update(fingerprint=fingerprints[seed]))
    assert len(rank(tmp_path, merge_seeds=True).rows()) == rows


def test_tied_ranks_read_the_same_in_every_table(seeds):
    for shown in ((seeds / "printed.md").read_text(), rank(seeds).markdown()):
        assert shown.count("| 1-4 ") == 4


def scaled(before, action, after, factor=1):
    return action.x * factor


def test_no_row_silently_replaces_another(bench, tmp_path, caplog):
    names = [evaluate(partial(scaled, factor=factor), bench, tmp_path).detector.name for factor in (1, 2)]
    assert names == ["scaled[factor=1]", "scaled[factor=2]"]
    assert "This replaces" not in caplog.text
    evaluate(lambda *_: 1, bench, tmp_path)
    evaluate(lambda *_: 2, bench, tmp_path)
    assert "This replaces the earlier result of <lambda>" in caplog.text
    words = ["--detector", "random", "--set", "seed=1", "--set", "seed=2", "--bench", bench.folder, "--dry-run"]
    assert "--grid seed=A,B" in run("rswt", "eval", *words, cwd=tmp_path).stderr


def test_a_paper_s_table_and_method_compile_and_the_note_fits_the_columns(mixed, seeds, tmp_path):
    board = rank(mixed, resamples=200)
    table = board.latex(columns=["Crossed", "caught at 5%", "pair_accuracy"], label="tab:main")
    assert all(part in table for part in (r"\label{tab:main}", r"\textbf{1.000}", "Pair accuracy", "too small"))
    assert not any(word in table for word in ("Holm", " CI", "quartet accuracy", "dollars"))
    assert "& 95\\% CI" not in board.latex()
    assert "Clustered CI & Holm p" in board.latex()
    paragraph, _, entries = rank(mixed, seeds, resamples=200).method().partition("% For the bibliography:")
    assert rswt_bench.__version__ in paragraph
    assert "2610.11942" in entries
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{paragraph}" + f"\n{table}\n"
    (tmp_path / "paper.tex").write_text(document + r"\end{document}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, check=True)


def test_the_citation_file_has_this_version_and_cites_the_paper():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == rswt_bench.__version__
    assert citation["references"][0]["url"][-10:] == "2610.11942"


@pytest.mark.parametrize(("keyword", "message"), [("metric", "no metric 'top'"), ("by", "no slices by 'top'")])
def test_an_unknown_metric_or_slice_is_named(tmp_path, keyword, message):
    with pytest.raises(RswtError, match=message):
        compare(tmp_path, **{keyword: "top"})
