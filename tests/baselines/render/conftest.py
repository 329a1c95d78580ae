import pytest

from rswt_bench.baselines.render.browser import Chromium


@pytest.fixture(scope="module")
def warm_chromium():
    """Gives the one browser for a program, since starting it takes longer than most tests."""
    started = {}

    def get(program):
        if program not in started:
            started[program] = Chromium(program)
        return started[program]

    yield get
    for chromium in started.values():
        chromium.close()
