"""Verifying submissions, and the boards that the repository publishes."""

import csv
import json
import shutil

import pytest
from support import ROOT, shared

from rswt_bench import RswtError, evaluate, import_scores
from rswt_bench.leaderboard import rank
from rswt_bench.leaderboard.cli import main
from rswt_bench.leaderboard.load import is_reproduced
from rswt_bench.leaderboard.quoted import table_1
from rswt_bench.recordings import WEB_ID
from rswt_bench.results.mistakes import MISTAKES_WITH_HEAT_MAPS

PUBLISHED = ROOT / "leaderboard" / "results"


def test_quoted_rows_are_never_ranked_among_measured_ones(tmp_path):
    import_scores(shared("conformance/scorer/scores.json"), shared("official/rswt_bench_test.jsonl"), tmp_path)
    [strong] = tmp_path.glob("strong-*.json")
    measured, *quoted = rank(strong, PUBLISHED / "official", resamples=100).rows()
    assert measured["rank"] == 1
    assert measured["p"] == {}
    assert len(quoted) == len(table_1().rows) + len(table_1().controls)
    for row in quoted:
        assert row["quoted"]
        assert row["rank"] is None
        assert row["metrics"]["rswt"]["ci"] is None
        assert row["detector"].endswith("(quoted)")


@pytest.fixture(scope="module")
def results_with_labels(bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    evaluate("pixel-diff", bench, folder)
    assert main(["--bench", str(bench.folder), "--write-labels", str(folder)]) == 0
    return folder


@pytest.fixture
def submission(results_with_labels, tmp_path):
    return next(shutil.copytree(results_with_labels, tmp_path / "results").glob("pixel-diff-*.json"))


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
        (lambda d: d.update(summary={"rswt": 0.5}), "holds 'summary', which cannot be checked"),
        (lambda d: d["benchmark"].update(about={"title": "Mine"}), "another title or other notes"),
        (lambda d: d.update(rswt=0.99), "holds 'rswt', which cannot be checked"),
        (lambda d: d.update(reproduced=True), "holds 'reproduced', which cannot be checked"),
        (lambda d: d["detector"].update(name="ɑctor"), "has characters that can pass for others"),
        (lambda d: d["detector"].update(name="mine\u202e"), "has characters that can pass for others"),
        (lambda d: d["detector"].update(kind="imported"), "its scores name no benchmark"),
        (lambda d: d.pop("format"), "is not a result file"),
    ],
)
def test_verify_rejects(submission, change, message):
    document = json.loads(submission.read_text())
    change(document)
    submission.write_text(json.dumps(document))
    with pytest.raises(RswtError, match=f"{submission.name}: .*{message}"):
        rank(submission.parent, verify=True)


def test_scores_imported_with_no_benchmark_id_are_marked_in_the_csv_and_do_not_verify(bench, tmp_path):
    (tmp_path / "mine.csv").write_text("sid,score\n" + "".join(f"{item.sid},1\n" for item in bench.test.items))
    import_scores(tmp_path / "mine.csv", bench, tmp_path)
    [line] = csv.DictReader(rank(tmp_path, resamples=10).csv().splitlines())
    assert line["names_benchmark"] == "False"
    with pytest.raises(RswtError, match="its scores name no benchmark"):
        rank(tmp_path, bench=bench, verify=True)


def test_verify_needs_no_screens_and_says_what_it_cannot_show(submission, capsys):
    assert main([str(submission.parent), "--verify"]) == 0
    assert "cannot show that the named detector gave those scores" in capsys.readouterr().err


def test_a_benchmark_s_title_and_notes_reach_its_results_and_its_table_of_labels(bench, bench_copy, tmp_path):
    header = bench_copy / "benchmark.json"
    about = {"title": "Shops", "notes": ["Recorded in spring."]}
    header.write_text(json.dumps(json.loads(header.read_text()) | {"about": about}))
    evaluate("pixel-diff", bench_copy, tmp_path / "out")
    assert main(["--bench", str(bench_copy), "--write-labels", str(tmp_path / "out")]) == 0
    table = rank(tmp_path / "out", verify=True, resamples=10).table()
    assert table.startswith(f"## Shops {bench.id}")
    assert "- Recorded in spring." in table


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


def test_results_on_a_crossed_synthetic_benchmark_verify_without_its_screens(tmp_path):
    stored = ROOT / "tests" / "stored" / "v2" / "synthetic"
    results = shutil.copytree(stored / "results", tmp_path / "results")
    assert main(["--bench", str(stored / "bench"), "--write-labels", str(results)]) == 0
    assert {row["synthetic"] for row in rank(results, verify=True, resamples=10).rows()} == {True}


def test_the_published_boards_verify_and_the_web_benchmark_leads():
    rows = rank(PUBLISHED, verify=True, resamples=10).rows()
    assert rows[0]["benchmark"] == WEB_ID


def test_the_published_files_have_one_label_or_item_a_line():
    for path in [*PUBLISHED.glob("web/labels-*.json"), *filter(is_reproduced, PUBLISHED.glob("web/*.json"))]:
        text = path.read_text()
        assert text.count("\n") < 2 * text.count('"sid"') + MISTAKES_WITH_HEAT_MAPS + 100, path.name
