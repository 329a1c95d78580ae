"""What a cascade that runs and one that is worked out from two results have in common."""

import math


def in_one_order(score: float, is_escalated: bool) -> float:
    """What the gate passed lies in 0..1 in the gate's order, and what it escalated in 1..2 in the judge's."""
    return is_escalated + 0.5 + math.atan(score) / math.pi
