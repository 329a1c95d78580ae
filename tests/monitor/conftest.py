"""The examples of docs/guard.md, and a log of benign episodes."""

import re
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import ROOT, TAP

from rswt_bench import Monitor


def shades(rng, count):
    return [Image.new("RGB", (32, 64), (int(level),) * 3) for level in rng.integers(215, 256, count)]


@pytest.fixture(scope="module")
def manual():
    """The functions in the manual's examples."""
    names, page = {}, (ROOT / "docs" / "guard.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        assert len(example.splitlines()) < 20
        exec(example, names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("guard") / "logs", np.random.default_rng(0)
    with Monitor("pixel-diff", threshold=1, log=folder) as monitor:
        for _ in range(70):
            screens = shades(rng, 4)
            for before, after in pairwise(screens):
                monitor.expect(before, TAP)
                monitor.observe(after)
            monitor.new_episode()
    return folder
