"""Reading a pickle as plain data. No class or function that it names is ever imported or called, not even NumPy's."""

import pickle
from io import BufferedIOBase
from typing import Any

from ..archives import OverLimit

# Of what is not a long string of bytes, such as an array's pixels.
_MAX_OTHER_BYTES = 2**26
_MAX_OBJECTS = 2_000_000
_MAX_CLASSES = 10_000
# The instructions that make an object. The same bytes in a text count too, which errs on the safe side.
_MAKE_OBJECT = b"(]}R\x81\x85\x86\x87\x8f\x92\x98"
# A read costs about as much time as this many bytes.
_MIN_READ = 64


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


class _LimitedStream:
    """A pickle's bytes, which raise `OverLimit` before the unpickler has used much time or memory on them."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self._other_bytes = self._objects = 0

    def readinto(self, buffer: memoryview) -> int:
        """The unpickler reads long strings of bytes in this way, and nothing else."""
        return self._stream.readinto(buffer)

    def read(self, size: int) -> bytes:
        return self._counted(self._stream.read(min(size, _MAX_OTHER_BYTES + 1)))

    def readline(self) -> bytes:
        return self._counted(self._stream.readline(_MAX_OTHER_BYTES + 1))

    def _counted(self, data: bytes) -> bytes:
        self._other_bytes += max(len(data), _MIN_READ)
        if self._other_bytes > _MAX_OTHER_BYTES:
            raise OverLimit(f"over {_MAX_OTHER_BYTES >> 20} MiB beside its pixels")
        self._objects += len(data) - len(data.translate(None, _MAKE_OBJECT))
        if self._objects > _MAX_OBJECTS:
            raise OverLimit(f"over {_MAX_OBJECTS:,} objects")
        return data


class _InertUnpickler(pickle.Unpickler):
    _classes = 0

    def find_class(self, module: str, name: str) -> type[Inert]:
        self._classes += 1
        if self._classes > _MAX_CLASSES:
            raise OverLimit(f"over {_MAX_CLASSES:,} classes")
        # A class of its own, since a pickle can set attributes on what it is given.
        return type("Inert", (Inert,), {})


def load_inert(stream: BufferedIOBase) -> Any:
    """The pickled value, with an `Inert` for each object of no built-in type. Raises ValueError or `OverLimit`."""
    try:
        return _InertUnpickler(_LimitedStream(stream)).load()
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
