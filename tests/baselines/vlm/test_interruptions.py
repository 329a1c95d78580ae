"""Whole runs of the command, through faults and signals."""

import json
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest
from model_server import Raw, Say, error, rated
from support import command_line, run

from rswt_bench import evaluate
from rswt_bench.baselines.vlm.messages import Request
from rswt_bench.detectors.cost import Budget


def options(server, provider, bench, *settings):
    words = [word for setting in (f"base_url={server.url(provider)}", *settings) for word in ("--set", setting)]
    return ["--detector", f"{provider}/m", *words, "--name", "row", "--bench", bench.folder, "--json"]


@contextmanager
def started(arguments, folder):
    with subprocess.Popen(
        command_line("rswt-eval", *arguments), cwd=folder, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def cached_scores(folder):
    return sum(path.read_text().count('"score"') for path in folder.glob("results/.cache/*.jsonl"))


def without_times(result):
    return {sid: o.model_dump(exclude={"usage": {"seconds"}}) for sid, o in result.outcomes.items()}


@pytest.mark.parametrize(
    ("provider", "fixture", "items", "concurrency", "fault_period", "scores_at_kill"),
    [
        ("openai", "bench", 26, 2, 13, 8),
        *(
            pytest.param(provider, "paper_sized_bench", 966, 32, 60, 400, marks=pytest.mark.slow)
            for provider in ("openai", "anthropic", "google")
        ),
    ],
)
def test_a_run_survives_faults_and_a_kill_and_ends_as_a_clean_run_does(
    judge, server, tmp_path, request, provider, fixture, items, concurrency, fault_period, scores_at_kill
):
    """Each fault hits one of every `fault_period` items, so it occurs both before the kill and after it."""
    bench = request.getfixturevalue(fixture)
    answered, hold, lock, first_attempts = [], threading.Event(), threading.Lock(), count()
    faults = [
        lambda call: error(call, 429, "Slow down", delay=0.01),
        lambda call: error(call, 500, "Oops", delay=0.01),
        lambda call: error(call, 529, "Overloaded", delay=0.01),
        lambda call: error(call, 408, "Too slow", delay=0.01),
        lambda call: Raw(None),
        lambda call: Say("No.", "refusal"),
        lambda call: Say('{"consistency": 1', "length"),
        lambda call: Say("%%% 12 ]["),
        lambda call: Raw(200, "<html>"),
    ]

    def unreliable(call):
        if call.attempt == 1 and 1 <= (number := next(first_attempts) % fault_period) <= len(faults):
            return faults[number - 1](call)
        with lock:
            is_held = len(answered) >= scores_at_kill and not hold.is_set()
            if not is_held:
                answered.append(call.item)
        return (hold.wait() and Raw(None)) if is_held else rated(call)

    server.behave = unreliable
    arguments = options(server, provider, bench, f"concurrency={concurrency}")
    with started(arguments, tmp_path):
        wait_until(lambda: len(answered) == scores_at_kill)
        wait_until(lambda: cached_scores(tmp_path) == scores_at_kill)
    hold.set()
    rerun = run("rswt-eval", *arguments, cwd=tmp_path)
    [row] = json.loads(rerun.stdout)
    assert rerun.returncode == 1
    assert row["failures"].keys() == {
        "blocked" if provider == "google" else "refused",
        "truncated",
        "unreadable",
        "garbled",
    }
    before = len(server.calls)
    completed = evaluate(judge(provider), bench, tmp_path / "results", name="row")
    assert len(server.calls) - before == sum(row["failures"].values())
    assert len(answered) == len(set(answered)) == len(completed.outcomes) == items

    server.behave = rated
    clean = evaluate(judge(provider), bench, tmp_path / "clean", name="row")
    assert without_times(completed) == without_times(clean)
    assert completed.detector == clean.detector
    assert completed.failures == {}


def test_a_server_that_never_answers_is_asked_again_and_the_item_times_out(judge, provider, server, transition):
    release = threading.Event()
    server.behave = lambda call: release.wait() and Raw(None)
    try:
        assert judge(provider, timeout=0.05, retries=1).score(*transition).reason == "timeout"
        wait_until(lambda: len(server.calls) == 2)
    finally:
        release.set()


def test_a_request_that_is_stopped_in_a_pause_is_not_sent_again_and_costs_nothing(judge, server):
    budget = Budget(1)
    free_in_the_pause = []

    class StoppedWhileWaiting(threading.Event):
        def wait(self, timeout=None):
            free_in_the_pause.append(budget.available)
            self.set()

    server.behave = lambda call: error(call, 429, "Slow down", delay=100)
    with pytest.raises(CancelledError):
        judge(input_price=1, output_price=1).client.ask(Request(("Hello",), 100), budget, StoppedWhileWaiting())
    assert len(server.calls) == 1
    assert free_in_the_pause == [1]
    assert budget.available == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_waits_for_the_replies_in_flight(server, bench, tmp_path, number, request):
    release = threading.Event()
    server.behave = lambda call: (call is server.calls[0] or release.wait()) and rated(call)
    # A signal that the tests were started to ignore would be ignored by the command too.
    request.addfinalizer(partial(signal.signal, number, signal.signal(number, signal.default_int_handler)))

    def interrupt():
        try:
            wait_until(lambda: len(server.calls) == 9)
            handler = signal.getsignal(number)
            os.kill(os.getpid(), number)
            # Once the run has seen the signal, it puts the handler for a second one in place.
            wait_until(lambda: signal.getsignal(number) is not handler)
        finally:
            release.set()

    threading.Thread(target=interrupt, daemon=True).start()
    done = run("rswt-eval", *options(server, "openai", bench), cwd=tmp_path)
    assert done.returncode == 130
    assert "Waiting for the replies" in done.stderr
    assert cached_scores(tmp_path) == len(server.calls) == 9
