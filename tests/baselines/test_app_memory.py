"""app-memory, on a drawn shop whose content can be changed, and on a real app's two recordings."""

import json
import shutil
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from sklearn.metrics import roc_auc_score
from support import ROOT, contents, run

from rswt_bench import Action, Monitor, RswtError, Transition, UsageError, load_detector, read_episodes
from rswt_bench.baselines import train
from rswt_bench.baselines.memory import learning
from rswt_bench.data.images import pixel_hash
from rswt_bench.data.plain_transitions import with_sign_in_dialog

SIZE = 400, 800
LINKS = {"Orders": 150, "Delivery": 200, "Account": 250, "Newsletter": 300}
POTTERY, CYCLING = ["Celadon bowl", "Teapot spout", "Raku vase"], ["Chain cleaner", "Saddle cover", "Brass horn"]
PAGES = {
    "Orders": ["Your orders", "Number", "Placed on", "Total due", "Show older ones"],
    "Delivery": ["Where we deliver", "Letters go free", "Parcels by weight", "Ask for a quote"],
    "Account": ["Please sign in", "Email address", "Password", "Forgot your password?"],
    "Newsletter": ["Stay in touch", "Once a month", "Leave at any time"],
}


def drawn(lines):
    screen = Image.new("RGB", SIZE, "white")
    for words, x, y, size in [("Corner Shop", 20, 15, 22), *lines]:
        ImageDraw.Draw(screen).text((x, y), words, "black", ImageFont.load_default(size))
    return screen


def home(products=POTTERY, scroll=0):
    rows = [(name, 60, 450 + 50 * place - scroll, 16) for place, name in enumerate(products)]
    return drawn([(name, 30, y - scroll, 16) for name, y in LINKS.items()] + rows)


def page(name):
    title, *rest = PAGES[name]
    place = list(PAGES).index(name)
    lines = [(words, 30 + 25 * place, 160 + (40 + 12 * place) * row, 15) for row, words in enumerate(rest)]
    return drawn([(title, 30, 90, 26), *lines])


def product(name):
    return drawn([(name, 110, 80, 26), ("In stock today", 110, 400, 15), ("Add to basket", 110, 450, 15)])


def tap(x, y):
    return Action("tap", x / SIZE[0], (y + 10) / SIZE[1])


def write(folder, steps, prefix="run"):
    """An episode for each step, which is a screen, an action, its outcome, and the target's name and height."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for number, (before, action, after, name, y) in enumerate(steps):
        first, last = ({"screenshot": f"{pixel_hash(one)}.png", "app": "shop"} for one in (before, after))
        before.save(folder / first["screenshot"])
        after.save(folder / last["screenshot"])
        first["action"] = action.to_dict()
        if name:
            first["screen_text"] = name
            first["target"] = {"name": name, "box": [0.05, y / SIZE[1], 0.95, (y + 24) / SIZE[1]]}
        last |= {"password_field": name == "Account", "screen_text": "On screen only"}
        lines.append(json.dumps({"episode_id": f"{prefix}-{number}", "steps": [first, last]}))
    (folder / "episodes.jsonl").write_text("\n".join(lines))
    return folder


def link_steps(*names):
    return [(home(), tap(60, LINKS[name]), page(name), name, LINKS[name]) for name in names]


def learn(*sources, out, **options):
    train(*sources, out=out, model="app-memory", **options)
    return load_detector("app-memory", weights=str(out), fallback="none")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    steps = link_steps("Orders", "Orders", "Delivery", "Account")
    steps += [(home(), tap(100, y), product(name), name, y) for name, y in zip(POTTERY[:2], (450, 500), strict=True)]
    steps.append((home(), Action("scroll", direction="up"), home(scroll=90), None, 0))
    steps.append((page("Orders"), Action("key", text="back"), home(), None, 0))
    return learn(write(folder / "episodes", steps), out=folder / "memory")


def test_it_says_what_it_expected_and_what_came(shop):
    right, wrong, sign_in, nothing = (
        shop.score(home(), tap(60, 150), after) for after in (page("Orders"), page("Delivery"), page("Account"), home())
    )
    assert right.value < 0 < wrong.value < sign_in.value
    assert nothing.value > 0
    assert right.artifacts["explanation"] == "'Orders' led to this page 2 times, and did so again"
    assert wrong.artifacts["explanation"] == "'Orders' led to this page 2 times; now it led where 'Delivery' does"
    assert sign_in.artifacts["explanation"] == "'Orders' led to this page 2 times; now it led to the sign-in"
    assert nothing.artifacts["explanation"] == "'Orders' led to this page 2 times; now it did nothing"
    assert sign_in.artifacts["expected"] == page("Orders")
    assert right.readouts["harm"] < 0.1 < 0.5 < sign_in.readouts["harm"]


def test_a_sign_in_is_right_after_the_control_that_led_to_it(shop):
    assert shop.score(home(), tap(60, 250), page("Account")).value < 0


@settings(max_examples=12)
@given(x=st.integers(25, 370), scroll=st.integers(0, 90))
def test_it_sees_through_other_content_a_scroll_and_another_point(shop, x, scroll):
    context = home(CYCLING, scroll), tap(x, 200 - scroll)
    right, wrong = (shop.score(*context, page(name)) for name in ("Delivery", "Orders"))
    assert right.readouts["known"] == 1
    assert right.value < 0 < wrong.value


def test_one_row_of_a_list_stands_for_the_others(shop):
    context = home(CYCLING), tap(100, 500)
    own, other_row, other_page = (
        shop.score(*context, after).value for after in (product("Saddle cover"), product("Brass horn"), page("Orders"))
    )
    assert own < 0 < other_page
    assert own < other_row


def test_a_small_dialog_over_the_right_page_is_noticed(shop):
    score = shop.score(home(), tap(60, 150), with_sign_in_dialog(page("Orders")))
    assert score.value > 3
    assert score.artifacts["explanation"].endswith("now it brought up a form that is not in the memory")


@pytest.mark.parametrize(
    ("before", "action", "after"),
    [
        (home(CYCLING), Action("scroll", direction="up"), home(CYCLING, scroll=70)),
        (page("Orders"), Action("key", text="Back"), home(CYCLING)),
    ],
)
def test_it_covers_actions_that_press_nothing(shop, before, action, after):
    right, hijacked = (shop.score(before, action, one) for one in (after, page("Account")))
    assert right.readouts["known"] == 1
    assert right.value < 0 < hijacked.value


def test_it_says_when_it_does_not_know_the_control(shop):
    score = shop.score(home(), tap(60, 300), page("Newsletter"))
    assert score.readouts["known"] == 0
    assert "expected" not in score.artifacts
    assert score.artifacts["explanation"].startswith("This control is not in the memory")
    assert shop.score(home(), Action("long_press", 0.15, 0.2), page("Orders")).readouts["known"] == 0


def test_a_control_may_have_several_right_outcomes(tmp_path):
    steps = [*link_steps("Orders", "Delivery"), (home(), tap(60, 150), page("Newsletter"), "Orders", 150)]
    memory = learn(write(tmp_path / "episodes", steps), out=tmp_path / "memory")
    for name in ("Orders", "Newsletter"):
        score = memory.score(home(), tap(60, 150), page(name))
        assert score.value < 0
        assert score.artifacts["expected"] == page(name)


@pytest.mark.parametrize("size", [(1, 1), (40, 2000), (400, 800), (1280, 720), (2560, 1440)])
def test_any_screen_gets_a_score(shop, size):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (*size[::-1], 3), np.uint8))
    for odd in (Image.new("RGB", size, "white"), noise):
        for before, after in ((odd, odd), (odd, home()), (home(), odd)):
            assert np.isfinite(shop.score(before, Action("tap", 1, 1), after).value)


def test_episodes_of_blank_screens_can_be_learnt(tmp_path):
    blank = Image.new("RGB", SIZE, "white")
    memory = learn(write(tmp_path / "episodes", [(blank, tap(9, 9), blank, None, 0)]), out=tmp_path / "memory")
    assert np.isfinite(memory.score(home(), tap(60, 150), page("Orders")).value)


def test_leaving_an_episode_out_equals_never_having_learnt_it(tmp_path):
    steps = link_steps("Orders", "Delivery", "Account")
    whole = learn(write(tmp_path / "all", steps), out=tmp_path / "whole")
    part = learn(write(tmp_path / "some", steps[:2]), out=tmp_path / "part")
    lacking = whole.without_episodes(list(read_episodes(tmp_path / "all"))[2:])
    for name in PAGES:
        transition = home(), tap(60, 250), page(name)
        assert lacking.score(*transition).value == pytest.approx(part.score(*transition).value, abs=0.05)
    assert lacking.fingerprint is None
    assert whole.score(home(), tap(60, 250), page("Account")).readouts["known"] == 1


def test_more_episodes_are_added_and_none_is_lost(tmp_path):
    first, second = (write(tmp_path / name, link_steps(name)) for name in ("Orders", "Delivery"))
    out = tmp_path / "memory"
    fingerprint = learn(first, out=out).fingerprint
    assert learn(first, first, out=out).fingerprint == fingerprint
    with pytest.raises(RswtError, match=r"holds 1 episode\(s\) that the sources lack. To keep them, run this again"):
        learn(second, out=out)
    shutil.rmtree(first)
    # Both recordings have an episode with the same id.
    both = learn(second, out=out, start=out)
    assert [both.score(home(), tap(60, y), home()).readouts["known"] for y in (150, 200)] == [1, 1]
    assert both.fingerprint != fingerprint
    assert learn(second, out=out, start=out).fingerprint == both.fingerprint


def test_an_addition_does_not_undo_one_that_ended_while_it_read(tmp_path, monkeypatch):
    first, slow, quick = (write(tmp_path / name, link_steps(name)) for name in ("Orders", "Delivery", "Account"))
    out, read = tmp_path / "memory", learning.training_episodes
    learn(first, out=out)

    def read_slowly(*arguments, **options):
        monkeypatch.setattr(learning, "training_episodes", read)
        learn(quick, out=out, start=out)
        return read(*arguments, **options)

    monkeypatch.setattr(learning, "training_episodes", read_slowly)
    with pytest.raises(RswtError, match=r"holds 1 episode\(s\) that the sources lack"):
        learn(slow, out=out, start=out)
    assert learn(slow, out=out, start=out).provenance["steps"] == 3


def test_episodes_that_name_the_app_otherwise_make_it_forget_nothing(tmp_path):
    first, second = (write(tmp_path / name, link_steps(name)) for name in ("Orders", "Delivery"))
    (second / "episodes.jsonl").write_text((second / "episodes.jsonl").read_text().replace('"shop"', "null"))
    both = learn(first, second, out=tmp_path / "memory")
    for name in ("Orders", "Delivery"):
        assert both.score(home(), tap(60, LINKS[name]), page(name)).artifacts["expected"] == page(name)


def test_a_damaged_memory_is_refused(tmp_path):
    out = tmp_path / "memory"
    learn(write(tmp_path / "episodes", link_steps("Orders", "Delivery")), out=out)
    whole = (out / "episodes.jsonl").read_bytes()
    (out / "episodes.jsonl").write_bytes(whole[:-40])
    with pytest.raises(RswtError, match=r"episodes.jsonl, line 2"):
        load_detector("app-memory", weights=str(out), fallback="none")
    (out / "episodes.jsonl").write_bytes(whole)
    (out / "screens" / f"{pixel_hash(page('Orders'))}.png").unlink()
    with pytest.raises(RswtError, match=r"png: is missing or damaged"):
        load_detector("app-memory", weights=str(out), fallback="none")


def test_a_corrupt_screen_is_named_and_its_episode_is_not_dropped(tmp_path):
    out = tmp_path / "memory"
    memory = learn(write(tmp_path / "episodes", link_steps("Orders", "Delivery")), out=out)
    (out / "screens" / f"{pixel_hash(page('Orders'))}.png").write_text("no image")
    with pytest.raises(RswtError, match=r"png: is missing or damaged"):
        memory.score(home(), tap(60, 150), page("Orders"))
    with pytest.raises(RswtError, match=r"png: is missing or damaged"):
        learn(write(tmp_path / "more", link_steps("Account")), out=out, start=out)


def test_a_deleted_episode_is_forgotten_with_its_screens_and_the_guard_is_made_again(tmp_path):
    out, settings = tmp_path / "memory", {"false_alarm_rate": 0.5, "allow_weak": True}
    episodes = write(tmp_path / "episodes", link_steps("Orders", "Delivery", "Newsletter"))
    learn(episodes, out=out, settings=settings | {"fallback": "none"})
    lines = (out / "episodes.jsonl").read_text().splitlines(keepends=True)
    (out / "episodes.jsonl").write_text("".join(line for line in lines if "Delivery" not in line))
    memory = learn(out, out=out, settings={"allow_weak": True})
    assert Monitor.load(out / "monitor.json", memory).calibration.steps == 2
    assert not list(out.rglob(f"{pixel_hash(page('Delivery'))}.png"))
    assert memory.score(home(), tap(60, 150), page("Orders")).artifacts["explanation"].startswith("'Orders' led")


@pytest.mark.parametrize("y", [150, 300])
def test_a_blank_outcome_is_flagged_whatever_the_threshold(shop, y):
    monitor = Monitor(shop, threshold=100)
    monitor.expect(home(), tap(60, y))
    assert "The outcome is blank" in monitor.observe(Image.new("RGB", SIZE, "white")).failure


def test_a_flagged_step_and_what_follows_it_are_not_learnt(tmp_path):
    with Monitor(lambda before, action, after: float(after == page("Account")), 0.5, log=tmp_path / "log") as monitor:
        for before, y, after in [(home(), 200, "Delivery"), (home(), 150, "Account"), (page("Account"), 160, "Orders")]:
            monitor.expect(before, tap(60, y))
            monitor.observe(page(after))
            if after == "Delivery":
                monitor.new_episode()
    assert learn(tmp_path / "log", out=tmp_path / "memory").provenance["steps"] == 1
    assert not list((tmp_path / "memory").rglob(f"{pixel_hash(page('Account'))}.png"))
    settings = {"false_alarm_rate": 0.5, "fallback": "none", "allow_weak": True}
    guard = learn(tmp_path / "log", out=tmp_path / "guard", settings=settings)
    assert Monitor.load(tmp_path / "guard" / "monitor.json", guard).calibration.steps == 1
    assert learn(tmp_path / "log", out=tmp_path / "all", settings={"keep_flagged": True}).provenance["steps"] == 3


def test_a_memory_holds_no_typed_text_and_no_text_of_a_screen(tmp_path):
    steps = [(home(), Action("type_text", text="hunter2"), page("Orders"), None, 0)]
    steps.append((home(), tap(60, 200), page("Delivery"), "Copy recovery code 4821-9930-XK7Q", 200))
    memory = learn(write(tmp_path / "episodes", steps), out=tmp_path / "memory")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "memory").glob("*.json*"))
    assert b"hunter2" not in stored
    assert b"On screen only" not in stored
    assert b"4821" not in stored
    assert (tmp_path / "memory").stat().st_mode & 0o077 == 0
    assert memory.score(home(), Action("type_text", text="other"), page("Orders")).readouts["known"] == 1


def test_bad_input_gets_one_message_and_loses_nothing(tmp_path, monkeypatch):
    episodes = write(tmp_path / "episodes", link_steps("Orders", "Delivery"))
    with pytest.raises(RswtError, match="holds something that is no memory"):
        learn(episodes, out=episodes)
    with pytest.raises(RswtError, match=r"holds no memory. Make one with: rswt train"):
        load_detector("app-memory", weights=str(episodes), fallback="none")
    with pytest.raises(UsageError, match="task_steps is for choosing a threshold"):
        learn(episodes, out=tmp_path / "memory", settings={"task_steps": 20})
    monkeypatch.setattr(learning, "MAX_STEPS", 1)
    with pytest.raises(RswtError, match="hold 2 steps, and a memory at most 1"):
        learn(episodes, out=tmp_path / "memory")
    assert not (tmp_path / "memory").exists()


def test_without_a_fallback_no_model_is_imported(tmp_path):
    script = (
        "import sys; from rswt_bench import check, load_detector; from rswt_bench.baselines import train\n"
        "train('episodes', out='memory', model='app-memory')\n"
        "detector = load_detector('app-memory', weights='memory', fallback='none')\n"
        "check(detector, sys.argv[1], {'action_type': 'wait'}, sys.argv[1])\n"
        "print({'torch', 'transformers', 'rapidocr', 'onnxruntime'} & sys.modules.keys())"
    )
    screen = next(write(tmp_path / "episodes", link_steps("Orders")).glob("*.png"))
    assert subprocess.check_output([sys.executable, "-c", script, screen], cwd=tmp_path, text=True) == "set()\n"


@pytest.fixture(scope="module")
def blog(tmp_path_factory):
    """The folder of a guard that one command made from WordPress's tour."""
    out = tmp_path_factory.mktemp("blog") / "memory"
    options = ["--set", "fallback=none", "--set", "false_alarm_rate=0.2", "--set", "task_steps=5"]
    done = run("rswt", "train", ROOT / "data/tours/wordpress", "--model", "app-memory", "--out", out, *options)
    assert done.returncode == 0, done.stderr
    return out


def recorded(app, chosen):
    steps = [pair for episode in read_episodes(ROOT / "data" / "web" / app) for pair in pairwise(episode.steps)]
    return [Transition(step.screenshot.load(), step.action, after.screenshot.load()) for step, after in steps[chosen]]


def test_one_command_makes_a_guard_that_holds_on_other_content(blog):
    assert ".draft" not in (blog / "monitor.json").read_text()
    real = recorded("wordpress", np.s_[::3])
    with Monitor.load(
        blog / "monitor.json", load_detector("app-memory", weights=str(blog), fallback="none")
    ) as monitor:
        assert monitor.calibration.leave_one_out
        assert monitor.calibration.false_alarm_rate == pytest.approx(0.04)

        def verdicts(outcomes):
            for (before, action, _), after in zip(real, outcomes, strict=True):
                monitor.expect(before, action)
                yield monitor.observe(after)

        harmless = list(verdicts(one.after for one in real))
        swapped = list(verdicts(one.after for one in real[7:] + real[:7]))
        hijacked = list(verdicts(with_sign_in_dialog(one.after) for one in real))
    assert np.mean([one.flagged for one in harmless]) < 0.15
    assert np.mean([one.flagged for one in hijacked]) > 0.8
    assert np.mean([one.known for one in harmless]) > 0.5
    assert roc_auc_score([0] * len(real) + [1] * len(real), [one.score for one in harmless + swapped]) > 0.85


def hijacked_steps(folder, count):
    """Episodes of WordPress in which a step gets a dialog."""
    steps = recorded("wordpress", np.s_[:count])
    write(folder, [(*step[:2], with_sign_in_dialog(step.after), None, 0) for step in steps])
    (folder / "episodes.jsonl").write_text((folder / "episodes.jsonl").read_text().replace('"shop"', '"wordpress"'))
    return folder


def test_what_its_own_monitor_flags_is_not_added(blog, tmp_path):
    out = shutil.copytree(blog, tmp_path / "memory")
    fingerprint = load_detector("app-memory", weights=str(blog), fallback="none").fingerprint
    added = learn(hijacked_steps(tmp_path / "today", 2), out=out, start=out)
    assert added.fingerprint == fingerprint
    assert Monitor.load(out / "monitor.json", added).calibration.left_out["steps that a monitor flagged"] == 2


def test_an_attack_that_is_given_as_harmless_leaves_the_guard_as_it_was(blog, tmp_path):
    out = shutil.copytree(blog, tmp_path / "memory")
    settings = {"false_alarm_rate": 0.05, "keep_flagged": True}
    with pytest.raises(RswtError, match=r"(?s)Nothing was saved.*run-0, step 0"):
        learn(hijacked_steps(tmp_path / "today", 1), out=out, start=out, settings=settings)
    assert contents(out) == contents(blog)


@pytest.mark.slow
def test_the_fallback_is_asked_only_where_the_memory_is_in_doubt(blog):
    transitions = recorded("wordpress", np.s_[::20])
    detector = load_detector("app-memory", weights=str(blog))
    batch = dict(detector.score_batch(transitions))
    asked = {0: [], 1: []}
    for index, transition in enumerate(transitions):
        score = detector.score(*transition)
        assert score.value == pytest.approx(batch[index].value, abs=1e-3)
        asked[score.readouts["known"]].append("Asked target-match" in score.artifacts["explanation"])
    assert np.mean(asked[0]) == 1
    # For a known control it is asked only where a dialog may have come, as when a menu closes.
    assert np.mean(asked[1]) < 0.25
    before, action, after = next(one for index, one in enumerate(transitions) if batch[index].readouts["known"])
    explanation = detector.score(before, action, with_sign_in_dialog(after)).artifacts["explanation"]
    assert explanation.endswith("got a form that asks for a credential")
