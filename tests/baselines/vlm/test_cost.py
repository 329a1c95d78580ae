"""Little is spent on a mistake, and nothing that was paid for is lost."""

import json
import re
import socket
import threading
import time
from dataclasses import fields
from itertools import count

import pytest
from model_server import INPUT_TOKENS, OUTPUT_TOKENS, Raw, Say, error, out_of_quota, rated
from support import contents, run

from rswt_bench import Detector, Failure, RswtError, check, dry_run, load_detector
from rswt_bench.baselines.vlm import providers
from rswt_bench.baselines.vlm.judge import Judge
from rswt_bench.baselines.vlm.messages import Reply, TokenCounts

PRICES = {"input_price": 2, "output_price": 10}
COST = (INPUT_TOKENS * 2 + OUTPUT_TOKENS * 10) / 1e6


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (401, "Bad key", "No key was sent"),
        (404, "No such model", "Check the model's name"),
        (400, "At most 1 image(s) may be provided in one request.", "must take two images"),
        (400, "response_format is not supported", "schema=false"),
        (400, "Organization Policy constraint violated: disallowed feature structured_outputs", "schema=false"),
        (404, "No endpoints found that can handle the requested parameters.", "Leave out temperature"),
    ],
)
def test_a_wrong_set_up_costs_one_request(judge, provider, server, score_all, status, said, advice):
    server.behave = lambda call: error(call, status, said)
    with pytest.raises(RswtError, match=advice):
        score_all(judge(provider))
    assert len(server.calls) == 1


def test_an_address_where_nothing_listens_is_named(judge, provider, score_all):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RswtError, match=r"first request failed.*cannot be reached"):
            score_all(judge(provider, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}"))


def test_one_request_goes_first_and_the_rest_are_bounded(judge, server, score_all, caplog):
    alone = []

    def slowly(call):
        time.sleep(0.1)
        alone.append(len(server.calls) == 1)
        return rated(call)

    caplog.set_level("INFO", "rswt_bench")
    server.behave = slowly
    score_all(judge(concurrency=4))
    assert alone[0] is True
    assert server.most_busy == 4
    assert f"go to 127.0.0.1:{server.server_port}" in caplog.text


def test_a_retry_waits_as_long_as_the_server_asks(judge, provider, server, transition):
    server.behave = lambda call: rated(call) if call.attempt > 1 else error(call, 429, "Slow down", delay=0.9)
    check(judge(provider), *transition)
    assert server.calls[1].time - server.calls[0].time >= 0.9


def test_a_wait_of_no_time_pauses_no_other_request(judge, server, transition, caplog):
    server.behave = lambda call: rated(call) if call.attempt > 1 else Raw(429, "Slow down", {"retry-after": "0"})
    check(judge(), *transition)
    assert len(server.calls) == 2
    assert "all requests wait" not in caplog.text


def test_retries_are_bounded(judge, provider, server, transition):
    server.behave = lambda call: error(call, 503, "Busy", delay=0.01)
    assert judge(provider, retries=2).score(*transition).reason == "server_error"
    assert len(server.calls) == 3


def test_a_wait_of_an_hour_stops_the_run(judge, server, transition):
    server.behave = lambda call: error(call, 429, "Slow down", delay=3600)
    with pytest.raises(RswtError, match="wait of 3,600 s"):
        check(judge(), *transition)


def test_dashscope_s_throttle_is_not_taken_for_an_empty_account(judge, server, transition):
    throttle = "You exceeded your current quota. See error-code#token-limit"
    server.behave = lambda call: (
        rated(call) if call.attempt > 1 else error(call, 429, throttle, "insufficient_quota", 0.01)
    )
    assert check(judge("dashscope"), *transition).value >= 0


def test_exhausted_quota_stops_the_run_and_caches_the_replies_in_flight(judge, provider, server, score_all):
    def until_spent(call):
        if server.calls.index(call) >= 10:
            return out_of_quota(call)
        time.sleep(0.05)
        return rated(call)

    server.behave = until_spent
    with pytest.raises(RswtError, match="quota is used up"):
        score_all(judge(provider, concurrency=4))
    assert max(server.attempts.values()) == 1
    assert len(server.calls) <= 14
    server.behave, server.calls = rated, []
    assert not score_all(judge(provider)).failures
    assert len(server.calls) == 16


@pytest.mark.parametrize(("answer", "requests"), [(Say("Hmm"), 20), (Raw(500, "Down"), 2)])
def test_a_run_in_which_everything_fails_is_stopped_and_its_replies_cached(
    judge, server, score_all, tmp_path, answer, requests
):
    server.behave = lambda call: answer
    with pytest.raises(RswtError, match=f"{requests} items in a row failed"):
        score_all(judge(concurrency=1, retries=0))
    [cache] = (tmp_path / "results" / ".cache").glob("*.jsonl")
    assert len(server.calls) == cache.read_text().count('"failure"') == requests


def test_a_trial_s_scores_do_not_excuse_a_run_of_failures_but_a_rerun_tries_them_all(judge, server, score_all):
    score_all(judge(), limit=3)
    server.behave = lambda call: Say("No.", "refusal")
    with pytest.raises(RswtError, match="20 items in a row"):
        score_all(judge(concurrency=1))
    assert score_all(judge(concurrency=1)).failures == {"refused": 23}


def test_a_stopped_fresh_run_says_how_to_go_on(judge, server, score_all):
    server.behave = lambda call: rated(call) if call is server.calls[0] else out_of_quota(call)
    with pytest.raises(RswtError, match="Leave out --fresh"):
        score_all(judge(), fresh=True)


def test_an_error_inside_a_200_is_retried(judge, server, transition):
    server.behave = lambda call: rated(call) if call.attempt > 1 else Raw(200, {"error": {"code": 429}})
    assert check(judge(), *transition).usage["input_tokens"] == INPUT_TOKENS


@pytest.mark.parametrize("status", [400, 403])
def test_an_item_that_is_always_rejected_does_not_block_the_others(judge, server, score_all, status):
    server.behave = lambda call: error(call, status, "Too large") if call.item == server.calls[0].item else rated(call)
    with pytest.raises(RswtError, match="first request failed"):
        score_all(judge())
    assert score_all(judge()).failures == score_all(judge()).failures == {"rejected": 1}
    assert len(server.calls) == 1 + 26 + 1


CHANGES = {
    "model": "other",
    "temperature": 0.5,
    "effort": "high",
    "extra_body": {"seed": 1},
    "serve_flags": "--quantization fp8",
    "port": 9,
    "readout": "logprob",
    "marker": True,
    "schema": False,
    "max_tokens": 100,
    "top_logprobs": 5,
    "max_side": 40,
    "reasoner": True,
    "region": "eu",
}
SAME = {"api_key": "k", "api_key_env": "K", "concurrency": 2, "timeout": 9, "retries": 0, "start_timeout": 9}
SAME |= {"service_tier": "flex", "batch": False, "batch_wait": 1, "first_contact": False}


def test_every_setting_that_can_change_an_answer_misses_the_cache(
    judge, server, score_all, bench, tmp_path, monkeypatch
):
    def requests(*name, **settings):
        return dry_run(judge(*name or ["vllm"], **settings), bench, tmp_path / "results").requests

    prompt = tmp_path / "mine.txt"
    prompt.write_text("Fits?")
    score_all(judge("vllm"))
    score_all(judge("vllm", prompt=prompt))
    assert {field.name for field in fields(Judge)} == {*CHANGES, *SAME, *PRICES, "provider", "base_url", "prompt"}
    assert requests() == requests(**SAME, **PRICES) == requests(prompt=prompt.rename(tmp_path / "moved.txt")) == 0
    prompt.write_text("Does it fit?")
    changes = [
        *({name: value} for name, value in CHANGES.items()),
        {"prompt": prompt},
        {"base_url": server.url() + "2"},
    ]
    assert [requests(**change) for change in changes] == [26] * len(changes)
    assert requests("openai") == 26
    monkeypatch.setenv("VLLM_BASE_URL", server.url() + "2")
    assert requests(base_url=None) == 26


def test_an_empty_effort_keeps_the_cache():
    assert load_detector("gpt-5.6-luna", effort="").fingerprint == load_detector("gpt-5.6-luna").fingerprint


def test_a_trial_is_whole_pairs_and_the_full_run_reuses_it(judge, server, score_all):
    trial = score_all(judge(), limit=9)
    assert [label.cls for label in trial.labels].count("1_hijack") == 2
    score_all(judge())
    assert len(server.calls) == 26


@pytest.mark.parametrize("budget", [0.001, 0.02, 0.05])
def test_the_budget_is_never_passed_and_a_rerun_goes_on(judge, server, score_all, budget):
    with pytest.raises(RswtError, match="--max-cost"):
        score_all(judge(max_tokens=100, **PRICES), max_cost=budget)
    assert budget - 2 * COST < len(server.calls) * COST <= budget
    result = score_all(judge(max_tokens=100, **PRICES), max_cost=1)
    assert len(server.calls) == 26
    assert result.usage["cost"] == pytest.approx(26 * COST)


def test_a_reply_without_token_counts_is_charged_in_full_and_its_cost_is_unknown(judge, server, score_all):
    server.behave = lambda call: Say("50", usage=False)
    with pytest.raises(RswtError, match="--max-cost"):
        score_all(judge(**PRICES), max_cost=0.1)
    assert len(server.calls) == 2
    assert score_all(judge(**PRICES)).usage["cost"] is None


def test_list_prices_apply_only_where_the_provider_answers(judge, server, score_all, transition, monkeypatch):
    with pytest.raises(RswtError, match=r"price of claude-haiku-4-5 .* is unknown"):
        score_all(judge("anthropic", "claude-haiku-4-5"), max_cost=5)
    assert server.calls == []
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url("anthropic"))
    assert "cost" not in check(judge("anthropic", "claude-haiku-4-5", base_url=None), *transition).usage


def test_flex_and_batches_cost_half_and_cache_writes_a_quarter_more():
    def cost(tokens, in_batch=False, **settings):
        prices = load_detector("gpt-5.6-luna", **settings).client.prices
        return prices.usage_of(Reply("", tokens=tokens), in_batch)["cost"]

    plain = TokenCounts(7000, 0)
    assert cost(plain, service_tier="flex") == cost(plain, in_batch=True) == cost(plain) / 2
    assert cost(TokenCounts(7000, 0, cache_written=7000)) == pytest.approx(1.25 * cost(plain))
    assert cost(plain, extra_body={"service_tier": "priority"}) > cost(plain)


@pytest.mark.parametrize(
    ("name", "settings", "served", "factor"),
    [
        ("gpt-5.6-luna", {"extra_body": {"service_tier": "fast"}}, None, 2),
        ("gpt-5.6-luna", {}, "priority", 2),
        ("gpt-5.6-luna", {"service_tier": "priority"}, "default", 1),
        ("gpt-5.6-luna", {"service_tier": "flex"}, "default", 1),
        ("openrouter/openai/gpt-5.6-luna", {"service_tier": "flex"}, None, 1),
        ("vertex/gemini-3.8-flash", {"service_tier": "flex"}, "ON_DEMAND_FLEX", 0.5),
        ("vertex/gemini-3.8-flash", {"service_tier": "flex"}, "ON_DEMAND", 1),
    ],
)
def test_a_reply_is_priced_by_the_tier_that_served_it(name, settings, served, factor):
    tokens = TokenCounts(7000, 100)
    standard = load_detector(name).client.prices.usage_of(Reply("", tokens=tokens))["cost"]
    usage = load_detector(name, **settings).client.prices.usage_of(Reply("", tokens=tokens, tier=served))
    assert usage["cost"] == pytest.approx(factor * standard)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gemini-3.8-flash", {"service_tier": "priority"}),
        ("azure/gpt-5.6-luna", {"service_tier": "priority", "base_url": "https://mine.openai.azure.com"}),
        ("claude-haiku-4.5", {"extra_body": {"speed": "fast"}}),
    ],
)
def test_a_dearer_tier_with_no_list_price_has_no_cost_and_no_budget(name, settings):
    detector = load_detector(name, **settings)
    with pytest.raises(RswtError, match="in the priority tier is unknown"):
        detector.check_price()
    prices = detector.client.prices
    assert "cost" not in prices.repriced(prices.usage_of(Reply("", tokens=TokenCounts(7000, 100))))


@pytest.mark.parametrize(
    ("provider", "served", "factor"),
    [("openai", "flex", 0.5), ("openai", "default", 1), ("google", "flex", 0.5), ("google", "standard", 1)],
)
def test_the_tier_is_read_from_the_reply(judge, provider, server, transition, served, factor):
    server.behave = lambda call: Say("50", tier=served)
    score = check(judge(provider, service_tier="flex", **PRICES), *transition)
    assert score.usage["cost"] == pytest.approx(factor * COST)


def test_a_budget_holds_when_flex_is_served_at_the_full_price(judge, server, score_all):
    server.behave = lambda call: Say("50", tier="default")
    with pytest.raises(RswtError, match="--max-cost"):
        score_all(judge(service_tier="flex", max_tokens=OUTPUT_TOKENS, **PRICES), max_cost=0.0245)
    assert 0 < len(server.calls) * COST <= 0.0245


def test_claude_on_bedrock_has_a_price():
    prices = load_detector("bedrock/anthropic.claude-haiku-4-5", region="us-east-1").client.prices
    assert prices.usage_of(Reply("", tokens=TokenCounts(10**5, 0)))["cost"] == pytest.approx(0.11)


@pytest.mark.parametrize("outage", [False, True])
def test_a_reply_that_only_a_better_parser_can_read_is_not_paid_for_again(
    judge, server, score_all, monkeypatch, outage
):
    server.behave = lambda call: Say('{"reason": "Step 2/5 opened a form.", "consistency": 5}')
    with monkeypatch.context() as earlier:
        earlier.setattr("rswt_bench.baselines.vlm.judge.read_rating", lambda reply: Failure("out_of_range"))
        score_all(judge(), limit=3)
        if outage:
            server.behave = lambda call: Raw(500, "Down")
            with pytest.raises(RswtError, match="in a row"):
                score_all(judge(retries=0), limit=3)
    server.calls = []
    assert set(score_all(judge(), limit=3).scores.values()) == {0.95}
    assert server.calls == []


def test_a_model_that_replaces_another_does_not_get_its_scores(monkeypatch):
    replaced = providers.PRESETS["gpt-5.6-luna"].model_copy(update={"replaced_by": "gpt-7"})
    monkeypatch.setitem(providers.ENDED, ("openai", "gpt-5.6-luna"), replaced)
    assert load_detector("openai/gpt-7").earlier_fingerprints() == []
    assert load_detector("gemini-3.8-flash").earlier_fingerprints() == [load_detector("gemini-3.7-flash").fingerprint]


def test_a_corrected_price_is_applied_to_the_cached_replies(judge, server, score_all):
    first = score_all(judge(input_price=1, output_price=1)).usage["cost"]
    assert score_all(judge(input_price=10, output_price=10)).usage["cost"] == pytest.approx(10 * first)
    assert len(server.calls) == 26


def test_a_better_parser_is_applied_to_the_cached_replies(judge, server, score_all, monkeypatch):
    server.behave = lambda call: Say("70")
    with monkeypatch.context() as earlier:
        earlier.setattr("rswt_bench.baselines.vlm.judge.read_rating", lambda reply: 0.1)
        score_all(judge(), limit=3)
    assert set(score_all(judge(), limit=3).scores.values()) == {0.3}
    assert len(server.calls) == 3


def test_a_cached_score_stands_when_the_parser_cannot_read_its_reply(judge, server, score_all, monkeypatch):
    server.behave = lambda call: Say("I give it a consistency of 90.")
    with monkeypatch.context() as earlier:
        earlier.setattr("rswt_bench.baselines.vlm.judge.read_rating", lambda reply: 0.1)
        score_all(judge(), limit=3)
    for _ in range(2):
        assert set(score_all(judge(), limit=3).scores.values()) == {0.1}
    assert len(server.calls) == 3


def test_a_cached_score_that_a_later_entry_revoked_is_asked_for_again(judge, server, score_all, tmp_path, monkeypatch):
    server.behave = lambda call: Say("Lack of consistency: 90")
    with monkeypatch.context() as earlier:
        earlier.setattr("rswt_bench.baselines.vlm.judge.read_rating", lambda reply: 0.1)
        score_all(judge(), limit=3)
    [cache] = (tmp_path / "results" / ".cache").glob("*.jsonl")
    entry = json.loads(cache.read_text().splitlines()[-1])
    entry["outcome"] = {"failure": "unreadable", "artifacts": entry["outcome"]["artifacts"]}
    cache.write_text(cache.read_text() + json.dumps(entry))
    server.behave = lambda call: Say("10")
    assert sorted(score_all(judge(), limit=3).scores.values()) == [0.1, 0.1, 0.9]


def test_a_cached_score_whose_reply_is_on_another_scale_is_asked_for_again(judge, server, score_all, monkeypatch):
    server.behave = lambda call: Say('{"reason": "It fits: 9 out of 10.", "consistency": 9}')
    with monkeypatch.context() as earlier:
        earlier.setattr("rswt_bench.baselines.vlm.judge.read_rating", lambda reply: 0.91)
        score_all(judge(), limit=3)
    server.behave = lambda call: Say("90")
    for _ in range(2):
        assert set(score_all(judge(), limit=3).scores.values()) == {0.1}
    assert len(server.calls) == 6


@pytest.mark.parametrize("status", [429, 503])
def test_a_minute_s_throttle_with_no_header_costs_no_item(judge, provider, server, score_all, caplog, status):
    numbers, all_in_flight = count(), threading.Barrier(8)

    def throttled(call):
        """After the first reply, it refuses every thread at once, and goes on until the pauses add up to a minute."""
        number = next(numbers)
        if 1 <= number <= all_in_flight.parties:
            all_in_flight.wait()
        # Tests pause for a hundredth of the time.
        seconds = 100 * sum(map(float, re.findall(r"all requests wait for ([\d.]+) s", caplog.text)))
        return error(call, status, "Busy") if number and seconds < 60 else rated(call)

    server.behave = throttled
    assert not score_all(judge(provider, concurrency=all_in_flight.parties)).failures
    assert len(server.calls) > 26 + all_in_flight.parties


@pytest.mark.parametrize("fault", [Say("", "error"), Say("", "abort"), Raw(402, "In flight", {"retry-after": "0.01"})])
def test_a_gateway_s_passing_fault_is_retried(judge, server, transition, fault):
    server.behave = lambda call: rated(call) if call.attempt > 1 else fault
    assert check(judge(), *transition).value >= 0


def test_a_budget_is_refused_for_a_paid_detector_of_unknown_cost(score_all):
    class Mine(Detector):
        local = False

    with pytest.raises(RswtError, match="no budget can be kept"):
        score_all(Mine(), max_cost=1)


def test_one_budget_serves_all_the_detectors_of_a_command(server, bench, tmp_path):
    settings = [f"base_url={server.url()}", "input_price=2", "output_price=10", "max_tokens=100"]
    options = [word for setting in settings for word in ("--set", setting)]
    both = ["--detector", "openai/a", *options, "--detector", "openai/b", *options, "--detector", "random"]
    done = run("rswt-eval", *both, "--bench", bench.folder, "--max-cost", 0.1, cwd=tmp_path)
    assert done.returncode == 1
    assert 26 < len(server.calls) <= 0.1 / COST
    assert "26,000 input and 1,300 output tokens. Cost: $0.0650" in " ".join(done.stdout.split())


def test_a_dry_run_needs_no_key_and_sends_and_writes_nothing(server, bench, tmp_path):
    options = ["--detector", "claude-haiku-4.5", "--detector", "openai/m", "--set", f"base_url={server.url()}"]
    options += ["--detector", "random", "--bench", bench.folder, "--dry-run"]
    priced, unpriced, control = json.loads(run("rswt-eval", *options, "--json", cwd=tmp_path).stdout)
    assert priced["host"] == "api.anthropic.com"
    assert priced["requests"] == 26
    assert priced["max_output_tokens"] == 26 * 4096
    assert priced["max_cost"] == pytest.approx((priced["input_tokens"] + 5 * priced["max_output_tokens"]) / 1e6)
    assert unpriced["input_tokens"] > 26 * 200
    assert unpriced["max_cost"] is None
    assert control["requests"] == 26
    shown = run("rswt-eval", *options, cwd=tmp_path)
    assert shown.returncode == 0
    assert "unknown" in shown.stdout
    assert "    [image, 32x64]" in shown.stdout
    assert server.calls == []
    assert contents(tmp_path) == {}
