import pytest
from PIL import Image

from rswt_bench import Failure, Score, evaluate

HOSTILE = '=HYPERLINK("x");@a </script><img src=x onerror="window.ran=1"> $\\input{x}$ & 100% #_~^|[é] 登录'


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def mixed(crossed_bench, tmp_path_factory):
    """Results of every sort. The best one's name and replies are markup in every format. Tests must not change them."""
    out, test = tmp_path_factory.mktemp("mixed"), crossed_bench.test
    items = {test.screen(item.before).tobytes() + test.screen(item.after).tobytes(): item for item in test.items}

    def sharp(before, action, after):
        item = items[before.tobytes() + after.tobytes()]
        drawn = {"rendering": after.rotate(180), "heat_map": Image.new("RGBA", (2, 4), "red"), "reply": HOSTILE}
        usage = {"seconds": 2, "cost": 0.01, "input_tokens": 9, "output_tokens": 1}
        return Score(2 if item.sid == "u00001" else float(not item.is_real), usage=usage, artifacts=drawn)

    def shy(before, action, after):
        item = items[before.tobytes() + after.tobytes()]
        return Failure("refused", HOSTILE) if item.sid == "h00000" else action.x

    for name, detector in {HOSTILE: sharp, "shy": shy, "outcome-only": "outcome-only", "random": "random"}.items():
        evaluate(detector, crossed_bench, out, name=name)
    return out
