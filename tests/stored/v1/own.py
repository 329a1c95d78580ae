import os
from functools import partial


def change(before, after, channel=0):
    return after.getpixel((9, 9))[channel] - before.getpixel((9, 9))[channel]


def free(before, action, after):
    return change(before, after)


def paid(before, action, after, channel=0):
    if os.environ.get("REFUSE_CALLS"):
        raise PermissionError
    return change(before, after, channel)


paid.local, paid.fingerprint = False, "red 1"

preset = partial(paid, channel=1)
preset.local, preset.fingerprint = False, "green 1"


class Fitted:
    local, fingerprint = False, "fitted 1"

    def fit(self, train):
        self.offset = len(train.items)

    def score(self, before, action, after):
        return self.offset + paid(before, action, after, channel=2)
