import json
import os
import shutil

import pytest
from support import quick_build, run, run_in_subprocess

from rswt_bench import RswtError, evaluate
from rswt_bench.leaderboard import rank


def oracle(bench, failing=()):
    """Perfect, except that it has no answer for the sids given."""
    screen = bench.test.screen
    items = {screen(item.before).tobytes() + screen(item.after).tobytes(): item for item in bench.test.items}

    def score(before, action, after):
        item = items[before.tobytes() + after.tobytes()]
        return None if item.sid in failing else not item.is_real

    return score


@pytest.fixture(scope="module")
def two_results(bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    evaluate(oracle(bench), bench, folder, name="oracle")
    evaluate("outcome-only", bench, folder)
    return folder


@pytest.fixture
def results(two_results, tmp_path):
    return shutil.copytree(two_results, tmp_path / "results")


def test_the_json_follows_the_contract(bench, results):
    best, control = json.loads(run("rswt-leaderboard", results, "--format", "json").stdout)
    assert best["detector"] == "oracle"
    assert best["benchmark"] == bench.id
    assert best["items"] == best["scored"] == len(bench.test.items)
    assert {"rswt", "swap", "cred", "harm", "crossed"} <= best["metrics"].keys()
    assert best["metrics"]["rswt"]["value"] == 1
    assert control["metrics"]["rswt"]["ci"] == [0.5, 0.5]
    assert best["p"] == {"outcome-only": control["p"]["oracle"]}


def test_the_number_of_resamples_sets_the_smallest_p(results):
    assert rank(results).rows()[0]["p"] == {"outcome-only": 2 / 200_000}
    assert rank(results, resamples=50).rows()[0]["p"] == {"outcome-only": 2 / 50}
    with pytest.raises(RswtError, match="resamples is 0"):
        rank(results, resamples=0)


def test_failures_rank_by_the_worst_they_could_mean(bench, results):
    evaluate(oracle(bench, ["h00000", "h00001", "c00002", "c00003"]), bench, results, name="shy")
    board = rank(results)
    *_, shy = board.rows()
    rswt = shy["metrics"]["rswt"]
    assert shy["detector"] == "shy"
    assert shy["rank"] == 2
    assert shy["p"] == {}
    assert rswt["value"] is None
    assert rswt["worst"] == pytest.approx(16 / 36)
    assert rswt["best"] == 1
    assert rswt["coverage"] == pytest.approx(8 / 12)
    assert shy["metrics"]["swap"]["value"] == 1
    assert "shy (self-reported) (incomplete)" in board.markdown()
    assert "0.444 to 1.000 (66% scored)" in board.markdown()


def test_a_trial_is_never_ranked(bench, results):
    evaluate(oracle(bench), bench, results, name="tried", limit=9)
    evaluate(oracle(bench), bench, results, name="oracle", limit=9)
    rows = [(row["detector"], row["rank"], row["scored"]) for row in rank(results).rows()]
    assert rows == [("oracle", 1, 26), ("outcome-only", None, 26), ("tried", None, 9)]


def test_different_benchmarks_share_no_table_and_no_test(bench, results, corpus, tmp_path):
    other = quick_build(corpus.fill(4, 8).write(), out=tmp_path / "other")
    evaluate("random", other, results)
    board = rank(results)
    assert board.markdown().count("## Benchmark") == 2
    assert {row["detector"]: set(row["p"]) for row in board.rows()}["random"] == set()
    assert [row["detector"] for row in rank(results, bench=other).rows()] == ["random"]


def test_a_name_stays_text(bench, results):
    evaluate("random", bench, results, name="a|b <i>[c](d)\n*e*")
    assert r"a\|b &lt;i&gt;\[c\](d) \*e\*" in rank(results).markdown()


def test_a_name_that_the_terminal_cannot_show_does_not_cost_the_table(bench, results):
    evaluate("random", bench, results, name="随机")
    done = run_in_subprocess("rswt-leaderboard", results, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert r"\u968f\u673a" in done.stdout


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda result: result["outcomes"]["h00000"].update(score=float("nan")), "h00000.score: .*finite number"),
        (lambda result: result["outcomes"]["h00000"].clear(), "h00000: an item needs either a score or a failure"),
        (lambda result: result["outcomes"].pop("h00000"), "h00000 lacks its label or its score"),
        (lambda result: result["outcomes"].pop(result["labels"].pop(0)["sid"]), "labels are not those of"),
        (lambda result: result["labels"][0].update(cls="4_surprising"), "labels are not those of"),
        (lambda result: result.update(format_version=2), "Upgrade rswt-bench"),
    ],
)
def test_a_damaged_result_is_refused(results, edit, message):
    [path] = results.glob("oracle-*.json")
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))
    with pytest.raises(RswtError, match=message):
        rank(results)


def test_a_copy_counts_once_and_a_conflict_is_refused(bench, results, tmp_path):
    copy = shutil.copytree(results, tmp_path / "copy")
    (copy / "notes.json").write_text("[]")
    assert len(rank(results, copy).rows()) == 2
    evaluate("random", bench, copy, name="oracle")
    with pytest.raises(RswtError, match="give 'oracle' different scores"):
        rank(results, copy)
