"""Detectors whose calls cost money: what they tell a run beforehand, and the budget that it holds them to."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

from .detector import Detector
from .episode import Transition
from .errors import RswtError


@dataclass(frozen=True)
class Quote:
    """One request before it is sent. Input tokens are an estimate, and costs are None where no price is known."""

    host: str
    text: str
    input_tokens: int
    max_output_tokens: int
    input_cost: float | None
    max_cost: float | None
    requests: int = 1

    @classmethod
    def of_all(cls, quotes: Sequence["Quote"]) -> "Quote":
        """Its text is that of the first."""

        def total(costs: list[float | None]) -> float | None:
            return None if None in costs else sum(filter(None, costs), 0.0)

        return cls(
            " and ".join(dict.fromkeys(host for quote in quotes for host in quote.host.split(" and ") if host)),
            next((quote.text for quote in quotes if quote.text), ""),
            sum(quote.input_tokens for quote in quotes),
            sum(quote.max_output_tokens for quote in quotes),
            total([quote.input_cost for quote in quotes]),
            total([quote.max_cost for quote in quotes]),
            sum(quote.requests for quote in quotes),
        )


@dataclass(frozen=True)
class History:
    """What the cache knows. `proven` settings have given a score. Items from `retries_from` on have failed before."""

    proven: bool = False
    retries_from: float = math.inf


@dataclass
class Charge:
    """It stays at the request's ceiling unless a reply shows what was really billed."""

    dollars: float


class Budget:
    """US dollars, shared by all the requests of one command."""

    def __init__(self, limit: float) -> None:
        self._limit, self._spent = limit, 0.0
        self._held: dict[int, float] = {}
        self._settled = threading.Condition()

    @contextmanager
    def holding(self, ceiling: float) -> Iterator[Charge]:
        """Set aside the most that a request can cost. It waits while others may yet give some back."""
        charge = Charge(ceiling)
        with self._settled:
            while self._spent + sum(self._held.values()) + ceiling > self._limit:
                if not self._held:
                    raise RswtError(
                        f"Up to {dollars(self._spent)} of the budget of {dollars(self._limit)} is spent, and the next "
                        f"request could cost {dollars(ceiling)}. Run it again with a new --max-cost to go on."
                    )
                self._settled.wait()
            self._held[id(charge)] = ceiling
        try:
            yield charge
        finally:
            with self._settled:
                del self._held[id(charge)]
                self._spent += charge.dollars
                self._settled.notify_all()


class PaidDetector(Detector, ABC):
    """Its fingerprint covers all that can change an answer, so that every name for one model shares one cache."""

    local = False
    highest_score: float | None = 1  # no threshold at or above it can flag a step
    metered = True  # False where one that wraps others turns out to pay for nothing
    # A run sets these two.
    budget: Budget | None = None
    history = History()

    def keep_work_in(self, folder: Path | None, fresh: bool) -> None:
        """Before a run, where paid work that is not yet a score belongs. After it, None."""

    @abstractmethod
    def quote(self, transition: Transition) -> Quote:
        """Needs no key and sends nothing."""

    @abstractmethod
    def check_price(self) -> None:
        """Raise UsageError if a budget could not be kept."""


def is_paid(detector: Detector) -> TypeGuard[PaidDetector]:
    return isinstance(detector, PaidDetector) and detector.metered


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.{4 if amount >= 0.001 else 6}f}"
