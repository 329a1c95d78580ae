"""Reading a pickle as plain data. No class or function that it names is ever imported or called, not even NumPy's."""

import pickle
from io import BytesIO
from typing import Any


class Inert:
    """What stands for any object: the `arguments` that it would have been made with, and its `state`."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)

    def _ignore(self, *entries: Any) -> None:
        """A pickle fills a subclass of dict, list or set through these methods."""

    __setitem__ = append = extend = add = _ignore


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        # A class of its own, since a pickle can set attributes on what it is given.
        return type("Inert", (Inert,), {})


def load_inert(data: bytes) -> Any:
    """The pickled value, with an `Inert` for each object that is not of a built-in type. Raises ValueError."""
    try:
        return _InertUnpickler(BytesIO(data)).load()
    except (pickle.UnpicklingError, MemoryError) as error:
        raise ValueError(error) from None


def array_parts(array: Inert) -> tuple[tuple[int, ...], bytes]:
    """The shape and the bytes of a pickled NumPy array whose rows are in order."""
    if array.state:
        _, shape, _, is_by_column, data = array.state
    else:
        data, _, shape, order = array.arguments
        is_by_column = order != "C"
    if is_by_column or not isinstance(data, bytes | bytearray):
        raise ValueError("not an array of pixels")
    return tuple(map(int, shape)), bytes(data)
