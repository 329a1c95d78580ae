"""Benchmarks of a team's own app."""

import json

import pytest
from sklearn.metrics import roc_auc_score
from support import Corpus, build_native, quick_build, run

from rswt_bench import RswtError, evaluate
from rswt_bench.builders import audit, review_page
from rswt_bench.leaderboard import rank


def named(corpus, source):
    for episode in corpus.episodes:
        episode["source"] = source
    return corpus.write()


def test_steps_come_from_the_app_and_donors_from_anywhere_even_under_the_same_ids(tmp_path):
    own, others = (
        named(Corpus(tmp_path / "own").fill(1, 15), "own"),
        named(Corpus(tmp_path / "others", 1).fill(9, 9), "others"),
    )
    bench = build_native(others, contexts=own, out=tmp_path / "bench", pairs=10, crossed=True)
    sources = {cls: [item.base_source for item in bench.test.items if item.cls[0] == cls] for cls in "12345"}
    assert {source for cls in "1245" for source in sources[cls]} == {"own"}
    assert sorted(sources["3"]) == ["others"] * 9 + ["own"]
    assert audit(bench, probes=False).ok
    with pytest.raises(RswtError, match="does not go with --contexts"):
        quick_build(others, contexts=own, out=tmp_path / "strict", recipe="strict")


def test_with_no_donor_there_is_still_swap(corpus, tmp_path):
    with pytest.raises(RswtError, match="Without any, --contexts"):
        build_native(corpus.fill(0, 12).write(), out=tmp_path / "bench")
    flags = ["--recipe", "paper-native", "--crossed"]
    done = run("rswt-build", "--contexts", corpus.folder, *flags, "--out", tmp_path / "bench")
    assert done.returncode == 0
    assert "only classes 2 and 5" in done.stderr
    bench, out = tmp_path / "bench", tmp_path / "results"
    assert json.loads((bench / "benchmark.json").read_text())["synthetic"] is False
    assert audit(bench, probes=False).ok
    assert "<script" in review_page(bench, tmp_path / "review.html").read_text(encoding="utf-8")
    results = [evaluate(name, bench, out) for name in ("pixel-diff", "random")]
    assert evaluate(lambda before, action, after: action.x, bench, out, name="context").metrics["swap"]["value"] == 0.5
    assert len(evaluate("random", bench, tmp_path / "trial", limit=4).labels) == 4
    board = rank(out, bench=bench, verify=True)
    rows = {row["detector"]: row for row in board.rows()}
    for result in results:
        row, spliced = rows[result.detector.name], [not label.is_real for label in result.labels]
        assert row["metrics"]["swap"]["value"] == pytest.approx(roc_auc_score(spliced, list(result.scores.values())))
        assert row["ranked_by"] == "swap"
        assert row["metrics"]["rswt"]["value"] is None
        assert len(row["p_swap"]) == 2
        assert row["items"] == 34
    assert "With no donor there is no RSWT" in board.markdown()
    assert board.site(tmp_path / "site").exists()
