"""Tables, verification, the published boards and the run of Table 1."""

import csv
import json
import os
import shutil
import subprocess
from io import StringIO

import pytest
from model_server import ModelServer
from sklearn.metrics import roc_auc_score
from support import ROOT, shared

from rswt_bench import RswtError, evaluate, import_scores
from rswt_bench.benchmark.answer_key import key_of
from rswt_bench.leaderboard import rank, reproduce
from rswt_bench.leaderboard.cli import main
from rswt_bench.leaderboard.slices import slices_of

PUBLISHED = ROOT / "leaderboard" / "results"


@pytest.fixture(scope="module")
def board(mixed):
    return rank(mixed, reference="random", quoted=True)


def test_rows_are_grouped_by_kind_with_the_controls_last_and_a_range_of_ranks(board, hostile):
    lines = [[cell.strip() for cell in line.split(" | ")] for line in board.markdown().splitlines()[4:8]]
    assert [line[2] for line in lines] == ["custom", "custom", "control", "control"]
    assert lines[0][-2:] == ["2,000.0", "$0.3200 |"]
    assert "p tests Crossed against random" in board.markdown()
    rows = {row["detector"]: row for row in board.rows()}
    ranges = [rows[name]["rank_range"] for name in (hostile, "outcome-only", "random", "shy")]
    assert ranges == [[1, 1], [2, 3], [2, 3], [4, 4]]
    with pytest.raises(RswtError, match="No row named 'shy' can be tested against"):
        rank(board._folders[id(board._boards[0].rows[0].result)], reference="shy")


def test_the_csv_has_every_number_in_full_and_no_formula(board, hostile):
    lines, rows = list(csv.DictReader(StringIO(board.csv()))), board.rows()
    assert lines[0]["detector"] == "'" + hostile.replace(";@", ";'@")
    assert [line["rswt"] for line in lines] == [str(row["metrics"]["rswt"]["value"] or "") for row in rows]
    assert (lines[0]["reference"], float(lines[0]["p"])) == ("random", rows[0]["p_crossed"]["random"])
    assert [line["quoted"] for line in lines] == ["False"] * 4 + ["True"] * 17


def test_latex_holds_no_command_from_a_name(board):
    assert r"\$\textbackslash{}input\{x\}\$ \& 100\% \#\_" in board.latex()
    assert all(words in board.latex() for words in (r"\toprule", "shy (incomplete)", "LGWM (quoted) & 0.987"))


def test_latex_compiles(board, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}" + f"\n{board.latex()}\n" + r"\end{document}"
    )
    (tmp_path / "paper.tex").write_text(document, encoding="ascii")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)


def test_a_slice_is_the_auc_of_its_own_pairs(board, crossed_bench):
    [measured], items = board._boards, crossed_bench.test.items
    place, scores = next((n, row.result.scores) for n, row in enumerate(measured.rows) if row.name == "random")
    found = slices_of(measured, key_of(crossed_bench).traits)
    assert [sum(part.pairs for part in parts) for parts in found.values()] == [6, 6, 6]
    for part in found["Tier"]:
        names = {name for i in items if i.cls == "1_hijack" and i.tier == part.name for name in (i.pair_id, i.donor_id)}
        own = [item for item in items if {item.pair_id, item.donor_id} & names]
        assert part.values[place] == pytest.approx(
            roc_auc_score([not i.is_real for i in own], [scores[i.sid] for i in own])
        )
    assert found["Action"][0].values[-1] is None


def test_quoted_rows_are_never_ranked_among_measured_ones(tmp_path):
    import_scores(shared("conformance/scorer/scores.json"), shared("official/rswt_bench_test.jsonl"), tmp_path)
    [strong] = tmp_path.glob("strong-*.json")
    measured, *quoted = rank(strong, PUBLISHED / "official", verify=True).rows()
    assert (measured["rank"], measured["p"], len(quoted)) == (1, {}, 17)
    assert {(row["quoted"], row["rank"], row["metrics"]["rswt"]["ci"], row["detector"][-8:]) for row in quoted} == {
        (True, None, None, "(quoted)")
    }


@pytest.fixture
def submission(bench, tmp_path):
    evaluate("pixel-diff", bench, tmp_path / "results")
    assert main(["--bench", str(bench.folder), "--write-labels", str(tmp_path / "results")]) == 0
    return next(tmp_path.glob("results/pixel-diff-*.json"))


def drop_item(document):
    del document["outcomes"][document["labels"].pop()["sid"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["benchmark"].update(id="0" * 16), "the benchmark 0000000000000000 is not known here"),
        (lambda d: d["benchmark"].update(synthetic=True), "its labels are not those of the benchmark"),
        (lambda d: d["benchmark"].update(id="official-5f22f4848b522197"), "its labels are not those"),
        (drop_item, "its labels are not those"),
        (lambda d: (drop_item(d), d.update(trial=True)), r"1 item\(s\) are missing"),
        (lambda d: d["outcomes"].update(h00000={"failure": "not_run"}), r"1 item\(s\) are missing"),
        (lambda d: d["detector"].update(provenance={}), "detector.provenance is empty"),
        (lambda d: d.update(outcomes={sid: {"failure": "refused"} for sid in d["outcomes"]}), "has no score at all"),
        (lambda d: d["outcomes"]["h00000"].update(usage={"cost": -1}), "cost below 0"),
        (lambda d: d.pop("toolkit_version"), "toolkit_version is empty"),
        (lambda d: d.update(summary={"rswt": 1}), "summary.rswt is 1, and they give"),
        (lambda d: d.update(metrics={"swap": {"ci": [0.99, 1]}}), "metrics.swap.ci is 0.99"),
        (lambda d: d.update(rswt=0.99), "holds 'rswt', which cannot be checked"),
        (lambda d: d.pop("format"), "is not a result file"),
    ],
)
def test_verify_rejects(submission, change, message):
    document = json.loads(submission.read_text())
    change(document)
    submission.write_text(json.dumps(document))
    with pytest.raises(RswtError, match=f"{submission.name}: .*{message}"):
        rank(submission.parent, verify=True)


def test_verify_needs_no_screens_takes_a_rounded_summary_and_says_what_it_cannot_show(submission, capsys):
    summary = {"rswt": round(rank(submission).rows()[0]["metrics"]["rswt"]["value"], 3)}
    submission.write_text(json.dumps(json.loads(submission.read_text()) | {"summary": summary}))
    assert main([str(submission.parent), "--verify"]) == 0
    assert "cannot show that the named detector gave those scores" in capsys.readouterr().err


def test_a_submitter_cannot_bring_labels_or_quoted_rows(submission, crossed_bench, tmp_path):
    trusted, [table] = shutil.copytree(submission.parent, tmp_path / "trusted"), submission.parent.glob("labels-*")
    table.write_text(table.read_text().replace('"tap"', '"swipe"'))
    with pytest.raises(RswtError, match="is not among the tables of labels in"):
        rank(submission.parent, verify=True, labels=trusted)
    with pytest.raises(RswtError, match=f"is for the benchmark .*, not {crossed_bench.id}"):
        rank(submission, verify=True, bench=crossed_bench)
    (tmp_path / "mine.json").write_text((PUBLISHED / "official" / "table-1.json").read_text().replace("0.987", "0.999"))
    with pytest.raises(RswtError, match="is not the paper's table"):
        rank(tmp_path / "mine.json")


def test_the_published_boards_verify_and_give_the_readme_s_figure(monkeypatch):
    # The intervals take half a minute, and are not in question here.
    rows = rank(PUBLISHED, verify=True, resamples=2000).rows()
    assert [
        len({row["detector"] for row in rows if row["benchmark"] == name}) for name in {r["benchmark"]: 0 for r in rows}
    ] == [11, 11, 17]
    assert f"| `{rows[0]['detector']}` | {rows[0]['metrics']['rswt']['value']:.3f} " in (ROOT / "README.md").read_text()


def test_table_1_runs_what_is_set_up_and_says_why_it_skips_the_rest(bench, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "GEMINI_", "VLLM_"))]:
        monkeypatch.delenv(name)
    with ModelServer() as server:
        only, settings = (
            ["gemini-3.7-flash", "qwen3-vl-2b", "mobileworld-html"],
            {"qwen3-vl-2b": {"base_url": server.url()}},
        )
        found = reproduce(bench, tmp_path, only=only, settings=settings)
    skipped, ran, unnamed = found.rows()
    assert (ran["quoted"]["rswt"], ran["measured"]["scored"], found.is_complete) == (0.688, 26, True)
    assert "There is no key" in skipped["skipped"]
    assert "hub id" in unnamed["skipped"]
    assert f"| 0.688       | {ran['measured']['metrics']['rswt']['value']:.3f} " in found.markdown()
    assert "not the paper's benchmark" in found.markdown()
