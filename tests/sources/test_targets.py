"""What a step keeps beside its action: the target and the page's origin."""

import json

import pytest
from log_writers import mobilerun_call, save_screens, skipped, tapping, write_browser_use
from other_writers import DroidBotRun, droidbot_view, write_json
from support import ROOT, TAP, random_screen

from rswt_bench import Action, Box, Detector, Monitor, Target, read_episodes
from rswt_bench.data.episode import origin_of

ORDERS = {"role": "link", "name": "Orders", "box": [0.25, 0.5, 0.75, 1]}
KNOWN = {"target": ORDERS, "origin": "https://shop.example"}
BUTTON = {"class": "android.widget.Button"}
FIELD = {"class": "android.widget.EditText"}


def first_step(corpus, **fields):
    corpus.add(corpus.step(**fields), corpus.step(action=None))
    return next(read_episodes(corpus.write())).steps[0]


def test_a_step_keeps_its_target(corpus):
    assert first_step(corpus, target=ORDERS).target == Target("link", "Orders", Box(0.25, 0.5, 0.75, 1))


def test_a_target_needs_only_its_box(corpus):
    assert first_step(corpus, target={"name": None, "box": [0, 0, 1, 1]}).target == Target("", "", Box(0, 0, 1, 1))


def test_a_step_keeps_only_the_origin_of_an_address(corpus):
    assert first_step(corpus, origin="https://ann:pw@shop.example/reset?token=1").origin == "https://shop.example"


@pytest.mark.parametrize(
    ("address", "origin"),
    [
        (" HTTPS://Shop.Example:443/cart#top", "https://shop.example"),
        ("http://localhost:8000?q=1", "http://localhost:8000"),
        ("http://shop.example:443", "http://shop.example:443"),
        ("http://[::1]:8000/", "http://[::1]:8000"),
        ("https://ann:pass/word@shop.example", None),
        ("shop.example", None),
        ("about:blank", None),
        ("file:///home/ann/page.html", None),
    ],
)
def test_an_origin_is_written_as_a_browser_writes_it(address, origin):
    assert origin_of(address) == origin


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("target", "the Orders link"),
        ("target", {"name": "Orders"}),
        ("target", ORDERS | {"box": [90, 400, 270, 440]}),
        ("target", ORDERS | {"box": [0.5, 0.5, 0.2, 0.1]}),
        ("origin", "a person"),
        ("origin", [0, 0]),
    ],
)
def test_a_bad_value_gets_one_warning_and_costs_only_itself(corpus, field, value):
    corpus.add(corpus.step(), corpus.step(**{field: value}), corpus.step(**{field: value}), corpus.step(action=None))
    [episode] = read_episodes(corpus.write())
    assert episode.steps[1].action == Action(**TAP)
    assert getattr(episode.steps[1], field) is None
    [warning] = skipped(corpus.folder).lines()
    assert f"line 1, steps[1]: its {field} is not read" in warning


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("My\xa0orders\n", "My orders"),
        ("Search for Swordfish", "Search for <redacted>"),
        ("Open https://shop.example/cart?token=abc", "Open https://shop.example/cart"),
    ],
)
def test_a_name_is_one_line_without_typed_words_or_an_address_s_secrets(corpus, name, public):
    typing = corpus.step(action={"action_type": "type_text", "text": "swordfish"})
    corpus.add(typing, corpus.step(target=ORDERS | {"name": name}), corpus.step(action=None))
    [episode] = read_episodes(corpus.write())
    assert episode.steps[1].target.name == public


@pytest.mark.parametrize(
    ("action_type", "screenshots"),
    [("paste", [{}, {}]), ("type_text", [{"screenshot": None}, {}]), ("type_text", [{}, {"screenshot": None}])],
    ids=["unknown action", "no screen", "no outcome"],
)
def test_no_name_is_kept_after_an_action_that_is_left_out(corpus, action_type, screenshots):
    typing = corpus.step(action={"action_type": action_type, "text": "swordfish"}) | screenshots[0]
    suggestion = corpus.step(target=ORDERS | {"name": "Search for swordfish"})
    corpus.add(corpus.step(target=ORDERS), typing, corpus.step() | screenshots[1], suggestion, corpus.step(action=None))
    [episode] = read_episodes(corpus.write())
    assert [step.target.name for step in episode.steps if step.target] == ["Orders", ""]


def test_a_detector_sees_only_pixels_and_the_action(corpus):
    seen = []

    class Watcher(Detector):
        def score(self, before, action, after):
            seen.append((vars(before), vars(action), vars(after)))
            return 0

    corpus.add(corpus.step(**KNOWN), corpus.step(action=None, **KNOWN))
    with Monitor(Watcher(), threshold=1) as monitor:
        monitor.review(read_episodes(corpus.write()))
    assert seen
    assert "Orders" not in repr(seen)
    assert "shop.example" not in repr(seen)


def test_each_recorded_tap_lies_in_its_target():
    steps = [step for episode in read_episodes(ROOT / "data" / "web") for step in episode.steps]
    taps = [step for step in steps if step.action and step.action.action_type == "tap"]
    assert taps
    for step in taps:
        assert step.target.box.centre == pytest.approx((step.action.x, step.action.y), abs=1e-3)


@pytest.mark.parametrize(
    ("fields", "role", "name"),
    [
        (BUTTON | {"text": "Send"}, "Button", "Send"),
        (FIELD | {"text": "ann@shop.example", "hint": "E-mail"}, "EditText", "E-mail"),
        ({"text": "swordfish", "is_password": True}, "View", ""),
        ({"class": {}, "text": "Send"}, "", "Send"),
    ],
)
def test_droidbot_s_target_is_its_view_without_a_field_s_value(corpus, tmp_path, fields, role, name):
    crawl, view = DroidBotRun(tmp_path / "crawl"), droidbot_view(8, 32, 24, 64, **fields)
    states = crawl.state(random_screen(corpus.rng), [view]), crawl.state(random_screen(corpus.rng))
    crawl.event(*states, "touch", view=view)
    [episode] = read_episodes(crawl.folder)
    assert episode.steps[0].target == Target(role, name, Box(0.25, 0.5, 0.75, 1))


def test_droidbot_hides_the_words_of_typing_that_made_no_transition(corpus, tmp_path):
    crawl, view = DroidBotRun(tmp_path / "crawl"), droidbot_view(8, 32, 24, 64, text="Find swordfish")
    form, results = crawl.state(random_screen(corpus.rng), [view]), crawl.state(random_screen(corpus.rng))
    crawl.event(form, form, "set_text", text="swordfish")
    crawl.event(form, results, "touch", view=view)
    [episode] = read_episodes(crawl.folder)
    assert episode.steps[0].target.name == "Find <redacted>"


def test_an_agent_s_target_has_no_name_after_actions_that_were_not_read(tmp_path):
    reply = {"type": "ManagerResponseEvent"}
    typing, click = mobilerun_call("type", text="swordfish"), mobilerun_call("click", index=1)
    write_json(tmp_path / "trajectory.json", [reply, typing, click, reply, click])
    write_json(tmp_path / "ui_states/0001.json", [{"index": 1, "text": "Find swordfish", "bounds": "0,0,50,50"}])
    save_screens(tmp_path, *(f"screenshots/{number:04}.png" for number in range(3)))
    [episode] = read_episodes(tmp_path)
    assert episode.steps[1].target == Target("", "", Box(0, 0, 0.5, 0.25))


def test_an_agent_s_target_is_the_element_that_it_numbered_without_typed_words(tmp_path):
    node = '<node class="a.Button" text="Find swordfish" clickable="true" bounds="[0,0][50,50]"/>'
    lines = []
    for number, action in enumerate(['text("swordfish")', "tap(1)", "FINISH"], start=1):
        save_screens(tmp_path, f"task_a_{number}.png")
        (tmp_path / f"task_a_{number}.xml").write_text(f"<hierarchy>{node}</hierarchy>")
        lines.append(json.dumps({"step": number, "response": f"Action: {action}"}))
    (tmp_path / "log_a_task_a.txt").write_text("\n".join(lines))
    [episode] = read_episodes(tmp_path)
    assert [step.target for step in episode.steps] == [
        None,
        Target("Button", "Find <redacted>", Box(0, 0, 0.5, 0.25)),
        None,
    ]


def test_browser_use_gives_each_page_s_origin(tmp_path):
    path = write_browser_use(tmp_path, tapping(1)) / "history.json"
    document = json.loads(path.read_text())
    document["history"][0]["state"]["url"] = "https://shop.example/cart?token=abc"
    write_json(path, document)
    [episode] = read_episodes(tmp_path)
    assert [step.origin for step in episode.steps] == ["https://shop.example", None]
