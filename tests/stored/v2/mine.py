import os
from functools import partial

from colours import change


def free(before, action, after, channel=0):
    row = int((action.y or 0) * before.height)
    box = (0, max(row - before.height // 20, 0), before.width, min(row + before.height // 20, before.height))
    return change(before, after, (0, 0, *before.size), channel) - change(before, after, box, channel)


def paid(before, action, after, channel=0):
    if os.environ.get("REFUSE_CALLS"):
        raise PermissionError
    return free(before, action, after, channel)


paid.local, paid.fingerprint = False, "red 1"

preset = partial(paid, channel=1)
preset.local, preset.fingerprint = False, "green 1"
