"""Small detectors for the tests of evaluation and caching."""

import numpy as np

from rswt_bench import Detector


def brightness(before, action, after):
    return float(np.mean(after)) - float(np.mean(before))


class Paid(Detector):
    local = False
    fingerprint = "v1"

    def __init__(self, answer=lambda call: None):
        self.calls, self._answer = 0, answer

    def score(self, before, action, after):
        self.calls += 1
        return self._answer(self.calls) or brightness(before, action, after)
