import json

import numpy as np
import pytest
from model_server import Raw, rated

from rswt_bench import Monitor, RswtError, dry_run, evaluate, load_detector
from rswt_bench.evaluation.evaluate import NamedDetector, evaluate_each
from rswt_bench.leaderboard import cascade_curve
from rswt_bench.leaderboard.cli import cascade_main


@pytest.fixture
def cascade(server):
    paid = {"judge": "openai/m", "judge_base_url": server.url(), "judge_input_price": 1, "judge_output_price": 0}
    return lambda **settings: load_detector("cascade", **{"gate": "pixel-diff"} | paid | settings)


def test_the_gate_is_set_on_training_and_what_it_escalates_is_paid_for_once(cascade, server, judge, bench, tmp_path):
    gate = load_detector("pixel-diff")
    trained = sorted(gate.score(*bench.train.transition(item)) for item in bench.train.items if item.is_real)
    threshold = trained[-1 - int(0.3 * len(trained))]
    escalated = {item.sid for item in bench.test.items if gate.score(*bench.test.transition(item)) > threshold}
    assert dry_run(cascade(share=0.3), bench, tmp_path).requests == len(escalated) < 26

    result = evaluate(cascade(share=0.3, judge_concurrency=2), bench, tmp_path, max_cost=1)
    assert result.detector.provenance["threshold"] == threshold
    assert {sid for sid, score in result.scores.items() if score > 1} == escalated
    assert len(server.calls) == len(escalated)
    assert result.usage["cost"] == pytest.approx(0.001 * len(escalated))
    assert "concurrency" not in result.detector.name

    alone, whole = (evaluate(detector, bench, tmp_path) for detector in (judge(), cascade(share=1)))
    assert len(server.calls) == 26
    assert whole.metrics["rswt"] == alone.metrics["rswt"]
    assert (
        evaluate(cascade(share=0), bench, tmp_path).metrics["rswt"] == evaluate(gate, bench, tmp_path).metrics["rswt"]
    )


def test_a_monitor_gives_the_run_s_scores_and_a_local_cascade_is_rechecked(bench, tmp_path):
    detector = load_detector("cascade", gate="pixel-diff", judge="random", judge_seed=3, share=0.5)
    result, monitor = evaluate(detector, bench, tmp_path), Monitor(detector, 1)
    assert result.recheck == "same"
    assert result.detector.kind == "cascade"
    for item in bench.test.items:
        before, action, after = bench.test.transition(item)
        monitor.expect(before, action)
        verdict = monitor.observe(after)
        assert verdict.score == result.scores[item.sid]
        assert verdict.flagged == bool(result.outcomes[item.sid].readouts["escalated"])


def test_the_curve_is_what_the_detector_gives_at_its_thresholds_and_makes_no_call(
    cascade, server, judge, bench, tmp_path, capsys
):
    gate = evaluate("pixel-diff", bench, tmp_path)
    paid = evaluate(judge(input_price=1, output_price=0), bench, tmp_path, name="judge")
    curve = cascade_curve(tmp_path, gate="pixel-diff", judge="judge")
    first, point, last = curve.points[0], curve.points[8], curve.points[-1]
    assert [first["auc"], last["auc"]] == [result.metrics["rswt"]["value"] for result in (gate, paid)]
    assert first["recall"] == 0
    assert point["escalated"] == 0.5
    assert point["cost_per_1000"] == pytest.approx(0.5)

    run = evaluate(cascade(threshold=point["gate_threshold"]), bench, tmp_path)
    flagged = {sid: outcome.readouts.get("judge", 0) >= 0.5 for sid, outcome in run.outcomes.items()}
    assert run.metrics["rswt"]["value"] == point["auc"]
    assert np.mean([flagged[label.sid] for label in run.labels if label.is_real]) == point["false_alarms"]
    assert np.mean([flagged[label.sid] for label in run.labels if label.cls == "1_hijack"]) == point["recall"]
    assert (
        cascade_main(
            [str(tmp_path), "--gate", "pixel-diff", "--judge", "judge", "--json", "--plot", str(tmp_path / "c.pdf")]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["points"][8] == point
    assert len(server.calls) == 26


def test_what_cannot_work_is_named(cascade, transition):
    with pytest.raises(RswtError, match="Give a benchmark that has them with --bench"):
        cascade().score(*transition)
    with pytest.raises(RswtError, match="no setting 'rate'"):
        cascade(rate=1)
    with pytest.raises(RswtError, match="setting share"):
        cascade(share="2")
    with pytest.raises(RswtError, match=r"setting threshold: .* finite number"):
        cascade(threshold="nan")
    with pytest.raises(RswtError, match="so it must run here"):
        cascade(gate="gemini-3.7-flash")


OWN = """
import pathlib, random
from rswt_bench import Detector

def gate(before, action, after):
    return float(pathlib.Path(__file__).with_name("level").read_text())

def noisy(before, action, after):
    return random.random()
noisy.fingerprint = "fixed"

class Crashing(Detector):
    def score_batch(self, transitions):
        for index, _ in enumerate(transitions):
            yield index, 1 / (12 - index)
"""


def test_no_cache_hides_a_changed_gate_or_an_unstable_judge(cascade, bench, tmp_path):
    (own := tmp_path / "own.py").write_text(OWN)
    for level in (1, 0):
        (tmp_path / "level").write_text(str(level))
        result = evaluate(cascade(gate=f"{own}:gate", threshold=0.5), bench, tmp_path)
        assert {outcome.readouts["gate"] for outcome in result.outcomes.values()} == {level}
    assert (
        evaluate(load_detector("cascade", gate="random", judge=f"{own}:noisy", share=1), bench, tmp_path).recheck
        == "differs"
    )


def test_no_reply_is_lost_to_a_crashing_gate_a_fresh_run_or_items_that_always_fail(
    cascade, judge, server, bench, tmp_path
):
    (own := tmp_path / "own.py").write_text(OWN)
    with pytest.raises(RswtError, match="ZeroDivisionError"):
        evaluate(cascade(gate=f"{own}:Crashing", share=1), bench, tmp_path)
    assert server.calls
    evaluate(judge(), bench, tmp_path)
    assert len(server.calls) == 26
    rows = [NamedDetector(cascade(share=0.5)), NamedDetector(judge()), NamedDetector(cascade(share=1))]
    evaluate_each(rows, bench, tmp_path, fresh=True)
    assert len(server.calls) == 52

    server.behave = lambda call: Raw(400, {"error": {"message": "No."}}) if len(server.calls) > 75 else rated(call)
    assert [evaluate(cascade(share=1), bench, tmp_path / "anew").failures for _ in range(2)] == [{"rejected": 3}] * 2


def test_a_failed_gate_counts_against_the_curve(bench, tmp_path):
    truth = {
        bench.test.transition(item).after.tobytes() + bench.test.screen(item.before).tobytes(): item
        for item in bench.test.items
    }

    def oracle(failing):
        def score(before, action, after):
            item = truth[after.tobytes() + before.tobytes()]
            return None if item.sid in failing else float(not item.is_real)

        return score

    evaluate(oracle({"c00000", "c00001"}), bench, tmp_path, name="gate")
    evaluate(oracle(set()), bench, tmp_path, name="judge")
    assert cascade_curve(tmp_path, gate="gate", judge="judge").points[-1]["auc"] == pytest.approx(4 / 6)
