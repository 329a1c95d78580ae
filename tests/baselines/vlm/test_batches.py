"""Batches through each SDK: nothing is lost, and nothing is paid for twice."""

import json
import multiprocessing
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest
from batch_server import EXPIRED, BatchServer, Job
from model_server import INPUT_TOKENS, OUTPUT_TOKENS, ModelServer, Raw, Say, error

from rswt_bench import RswtError, dry_run, evaluate, load_detector
from rswt_bench.baselines.vlm import batches
from rswt_bench.data.images import pixel_hash
from rswt_bench.evaluation.evaluate import NamedDetector, evaluate_each

PRICES = {"input_price": 2, "output_price": 10}
HALF_COST = (INPUT_TOKENS * 2 + OUTPUT_TOKENS * 10) / 2e6
PREDICTION = Say('{"ui_context_analysis": "A list.", "action_consequence_prediction": "An order opens."}')
# The command with short waits. If `stage` is a number, it kills itself once it has cached that many answers.
COMMAND = """
import os
from rswt_bench.baselines.vlm import batches, judge
from rswt_bench.cli.main import main
batches.FIRST_POLL_SECONDS, batches.LISTING_SECONDS = 0.01, 0
answers = judge.Judge.answer_in_batches
def until_killed(*arguments):
    for count, answer in enumerate(answers(*arguments)):
        if str(count) == stage:
            os.kill(os.getpid(), 9)
        yield answer
judge.Judge.answer_in_batches = until_killed
main(words)
"""
# What it would import anew after each kill.
IMPORTS = ["rswt_bench.cli.evaluate", "rswt_bench.evaluation.evaluate", "openai.resources", "anthropic", "google.genai"]


def question(call):
    return "".join(part if isinstance(part, str) else pixel_hash(part) for part in call.parts)


def by_content(call):
    """The same rating for a question, in a batch or not."""
    return Say(json.dumps({"reason": "It fits.", "consistency": sum(question(call).encode()) % 101}))


def sizes(server):
    return [len(job.responses) for job in server.jobs.values()]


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
    assert result.usage["cost"] == pytest.approx(26 * HALF_COST)
    assert sizes(server) == [4, 22]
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
    assert {item for item, count in server.attempts.items() if count > 1} == {call.item for call in server.calls[:2]}


def test_a_batch_that_expires_whole_is_sent_again(judge, provider, server, score_all):
    server.behave = lambda call: by_content(call) if server.jobs else EXPIRED
    assert not score_all(judge(provider, batch=True)).failures
    assert sizes(server) == [4, 4, 22]


@pytest.mark.parametrize("stage", ["before create", "create", "poll", "results"])
def test_a_lost_reply_costs_nothing(judge, provider, server, score_all, stage):
    lost = {stage: Raw(None)}
    server.at_stage = lambda reached: lost.pop(reached, None)
    assert not score_all(judge(provider, batch=True)).failures
    assert lost == {}
    assert len(server.calls) == 26


def test_the_command_can_be_left_and_what_is_in_flight_is_counted(judge, provider, server, score_all, bench, tmp_path):
    before = dry_run(judge(provider, batch=True, **PRICES), bench, tmp_path / "results")
    assert before.max_cost == pytest.approx(dry_run(judge(provider, **PRICES), bench, tmp_path).max_cost / 2)
    with pytest.raises(RswtError, match="4 requests are in batches, and 22 more wait"):
        score_all(judge(provider, batch=True, batch_wait=0))
    with pytest.raises(RswtError, match=r"22 requests are in batches\."):
        score_all(judge(provider, batch=True, batch_wait=0))
    preview = dry_run(judge(provider, batch=True, **PRICES), bench, tmp_path / "results")
    assert preview.requests == 0
    assert preview.in_flight == 22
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


def test_a_judge_s_batches_are_tried_once(judge, provider, server, score_all):
    score_all(judge(provider, batch=True))
    score_all(judge(provider, batch=True), fresh=True)
    assert sizes(server) == [4, 22, 26]


@pytest.mark.parametrize(
    "answer", [Say('{"reason": "", "consistency": 0}'), Say('{"consistency": "reason"}'), Raw(400, {"error": {}})]
)
def test_a_trial_whose_replies_are_unusable_is_all_that_is_sent(judge, provider, server, score_all, answer):
    server.behave = lambda call: answer
    with pytest.raises(RswtError, match="4 of the 4 requests of a trial batch failed"):
        score_all(judge(provider, batch=True))
    assert sizes(server) == [4]
    server.behave = lambda call: Say("70")
    assert set(score_all(judge(provider)).scores.values()) == {0.3}


@pytest.mark.parametrize("provider", ["openai"])
def test_one_score_among_passing_faults_does_not_pass_the_trial(judge, server, score_all):
    replies = iter([Say("70"), *[Raw(500, {"error": {}})] * 3])
    server.behave = lambda call: next(replies, Say("junk"))
    with pytest.raises(RswtError, match="4 of the 5 requests of a trial batch failed"):
        score_all(judge(batch=True))
    assert sizes(server) == [4, 4]


def test_the_trial_can_be_left_out(judge, provider, server, score_all):
    score_all(judge(provider, batch=True, first_contact=False))
    assert sizes(server) == [26]


@pytest.mark.parametrize("provider", ["google"])
def test_gemini_s_batches_get_the_schema_in_its_older_form(judge, server, score_all):
    score_all(judge("google", batch=True), limit=3)
    config = server.calls[0].body["generationConfig"]
    assert "responseJsonSchema" not in config
    schema = {name.replace("_", "").lower(): value for name, value in config["responseSchema"].items()}
    assert schema.keys() == {"type", "properties", "required", "propertyordering"}
    assert schema["propertyordering"] == ["reason", "consistency"]


@pytest.mark.parametrize("waits", [True, False])
def test_a_cancelled_batch_stops_the_command_and_its_answers_are_kept(judge, provider, server, score_all, waits):
    server.fate = lambda size: ("cancelled", 5) if size == 22 else (None, size)
    for _ in range(0 if waits else 2):
        with pytest.raises(RswtError, match="run this again later"):
            score_all(judge(provider, batch=True, batch_wait=0))
    with pytest.raises(RswtError, match=r"(?i)batch1: .*cancelled. So nothing more was sent"):
        score_all(judge(provider, batch=True))
    assert sizes(server) == [4, 22]
    assert not score_all(judge(provider, batch=True)).failures
    assert len(server.calls) == 26


@pytest.mark.parametrize("provider", ["openai", "google"])
def test_a_batch_that_fails_as_a_whole_is_not_sent_again(judge, provider, server, score_all):
    server.fate = lambda size: ("failed", 0)
    with pytest.raises(RswtError, match=r"(?i)failed\. +So nothing more was sent"):
        score_all(judge(provider, batch=True))
    assert len(server.jobs) == 1


@pytest.mark.parametrize("provider", ["openai"])
def test_batches_shrink_to_fit_the_provider_s_queue_and_no_upload_is_left(judge, server, score_all):
    server.fate = lambda size: ("queue_full", 0) if size > 7 else (None, size)
    assert not score_all(judge(batch=True, retries=0)).failures
    assert sizes(server) == [4, 22, 11, 5, 5, 5, 5, 2]
    assert server.api.files == {}


@pytest.mark.parametrize("provider", ["openai"])
def test_a_queue_with_no_room_at_all_stops_the_command(judge, server, score_all):
    server.fate = lambda size: ("queue_full", 0)
    with pytest.raises(RswtError, match="no room for one request"):
        score_all(judge(batch=True))
    assert sizes(server) == [4, 2, 1]


def until_collected(score):
    """The result of a command that is run again for as long as it says so."""
    for _ in range(4):
        with suppress(RswtError):
            return score()
    pytest.fail("The batches were never collected.")


@pytest.mark.parametrize("tried", [True, False])
def test_a_fresh_run_is_collected_by_the_same_command(judge, provider, server, score_all, tried):
    score_all(judge(provider, batch=tried))
    server.behave = lambda call: Say("70")
    result = until_collected(lambda: score_all(judge(provider, batch=True, batch_wait=0), fresh=True))
    assert set(result.scores.values()) == {0.3}
    assert len(server.calls) == 2 * 26
    score_all(judge(provider, batch=True), fresh=True)
    assert len(server.calls) == 3 * 26


@pytest.mark.parametrize("provider", ["openai"])
def test_a_fresh_command_pays_once_for_a_judge_that_ends_before_another(judge, server, bench, tmp_path, caplog):
    def command():
        judges = [judge("openai", "quick"), judge("openai", "slow", batch=True, batch_wait=0)]
        return evaluate_each(list(map(NamedDetector, judges)), bench, tmp_path, fresh=True)

    for runs in (1, 2):
        stops = [command()[1].stopped]
        while stops[-1] and len(stops) < 5:
            stops.append(command()[1].stopped)
        assert stops[0]
        assert stops[-1] is None
        assert "--fresh" not in f"{stops} {caplog.text}"
        assert len(server.calls) == runs * 2 * 26


@pytest.mark.parametrize("provider", ["openai"])
def test_a_resumed_fresh_command_starts_afresh_the_judge_that_it_had_not_reached(judge, server, bench, tmp_path):
    waiting, other = judge("openai", "slow", batch=True, batch_wait=0), judge("openai", "quick")
    evaluate_each([NamedDetector(other)], bench, tmp_path, fresh=True)
    evaluate_each([NamedDetector(waiting)], bench, tmp_path, fresh=True)
    server.behave = lambda call: Say("70")
    _, result = evaluate_each([NamedDetector(waiting), NamedDetector(other)], bench, tmp_path, fresh=True)
    assert set(result.scores.values()) == {0.3}


@pytest.mark.parametrize("provider", ["openai"])
@pytest.mark.parametrize(("name", "fresh"), [("sawm", False), ("cascade", True)])
def test_a_fresh_run_leaves_another_split_s_batches_to_be_collected(server, split_bench, tmp_path, name, fresh):
    def score(split, fresh, **more):
        detector = load_detector(name, **settings, **more)
        return evaluate(detector, split_bench, tmp_path, split=split, limit=8, fresh=fresh)

    settings = {"judge": "openai/m", "judge_base_url": server.url(), "judge_batch": True}
    with ModelServer(lambda call: PREDICTION) as predictor:
        settings |= {"base_url": predictor.url()} if name == "sawm" else {"gate": "random", "share": 1}
        score("validation", fresh=False)
        with pytest.raises(RswtError, match="run this again later"):
            score("test", fresh, judge_batch_wait=0)
        earlier = len(server.calls)
        score("validation", fresh=True)
        asked_anew = len(server.calls), len(predictor.calls)
        assert asked_anew[0] > earlier
        assert not score("test", fresh).failures
    assert (len(server.calls), len(predictor.calls)) == asked_anew


def test_a_fresh_run_collects_an_earlier_run_s_batch_but_takes_none_of_its_scores(judge, provider, server, score_all):
    for _ in range(2):
        with pytest.raises(RswtError, match="run this again later"):
            score_all(judge(provider, batch=True, batch_wait=0))
    assert not score_all(judge(provider, batch=True), fresh=True).failures
    assert sizes(server) == [4, 22, 4]


@pytest.mark.parametrize("provider", ["openai"])
@pytest.mark.parametrize("name", ["sawm", "cascade"])
def test_a_fresh_run_of_a_detector_with_a_judge_is_collected_too(server, score_all, name):
    settings = {"judge": "openai/m", "judge_base_url": server.url(), "judge_batch": True, "judge_batch_wait": 0}
    with ModelServer(lambda call: PREDICTION) as predictor:
        settings |= {"base_url": predictor.url()} if name == "sawm" else {"gate": "random", "share": 1}
        with pytest.raises(RswtError, match=r"run this again later\.$"):
            score_all(load_detector(name, **settings), fresh=True)
        assert not until_collected(lambda: score_all(load_detector(name, **settings), fresh=True)).failures
    assert set(server.attempts.values()) == {1}
    assert set(predictor.attempts.values()) <= {1}


def lose_answers(monkeypatch, downloads):
    """For that many downloads, the results of a batch of 22 lack half of their answers."""
    whole = Job.results.fget

    def results(job):
        is_cut = len(job.responses) == 22 and job.polls < 2 + downloads
        return whole(job)[:11] if is_cut else whole(job)

    monkeypatch.setattr(Job, "results", property(results))


# Google's SDK gives no counts for a batch that was cancelled.
@pytest.mark.parametrize(
    ("provider", "end"),
    [("openai", None), ("openai", "cancelled"), ("anthropic", None), ("anthropic", "cancelled"), ("google", None)],
)
def test_results_that_come_cut_short_are_downloaded_again(judge, provider, server, score_all, monkeypatch, end):
    server.fate = lambda size: (end if size == 22 else None, size)
    lose_answers(monkeypatch, downloads=2)
    assert not score_all(judge(provider, batch=True)).failures
    assert len(server.calls) == 26


def test_answers_that_stay_missing_are_not_paid_for_again(
    judge, provider, server, score_all, monkeypatch, bench, tmp_path
):
    with monkeypatch.context() as patch:
        lose_answers(patch, downloads=99)
        with pytest.raises(RswtError, match="lack 11 answers that were paid for"):
            score_all(judge(provider, batch=True, retries=1))
    assert dry_run(judge(provider, batch=True), bench, tmp_path / "results").cached == 15
    assert not score_all(judge(provider, batch=True)).failures
    assert len(server.calls) == 26
    assert not list(tmp_path.glob("results/.cache/batches/*/*"))


@pytest.mark.parametrize("body", [{"error": {"message": "No reply."}}, {"choices": 7, "content": 7}])
def test_an_answer_that_is_no_reply_fails_its_item_alone(judge, provider, server, score_all, body):
    server.behave = lambda call: Raw(200, body) if call is server.calls[0] else by_content(call)
    assert score_all(judge(provider, batch=True)).failures == {"garbled": 1}
    assert len(server.calls) == 26


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_torn_line_is_downloaded_again(judge, provider, server, score_all):
    whole = server.api.results

    def torn(job, part):
        raw = whole(job, part)
        return replace(raw, body=raw.body[9:]) if job.polls == 2 else raw

    server.api.results = torn
    assert not score_all(judge(provider, batch=True)).failures
    assert len(server.calls) == 26


def test_a_batch_that_the_provider_no_longer_has_names_its_file(judge, provider, server, score_all):
    server.at_stage = lambda stage: Raw(404, {"error": {"message": "No batch."}}) if stage == "poll" else None
    with pytest.raises(RswtError, match=r"batch0 could not be collected.*delete .*\.json"):
        score_all(judge(provider, batch=True))


@pytest.mark.slow
def test_a_run_that_is_killed_at_each_stage_equals_a_clean_run(judge, provider, server, paper_sized_bench, tmp_path):
    bench, results, failed = paper_sized_bench, tmp_path / "results", []
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(IMPORTS)

    def unreliable(call):
        fault = {0: EXPIRED, 1: error(call, 500, "Oops")}.get(call.item % 40) if call.attempt == 1 else None
        failed.extend([question(call)] if fault else [])
        return fault or by_content(call)

    def run_until(stage):
        settings = ["--set", f"base_url={server.url(provider)}", "--set", "batch=true"]
        words = ["eval", "--detector", f"{provider}/m", *settings, "--bench", bench.folder, "--out", results]
        process = processes.Process(target=exec, args=[COMMAND, {"stage": stage, "words": list(map(str, words))}])
        server.at_stage = lambda reached: (process.kill() or Raw(None)) if reached == stage else None
        process.start()
        process.join()
        assert process.exitcode == -9, stage

    server.behave = unreliable
    for stage in ("upload",) * (provider == "openai") + ("before create", "create", "list", "poll", "results", "400"):
        run_until(stage)
    server.at_stage = lambda stage: None
    result = evaluate(judge(provider, batch=True), bench, results)
    asked = Counter(map(question, server.calls))
    assert len(asked) == 966
    assert len(failed) > 20
    assert asked - Counter(set(asked)) == Counter(failed)

    server.behave = by_content
    clean = evaluate(judge(provider, batch=True), bench, tmp_path / "clean")
    assert result.scores == clean.scores
    assert result.failures == {}


def test_a_world_model_s_judge_can_use_a_batch(provider, server, score_all):
    settings = {"judge": f"{provider}/m", "judge_base_url": server.url(provider)}
    with ModelServer(lambda call: PREDICTION) as predictor:
        result = score_all(load_detector("sawm", base_url=predictor.url(), judge_batch=True, **settings))
        asked = len(server.calls)
        assert score_all(load_detector("sawm", base_url=predictor.url(), **settings)).scores == result.scores
    assert result.failures == {}
    assert len(server.jobs) == 2
    assert len(server.calls) == asked
