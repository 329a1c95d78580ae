"""A detector's scores on a few fixed transitions. They show a change that its identity misses, such as new weights."""

import math
from collections.abc import Sequence

from PIL import ImageOps

from ..data.action import Action
from ..data.episode import Transition
from ..data.plain_transitions import plain_transitions

# As a share of the range of the scores. It allows for rounding on another processor.
_TOLERANCE = 0.01

ProbeScores = Sequence[float | None]


def probe_transitions() -> list[Transition]:
    right, wrong = plain_transitions()
    scroll = Transition(right.after.copy(), Action("scroll", direction="up"), ImageOps.invert(right.before))
    return [right, wrong, scroll]


def are_alike(earlier: ProbeScores, now: ProbeScores) -> bool:
    """Whether two runs gave the same scores, and failed on the same transitions."""
    if [score is None for score in earlier] != [score is None for score in now]:
        return False
    pairs = [(one, other) for one, other in zip(earlier, now, strict=True) if one is not None and other is not None]
    scores = [one for one, _ in pairs]
    tolerance = _TOLERANCE * (max(scores, default=0) - min(scores, default=0))
    return all(math.isclose(one, other, rel_tol=1e-6, abs_tol=tolerance) for one, other in pairs)
