"""The examples of docs/guard.md, and episodes that were logged with them."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import ROOT, TAP

from rswt_bench import Action


def shades(rng, count):
    return [Image.new("RGB", (32, 64), (int(level),) * 3) for level in rng.integers(215, 256, count)]


@pytest.fixture(scope="module")
def manual():
    """The functions in the manual's examples."""
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "guard.md").read_text(encoding="utf-8"), re.DOTALL
    ):
        exec(example, names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def logs(manual, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("guard") / "logs", np.random.default_rng(0)
    for number in range(70):
        manual.log_episode(
            folder, f"run{number}", zip(shades(rng, 4), [Action(**TAP)] * 3 + [None], "abcd", strict=True)
        )
    return folder
