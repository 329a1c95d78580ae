"""Real Inspect, with its own OpenAI provider, against the loopback server. Its logs are read by rswt eval --scores."""

import json
import math
import os
import re
import subprocess
import sys
import zlib
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest
from inspect_ai.log import read_eval_log, write_eval_log
from model_server import INPUT_TOKENS, OUTPUT_TOKENS, ModelServer, Say, error
from support import run, run_in_subprocess

from rswt_bench import RswtError, evaluate, import_scores, load_detector
from rswt_bench.baselines.vlm import inspect_task
from rswt_bench.leaderboard.ranking import rank
from rswt_bench.utils import errors

KEY, ADDRESS_SECRET = "sk-not-a-real-key", "not-a-real-password"
# Inspect asks a model that it does not know through the Responses API, which the server does not speak.
STEADY, FLAKY, REJECTING, DYING, REROUTED = (f"gpt-4o-{name}" for name in ("a", "b", "c", "d", "e"))
VALIDATION, TRIAL = {"split": "validation"}, {"split": "validation", "limit": 8}
RUNS = {
    "plain": (STEADY, VALIDATION, {}),
    "flaky": (FLAKY, VALIDATION, {}),
    "rejecting": (REJECTING, VALIDATION, {}),
    "dying": (DYING, TRIAL, {"fail_on_error": True, "max_connections": 1}),
    "trial": (REROUTED, TRIAL, {"log_format": "json", "max_retries": 1}),
    "changed": (STEADY, TRIAL | {"schema": False}, {"temperature": 0.5, "extra_headers": {"x-gate": KEY}}),
    "cut": (STEADY, VALIDATION, {"limit": 6}),
    "epochs": (STEADY, TRIAL, {"epochs": 2}),
}
# Inspect changes a process's logging and event loop, and takes seconds to start. So these runs share one of their own.
PROGRAM = """
import json, sys
from pathlib import Path

contacted = set()
sys.addaudithook(lambda event, given: event == "socket.getaddrinfo" and contacted.add(given[:2]))
sys.addaudithook(lambda event, given: event == "socket.connect" and contacted.add(given[1]))
import inspect_ai

for name, options in json.loads(sys.argv[1]).items():
    [log] = inspect_ai.eval("rswt_bench/transitions", log_dir=name, **options)
    if name == "dying":
        inspect_ai.eval_retry(log, log_dir="retried")
Path("contacted.json").write_text(json.dumps(list(contacted)))
"""


def question_of(call):
    """A number that changes with any word or pixel of the request, and with their order."""
    return zlib.crc32(b"\0".join(part.encode() if isinstance(part, str) else part.tobytes() for part in call.parts))


def reply_to(call):
    number = question_of(call)
    rating = Say(json.dumps({"reason": f"Question {number}.", "consistency": number % 101}))
    if call.model == FLAKY:
        bad = [Say("I would say 80."), Say("0.8"), replace(rating, end="length"), Say("No.", end="refusal")]
        bad += [Say(None, end="block"), Say("")]
        return bad[number % 11] if number % 11 < len(bad) else rating
    if call.model == REJECTING and number % 10 == 0:
        return error(call, 400, f"Not with {KEY} or {ADDRESS_SECRET}.")
    return replace(rating, model="other-model") if call.model == REROUTED else rating


@pytest.fixture(scope="module")
def runs(split_bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")

    def behave(call):
        is_fifth = call.model == DYING and sum(other.model == DYING for other in server.calls) == 5
        return error(call, 401, "Expired.") if is_fifth else reply_to(call)

    with ModelServer(behave) as server:
        env = {name: os.environ[name] for name in ("PATH", "RSWT_CACHE")}
        env |= {"HOME": str(folder), "OPENAI_API_KEY": KEY, "INSPECT_DISPLAY": "none"}
        env["OPENAI_BASE_URL"] = server.url().replace("//", f"//user:{ADDRESS_SECRET}@")
        options = {
            name: {"model": f"openai/{model}", "task_args": {"bench": str(split_bench.folder)} | task} | more
            for name, (model, task, more) in RUNS.items()
        }
        subprocess.run([sys.executable, "-c", PROGRAM, json.dumps(options)], cwd=folder, env=env, check=True)
        words = ["-T", "bench=bench/", "-T", "split=validation", "-T", "marker=true", "--model", f"openai/{STEADY}"]
        (folder / "bench").symlink_to(split_bench.folder)
        run_in_subprocess(
            "inspect", "eval", "rswt_bench/transitions", *words, "--log-dir", "marker", cwd=folder, env=env
        )
        logs = {name: next((folder / name).glob("*_transitions_*")) for name in (*RUNS, "retried", "marker")}
        yield SimpleNamespace(folder=folder, logs=logs, server=server, calls=list(server.calls))


@pytest.fixture
def imported(runs, split_bench, tmp_path):
    return lambda name, split="validation": import_scores(runs.logs[name], split_bench, tmp_path, split=split)[0]


@pytest.fixture(scope="module")
def judged(runs, split_bench):
    """The result of our own judge, on the same server."""

    @cache
    def judge(model=STEADY, limit=None, **settings):
        detector = load_detector(f"openai/{model}", base_url=runs.server.url(), **settings)
        result = evaluate(detector, split_bench, runs.folder / "judged", split="validation", limit=limit)
        detector.close()
        return result

    return judge


def figures(log):
    [score] = read_eval_log(log, header_only=True).results.scores
    return {name: metric.value for name, metric in score.metrics.items()}


def answers(result):
    return {sid: (item.score, item.failure, item.artifacts) for sid, item in result.outcomes.items()}


@pytest.mark.parametrize(("name", "settings"), [("plain", {}), ("marker", {"marker": True})])
def test_inspect_gives_the_scores_and_the_crossed_auc_of_the_judge(runs, imported, judged, name, settings):
    ours = judged(**settings)
    assert answers(imported(name)) == answers(ours)
    crossed = ours.metrics["crossed"]
    low, high = crossed["ci_clustered"]
    assert figures(runs.logs[name]) == {"crossed_auc": crossed["value"], "ci_low": low, "ci_high": high, "missing": 0}


def test_the_replies_tell_a_marked_question_from_a_plain_one(judged):
    assert judged(marker=True).scores != judged().scores


def test_a_request_has_the_options_of_the_judge_and_nothing_else(runs, judged):
    judged()
    first = runs.calls[0]
    ours = next(call for call in runs.server.calls[len(runs.calls) :] if question_of(call) == question_of(first))
    assert first.body["response_format"]["json_schema"].pop("description") is None
    assert first.body | {"messages": None, "model": None} == ours.body | {"messages": None, "model": None}
    assert len(first.body["messages"]) == 1


def test_a_reply_with_no_score_is_a_failure_and_leaves_only_bounds(runs, imported, judged):
    ours, found = judged(FLAKY), figures(runs.logs["flaky"])
    assert ours.failures.keys() == {"unreadable", "out_of_range", "truncated", "refused", "blocked", "empty"}
    assert answers(imported("flaky")) == answers(ours)
    assert math.isnan(found.pop("crossed_auc"))
    crossed = ours.metrics["crossed"]
    assert found == {"missing": sum(ours.failures.values()), "worst": crossed["worst"], "best": crossed["best"]}


def test_a_failed_request_is_counted_and_its_row_verifies(runs, imported, split_bench, tmp_path, caplog):
    result = imported("rejecting")
    assert "inspect eval-retry" in caplog.text
    assert result.failures == {"error": figures(runs.logs["rejecting"])["missing"]}
    rank(tmp_path, bench=split_bench, split="validation", verify=True)


@pytest.mark.parametrize("name", ["rejecting", "changed"])
def test_no_secret_of_a_log_reaches_its_result(imported, tmp_path, name):
    imported(name)
    [saved] = tmp_path.glob("*.json")
    assert not re.search(f"{KEY}|{ADDRESS_SECRET}|127.0.0.1", saved.read_text())


def test_the_command_makes_a_row_with_its_usage_and_provenance(runs, split_bench, judged, tmp_path):
    words = ["--scores", runs.logs["plain"], "--bench", split_bench.folder, "--split", "validation", "--json"]
    done = run("rswt-eval", *words, cwd=tmp_path)
    assert done.returncode == 0
    [row] = json.loads(done.stdout)
    assert row["detector"] == f"openai/{STEADY}"
    assert row["metrics"] == judged().metrics
    assert (row["usage"]["input_tokens"], row["usage"]["output_tokens"]) == (48 * INPUT_TOKENS, 48 * OUTPUT_TOKENS)
    provenance = json.loads(next(tmp_path.glob("results/*.json")).read_text())["detector"]["provenance"]
    assert provenance["prompt_text"] == judged().detector.provenance["prompt_text"]
    assert "inspect_ai" in provenance["packages"]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("marker", f"openai/{STEADY}[marker=true]"),
        ("changed", f"openai/{STEADY}[schema=false,temperature=0.5]"),
        ("trial", f"openai/{REROUTED}"),
    ],
)
def test_a_row_is_named_for_what_can_change_a_reply(imported, name, row):
    assert imported(name).detector.name == row


def test_a_limit_of_the_task_is_the_judge_s_trial_also_in_a_json_log(runs, imported, judged):
    result, ours = imported("trial"), judged(REROUTED, limit=8)
    assert runs.logs["trial"].suffix == ".json"
    assert result.trial
    assert answers(result) == answers(ours)
    assert result.answered_by == ["other-model"]
    assert figures(runs.logs["trial"])["crossed_auc"] == ours.metrics["crossed"]["value"]


def test_a_limit_of_inspect_gives_no_figure_and_no_row(runs, imported):
    found = figures(runs.logs["cut"])
    assert math.isnan(found["crossed_auc"])
    assert found["missing"] == 48 - 6
    with pytest.raises(RswtError, match="For a trial, give -T limit=N"):
        imported("cut")


def test_only_the_first_epoch_is_asked_and_counts(runs, imported, judged):
    later = [sample for sample in read_eval_log(runs.logs["epochs"]).samples if sample.epoch == 2]
    assert [(sample.model_usage, "leave out --epochs" in sample.error.message) for sample in later] == [({}, True)] * 8
    assert imported("epochs").scores == judged(limit=8).scores
    assert figures(runs.logs["epochs"])["crossed_auc"] == judged(limit=8).metrics["crossed"]["value"]


def test_a_run_that_ended_early_keeps_its_scores_and_a_retry_completes_it(imported, judged):
    stopped = imported("dying")
    scored = {sid: score for sid, score in stopped.scores.items() if score is not None}
    assert len(scored) >= 4
    assert scored.items() <= judged().scores.items()
    assert "inspect eval-retry" in stopped.stopped
    assert imported("retried").scores == judged(limit=8).scores


def test_inspect_contacts_only_the_model(runs):
    assert json.loads((runs.folder / "contacted.json").read_text()) == [["127.0.0.1", runs.server.server_port]]


def test_samples_are_shuffled_and_items_that_look_the_same_share_one(split_bench):
    [first, *rest] = split_bench.test.items
    twins = replace(split_bench, test=replace(split_bench.test, items=(first, *rest, replace(first, sid="twin"))))
    sids = [[item.sid for item in items] for items in inspect_task._by_sample(twins).values()]
    assert [first.sid, "twin"] in sids
    assert sids != sorted(sids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bench": "nowhere"}, "holds no finished benchmark"),
        ({"split": "dev"}, "setting split"),
        ({"limit": 0}, "setting limit"),
        ({"marker": "red"}, "setting marker"),
    ],
)
def test_a_wrong_option_gets_a_message(split_bench, options, message):
    with pytest.raises(inspect_task.PrerequisiteError, match=message):
        inspect_task.transitions(**{"bench": split_bench.folder} | options)


def test_a_log_of_another_split_is_refused(imported, split_bench):
    with pytest.raises(RswtError, match=f"is for the benchmark {split_bench.id}-validation, not {split_bench.id}"):
        imported("plain", split="test")


def test_a_log_of_another_task_is_refused(runs, split_bench, tmp_path):
    log = read_eval_log(runs.logs["trial"])
    log.eval.task, log.eval.metadata = "sums", None
    write_eval_log(log, tmp_path / "sums.eval")
    with pytest.raises(RswtError, match="is a log of another task, 'sums'"):
        import_scores(tmp_path / "sums.eval", split_bench, tmp_path)


@pytest.mark.parametrize("name", ["plain", "trial"])
def test_a_damaged_log_is_refused(runs, split_bench, tmp_path, name):
    half = tmp_path / runs.logs[name].name
    half.write_bytes(runs.logs[name].read_bytes()[: runs.logs[name].stat().st_size // 2])
    with pytest.raises(RswtError, match="is damaged"):
        import_scores(half, split_bench, tmp_path, split="validation")


def test_a_log_needs_the_extra(imported, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    with pytest.raises(RswtError, match=r"This needs inspect_ai.*\[inspect\]"):
        imported("plain")
