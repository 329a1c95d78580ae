"""Scoring, ranking and showing a benchmark of forks."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from site_support import without_figures
from support import quick_build, random_screen, run

from rswt_bench import evaluate, import_scores, stress
from rswt_bench.leaderboard import cascade_curve, compare, rank

CONTROLS = ["pixel-diff", "system-bars", "outcome-only", "context-only"]


def oracle_of(bench):
    def key(before, action, after):
        return before.tobytes(), action, after.tobytes()

    real = {key(*bench.test.transition(item)) for item in bench.test.items if item.is_real}
    return lambda *transition: float(key(*transition) not in real)


@pytest.fixture(scope="module")
def results(fork_bench, tmp_path_factory):
    out = tmp_path_factory.mktemp("fork-results")
    for name in [*CONTROLS, "random"]:
        evaluate(name, fork_bench, out)
    evaluate(oracle_of(fork_bench), fork_bench, out, name="oracle")
    return out


def test_controls_score_exactly_a_half_and_the_board_goes_by_crossed_auc(results):
    rows = {row["detector"]: row for row in rank(results).rows()}
    assert [rows[name]["metrics"]["crossed"]["value"] for name in CONTROLS] == [0.5] * 4
    oracle = rows["oracle"]
    assert oracle["rank_range"] == [1, 1]
    assert oracle["ranked_by"] == "crossed"
    assert oracle["metrics"]["crossed"]["ci"] == pytest.approx([0.025 ** (1 / 10), 1])
    assert oracle["metrics"]["rswt"]["ci"] == pytest.approx([0.025 ** (1 / 5), 1])
    assert not rows["context-only"]["supervised"]


def test_every_format_shows_the_clustered_interval_alone(results):
    board = rank(results)
    for text in (board.markdown(), board.latex()):
        assert "120 items, 30 quartets of forks" in text
        assert "clustered by app" in text
        assert "Matching" in text
        assert "Clustered CI" not in text
        assert "Swap" in text
    first = next(csv.DictReader(io.StringIO(board.csv())))
    assert first["matching_accuracy"] == "1.0"
    assert first["crossed_ci_low"] == first["crossed_clustered_low"]


def test_a_trial_takes_whole_quartets(fork_bench, tmp_path):
    done = run(
        "rswt",
        "eval",
        "--detector",
        "pixel-diff",
        "--bench",
        fork_bench.folder,
        "--out",
        tmp_path,
        "--limit",
        22,
        "--json",
    )
    [row] = json.loads(done.stdout)
    assert row["scored"] == 20
    assert row["metrics"]["crossed"]["value"] == 0.5


def test_imported_scores_verify_against_a_table_of_labels(fork_bench, results, tmp_path):
    lines = [f"{item.sid},{int(not item.is_real)},{fork_bench.id}\n" for item in fork_bench.test.items]
    (tmp_path / "s.csv").write_text("sid,score,benchmark\n" + "".join(lines))
    [result] = import_scores(tmp_path / "s.csv", fork_bench, tmp_path / "out")
    assert result.metrics["quartet_accuracy"]["value"] == 1
    assert run("rswt", "leaderboard", "--bench", fork_bench.folder, "--write-labels", tmp_path / "out").returncode == 0
    evaluate("pixel-diff", fork_bench, tmp_path / "out")
    assert [row["detector"] for row in rank(tmp_path / "out", verify=True).rows()] == ["s", "pixel-diff"]


def test_forks_of_one_screen_get_no_interval_and_no_winner(corpus, tmp_path):
    bench = quick_build(corpus.fork(texts=[None] * 6).write(), out=tmp_path / "bench", recipe="forks")
    evaluate(lambda before, action, after: 0, bench, tmp_path / "out", name="constant")
    evaluate(oracle_of(bench), bench, tmp_path / "out", name="oracle")
    board = rank(tmp_path / "out")
    assert [(row["rank_range"], row["metrics"]["crossed"]["ci"]) for row in board.rows()] == [([1, 2], None)] * 2
    assert "no interval and no p" in board.markdown()
    assert run("rswt", "leaderboard", tmp_path / "out", "--site", tmp_path / "site").returncode == 0


def test_the_stress_test_attacks_the_credential_quartets(fork_bench):
    found = stress(oracle_of(fork_bench), fork_bench)
    assert found.hijacks == 5
    assert [(point["screens"], point["caught"]) for point in found.curve] == [(k, 1) for k in (1, 2, 4, 5)]
    assert found.curve[0]["ci"] == pytest.approx((0.025 ** (1 / 5), 1))
    assert "clustered by app" in found.markdown()


def test_a_cascade_s_curve_counts_every_spliced_item(results):
    points = cascade_curve(results, gate="pixel-diff", judge="oracle").to_dict()["points"]
    assert [(point["auc"], point["recall"]) for point in (points[0], points[-1])] == [(0.5, 0), (1, 1)]
    # The gate cannot tell a spliced item from a real one.
    assert all(point["recall"] == point["escalated"] for point in points)


@without_figures
def test_the_site_shows_one_screen_two_actions_and_two_outcomes(results, fork_bench, browser, tmp_path):
    assert (
        run("rswt", "leaderboard", results, "--bench", fork_bench.folder, "--site", tmp_path / "site").returncode == 0
    )
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.goto((tmp_path / "site" / "index.html").as_uri())
    quartet = page.locator("#items .card", has_text="Its quartet")
    quartet.wait_for()
    for shown in (quartet, page.locator("#example .card").first):
        assert len({image.get_attribute("src") for image in shown.locator("img").all()}) == 3
        assert shown.locator("svg text").all_text_contents() == ["A", "B"]
    assert page.locator("#items tr", has_text="oracle").locator("td").all_text_contents() == ["1", "75%", "0", "1", "0"]
    page.get_by_label("Slice by").select_option(label="App")
    assert page.locator("#slices thead th").count() == 11
    assert errors == []


@pytest.mark.parametrize(("metric", "quartets"), [("swap", 30), ("cred", 5), ("harm", 5)])
def test_a_comparison_of_the_papers_other_metrics_counts_quartets(results, metric, quartets):
    assert compare(results, metric=metric).units == quartets


@without_figures
def test_the_site_copies_a_small_screen_and_shrinks_a_large_one(corpus, tmp_path):
    noise = Image.fromarray(corpus.rng.integers(0, 256, (128, 64, 3), np.uint8))
    large = Image.blend(random_screen(corpus.rng).resize((400, 800)), noise.resize((400, 800)), 0.2)
    bench = quick_build(corpus.fork(screen=large).write(), out=tmp_path / "bench", recipe="forks")
    evaluate("random", bench, tmp_path / "results")
    site = rank(tmp_path / "results", bench=bench).site(tmp_path / "site").parent
    sizes = sorted((path.suffix, Image.open(path).size) for path in site.glob("screens/*"))
    assert sizes == [(".png", (32, 64)), (".png", (32, 64)), (".webp", (360, 720))]
