"""The cost of a detector's requests: estimates before a run, and the budget that a run is held to."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from ..data.episode import Transition
from ..utils.errors import RswtError


@dataclass(frozen=True)
class CostEstimate:
    """The expected size and price of requests that have not been sent.

    `text` is the request as a person can read it. `input_cost` is for the input tokens alone, and `max_cost` adds
    `max_output_tokens` of output. Both are in US dollars, or None where no price is known. Requests that are
    `in_flight` were sent in a batch earlier. They are still to be billed, so they count in the tokens and costs.
    """

    host: str
    text: str
    input_tokens: int
    max_output_tokens: int
    input_cost: float | None
    max_cost: float | None
    requests: int = 1
    in_flight: int = 0

    @classmethod
    def total(cls, estimates: Sequence["CostEstimate"]) -> "CostEstimate":
        """The sum of several estimates, with every host and the first text."""
        hosts = [host for estimate in estimates for host in estimate.host.split(" and ") if host]
        texts = [estimate.text for estimate in estimates if estimate.text]
        return cls(
            host=" and ".join(dict.fromkeys(hosts)),
            text=texts[0] if texts else "",
            input_tokens=sum(estimate.input_tokens for estimate in estimates),
            max_output_tokens=sum(estimate.max_output_tokens for estimate in estimates),
            input_cost=_sum_if_known([estimate.input_cost for estimate in estimates]),
            max_cost=_sum_if_known([estimate.max_cost for estimate in estimates]),
            requests=sum(estimate.requests for estimate in estimates),
            in_flight=sum(estimate.in_flight for estimate in estimates),
        )


def _sum_if_known(costs: list[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return sum(known, 0.0) if len(known) == len(costs) else None


class CostEstimator(Protocol):
    """What a detector offers as its `cost_estimator`, to support `--dry-run` and `--max-cost`."""

    def estimate_cost(self, transition: Transition) -> CostEstimate:
        """The cost of scoring one transition. It must need no key and send nothing."""

    def check_price(self) -> None:
        """Raise UsageError if a price is unknown, so that a budget could not be kept."""


@runtime_checkable
class BatchSender(Protocol):
    """A detector whose requests can outlive a command, in a provider's batches."""

    def has_fresh_batches(self, cache_dir: Path | None) -> bool:
        """Whether a run that started afresh has batches to collect. Starting afresh again then resumes that run."""


@dataclass
class Charge:
    """What one request costs, in US dollars. Lower `dollars` once the reply shows what was really billed."""

    dollars: float


class Budget:
    """A limit in US dollars, shared by all the requests of one command, on any thread."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._spent = 0.0
        self._reserved: dict[int, float] = {}
        self._settled = threading.Condition()

    @property
    def available(self) -> float:
        """The most that could be reserved now."""
        with self._settled:
            return max(self._limit - self._spent - sum(self._reserved.values()), 0)

    @contextmanager
    def reserve(self, max_cost: float) -> Iterator[Charge]:
        """Reserve the most that a request can cost, and spend the `Charge` when the block ends.

        It waits while other reservations may yet leave room, and raises RswtError if there is none.
        """
        charge = Charge(max_cost)
        with self._settled:
            while max_cost > self.available:
                if not self._reserved:
                    raise RswtError(
                        f"Up to {dollars(self._spent)} of the budget of {dollars(self._limit)} is spent, and the next "
                        f"request could cost {dollars(max_cost)}. Run it again with a new --max-cost to go on."
                    )
                self._settled.wait()
            self._reserved[id(charge)] = max_cost
        try:
            yield charge
        finally:
            with self._settled:
                del self._reserved[id(charge)]
                self._spent += charge.dollars
                self._settled.notify_all()


def dollars(amount: float | None) -> str:
    """An amount as text, with enough decimals to show a fraction of a cent."""
    if amount is None:
        return "unknown"
    if amount >= 1 or amount == 0:
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"
