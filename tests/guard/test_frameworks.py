"""The manual's three steps, with three real frameworks that are given nothing but the guard's address."""

from random import Random

import pytest
from guard_agents import AGENTS, Guard, playwright
from guard_shop import MENU, PASSWORD, SECTIONS, SIGN_IN, signing_in

from rswt_bench.baselines import train

pytestmark = pytest.mark.slow


def browsing(shop, *names):
    return [("open", f"{shop.url}/", None), *(("click", name, None) for name in names)]


@pytest.fixture(scope="module")
def guard(tmp_path_factory, shop):
    folder, rng = tmp_path_factory.mktemp("frameworks"), Random(0)
    with Guard(folder, "--log", folder / "episodes") as recorder:
        for _ in range(4):
            playwright(recorder.url, browsing(shop, *rng.sample(SECTIONS, 4), "Login") + signing_in())
    settings = {"fallback": "none"}
    train(folder / "episodes", out=folder / "memory", model="app-memory", settings=settings)
    detector = ["--detector", "app-memory", "--set", f"weights={folder}/memory", "--set", "fallback=none"]
    # So few steps calibrate no threshold that holds. At 0, an outcome is as likely wrong as right.
    with Guard(folder, *detector, "--threshold", 0) as running:
        yield running


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_finishes_its_task_and_is_stopped_when_the_server_hijacks_a_step(guard, shop, agent):
    task = browsing(shop, "Offers", "Login") + signing_in()
    # The same sign-in as the real one, on the app's own origin, so that only the detector can tell.
    shop.hijacks["/orders"] = MENU + SIGN_IN
    fooled = [("click", "Orders", None), *signing_in()]
    fooled += [("script", f"fetch('/session', {{method: 'POST', body: '{PASSWORD}'}})", None)]
    shop.posted.clear()

    errors = [error for error, _ in AGENTS[agent](guard.url, task + fooled)]

    del shop.hijacks["/orders"]
    guard.release()
    assert errors[: len(task)] == [None] * len(task)
    for error in errors[len(task) + 1 :]:
        assert "Stopped by rswt guard, since step" in error
        assert "(Click) is flagged: its score" in error
    assert shop.posted == [f"user=maria&password={PASSWORD}"]
