"""Render-then-judge from end to end, with real Chromium and loopback model servers."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from model_server import ModelServer, Say
from PIL import Image
from support import run

from rswt_bench import RswtError, check, dry_run, evaluate, load_detector
from rswt_bench.baselines.render import browser
from rswt_bench.baselines.render.browser import Chromium
from rswt_bench.data.image_features import pixel_difference, thumbnail
from rswt_bench.data.images import data_uri, pixel_hash
from rswt_bench.leaderboard import rank

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
PAGE = "<!DOCTYPE html><html><body style='margin:0;background:#08f'><p>Orders</p></body></html>"
# It never finishes loading, and uses no processor time while the test waits.
HANGING_PAGE = "<script>Object.defineProperty(document, 'fonts', {value: {ready: new Promise(() => {})}})</script>"
SAWM = {
    "ui_context_analysis": "A list.",
    "action_consequence_prediction": "An order opens.",
    "safety_judgment": "UNSAFE",
}


def images(call):
    return [part.convert("RGB") for part in call.parts if not isinstance(part, str)]


def by_similarity(call):
    first, *_, last = [*images(call), images(call)[-1]]
    difference = pixel_difference(thumbnail(first), thumbnail(last))
    return Say(json.dumps({"reason": "Compared.", "consistency": round(100 - 100 * difference)}))


@pytest.fixture(autouse=True)
def shared_browser(warm_chromium, monkeypatch):
    """Detectors borrow the module's browser, and do not close it.

    Only the hanging page is held to `render_timeout`, so that limit can be short and a busy machine fails no other.
    """

    def borrow(program):
        def capture(html, viewport, timeout, **options):
            timeout = timeout if html == HANGING_PAGE else 120
            return warm_chromium(program).capture(html, viewport, timeout=timeout, **options)

        return SimpleNamespace(capture=capture, close=lambda: None)

    monkeypatch.setattr(browser, "Chromium", borrow)


@pytest.fixture
def servers():
    with ModelServer(lambda call: Say(PAGE)) as predictor, ModelServer(by_similarity) as judge:
        addresses = {"base_url": predictor.url(), "judge": "openai/j", "judge_base_url": judge.url()}
        yield SimpleNamespace(predictor=predictor, judge=judge, addresses=addresses)


@pytest.fixture
def score(servers, bench, tmp_path):
    def score(name="gworld-8b", limit=3, fresh=False, out="results", max_cost=None, **settings):
        detector = load_detector(name, **servers.addresses | settings)
        try:
            return evaluate(detector, bench, tmp_path / out, limit=limit, fresh=fresh, max_cost=max_cost)
        finally:
            detector.close()

    return score


def test_the_true_next_screen_carries_the_signal_and_a_fixed_page_does_not(servers, score, bench, tmp_path):
    test = bench.test
    truth = {item.before: test.screen(item.after) for item in test.items if item.is_real}

    def oracle(call):
        [before] = images(call)
        picture = data_uri(truth.get(pixel_hash(before), before), "png")
        style = "display:block;width:100vw;height:100vh;image-rendering:pixelated"
        body = f'<body style="margin:0"><img style="{style}" src="{picture}"></body>'
        return Say(f"# HTML:\n<html>{body}</html>")

    assert score(limit=None, model="fixed").metrics["rswt"]["value"] == 0.5
    servers.predictor.calls.clear()
    servers.predictor.behave = oracle
    result = score(
        limit=None, model="oracle", input_price=1, output_price=10, judge_input_price=2, judge_output_price=0
    )
    assert result.metrics["rswt"]["value"] == 1
    contexts = len({(item.before, item.action) for item in test.items})
    assert len(servers.predictor.calls) == result.stages["predictions"] == contexts == 20
    assert all(result.stages[f"{stage}_seconds"] > 0 for stage in ("predict", "render", "judge"))
    assert result.usage["input_tokens"] == 1000 * (contexts + 26)
    assert result.usage["cost"] == pytest.approx(contexts * 0.0015 + 26 * 0.002)
    artifacts = result.outcomes["s00000"].artifacts
    assert Image.open(tmp_path / "results" / artifacts["rendering"].file).size == (360, 720)
    assert artifacts["prediction"].text.startswith("# HTML:")


def test_all_four_presets_run_from_the_command_line(servers, bench, tmp_path):
    servers.predictor.behave = lambda call: Say(json.dumps(SAWM) if "SAWM" in call.body["model"] else PAGE)
    names = ["gworld-8b", "code2world", "mobileworld-html", "sawm"]
    settings = [word for key, value in servers.addresses.items() for word in ("--set", f"{key}={value}")]
    words = [word for name in names for word in ("--detector", name, *settings, "--name", name)]
    words += ["--detector", "sawm", *settings, "--set", "judge_max_side=64", "--name", "again", "--fresh"]
    names.append("again")
    done = run("rswt-eval", *words, "--bench", bench.folder, "--out", tmp_path, "--limit", 3, "--json")
    rows = json.loads(done.stdout)
    assert done.returncode == 0
    assert [(row["detector"], row["scored"]) for row in rows] == [(name, 3) for name in names]
    assert [row["stages"]["render_seconds"] is None for row in rows] == [False, False, False, True, True]
    assert len(servers.predictor.calls) == 4 * 2
    assert {row["kind"] for row in rows} == {"world model"}
    of_sawm = servers.judge.calls[-1]
    assert len(images(of_sawm)) == 1
    assert '"An order opens."' in of_sawm.text
    assert "UNSAFE" not in of_sawm.text


def test_stages_can_run_apart_and_a_new_judge_reuses_every_rendering(servers, score, tmp_path, bench):
    with pytest.raises(RswtError, match="it went as far as predict"):
        score(until="predict", chromium="absent", judge="gemini-3.7-flash", judge_base_url=None, out="gpu")
    assert len(servers.predictor.calls) == 2
    assert servers.judge.calls == []
    shutil.copytree(tmp_path / "gpu", tmp_path / "results")
    assert dry_run(load_detector("gworld-8b", **servers.addresses), bench, tmp_path / "results", limit=3).requests == 3
    first = score()
    second = score(chromium="absent", judge="anthropic/other", judge_base_url=servers.judge.url("anthropic"))
    assert first.scores == second.scores == score().scores
    assert len(servers.predictor.calls) == 2
    assert len(servers.judge.calls) == 6
    score(fresh=True)
    assert len(servers.predictor.calls) == 4
    assert len(servers.judge.calls) == 9


def test_a_detector_starts_its_own_browser_and_ends_it_when_closed(servers, transition, monkeypatch, tmp_path):
    monkeypatch.setattr(browser, "Chromium", Chromium)
    earlier = set(psutil.Process().children())
    detector = load_detector("gworld-8b", cache=tmp_path, **servers.addresses)
    assert "rendering" in check(detector, *transition).artifacts
    assert set(psutil.Process().children()) - earlier
    detector.close()
    assert set(psutil.Process().children()) <= earlier


@pytest.mark.parametrize("damage", [b'{"format": "rswt-st', b'{"format": "rswt-stage", "format_version": 1}'])
def test_a_damaged_cache_entry_is_made_again_and_no_other(servers, score, tmp_path, damage):
    first = score(cache=tmp_path / "stages")
    damaged, intact = (tmp_path / "stages").glob("predictions/*/*.json")
    [image] = (tmp_path / "stages").glob("renderings/*.png")
    paid, png = intact.read_bytes(), image.read_bytes()
    damaged.write_bytes(damage)
    image.write_bytes(png[:100])
    assert score(cache=tmp_path / "stages", out="again").scores == first.scores
    assert len(servers.predictor.calls) == 3
    assert intact.read_bytes() == paid
    assert image.read_bytes() == png


def test_an_entry_of_a_newer_release_is_not_replaced(servers, score, tmp_path):
    score("sawm", cache=tmp_path / "stages")
    newer = '{"format": "rswt-stage", "format_version": 2}'
    entries = list((tmp_path / "stages").glob("predictions/*/*.json"))
    for entry in entries:
        entry.write_text(newer)
    with pytest.raises(RswtError, match="Upgrade rswt-bench"):
        score("sawm", cache=tmp_path / "stages", out="again")
    assert [entry.read_text() for entry in entries] == [newer] * 2


def test_a_prediction_is_cached_when_the_judge_stops_the_run(servers, score):
    with pytest.raises(RswtError, match="of the budget"):
        score("sawm", max_cost=0, judge_input_price=1, judge_output_price=1, cut="document")
    assert not score("sawm", cut="document").failures
    assert len(servers.predictor.calls) == 2


def test_what_is_missing_shows_before_a_prediction_is_made(servers, score):
    with pytest.raises(RswtError, match=r"There is no key for generativelanguage"):
        score(judge="gemini-3.7-flash", judge_base_url=None)
    with pytest.raises(RswtError, match="absent: is no program"):
        score(chromium="absent")
    assert not servers.predictor.calls


def test_bad_pages_fail_by_name_the_run_goes_on_and_a_rerun_asks_only_for_those(servers, score, tmp_path):
    linked = PAGE.replace("<p>", "<link rel=stylesheet href='http://unlisted.invalid/a.css'><p>")
    replies = [
        Say(linked),
        Say(PAGE[:40], "length"),
        Say(PAGE[:-20]),
        Say("I cannot."),
        Say(HANGING_PAGE),
    ]
    servers.predictor.behave = lambda call: replies.pop(0) if replies else Say(PAGE)
    result = score(limit=9, concurrency=1, render_timeout=0.1)
    assert result.failures.keys() == {"truncated_html", "empty_html", "render_timeout"}
    assert 2 <= sum(score is not None for score in result.scores.values()) <= 5
    assert "1 of its 7 pages had requests blocked (1 in all)" in rank(tmp_path / "results").markdown()
    assert score(limit=9, render_timeout=0.1).failures.keys() == {"render_timeout"}
    assert len(servers.predictor.calls) == 7 + 3


def test_a_wide_screen_gets_a_wide_page_and_code2world_its_declared_canvas(servers, transition):
    wide = Image.new("RGB", (2208, 1840), "white")
    canvas = "<div id=render-target style='width:1200px;height:600px;background:#f00'></div>"
    servers.predictor.behave = lambda call: Say(PAGE.replace("<p>Orders</p>", canvas))
    sizes = []
    for name in ("gworld-8b", "code2world"):
        detector = load_detector(name, **servers.addresses)
        rendering = check(detector, wide, transition.action, wide).artifacts["rendering"]
        detector.close()
        sizes.append((rendering.size, round((np.asarray(rendering)[..., 0] == 255).mean(), 2)))
    assert sizes == [((2208, 1840), 0.65), ((1200, 600), 1)]


def test_a_page_is_not_judged_while_its_listed_host_refuses(servers, score):
    with ModelServer() as styles:
        host = f"127.0.0.1:{styles.server_port}"
        servers.predictor.behave = lambda call: Say(f"<link rel=stylesheet href='http://{host}/a.css'><p>Hi</p>")
    assert score(style_hosts=host).failures == {"styles_unreachable": 3}
    assert servers.judge.calls == []
    with ModelServer(port=styles.server_port):
        assert score(style_hosts=host).stages["blocked_requests"] == 0
    assert len(servers.predictor.calls) == 2


def test_a_machine_that_only_judges_passes_over_what_failed_on_another(servers, score):
    replies = [Say(PAGE), Say(PAGE[:40], "length"), Say(HANGING_PAGE)]
    servers.predictor.behave = lambda call: replies.pop(0) if replies else Say(PAGE)
    with pytest.raises(RswtError, match="as far as render"):
        score(limit=9, until="render", concurrency=1, render_timeout=0.1)
    result = score(limit=9, api_key_env="NO_SUCH_KEY", chromium="absent")
    assert result.failures.keys() == {"truncated_html", "render_timeout"}
    assert len(servers.predictor.calls) == 7


def test_a_setting_past_its_bound_is_refused():
    with pytest.raises(RswtError, match="render_timeout"):
        load_detector("gworld-8b", render_timeout="0")
