"""The floor of a board: its controls and probes, their tests, and what the headline says of them."""

import json

import numpy as np
import pytest
from made_up_results import result_of, spliced
from support import fork_labels, run

from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.builders import audit
from rswt_bench.builders.auditing.probes import PROBES
from rswt_bench.leaderboard import compare, rank
from rswt_bench.leaderboard.formats import short_table
from rswt_bench.leaderboard.headline import headline
from rswt_bench.results.ranking import RANKINGS, make_boards
from rswt_bench.results.saving import save_result
from rswt_bench.results.schema import PROBE

LABELS = fork_labels([12] * 10, credential=40)


def row(name, skill, seed=0, kind="custom", reproduced=True):
    scores = np.random.default_rng(seed).normal(size=len(LABELS)) + skill * spliced(LABELS)
    result = result_of(name, LABELS, scores)
    detector = result.detector.model_copy(update={"kind": kind, "supervised": kind == PROBE})
    return result.model_copy(update={"detector": detector}).with_reproduced(reproduced)


def board_of(*results):
    [board] = make_boards(results, resamples=1, intervals=RANKINGS)
    return board


@pytest.mark.parametrize("seed", range(4))
def test_ten_more_controls_and_probes_change_no_rank_and_no_test_between_detectors(seed):
    def standing(board):
        ranked = {one.name: one for one in board.rows if one.rank}
        return {
            name: (one.rank, one.rank_range, {other: one.comparisons[other].p_holm for other in ranked.keys() - {name}})
            for name, one in ranked.items()
        }

    detectors = [row(f"d{number}", 0.3 * number, 100 * seed + number) for number in range(6)]
    floor = [row(f"c{number}", 0.2 * number, 50 + number, ("control", PROBE)[number % 2]) for number in range(10)]
    alone = standing(board_of(*detectors))
    assert len({rank_range for _, rank_range, _ in alone.values()}) > 2
    assert standing(board_of(*detectors, *floor)) == alone


def test_controls_alone_are_ranked_among_themselves():
    board = board_of(row("weak", 0, kind="control"), row("strong", 2, 1, kind="control"))
    assert [(one.name, one.rank) for one in board.rows] == [("strong", 1), ("weak", 2)]


def test_every_table_goes_by_the_figure_and_a_comparison_has_the_board_s_p(tmp_path):
    rows = [row("best", 3, kind="reading"), row("cheap", 2, 1, PROBE), row("mine", 1, 2), row("last", 0, 3, "latent")]
    for result in rows:
        save_result(result, tmp_path)
    board = rank(tmp_path)
    for text in (board.table(), board.markdown(), board.latex(), board.csv()):
        places = [text.index(name, text.index("best")) for name in ("best", "cheap", "mine", "last")]
        assert places == sorted(places)
    assert [(one["rank"], one["floor"]) for one in board.rows()] == [(1, False), (None, True), (2, False), (3, False)]
    assert "| floor | cheap" in board.table()
    assert r"\textit{cheap" in board.latex(columns=["crossed"])
    holm = {one["detector"]: one["p_crossed_holm"] for one in board.rows()}
    differences = compare(tmp_path).differences
    assert [entry["p_holm"] for entry in differences] == [holm[entry["a"]][entry["b"]] for entry in differences]


@pytest.mark.parametrize(("skill", "verdict"), [(0, "beats"), (1.5, "cannot be told from"), (4, "is below")])
def test_the_headline_says_whether_the_leader_beats_the_strongest_of_the_floor(skill, verdict):
    board = board_of(row("mine", 1.5), row("cheap", skill, 1, PROBE), row("noise", -1, 2, "control"))
    leader, significance = headline(board)
    assert leader.startswith("mine is the only ranked detector")
    assert significance.startswith(f"mine {verdict} the floor: cheap")
    assert "In RSWT" in significance


@pytest.mark.parametrize("ours", [[], [row("noise", 0, 1, PROBE)]])
def test_a_submitter_cannot_raise_the_floor(ours):
    _, significance = headline(board_of(row("mine", 2), *ours, row("forged", 99, 2, PROBE, reproduced=False)))
    assert significance.startswith("mine beats the floor: noise" if ours else "No probe")
    assert "forged" not in significance


def test_one_s_own_row_is_set_against_one_s_own_probes_too():
    board = board_of(row("mine", 1, reproduced=False), row("noise", 0, 1, "control"), row("p", 4, 2, PROBE, False))
    assert "mine (self-reported) is below the floor: p (self-reported)" in headline(board).significance


def test_a_control_alone_is_not_called_the_floor():
    _, significance = headline(board_of(row("mine", 2), row("noise", 0, 1, "control")))
    assert significance.startswith("mine beats the best control: noise")
    assert significance.endswith("No probe of the audit shows the floor.")


def test_the_terminal_says_where_one_s_own_row_stands_beside_the_project_s():
    board = board_of(row("ours", 3), row("mine", 0, 1, reproduced=False), row("cheap", 2, 2, PROBE))
    assert "- mine (self-reported) is below the floor: cheap" in short_table(board, None)


def test_a_probe_that_learns_has_a_wider_interval_and_a_higher_p_than_its_scores_show():
    as_probe, as_control = (board_of(row("mine", 1), row("x", 0.5, 1, kind)).rows[1] for kind in (PROBE, "control"))
    assert np.ptp(as_probe.metrics["crossed"].ci) == pytest.approx(
        2**0.5 * np.ptp(as_control.metrics["crossed"].ci), 0.01
    )
    assert as_probe.comparisons["mine"].p.value > as_control.comparisons["mine"].p.value


@pytest.fixture
def no_forests(monkeypatch):
    """They take nearly all of an audit's time."""
    for name in [name for name, probe in PROBES.items() if probe.learner == "trees"]:
        monkeypatch.delitem(PROBES, name)


@pytest.mark.parametrize(
    ("fixture", "split"), [("split_bench", "test"), ("split_bench", "validation"), ("bench", "test")]
)
def test_the_audit_saves_its_strongest_probe_for_each_metric(fixture, split, request, tmp_path):
    bench = request.getfixturevalue(fixture)
    if fixture == "split_bench" and split == "test":
        # The two smaller cases have them.
        request.getfixturevalue("no_forests")
    probes = audit(bench, split=split, out=tmp_path).to_dict()["probes"]
    del probes["repeated-context"]
    rows = {one["detector"]: one for one in rank(tmp_path, bench=bench, split=split, verify=True, resamples=10).rows()}
    assert {one["kind"] for one in rows.values()} == {PROBE}
    metric = "crossed" if fixture == "split_bench" else "rswt"
    strongest = max(probes, key=lambda name: probes[name][metric])
    found = rows[f"{strongest} for {METRICS[metric].title}"]["metrics"][metric]
    assert found["value"] == probes[strongest][metric]
    assert found["ci_clustered"] == pytest.approx(probes[strongest]["ci"][metric])
    for key in ("swap", "cred", "harm"):
        own = [one for name, one in rows.items() if name.endswith(f" for {METRICS[key].title}")]
        assert own in ([], [max(rows.values(), key=lambda one: (one["metrics"][key]["value"], one in own))])
    assert len(rows) > 1


def test_a_board_with_no_floor_says_how_to_add_it(fork_bench, tmp_path, no_forests):
    save_result(row("noise", 1, kind="control"), tmp_path / "mine")
    assert "rswt audit BENCH --split test --out results" in rank(tmp_path / "mine").table()
    done = run("rswt", "audit", fork_bench.folder, "--out", tmp_path / "floor", "--json")
    assert json.loads(done.stdout)["ok"]
    assert "rswt audit" not in rank(tmp_path / "floor").table()
