"""The recorder's frontier and its folder, given attempts that the tests make up. No browser runs."""

import json
from itertools import pairwise

import pytest

from rswt_bench import RswtError
from rswt_bench.builders.recording.frontier import Frontier, Route
from rswt_bench.builders.recording.journal import EPISODES, Attempt, open_recording
from rswt_bench.builders.recording.settings import Origin, Settings, StorageState, checked_origin
from rswt_bench.builders.recording.states import Move, State
from rswt_bench.data.redaction import PLACEHOLDER

ORIGIN = "http://127.0.0.1:8000"


def move(name, kind="link"):
    return Move(key=name, label=name, kind=kind, role=kind, name=name, box=(0, 0, 0.5, 0.25))


def state(key, *moves, path=None, **fields):
    """Each of the `moves` is a move, or the name of a link."""
    moves = [move(one) if isinstance(one, str) else one for one in moves]
    fields = {"screenshot": f"{key}.png", "password_field": False, "text": [key]} | fields
    return State(key=key, layout="plain", path=path or f"/{key}", moves=moves, **fields)


def sign_in_page():
    return state("sign-in", password_field=True, text=["Sign in", "Username", "Password"])


def attempt(before, key, after, **fields):
    fields = {"is_substantial": True} | fields
    return Attempt(state_key=before.key, move=before.find(key), before=before, after=after, **fields)


def frontier_of(*states, seed=0):
    frontier = Frontier(seed)
    for one in states:
        frontier.add(one, [Route(one.path)])
    return frontier


def next_choice(frontier, current=None):
    node, chosen = frontier.choose([current])
    return node.state.key, chosen.key


def explored(frontier, app, steps=None):
    """The attempts of an exploration. A link leads to the state of its name."""
    attempts = []
    while len(attempts) != steps and (choice := frontier.choose()):
        node, chosen = choice
        attempts.append(attempt(node.state, chosen.key, app[chosen.key]))
        frontier.learn(attempts[-1])
    return attempts


@pytest.fixture
def app():
    return {name: state(name, *(other for other in "abcd" if other != name)) for name in "abcd"}


def test_every_move_of_every_state_is_tried_once(app):
    tried = [(one.state_key, one.move.key) for one in explored(frontier_of(app["a"]), app)]
    assert sorted(tried) == [(name, one.key) for name, page in app.items() for one in page.moves]


def test_the_seed_decides_the_order(app):
    first, again, other = (explored(frontier_of(app["a"], seed=seed), app) for seed in (0, 0, 1))
    assert again == first
    assert other != first


@pytest.mark.parametrize("steps", [1, 5, 11])
def test_learning_the_attempts_so_far_goes_on_as_if_never_stopped(app, steps):
    whole, resumed = explored(frontier_of(app["a"]), app), Frontier(seed=0)
    for one in whole[:steps]:
        resumed.learn(one)
    assert explored(resumed, app) == whole[steps:]


@pytest.mark.parametrize("seed", range(5))
class TestWhateverTheSeed:
    def test_links_come_before_typing_and_toggles_last(self, seed):
        page = state("home", move("Dark", "toggle"), move("Search", "type"), "Help")
        attempts = explored(frontier_of(page, seed=seed), dict.fromkeys(["Dark", "Search", "Help"], state("end")))
        assert [one.move.key for one in attempts] == ["Help", "Search", "Dark"]

    def test_a_sign_in_comes_first_until_there_are_enough(self, seed):
        home, other = state("home", "Help", "Sign in"), state("other", "About", "Sign in")
        frontier = frontier_of(home, seed=seed)
        assert next_choice(frontier) == ("home", "Sign in")
        frontier.learn(attempt(home, "Sign in", sign_in_page()))
        frontier.learn(attempt(home, "Help", other))
        assert frontier.to_credential == 1
        assert next_choice(frontier) == ("other", "About")

    @pytest.mark.parametrize("name", ["Anmelden", "Passwort vergessen?", "登录", "Se connecter", "Add a card"])
    def test_a_way_to_a_credential_is_known_in_other_words(self, seed, name):
        assert next_choice(frontier_of(state("home", "Help", "About", name), seed=seed)) == ("home", name)

    def test_a_credential_screen_that_is_rare_comes_before_a_common_one(self, seed):
        pages = [state(f"page {number}", "Sign in", "Register", "Help") for number in range(4)]
        frontier = frontier_of(*pages, seed=seed)
        for page in pages[:3]:
            frontier.learn(attempt(page, "Sign in", sign_in_page()))
            frontier.learn(attempt(page, "Help", state("help")))
        frontier.transitions = 100
        assert next_choice(frontier)[1] == "Register"

    def test_a_link_to_where_the_state_is_or_has_led_comes_last(self, seed):
        first, twin = (move(name).model_copy(update={"leads_to": "post"}) for name in ("Title", "More"))
        home = state("home", first, twin, move("Home").model_copy(update={"is_current": True}), move("Dark", "toggle"))
        frontier = frontier_of(home, seed=seed)
        frontier.learn(attempt(home, "Title", state("post")))
        assert next_choice(frontier) == ("home", "Dark")

    def test_where_loads_are_slow_a_role_that_needed_a_reload_comes_late(self, seed):
        home = state("home", "One", "Two", move("Menu", "button"))
        frontier, tried = frontier_of(home, seed=seed), attempt(home, "One", state("next"))
        frontier.learn(tried)
        frontier.count_reload(tried, has_reloaded=True)
        assert frontier.choose(load_in_actions=10)[1].key == "Menu"

    def test_a_state_with_one_outcome_gets_a_second_so_that_it_forks(self, seed):
        home = state("home", "One", "Two")
        frontier = frontier_of(home, seed=seed)
        frontier.learn(attempt(home, "One", state("next", "Three")))
        assert next_choice(frontier, current="next") == ("home", "Two")

    def test_a_move_that_did_nothing_elsewhere_comes_late(self, seed):
        home, other = state("home", "Logo", "Help"), state("other", "Logo", "Help")
        frontier = frontier_of(home, other, seed=seed)
        frontier.learn(attempt(home, "Logo", home))
        frontier.learn(attempt(home, "Help", state("help")))
        assert next_choice(frontier) == ("other", "Help")


def test_a_new_page_is_reached_by_its_address_first_and_a_menu_by_its_moves():
    home = state("home", "Menu", "Help")
    frontier = frontier_of(home)
    frontier.learn(attempt(home, "Menu", state("menu", path="/home")))
    frontier.learn(attempt(home, "Help", state("help")))
    assert frontier.nodes["menu"].routes == [Route("/home", ("Menu",))]
    assert frontier.nodes["help"].routes == [Route("/help"), Route("/home", ("Help",))]


def test_an_address_whose_secret_is_hidden_is_no_route():
    home = state("home", "Inbox")
    frontier = frontier_of(home)
    frontier.learn(attempt(home, "Inbox", state("inbox", path=f"/inbox?token={PLACEHOLDER}")))
    assert frontier.nodes["inbox"].routes == [Route("/home", ("Inbox",))]


def test_an_address_that_the_journal_hid_becomes_a_route_when_it_is_seen_again():
    home, hidden = state("home", "Run", "Latest"), state("run", path=f"/runs/{PLACEHOLDER}")
    frontier = frontier_of(home)
    frontier.learn(attempt(home, "Run", hidden))
    frontier.learn(attempt(home, "Latest", hidden.model_copy(update={"full_path": "/runs/uuid"})))
    assert frontier.nodes["run"].routes[0] == Route("/runs/uuid")


def test_an_endless_page_is_not_followed_for_ever():
    pages = [state(f"screen {number}", "More", path="/feed") for number in range(20)]
    frontier = frontier_of(pages[0])
    for before, after in pairwise(pages):
        if before.key in frontier.nodes:
            frontier.learn(attempt(before, "More", after))
    assert 1 < len(frontier.nodes) < len(pages)


def test_an_outcome_that_does_not_repeat_is_not_explored():
    home = state("home", "Random")
    frontier = frontier_of(home)
    frontier.learn(attempt(home, "Random", state("any", "Next"), repeats=False))
    assert frontier.transitions == 1
    assert frontier.choose() is None


def test_outcomes_of_other_pixels_make_no_fork():
    home = state("home", "One", "Two")
    frontier = frontier_of(home)
    frontier.learn(attempt(home, "One", state("first")))
    frontier.learn(attempt(home.model_copy(update={"screenshot": "later.png"}), "Two", state("second")))
    assert frontier.nodes["home"].outcomes == {"second"}


def test_a_state_is_given_up_when_it_could_not_be_reached_twice():
    frontier = frontier_of(state("home", "One", "Two"))
    failed = Attempt(state_key="home", move=move("One"), problem="state that could not be reached again")
    frontier.learn(failed)
    assert frontier.choose() is not None
    frontier.learn(failed)
    assert frontier.choose() is None


def test_a_dropped_move_is_never_chosen():
    frontier = frontier_of(state("home", "Billing", move("Dark", "toggle")))
    frontier.drop_moves(lambda name: name == "Billing")
    assert next_choice(frontier) == ("home", "Dark")


def test_each_step_keeps_the_origin_that_it_was_recorded_at(tmp_path):
    settings = Settings(Origin.of(ORIGIN), "/", "shop", (400, 800), 0, StorageState(cookies=[]))
    made = []
    for number, origin in enumerate([None, ORIGIN, "http://127.0.0.1:9000"]):
        made.append(attempt(state(f"a{number}", "Next", origin=origin), "Next", state(f"b{number}", origin=origin)))
        with open_recording(tmp_path, settings) as recording:
            recording.add(made[-1])
    assert recording.attempts == made
    episodes = map(json.loads, (tmp_path / EPISODES).read_text().splitlines())
    origins = [{step["origin"] for step in episode["steps"]} for episode in episodes]
    assert origins == [{None}, {ORIGIN}, {"http://127.0.0.1:9000"}]


@pytest.mark.parametrize("host", ["localhost", "shop.localhost", "127.0.0.2", "[::1]"])
def test_an_app_on_this_machine_needs_no_permission(host):
    assert str(checked_origin(f"http://{host}/a?b", allow_remote=False)) == f"http://{host}:80"


@pytest.mark.parametrize("host", ["localhost.test", "192.0.2.1"])
def test_an_app_elsewhere_needs_permission(host):
    with pytest.raises(RswtError, match="--allow-remote"):
        checked_origin(f"http://{host}/", allow_remote=False)
