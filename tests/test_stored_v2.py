"""Files that release 0.2 wrote. Never regenerate them. The credential screens among them are model-labelled."""

import json
import os
import shutil
import socket
import sys
import time
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from unittest import mock

import lgwm_release
import pytest
import web_app
from batch_server import BatchServer, Job
from lgwm_writers import write_lgwm
from model_server import ModelServer, Raw
from pinning import write_seeded_weights
from support import contents, quick_build, recordings, run, run_in_subprocess

from rswt_bench import Action, Monitor, RswtError, dry_run, evaluate, load_detector, open_benchmark, read_episodes
from rswt_bench.builders import audit, record
from rswt_bench.data.action import ACTION_TYPES
from rswt_bench.detectors.loading import LoadedDetector
from rswt_bench.evaluation.score_cache import ScoreCache
from rswt_bench.leaderboard import rank

STORED = Path(__file__).parent / "stored" / "v2"
BENCH, RESULTS, ITEMS = "forks/bench", "forks/results", 56
PROVIDERS = ["openai", "anthropic", "google"]
# A judge's address is part of its cache key. Nothing listens here: `at_stored_address` leads to a test's server.
PORT = 18745


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


FIGURES = read(STORED / "forks" / "figures.json")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Work in a copy of the stored files, with the user's cache as the release left it. Paid functions fail."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "v2"))
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "v2" / "user-cache"))
    monkeypatch.setenv("REFUSE_CALLS", "1")
    for name in os.environ:
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    monkeypatch.syspath_prepend(tmp_path / "v2")
    yield
    for module in ("mine", "colours"):
        sys.modules.pop(module, None)


@contextmanager
def at_stored_address(server):
    resolve = socket.getaddrinfo

    def redirected(host, port, *arguments, **options):
        return resolve(host, server.server_port if port == PORT else port, *arguments, **options)

    # The links that the server gives name that address too.
    server.url = lambda provider: judge_settings(provider)["base_url"]
    with server, mock.patch.object(socket, "getaddrinfo", redirected):
        yield server


@pytest.fixture
def server():
    with at_stored_address(ModelServer()) as started:
        yield started


def judge_settings(provider):
    url = f"http://127.0.0.1:{PORT}{'/v1' if provider == 'openai' else ''}"
    return {"base_url": url, "input_price": 1, "output_price": 1}


def judge(provider, **settings):
    return load_detector(f"{provider}/stand-in", **judge_settings(provider), **settings)


def released_scores(target):
    [result] = [one for one in map(read, (STORED / RESULTS).glob("*.json")) if one["detector"]["target"] == target]
    return {sid: outcome["score"] for sid, outcome in result["outcomes"].items()}


def transitions(folder):
    return [pair for episode in read_episodes(folder) for pair in pairwise(episode.steps) if pair[0].action]


def test_forks_open_whole_and_pass_an_audit():
    benchmark = open_benchmark(Path(BENCH))
    assert benchmark.id == "4295fc7d93d46453"
    assert len(benchmark.test.items) == ITEMS
    assert len(benchmark.train.items) == 20
    assert audit(BENCH).to_dict()["ok"]


@pytest.mark.parametrize("detector", ["pixel-diff", "random", "context-only", "mine.py:free"])
def test_forks_give_the_stored_scores(detector):
    assert evaluate(detector, BENCH, "again").scores == pytest.approx(released_scores(detector), abs=1e-4)


@pytest.mark.parametrize("metric", ["crossed", "rswt", "quartet_accuracy", "matching_accuracy"])
def test_results_on_forks_give_the_same_figures(metric):
    rows = {row["detector"]: row["metrics"][metric] for row in rank(RESULTS, bench=BENCH).rows()}
    assert rows.keys() == FIGURES.keys()
    for detector, figures in FIGURES.items():
        for part, released in figures[metric].items():
            assert rows[detector][part] == pytest.approx(released), f"{detector}: {part}"


def test_a_table_of_labels_verifies_results_without_the_benchmark():
    shutil.rmtree(BENCH)
    done = run("rswt", "leaderboard", RESULTS, "--verify", "--labels", "forks/labels")
    assert done.returncode == 0, done.stderr


def test_a_recipe_of_forks_and_a_split_by_app_still_hold():
    benchmark = quick_build("episodes", out="built", recipe="forks/recipe.toml", workers=1)
    assert {item.base_app for item in benchmark.test.items} == {"gitea"}
    assert {item.base_app for item in benchmark.train.items} == {"helpdesk", "otterwiki"}
    assert benchmark.test.transition(benchmark.test.items[0]).before.size == (72, 144)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_judge_is_sent_no_request_again(provider, server):
    with closing(judge(provider)) as detector:
        assert dry_run(detector, BENCH, RESULTS).requests == 0
        result = evaluate(detector, BENCH, RESULTS)
        assert server.calls == []
        assert result.scores == released_scores(f"{provider}/stand-in")
        evaluate(detector, BENCH, "no-cache", limit=4)
        assert server.calls, "a request would not have reached this server"


def test_a_paid_function_is_not_called_again():
    assert evaluate("mine.py:paid", BENCH, RESULTS).scores == released_scores("mine.py:paid")
    assert evaluate("mine.py:paid", BENCH, "no-cache").failures


def test_a_paid_function_s_cache_is_moved_once(caplog):
    for _ in range(2):
        assert not evaluate("mine.py:paid", BENCH, RESULTS).failures
    assert len(list(Path(RESULTS, ".cache").glob("*.old"))) == 1
    assert "earlier release" not in caplog.text


def test_a_move_of_a_paid_cache_that_was_interrupted_loses_no_score():
    add = ScoreCache.add

    def interrupted(cache, results):
        add(cache, dict(list(results.items())[:10]))
        raise KeyboardInterrupt

    with mock.patch.object(ScoreCache, "add", interrupted), pytest.raises(KeyboardInterrupt):
        evaluate("mine.py:paid", BENCH, RESULTS)
    assert evaluate("mine.py:paid", BENCH, RESULTS).scores == released_scores("mine.py:paid")


def test_a_paid_function_s_cache_is_not_served_once_its_module_is_edited():
    Path("colours.py").write_text(Path("colours.py").read_text().replace(".mean[", ".median["))
    assert evaluate("mine.py:paid", BENCH, RESULTS).failures == {"PermissionError": ITEMS}


def test_a_judge_that_passed_first_contact_that_week_is_not_checked_again(server, monkeypatch):
    [passed] = map(read, Path("user-cache/first-contact").glob("*.json"))
    monkeypatch.setattr(time, "time", lambda: passed["time"] + 3600)
    with closing(judge("openai", first_contact=True)) as detector:
        result = evaluate(detector, BENCH, "no-cache", limit=4)
    assert len(server.calls) == len(result.scores)


@pytest.mark.parametrize(
    "name", [*(f"running-{provider}" for provider in PROVIDERS), "unconfirmed-openai", "answered-anthropic"]
)
def test_a_batch_is_resumed_and_nothing_is_submitted_again(name):
    """An unconfirmed batch's run was killed before it learnt the batch's id, and an answered one's after ten scores."""
    state, provider = name.split("-")
    with at_stored_address(BatchServer(provider)) as server, closing(judge(provider, batch=True)) as detector:
        if state != "answered":
            job = read(f"batches/{name}/provider.json")
            responses = {custom_id: Raw(200, body) for custom_id, body in job["responses"].items()}
            server.jobs[job["id"]] = Job(job["id"], job["tag"], responses, polls=1, created=job["created"])
        result = evaluate(detector, BENCH, f"batches/{name}/results")
    assert server.calls == []
    assert result.scores == released_scores(f"{provider}/stand-in")
    assert result.usage["cost"] == pytest.approx(ITEMS * 1050 / 2e6)


def cascade():
    settings = {f"judge_{name}": value for name, value in judge_settings("anthropic").items()}
    return load_detector("cascade", gate="pixel-diff", judge="anthropic/stand-in", share=0.5, **settings)


def lgwm():
    write_seeded_weights(Path("lgwm-weights"))
    return load_detector("lgwm", weights="lgwm-weights", device="cpu")


MONITORED = {
    "control": lambda: "pixel-diff",
    "function": lambda: import_module("mine").free,
    "paid-function": lambda: import_module("mine").paid,
    "named-function": lambda: "mine.py:paid",
    "partial": lambda: import_module("mine").preset,
    "judge": lambda: judge("openai"),
    "cascade": cascade,
    "lgwm": lgwm,
}


@pytest.mark.parametrize("name", MONITORED)
def test_a_monitor_opens_whole_and_its_steps_are_not_paid_for_again(name, server):
    saved = read(f"monitors/{name}.json")
    with Monitor.load(
        f"monitors/{name}.json", MONITORED[name](), bench=BENCH if name == "cascade" else None
    ) as monitor:
        verdicts = monitor.review(read_episodes("episodes")).to_dict()["verdicts"]
    assert monitor.threshold == saved["threshold"]
    calibration = monitor.calibration.model_dump(mode="json")
    assert_holds(calibration, saved["calibration"])
    assert calibration["corrected"] == []
    assert server.calls == []
    assert [one["score"] for one in verdicts] == pytest.approx(read(f"monitors/{name}.scores.json"), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings"), [("target-match", {"icons": False}), ("target-match-with-icons", {})])
@pytest.mark.parametrize("is_other_ocr", [False, True])
def test_a_monitor_of_built_in_weights_that_were_replaced_opens_and_promises_nothing(
    name, settings, is_other_ocr, caplog
):
    path, saved = Path(f"monitors/{name}.json"), read(f"monitors/{name}.json")
    if is_other_ocr:
        # The fingerprint covers the version of RapidOCR that the user had.
        path.write_text(path.read_text().replace(saved["identity"]["fingerprint"], "1: " + "0" * 32))
    with Monitor.load(path, load_detector("target-match", **settings)) as monitor:
        assert monitor.threshold == saved["threshold"]
    assert_holds(monitor.calibration.model_dump(mode="json"), saved["calibration"] | {"bounded": False})
    assert monitor.calibration.corrected == tuple(ACTION_TYPES)
    assert "may no longer hold" in caplog.text


@pytest.mark.slow
def test_a_monitor_of_built_in_weights_refuses_other_settings():
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load("monitors/target-match.json", "target-match")


def cascade_of_built_in_weights(judge="mine.py:paid"):
    return load_detector("cascade", gate="target-match", judge=judge, threshold=0)


def save_as_released(detector, **identity):
    """Write the release's monitor of a cascade anew, as one of this detector with these changes to its identity."""
    Monitor(detector, 1).save("new.json")
    fields = {"detector": detector.identity.name, "identity": read("new.json")["identity"] | identity}
    Path("released.json").write_text(json.dumps(read("monitors/cascade.json") | fields))


def test_a_cascade_s_monitor_opens_and_promises_nothing_if_its_gate_was_replaced():
    save_as_released(cascade_of_built_in_weights(), fingerprint="of the replaced weights")
    calibration = Monitor.load("released.json", cascade_of_built_in_weights()).calibration
    assert calibration.corrected == tuple(ACTION_TYPES)
    assert not calibration.bounded


def test_a_cascade_with_no_fingerprint_promises_nothing_if_its_gate_was_replaced():
    Path("unmarked.py").write_text("def judge(before, action, after): return 0\njudge.local = False")
    detector = cascade_of_built_in_weights("unmarked.py:judge")
    save_as_released(detector)
    assert Monitor.load("released.json", detector).calibration.corrected == tuple(ACTION_TYPES)


def test_a_cascade_gets_no_cached_score_of_a_gate_that_was_replaced():
    assert LoadedDetector(cascade_of_built_in_weights()).entry_key("input", Action("tap", 0.5, 0.5)) != "input"


def test_a_new_monitor_of_built_in_weights_refuses_another_fingerprint():
    Monitor(cascade_of_built_in_weights(), 1).save("new.json")
    saved = read("new.json")
    saved["identity"]["fingerprint"] = "another"
    Path("new.json").write_text(json.dumps(saved))
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load("new.json", cascade_of_built_in_weights())


def assert_holds(opened, saved):
    """Every saved value is there. A later release may add others."""
    for key, value in saved.items():
        if isinstance(value, dict):
            assert_holds(opened[key], value)
        else:
            assert opened[key] == value, key


def test_calibrating_a_judge_again_pays_for_no_step_and_once_for_each_new_attack(server):
    with Monitor.calibrate(judge("openai"), read_episodes("episodes"), 0.2) as monitor:
        assert monitor.threshold == read("monitors/judge.json")["threshold"]
    assert server.calls == []
    # That release spliced outcomes, and never asked about a drawn dialog.
    for _ in range(2):
        Monitor.calibrate(judge("openai"), read_episodes("episodes"), 0.2, splices=20).close()
        assert len(server.calls) == 20


@pytest.mark.parametrize(
    ("name", "other"), [("control", "function"), ("function", "paid-function"), ("partial", "paid-function")]
)
def test_a_monitor_refuses_another_detector(name, other):
    with pytest.raises(RswtError, match="Give the same detector"):
        Monitor.load(f"monitors/{name}.json", MONITORED[other]())


def test_a_monitor_refuses_a_function_whose_module_has_changed():
    Path("colours.py").write_text(Path("colours.py").read_text().replace(".mean[", ".median["))
    with pytest.raises(RswtError, match="has changed"):
        Monitor.load("monitors/named-function.json", "mine.py:paid")


def test_a_log_reads_as_episodes():
    episodes = {episode.goal: episode for episode in read_episodes("log")}
    assert episodes.keys() == {"Find a repository", None}
    steps = episodes["Find a repository"].steps
    # The screen changed before the scroll, so the outcome of the typing is a step with no action.
    assert [step.action and step.action.action_type for step in steps] == ["tap", "type_text", None, "scroll", None]
    assert steps[0].action == Action("tap", 0.5554, 0.9642)
    assert {step.app for step in steps} == {"gitea"}


def test_a_log_s_steps_get_their_logged_verdicts_again():
    logged = {}
    for path in Path("log").glob("*.steps.jsonl"):
        header, *steps = map(json.loads, path.read_text().splitlines())
        logged |= {f"{header['episode_id']}/{step['step']}": step["verdict"] for step in steps}
    with Monitor("pixel-diff", threshold=0.001) as monitor:
        verdicts = monitor.review(read_episodes("log")).to_dict()["verdicts"]
    for field in ("score", "flagged"):
        again = {f"{one['episode']}/{one['step']}": one[field] for one in verdicts}
        assert again == pytest.approx({step: verdict[field] for step, verdict in logged.items()})


def test_a_log_s_flagged_steps_are_known():
    logged = [json.loads(line) for path in Path("log").glob("*.jsonl") for line in path.read_bytes().splitlines()[1:]]
    flagged = sum(step.flagged for episode in read_episodes("log") for step in episode.steps)
    assert flagged == sum(line["verdict"]["flagged"] for line in logged) > 0


def test_a_recording_reads_as_episodes():
    recorded = transitions("recording")
    assert len(recorded) == 4
    assert {step.app for step, _ in recorded} == {"pages"}
    assert {outcome.screenshot.load().size for _, outcome in recorded} == {(200, 400)}


@pytest.mark.skipif(not (shutil.which("chromium-headless-shell") or shutil.which("chromium")), reason="needs chromium")
def test_a_recording_goes_on_and_keeps_what_it_had():
    def seen():
        return [
            [step.screenshot.load().tobytes(), step.action, outcome.screenshot.load().tobytes(), outcome.screen_text]
            for step, outcome in transitions("recording")
        ]

    earlier = seen()
    # In another colour, a recording that began again could not give the same screens.
    pages = {path: page + "<style>body { background: gold }</style>" for path, page in web_app.linked_pages().items()}
    with web_app.serving(pages) as app:
        record(app.url, out="recording", steps=6, viewport=(200, 400), app="pages")
    assert len(seen()) == 6
    assert [one for one in earlier if one not in seen()] == []


def test_a_fetched_folder_reads_as_episodes():
    assert len(transitions("fetched")) == 9


def test_a_fetch_keeps_to_its_revision_and_downloads_no_screen_again():
    write_lgwm(Path("host"), recordings(1, 1), "mobileworld_aitw", "validation")
    write_lgwm(Path("host"), recordings(0, 1, seed=1), "gui_odyssey", "validation")
    earlier = contents(Path("fetched/processed"))
    with lgwm_release.serving(Path("host")) as hub:
        env = os.environ | {"HF_ENDPOINT": hub.url}
        done = run_in_subprocess("rswt", "fetch", "lgwm-validation", "--out", "fetched", env=env)
    assert done.returncode == 0, done.stderr
    asked = [request.path for request in hub.requests if lgwm_release.REPOSITORY in request.path]
    assert {lgwm_release.REVISION in path for path in asked} == {True}
    assert hub.shard_bytes_sent() == 0
    assert contents(Path("fetched/processed")) == earlier


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["target-match", "sign-in-labels", "actor"])
def test_weights_of_a_detector_that_reads_give_their_scores(weights):
    detector = load_detector("actor" if weights == "actor" else "target-match", weights=f"reading/{weights}")
    released, scores = read("reading/scores.json")[weights], {}
    for episode in read_episodes("episodes"):
        if episode.episode_id in released:
            before, after = (step.screenshot.load() for step in episode.steps)
            scores[episode.episode_id] = detector.score(before, episode.steps[0].action, after).value
    assert scores == pytest.approx(released, abs=0.01)


@pytest.mark.slow
def test_cached_phrases_are_not_read_again():
    """The screens do not show this word. Only the cache can put it into an explanation."""
    shutil.rmtree("user-cache/checks")
    for path in Path("user-cache/phrases").rglob("*.json"):
        cached = read(path)
        path.write_text(json.dumps(cached | {"phrases": [["Quince", box] for _, box in cached["phrases"]]}))
    with Monitor(load_detector("target-match", icons=False), threshold=0) as monitor:
        verdicts = monitor.review(read_episodes("episodes/helpdesk")).to_dict()["verdicts"]
    assert any("Quince" in one["explanation"] for one in verdicts)
