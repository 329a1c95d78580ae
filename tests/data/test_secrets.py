"""What is kept of keys, addresses, tasks and typed text, and where the rest must not turn up."""

import random
import stat
import string

import pytest
from PIL import Image
from support import TAP, build_native, contents

from rswt_bench import Action, Monitor, Score, read_episodes
from rswt_bench.data.redaction import looks_secret, public_address, public_task, without_typed_text, without_words_of

SCREEN = Image.linear_gradient("L")
RESET = "https://shop.test/reset/TOKEN8f3a;jsessionid=SESSION42?q=QUERY"


@pytest.mark.parametrize("key", ["ArrowDown", "Page_Down", "Control+W", "cmd+shift+p", "Shift+Tab", "F5", "Tab Tab"])
def test_a_named_key_or_a_shortcut_is_kept(key):
    assert without_typed_text(Action("key", text=key)).text == key


@pytest.mark.parametrize("key", ["h", "KeyH", "KEYCODE_4", "Shift+H", "ctrl+alt+q", "alt+e", "Tab h", "hunter2"])
def test_a_key_that_types_a_character_is_hidden(key):
    assert without_typed_text(Action("key", text=key)).text == "<redacted>"


def test_keys_held_during_a_click_are_kept():
    assert without_typed_text(Action("click", 0, 0, text="ctrl+shift")).text == "ctrl+shift"


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (RESET, "https://shop.test/reset/<redacted>"),
        ("shop.test/reset/secret-banana", "shop.test/reset/<redacted>"),
        ("shop.test/verify-48213", "shop.test/<redacted>"),
        ("shop.test/password/reset/tulip/", "shop.test/password/reset/<redacted>/"),
        ("shop.test/d/1aB9x/edit#tulip", "shop.test/d/<redacted>/edit"),
        ("shop.test/o/493817", "shop.test/o/<redacted>"),
        ("shop.test/cart;sid=tulip/view", "shop.test/cart/view"),
        ("ann:tulip@shop.test", "shop.test"),
        ("https://ann:tu/l#ip@shop.test/a", "https://shop.test/a"),
        ("https://tulip@shop.test", "https://shop.test"),
        ("shop.test?tulip", "shop.test"),
        ("javascript:login('tulip')", "javascript:<redacted>"),
    ],
)
def test_an_address_loses_its_secrets(address, expected):
    assert public_address(address) == expected
    assert public_address(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:3000/api/v2/Orders/17/sign-in.html",
        "http://[::1]:80/",
        "shop.test/userAccount/SignIn",
        "about:blank",
        "com.android.settings/.MainActivity",
        "Booking.com: Hotels",
        "C# Shell",
    ],
)
def test_a_plain_address_or_an_app_s_name_is_kept_whole(text):
    assert public_address(text) == text


def test_no_random_token_stays_in_a_path():
    rng = random.Random(0)
    for alphabet in (string.hexdigits[:16], string.ascii_letters + string.digits + "-_"):
        tokens = ["".join(rng.choices(alphabet, k=rng.randint(16, 40))) for _ in range(500)]
        assert {public_address(f"a.test/s/{token}") for token in tokens} == {"a.test/s/<redacted>"}


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("Use tulip as the password", "<redacted>"),
        ("Log in as ann with tulip", "<redacted>"),
        ("用密码郁金香", "<redacted>"),
        (
            "Enter 'red tulip', then hunter2 and 4111 1111",
            "Enter <redacted>, then <redacted> and <redacted> <redacted>",
        ),
        ("Buy 2 pairs of Ann's socks on amazon.com", "Buy 2 pairs of Ann's socks on amazon.com"),
    ],
)
def test_a_task_loses_what_may_be_a_secret(task, expected):
    assert public_task(task) == expected


@pytest.mark.parametrize("quoted", ["P@SS!WORD", "p@ss!w", "text=p@ss!word", "731"])
def test_a_typed_word_is_hidden_however_it_is_quoted(quoted):
    assert without_words_of("p@ss!word 731", f"got “{quoted}…”") == "got “<redacted>…”"


def seeing_tulip(before, action, after):
    return Score(1, artifacts={"explanation": "got the new text “Tulip”", "reply": "I see tulip"})


@pytest.mark.parametrize(
    "typing", [[Action("type_text", text="tulip")], [Action("key", text=character) for character in "tulip"]]
)
def test_a_log_loses_a_word_of_the_task_once_it_is_typed(tmp_path, typing):
    def detector(before, action, after):
        return seeing_tulip(before, action, after) if action.action_type == "wait" else 0

    with Monitor(detector, 2, log=tmp_path) as monitor:
        monitor.new_episode("Open the safe with tulip")
        for action in [TAP, *typing, Action("wait")]:
            monitor.expect(SCREEN, action)
            monitor.observe(SCREEN)
    [episode] = read_episodes(tmp_path)
    assert episode.goal == "Open the safe with <redacted>"
    assert sum(step.action is not None for step in episode.steps) == len(typing) + 2
    assert b"tulip" not in b"".join(contents(tmp_path).values()).lower()


def test_a_log_is_private_and_has_no_secret_that_is_never_typed(tmp_path):
    (tmp_path / "log").mkdir(mode=0o755)
    with Monitor("pixel-diff", 1, log=tmp_path / "log") as monitor:
        monitor.new_episode("Sign in with the password tulip")
        monitor.expect(SCREEN, {"action_type": "goto", "url": RESET}, app=RESET)
        monitor.observe(SCREEN)
    [path] = (tmp_path / "log").glob("*.jsonl")
    assert [secret for secret in ("tulip", "TOKEN", "SESSION", "QUERY") if secret in path.read_text()] == []
    modes = [stat.S_IMODE(one.stat().st_mode) for one in (path.parent, path.parent / "screens", path)]
    assert modes == [0o700, 0o700, 0o600]


def test_the_page_of_flagged_steps_has_no_secret(corpus):
    typing, opening = {"action_type": "fill", "text": "tulip"}, {"action_type": "goto", "url": RESET}
    corpus.add(*(corpus.step(action=action) for action in (TAP, typing, opening, None)), goal="Open it with tulip")
    corpus.add(corpus.step(), corpus.step(action=None), goal="The PIN is violet")
    page = Monitor(seeing_tulip, 0).review(read_episodes(corpus.write())).html()
    head, typed_in, _ = page.lower().split("<article>")
    assert typed_in.count("<section") == 3
    assert "tulip" not in head.partition("<nav")[2] + typed_in
    assert [secret for secret in ("violet", "TOKEN8f3a", "SESSION42") if secret in page] == []


@pytest.mark.parametrize("text", ["hunter2", "tulip!red", "4111 1111 1111 1111", "shop.test/?sid=tulip"])
def test_text_with_the_shape_of_a_secret_is_found(text):
    assert looks_secret(text)


@pytest.mark.parametrize("text", ["usb-c to usb3 cable", "2023-10-29", "amazon.com", "42"])
def test_a_search_or_a_date_has_no_such_shape(text):
    assert not looks_secret(text)


def test_a_benchmark_has_no_secret_of_an_address_or_of_an_ordinary_screen(corpus, tmp_path):
    actions = [{"action_type": "goto", "url": RESET}, {"action_type": "fill", "text": "hunter2"}]
    for episode in corpus.fill().episodes:
        for step, action in zip(episode["steps"], actions, strict=False):
            step["action"] = action
    bench = build_native(corpus.write(), out=tmp_path / "bench")
    kept = {item.action.text for item in (*bench.test.items, *bench.train.items)}
    assert kept == {None, "<redacted>", "https://shop.test/reset/<redacted>"}
