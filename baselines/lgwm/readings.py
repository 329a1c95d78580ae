"""Reading many transitions at once, and sharing those readings between the detectors of one process."""

from collections.abc import Callable, Iterable, Iterator
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache

from rswt_bench.data.episode import Transition
from rswt_bench.utils.parallel import prefetch_map

from .devices import one_core_each
from .inference import Model, Reading, Screen

T = TypeVar("T")
R = TypeVar("R")

# Each is 30 KB at full size.
_SHARED: LRUCache[tuple[object, ...], tuple[type, Reading]] = LRUCache(10_000)
_LOCK = Lock()
# A GPU needs threads enough to decode screens and to keep its streams busy.
_THREADS_FOR_A_GPU = 8


def side_by_side(model: Model, work: Callable[[Model, T], R], values: Iterable[T]) -> Iterator[R]:
    remembering = model.remembering()
    with one_core_each() as cores:
        workers = cores if model.device.type == "cpu" else _THREADS_FOR_A_GPU
        yield from prefetch_map(lambda value: work(remembering, value), values, workers)


def read(model: Model, transition: Transition, predict: bool = True) -> Reading:
    before, after = Screen.of(transition.before), Screen.of(transition.after)
    return model.observe(model.expect(before, transition.action, predict), after)


def shared_reading(model: Model, transition: Transition, predict: bool, reader: type) -> Reading:
    """Takes what another kind of detector has read. Never its own kind's, or a recheck could not fail.

    Without `predict`, the reading may yet hold a prediction.
    """
    before, after = Screen.of(transition.before), Screen.of(transition.after)
    key = model.identity, before.name, transition.action, after.name
    with _LOCK:
        known = _SHARED.get((*key, True)) or _SHARED.get((*key, predict))
    if known and known[0] is not reader:
        return known[1]
    reading = model.observe(model.expect(before, transition.action, predict), after)
    with _LOCK:
        _SHARED[*key, predict] = reader, reading
    return reading
