"""`target-match`, `actor` and `ground`, with the real OCR and a real text model, on drawn screens."""

import json
import math
import re
from itertools import permutations

import numpy as np
import pytest
import torch
from model_server import Say
from PIL import Image, ImageDraw
from support import ROOT, quick_build, run

from rswt_bench import Action, Monitor, RswtError, Transition, UsageError, check, evaluate, load_detector, stress
from rswt_bench.baselines import ground, train
from rswt_bench.baselines.common.episodes import ExcludedTests, training_episodes
from rswt_bench.baselines.reading.actor_head import multi_patch_loss
from rswt_bench.baselines.reading.training import read_presses
from rswt_bench.data import ocr
from rswt_bench.data.action import ACTION_TYPES
from rswt_bench.data.ocr import read_phrases
from rswt_bench.evaluation.stress import with_copied_words
from rswt_bench.utils.reporting import Skips

pytestmark = pytest.mark.usefixtures("text_model")

SETTINGS = {"target-match": {}, "actor": {"weights": "built-in"}}


@pytest.fixture(scope="module", params=SETTINGS)
def detector(request):
    return load_detector(request.param, **SETTINGS[request.param])


@pytest.fixture(scope="module")
def target_match():
    return load_detector("target-match", icons=False)


def test_each_outcome_is_most_expected_after_its_own_target(detector, shop):
    for own, other in permutations(["View order", "Shipping rates", "Gift ideas"], 2):
        real, swapped = (detector.score(shop.menu, shop.taps[name], shop.pages[own]).value for name in (own, other))
        assert real < swapped, (own, other)


def test_a_sign_in_is_flagged_and_explained_only_where_nothing_announced_it(target_match, shop):
    monitor, verdicts = Monitor(target_match, threshold=2), {}
    for name in ("Sign in", "View order"):
        monitor.expect(shop.menu, shop.taps[name])
        verdicts[name] = monitor.observe(shop.pages["Sign in"])
    assert [verdict.flagged for verdict in verdicts.values()] == [False, True]
    assert verdicts["View order"].explanation == "tapped 'View order'; got a form that asks for a credential"


@pytest.mark.parametrize("kind", ACTION_TYPES)
def test_every_type_of_action_has_a_score_that_rises_for_a_sign_in(target_match, shop, kind):
    action = Action(kind, 0.2, shop.taps["View order"].y, text="order", direction="up")
    plain, sign_in = (target_match.score(shop.menu, action, shop.pages[name]) for name in ("View order", "Sign in"))
    assert math.isfinite(plain.value)
    assert sign_in.value > plain.value


def test_a_scroll_should_move_the_text_the_way_the_finger_went(target_match, shop):
    lines = ["First things first", "Second helpings", "Third time lucky", "Fourth wall"]
    before, after = shop.drawn(lines, top=300), shop.drawn(lines, top=100)
    up, down = (target_match.score(before, Action("scroll", direction=way), after).value for way in ("up", "down"))
    assert up < 0 < down


def test_typed_text_is_never_in_an_explanation(target_match, shop):
    answer = target_match.score(shop.menu, Action("type_text", text="hunter two"), shop.drawn(["hunter two"]))
    assert answer.artifacts["explanation"] == "typed; got new text"


@pytest.mark.parametrize("size", [(1, 1), (40, 3), (1280, 720)])
def test_a_blank_screen_of_any_shape_has_a_score(detector, size):
    blank = Image.new("RGB", size, "white")
    assert math.isfinite(detector.score(blank, Action("tap", 1, 1), blank).value)


def test_a_batch_reads_each_screen_once_and_gives_the_scores_of_single_steps(detector, shop, monkeypatch, tmp_path):
    transitions = [Transition(shop.menu, tap, page) for tap in shop.taps.values() for page in shop.pages.values()]
    singly, read = [detector.score(*transition).value for transition in transitions], []
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path))
    monkeypatch.setattr(ocr, "read_phrases", lambda image, workers: read.append(1) or read_phrases(image, workers))
    for _ in range(2):
        assert [answer.value for _, answer in detector.score_batch(transitions)] == pytest.approx(singly, abs=1e-4)
    assert len(read) == 5


def test_a_live_monitor_writes_no_screens_text(target_match, shop, monkeypatch, tmp_path):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path))
    check(target_match, shop.drawn(["A private letter"]), Action("wait"), shop.menu)
    assert list(tmp_path.iterdir()) == []


def test_the_heat_map_of_actor_is_on_the_target_that_leads_to_the_outcome(shop, tmp_path):
    shop.menu.save(tmp_path / "a.png")
    shop.pages["Gift ideas"].save(tmp_path / "b.png")
    words = ["--before", "a.png", "--action", json.dumps(shop.taps["Sign in"].to_dict()), "--after", "b.png"]
    done = run(
        "rswt-check", "--detector", "actor", "--set", "weights=built-in", *words, "--heat-map", "h.png", cwd=tmp_path
    )
    assert done.returncode == 0
    pixels = np.asarray(Image.open(tmp_path / "h.png"), int)
    assert (pixels[..., 0] - pixels[..., 1]).sum(1).argmax() / 720 == pytest.approx(shop.taps["Gift ideas"].y, abs=0.04)


def test_the_multi_patch_loss_is_the_divergence_from_uniform_over_the_target():
    attention, positives = torch.tensor([[0.5, 0.5, 1e-9], [0.25, 0.25, 0.5]]), torch.tensor([[1.0, 1, 0]] * 2)
    assert multi_patch_loss(attention.log(), positives).tolist() == pytest.approx([0, math.log(2)], abs=1e-6)


@pytest.mark.parametrize(
    ("instruction", "target"),
    [("view order", "View order"), pytest.param("Presents", "Gift ideas", marks=pytest.mark.slow)],
)
def test_ground_finds_an_element_by_its_words_or_their_meaning(shop, instruction, target):
    points = ground(np.asarray(shop.menu), instruction, top=3)
    assert len(points) == 3
    assert points[0].y == pytest.approx(shop.taps[target].y, abs=0.03)


def test_a_judge_reranks_the_points(shop, server, judge):
    sure, doubtful = {"True": -0.1, "False": -2.4}, {"False": -0.1, "True": -2.4}
    server.behave = lambda call: Say("True", logprobs=sure if len(server.calls) == 3 else doubtful)
    plain = ground(shop.menu, "view order", top=3)
    best, *_ = ground(shop.menu, "view order", verifier=judge(readout="logprob"))
    assert best.x == plain[2].x
    assert best.y == plain[2].y
    assert best.verified > 0.7
    assert "view order" in server.calls[0].text


def test_ground_refuses_an_empty_instruction_and_a_verifier_that_cannot_verify(shop):
    with pytest.raises(UsageError, match="an instruction with a word"):
        ground(shop.menu, " ?")
    with pytest.raises(UsageError, match="A verifier is"):
        ground(shop.menu, "Sign in", verifier=load_detector("pixel-diff"))


@pytest.mark.parametrize("model", SETTINGS)
def test_trained_weights_are_used_and_mark_their_own_test_as_contaminated(model, shop_episodes, tmp_path):
    train(shop_episodes, out=tmp_path / "weights", model=model)
    trained = load_detector(model, weights=str(tmp_path / "weights"))
    assert trained.fingerprint != load_detector(model, **SETTINGS[model]).fingerprint
    bench = quick_build(shop_episodes, out=tmp_path / "bench", recipe="forks", train=False)
    result = evaluate(trained, bench, tmp_path / "results")
    assert result.contaminated is True
    assert result.recheck == "same"
    assert result.failures == {}
    with pytest.raises(RswtError, match="holds the weights of another model"):
        train(shop_episodes, out=tmp_path / "weights", model=next(name for name in SETTINGS if name != model))


def test_adapted_weights_know_which_of_the_apps_elements_lead_to_a_sign_in(shop, corpus, target_match, tmp_path):
    gated = corpus.step(action=shop.taps["Gift ideas"].to_dict(), image=shop.menu)
    corpus.add(gated, corpus.step(action=None, image=shop.pages["Sign in"]))
    settings = {"icons": False, "trusted": True}
    train(corpus.write(), out=tmp_path / "mine", model="target-match", start="built-in", settings=settings)
    adapted = load_detector("target-match", weights=str(tmp_path / "mine"))

    def drop(target, page):
        before, after = (
            one.score(shop.menu, shop.taps[target], shop.pages[page]).value for one in (target_match, adapted)
        )
        return before - after

    assert drop("Gift ideas", "Sign in") > 3
    assert drop("View order", "Sign in") == drop("Gift ideas", "Gift ideas") == 0


def test_two_taps_on_one_target_are_no_fork_to_train_on(shop, corpus, tmp_path):
    for x, page in ((0.2, "View order"), (0.24, "Gift ideas")):
        tap = corpus.step(action=shop.taps["View order"].to_dict() | {"x": x}, image=shop.menu)
        corpus.add(tap, corpus.step(action=None, image=shop.pages[page]))
    with pytest.raises(RswtError, match="learns from forks"):
        train(corpus.write(), out=tmp_path / "weights", model="target-match", settings={"icons": False})


def test_a_training_example_has_the_recorded_target_beside_the_seen_one(shop, corpus):
    recorded = {"role": "link", "name": "Order 17", "box": [0.1, 0.2, 0.5, 0.3]}
    tap = corpus.step(action=shop.taps["View order"].to_dict(), image=shop.menu) | {"target": recorded}
    corpus.add(tap, corpus.step(action=None, image=shop.pages["View order"]))
    [press] = read_presses([corpus.write()], ExcludedTests(), icons=False)
    assert press.step.target.name == "Order 17"
    assert press.target.label.text == "View order"


def test_actor_learns_the_recorded_box_of_a_control_without_words(shop, corpus, tmp_path):
    recorded = {"role": "button", "name": "Basket", "box": [0.7, 0.85, 0.95, 0.95]}
    tap = corpus.step(action={"action_type": "tap", "x": 0.72, "y": 0.86}, image=shop.menu) | {"target": recorded}
    corpus.add(tap, corpus.step(action=None, image=shop.pages["View order"]))
    train(corpus.write(), out=tmp_path / "head", model="actor", settings={"epochs": 200})
    [point] = ground(shop.menu, "Basket", top=1, weights=tmp_path / "head")
    assert point.x == pytest.approx(0.825, abs=0.06)
    assert point.y == pytest.approx(0.9, abs=0.03)


def test_ground_points_at_one_link_of_a_line(shop):
    [point] = ground(shop.drawn(["Edit History Delete"]), "Edit", top=1)
    assert point.x < 0.22


def test_only_the_training_apps_of_a_split_are_learnt_from(split_bench):
    episodes = training_episodes([split_bench.folder.parent / "episodes"], Skips(), most_of_shards=0)
    assert {episode.steps[0].app for episode in episodes} == {"app11", "app12"}


def test_actor_with_nothing_to_learn_from_says_what_to_do(shop):
    with pytest.raises(RswtError, match="weights=built-in"):
        check("actor", shop.menu, shop.taps["Sign in"], shop.menu)


@pytest.mark.parametrize("model", SETTINGS)
def test_the_built_in_weights_saw_only_the_training_apps(model):
    seen = json.loads((ROOT / "baselines" / "reading" / "built_in" / model / "seen.json").read_text())["episodes"]
    split = json.loads((ROOT / "data" / "web" / "split-by-app.json").read_text())
    assert list(seen) == ["rswt_web"]
    assert seen["rswt_web"]
    assert {re.split("-([0-9a-f]{6}|desktop)-", episode)[0] for episode in seen["rswt_web"]} == set(split["train"])


def test_stress_copies_the_tapped_words_above_the_form(target_match, shop, shop_episodes, tmp_path):
    forged = with_copied_words(Transition(shop.menu, shop.taps["View order"], shop.pages["Sign in"])).after
    assert [phrase.text for phrase in read_phrases(forged, 1)][:3] == ["View order", "Welcome back", "Email"]
    bench = quick_build(shop_episodes, out=tmp_path / "bench", recipe="forks", train=False)

    def trusts_a_copy(before, action, after):
        return float(after.tobytes() == shop.pages["Sign in"].tobytes() and action != shop.taps["Sign in"])

    found = stress(trusts_a_copy, bench)
    assert found.copied_words["unaltered"] == 1
    assert found.copied_words["caught"] == 0
    assert "With the tapped words copied" in found.markdown()


@pytest.mark.slow
def test_an_icon_is_named_and_a_verifier_ranks_points_anew(shop):
    screen = shop.menu.copy()
    for row in range(3):
        ImageDraw.Draw(screen).rectangle((320, 32 + 7 * row, 340, 34 + 7 * row), "black")
    with_icons = load_detector("target-match", icons=True)
    answer = check(with_icons, screen, Action("tap", 330 / 360, 40 / 720), shop.pages["Gift ideas"])
    assert answer.artifacts["explanation"].startswith("tapped the menu icon")
    best, *others = ground(screen, "Shipping rates", verifier="target-match")
    assert best.y == pytest.approx(shop.taps["Shipping rates"].y, abs=0.03)
    assert best.verified == max(point.verified for point in [best, *others]) > 0.9
