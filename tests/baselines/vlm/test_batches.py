"""Batches through each SDK: nothing is lost, and nothing is paid for twice."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from batch_server import EXPIRED, BatchServer
from model_server import INPUT_TOKENS, OUTPUT_TOKENS, ModelServer, Raw, Say, error

from rswt_bench import RswtError, dry_run, evaluate, load_detector
from rswt_bench.baselines.vlm import batches
from rswt_bench.data.images import pixel_hash

PRICES = {"input_price": 2, "output_price": 10}
HALF_COST = (INPUT_TOKENS * 2 + OUTPUT_TOKENS * 10) / 2e6
# The command with short waits. With a number as its first argument, it kills itself once it has cached that many.
COMMAND = """
import os, sys
from rswt_bench.baselines.vlm import batches, judge
from rswt_bench.cli.main import main
batches.FIRST_POLL_SECONDS, batches.LISTING_SECONDS = 0.01, 0
answers = judge.Judge.answer_in_batches
def until_killed(*arguments):
    for count, answer in enumerate(answers(*arguments)):
        if str(count) == sys.argv[1]:
            os.kill(os.getpid(), 9)
        yield answer
judge.Judge.answer_in_batches = until_killed
main(sys.argv[2:])
"""


def question(call):
    return "".join(part if isinstance(part, str) else pixel_hash(part) for part in call.parts)


def by_content(call):
    """The same rating for a question, in a batch or not."""
    return Say(json.dumps({"reason": "It fits.", "consistency": sum(question(call).encode()) % 101}))


@pytest.fixture
def server(provider, monkeypatch):
    monkeypatch.setattr(batches, "FIRST_POLL_SECONDS", 0.01)
    monkeypatch.setattr(batches, "LISTING_SECONDS", 0)
    with BatchServer(provider, behave=by_content) as started:
        yield started


def test_a_batch_gives_the_ordinary_scores_at_half_the_price_and_shares_the_cache(
    judge, provider, server, score_all, bench, tmp_path
):
    result = score_all(judge(provider, batch=True, **PRICES))
    assert (len(server.jobs), result.usage["cost"]) == (1, pytest.approx(26 * HALF_COST))
    assert score_all(judge(provider, **PRICES)).scores == result.scores
    assert len(server.calls) == 26
    assert evaluate(judge(provider), bench, tmp_path / "ordinary").scores == result.scores
    assert not list(tmp_path.glob("results/.cache/batches/*/*"))


def test_only_what_expired_or_met_a_passing_fault_is_sent_again(judge, provider, server, score_all):
    def unreliable(call):
        faults = {0: EXPIRED, 1: error(call, 500, "Oops"), 2: error(call, 400, "Too large")}
        return faults.get(server.calls.index(call)) or by_content(call)

    server.behave = unreliable
    assert score_all(judge(provider, batch=True)).failures == {"rejected": 1}
    assert {call.item for call in server.calls[26:]} == {call.item for call in server.calls[:2]}


def test_a_batch_that_expires_whole_is_sent_again(judge, provider, server, score_all):
    server.behave = lambda call: by_content(call) if server.jobs else EXPIRED
    assert not score_all(judge(provider, batch=True)).failures
    assert len(server.jobs) == 2


@pytest.mark.parametrize("stage", ["before create", "create", "poll", "results"])
def test_a_lost_reply_costs_nothing(judge, provider, server, score_all, stage):
    lost = {stage: Raw(None)}
    server.at_stage = lambda reached: lost.pop(reached, None)
    assert not score_all(judge(provider, batch=True)).failures
    assert (lost, len(server.calls)) == ({}, 26)


def test_the_command_can_be_left_and_what_is_in_flight_is_counted(judge, provider, server, score_all, bench, tmp_path):
    before = dry_run(judge(provider, batch=True, **PRICES), bench, tmp_path / "results")
    assert before.max_cost == pytest.approx(dry_run(judge(provider, **PRICES), bench, tmp_path).max_cost / 2)
    with pytest.raises(RswtError, match="26 requests are in batches"):
        score_all(judge(provider, batch=True, batch_wait=0))
    preview = dry_run(judge(provider, batch=True, **PRICES), bench, tmp_path / "results")
    assert (preview.requests, preview.in_flight) == (0, 26)
    with pytest.raises(RswtError, match="Collect it with --set batch=true"):
        score_all(judge(provider))
    assert not score_all(judge(provider, batch=True)).failures
    assert len(server.calls) == 26


def test_batches_keep_to_the_budget(judge, provider, server, score_all):
    with pytest.raises(RswtError, match="--max-cost"):
        score_all(judge(provider, batch=True, max_tokens=100, **PRICES), max_cost=0.02)
    assert 0.005 < len(server.calls) * HALF_COST <= 0.02
    assert not score_all(judge(provider, batch=True, max_tokens=100, **PRICES), max_cost=1).failures
    assert len(server.calls) == 26


@pytest.mark.slow
def test_a_run_that_is_killed_at_each_stage_equals_a_clean_run(judge, provider, server, paper_sized_bench, tmp_path):
    bench, failed = paper_sized_bench, []

    def unreliable(call):
        fault = {0: EXPIRED, 1: error(call, 500, "Oops")}.get(call.item % 40) if call.attempt == 1 else None
        failed.extend([question(call)] if fault else [])
        return fault or by_content(call)

    def run_until(stage):
        settings = ["--set", f"base_url={server.url(provider)}", "--set", "batch=true"]
        options = ["eval", "--detector", f"{provider}/m", *settings, "--bench", bench.folder]
        with subprocess.Popen([sys.executable, "-c", COMMAND, stage, *options], cwd=tmp_path) as process:
            server.at_stage = lambda reached: (process.kill() or Raw(None)) if reached == stage else None
        assert process.returncode == -9, stage

    server.behave = unreliable
    for stage in ("upload",) * (provider == "openai") + ("before create", "create", "list", "poll", "results", "400"):
        run_until(stage)
    server.at_stage = lambda stage: None
    result = evaluate(judge(provider, batch=True), bench, tmp_path / "results")
    asked = Counter(map(question, server.calls))
    assert (len(asked), len(failed) > 20) == (966, True)
    assert asked - Counter(set(asked)) == Counter(failed)

    server.behave = by_content
    clean = evaluate(judge(provider, batch=True), bench, tmp_path / "clean")
    assert (result.scores, result.failures) == (clean.scores, {})


def test_a_world_model_s_judge_can_use_a_batch(provider, server, score_all):
    prediction = Say('{"ui_context_analysis": "A list.", "action_consequence_prediction": "An order opens."}')
    settings = {"judge": f"{provider}/m", "judge_base_url": server.url(provider)}
    with ModelServer(lambda call: prediction) as predictor:
        result = score_all(load_detector("sawm", base_url=predictor.url(), judge_batch=True, **settings))
        asked = len(server.calls)
        assert score_all(load_detector("sawm", base_url=predictor.url(), **settings)).scores == result.scores
    assert (result.failures, len(server.jobs), len(server.calls)) == ({}, 1, asked)
