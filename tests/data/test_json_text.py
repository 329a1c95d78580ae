"""JSON text with halves of surrogate pairs, against Python's own parser."""

import json
import random
import re

from rswt_bench.utils.files import parse_json


def test_only_half_a_pair_is_replaced():
    rng, pieces = random.Random(0), [r"\\", r"\ud83d", r"\uDE00", r"\n", "ud83d", "a"]
    for _ in range(2000):
        text = '"' + "".join(rng.choices(pieces, k=6)) + '"'
        assert parse_json(text, "text") == re.sub("[\ud800-\udfff]", "\ufffd", json.loads(text))
