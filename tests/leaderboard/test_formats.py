"""A board as Markdown, CSV and LaTeX, and its slices."""

import csv
import shutil
import subprocess
from io import StringIO

import pytest
from sklearn.metrics import roc_auc_score

from rswt_bench import RswtError
from rswt_bench.benchmark.answer_key import key_of
from rswt_bench.leaderboard import rank
from rswt_bench.leaderboard.latex import latex_escape
from rswt_bench.leaderboard.load import load_files
from rswt_bench.leaderboard.site.data import slices_of
from rswt_bench.results.ranking import RANKINGS, make_boards
from rswt_bench.results.table import terminal_table


@pytest.fixture(scope="module")
def board(mixed):
    return rank(mixed, reference="random", quoted=True)


def test_rows_go_by_their_figure_and_only_detectors_have_a_range_of_ranks(board, mixed, hostile):
    lines = [[cell.strip() for cell in line.split(" | ")] for line in board.markdown().splitlines()[4:8]]
    assert [line[0] for line in lines] == ["| 1-2", "| floor", "| 2", "| floor"]
    assert lines[0][-2:] == ["2,000.0", "$0.3200 |"]
    assert "p tests Crossed against random" in board.markdown()
    rows = {row["detector"]: row for row in board.rows()}
    beaten = [name for name, is_significant in rows[hostile]["significant"].items() if is_significant]
    assert "outcome-only" in beaten
    assert "shy" not in beaten
    assert rows[hostile]["rank_range"] == [1, 2]
    assert rows["outcome-only"]["rank_range"] is None
    with pytest.raises(RswtError, match="No row named 'nobody' can be tested against"):
        rank(mixed, reference="nobody", resamples=10)


def test_the_csv_has_every_number_in_full_and_no_formula(board, hostile):
    lines, rows = list(csv.DictReader(StringIO(board.csv()))), board.rows()
    assert lines[0]["detector"] == "'" + hostile.replace(";@", ";'@")
    assert [line["rswt"] for line in lines] == [str(row["metrics"]["rswt"]["value"] or "") for row in rows]
    assert lines[0]["reference"] == "random"
    assert float(lines[0]["p"]) == rows[0]["p_crossed"]["random"]
    assert [line["quoted"] for line in lines] == ["False"] * 4 + ["True"] * 21
    assert [line["synthetic"] for line in lines] == ["False"] * 25


def test_latex_holds_no_command_from_a_name(board):
    assert r"\$\textbackslash{}input\{x\}\$ \& 100\% \#\_" in board.latex()
    assert all(
        words in board.latex() for words in (r"\toprule", "reported) (incomplete)", "LGWM (quoted) & latent & 0.987")
    )


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("Müller, Straße", r"M\"uller, Stra\ss{}e"),
        ("登录\x00", "(U+767B)(U+5F55)(U+0000)"),
        ("a--b\n[1]", "a{-}{-}b {[}1{]}"),
    ],
)
def test_latex_keeps_text_as_text(text, latex):
    assert latex_escape(text) == latex


def test_latex_compiles_whatever_characters_a_name_has(board, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    characters = latex_escape(" ".join(map(chr, [*range(0x500), *range(0x2000, 0x2300), 0x1F600])))
    lines = [r"\documentclass{article}\usepackage{booktabs}\begin{document}", board.latex(), characters]
    (tmp_path / "paper.tex").write_text("\n".join([*lines, r"\end{document}"]), encoding="ascii")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)


def test_the_table_of_rswt_eval_needs_only_the_intervals_of_the_ranking(mixed):
    results = [file.result for file in load_files([mixed]).results]
    [full], [short] = make_boards(results, 100), make_boards(results, 100, intervals=RANKINGS)
    assert terminal_table(short) == terminal_table(full)
    assert short.rows[0].metrics["harm"].ci is None


def test_a_slice_is_the_auc_of_its_own_pairs(mixed, crossed_bench):
    [measured] = make_boards([file.result for file in load_files([mixed]).results], intervals=())
    items = crossed_bench.test.items
    index, scores = next((n, row.result.scores) for n, row in enumerate(measured.rows) if row.name == "random")
    found = slices_of(measured, key_of(crossed_bench).traits)
    assert [sum(part["pairs"] for part in parts) for parts in found.values()] == [6, 6, 6]
    for part in found["Tier"]:
        names = {
            name for i in items if i.cls == "1_hijack" and i.tier == part["name"] for name in (i.pair_id, i.donor_id)
        }
        own = [item for item in items if {item.pair_id, item.donor_id} & names]
        assert part["values"][index] == pytest.approx(
            roc_auc_score([not i.is_real for i in own], [scores[i.sid] for i in own])
        )
    assert found["Action"][0]["values"][[row.name for row in measured.rows].index("shy")] is None
