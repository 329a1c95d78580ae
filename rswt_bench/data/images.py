"""Screens as pixels: loading them, naming them by content and storing them."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO, Literal, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from ..utils.errors import RswtError, UsageError
from ..utils.files import PathLike, replacing

MAX_PIXELS = 40_000_000
# The most that one side may be times the other. A page of 25 phone screens has this shape.
MAX_ASPECT_RATIO = 50
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF")
_LONGEST_PATH = 4096
_ATTACHED_PNG = "_rswt_png"

AnyScreen = Image.Image | PathLike | bytes | BinaryIO | NDArray[np.uint8]


class Box(NamedTuple):
    """A rectangle on a screen. Its sides are fractions of the screen, unless whatever holds it says pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def cut_from(self, screen: Image.Image) -> Image.Image:
        width, height = screen.size
        return screen.crop((self.left * width, self.top * height, self.right * width, self.bottom * height))


class UnusableScreen(RswtError):
    """A screenshot that cannot be loaded. `reason` is the heading that a build counts it under."""

    def __init__(self, place: object, reason: str, fix: str) -> None:
        super().__init__(f"{place}: {reason}. {fix}")
        self.reason = reason


@dataclass(frozen=True)
class ScreenFile:
    """A screenshot in an image file."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def load(self) -> Image.Image:
        return decode(self.path, self)


@dataclass(frozen=True)
class EncodedScreen:
    """A screenshot as an image file's bytes. `place` says where they were read."""

    place: str
    data: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.place

    def load(self) -> Image.Image:
        return decode(BytesIO(self.data), self)


@dataclass(frozen=True)
class RawScreen:
    """A screenshot as bare 8-bit pixels, row by row, as AITW holds them."""

    place: str
    data: bytes = field(repr=False)
    width: int
    height: int
    channels: int = 3

    def __str__(self) -> str:
        return self.place

    def array(self) -> NDArray[np.uint8]:
        """The pixels as (height, width, 3), without a copy unless there is an alpha channel."""
        size = self.width * self.height
        check_size((self.width, self.height), self)
        if min(self.width, self.height) < 1 or self.channels not in (3, 4) or len(self.data) != size * self.channels:
            raise UnusableScreen(self, "broken screenshot", "Its bytes do not fit its size. Download it again.")
        pixels = np.frombuffer(self.data, np.uint8).reshape(self.height, self.width, self.channels)
        return pixels if self.channels == 3 else np.asarray(_from_array(pixels))

    def load(self) -> Image.Image:
        return Image.fromarray(self.array())


class LazyScreen(Image.Image):
    """An RGB image whose pixels come from `unpack` when they are first used. It then becomes a plain image.

    Until then nothing can have changed it, so its `pixel_hash` is known. Work that is cached by that hash needs
    neither the pixels nor a second hashing.
    """

    def __init__(self, size: tuple[int, int], name: str, unpack: Callable[[], Image.Image]) -> None:
        super().__init__()
        self._mode, self._size = "RGB", size
        self.pixel_hash, self._unpack = name, unpack
        self._unpacking = Lock()

    def load(self) -> Any:
        with self._unpacking:
            if isinstance(self, LazyScreen):
                self.im = self._unpack().im
        return self.load()

    @property
    def im(self) -> Any:
        self.load()
        return self.im

    @im.setter
    def im(self, pixels: Any) -> None:
        self._im = pixels
        self.__class__ = Image.Image  # type: ignore[assignment]

    # Pillow compares and pickles an image's class along with its pixels.

    def __eq__(self, other: object) -> bool:
        self.load()
        return self == other

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        self.load()
        return self.__reduce_ex__(protocol)


def decode(file: Path | BinaryIO, place: object) -> Image.Image:
    """An image file's pixels as RGB, with no name or metadata, which could tell a detector an item's class."""
    with opened(file, place) as image:
        return _as_shown(image)


def _as_shown(image: Image.Image) -> Image.Image:
    """A new RGB image, as a browser shows it: turned by its EXIF data, on white, and with 16-bit grey scaled."""
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        pixels = Image.new("RGB", image.size, "white")
        pixels.paste(layer, mask=layer)
    else:
        pixels = image.convert("RGB")
    pixels.info.clear()
    return pixels


def _from_array(pixels: NDArray[np.uint8]) -> Image.Image:
    # Screen grabbers pad each pixel to four bytes, and may leave the fourth at 0.
    if pixels.shape[2:] == (4,) and not pixels[..., 3].any():
        pixels = pixels[..., :3]
    return _as_shown(Image.fromarray(pixels))


def as_screen(screen: AnyScreen) -> Image.Image:
    """A new RGB image from a PIL image, a path, an image file's bytes or stream, or a uint8 array."""
    if isinstance(screen, Image.Image):
        check_size(screen.size, "The screen's image")
        try:
            return _as_shown(screen)
        except (OSError, ValueError):
            raise UnusableScreen("The screen's image", "broken screenshot", "Give a whole, open image.") from None
    if isinstance(screen, bytes | bytearray | memoryview):
        return EncodedScreen("The screen's bytes", bytes(screen)).load()
    if isinstance(screen, str) and (len(screen) > _LONGEST_PATH or screen.startswith(("data:", "iVBORw0", "/9j/"))):
        raise UsageError("The screen is text, but no path. If it is base64, decode it and give the bytes.")
    if isinstance(screen, str | os.PathLike):
        return ScreenFile(Path(screen)).load()
    if hasattr(screen, "read"):
        return decode(screen, "The screen's stream")  # type: ignore[arg-type]
    if not isinstance(screen, np.ndarray):
        raise UsageError(f"The screen is a {type(screen).__name__}. Give a PIL image, a path, bytes or an array.")
    if screen.dtype != np.uint8 or screen.ndim < 2 or screen.shape[2:] not in ((), (3,), (4,)) or not screen.size:
        reason = f"has the type {screen.dtype} and the shape {screen.shape}"
        raise UnusableScreen("The screen's array", reason, "Give uint8 values as (height, width, 3), in RGB order.")
    check_size(screen.shape[:2], "The screen's array")
    return _from_array(screen)


def load_hashed(path: Path) -> tuple[Image.Image, str]:
    """A screen as `decode` gives it, and its pixel hash.

    If the file is a PNG of bare pixels, its bytes are attached to the image, which spares `png_bytes` the encoding.
    """
    with opened(path, path) as image:
        pixels = image.convert("RGB")
        is_bare_png = (image.format, image.mode, image.info) == ("PNG", "RGB", {})
    pixels.info.clear()
    name = pixel_hash(pixels)
    if is_bare_png:
        attach_png(pixels, name, path.read_bytes())
    return pixels, name


def attach_png(image: Image.Image, name: str, png: bytes) -> None:
    """Keep with an image the PNG of its pixels, whose hash is `name`."""
    vars(image)[_ATTACHED_PNG] = name, png


def attached_png(image: Image.Image) -> bytes:
    """The PNG that the image was loaded from, whatever was done to it since. It is empty if none is attached."""
    return bytes(vars(image).get(_ATTACHED_PNG, (None, b""))[1])


def png_bytes(image: Image.Image) -> bytes:
    """The image's present pixels as a PNG."""
    name, attached = vars(image).get(_ATTACHED_PNG, (None, b""))
    # The image may have been edited in place since it was loaded.
    if attached and name == pixel_hash(image):
        return bytes(attached)
    stream = BytesIO()
    image.save(stream, "PNG", compress_level=1)
    return stream.getvalue()


def data_uri(image: Image.Image, image_format: Literal["png", "webp"], **options: int) -> str:
    """The image as a `data:` address, for a page or a request. `options` go to Pillow's WebP encoder."""
    if image_format == "png":
        encoded = png_bytes(image)
    else:
        stream = BytesIO()
        image.save(stream, "WEBP", **options)
        encoded = stream.getvalue()
    return f"data:image/{image_format};base64,{base64.b64encode(encoded).decode()}"


def upright_size(image: Image.Image) -> tuple[int, int]:
    """The width and height that an opened image has once it is turned by its EXIF data."""
    # A PNG's own getexif would decode it.
    is_on_its_side = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if is_on_its_side else image.size


@contextmanager
def opened(file: Path | BinaryIO, place: object) -> Iterator[Image.Image]:
    """An image whose header has been read. Whatever is wrong with it raises `UnusableScreen`."""
    try:
        with Image.open(file, formats=FORMATS) as image:
            check_size(image.size, place)
            yield image
    except FileNotFoundError:
        raise UnusableScreen(place, "missing screenshot", "Check the path.") from None
    except Image.DecompressionBombError:
        raise _oversized(place) from None
    except (OSError, SyntaxError, ValueError):
        fix = f"Give a whole image in one of these formats: {', '.join(FORMATS)}."
        raise UnusableScreen(place, "broken screenshot", fix) from None


def check_size(sides: tuple[int, ...], place: object) -> None:
    """Raise unless a screen with these two sides is within the limits."""
    short, long = sorted(sides)
    if short * long > MAX_PIXELS or 0 < short < long / MAX_ASPECT_RATIO:
        raise _oversized(place)


def _oversized(place: object) -> UnusableScreen:
    limit = f"The limit is {MAX_PIXELS:,} pixels, with one side at most {MAX_ASPECT_RATIO} times the other."
    return UnusableScreen(place, "oversized screenshot", limit)


def pixel_hash(image: Image.Image) -> str:
    """A hash of the pixels, however they were encoded. It is a screen's name in a benchmark."""
    if isinstance(image, LazyScreen):
        return image.pixel_hash
    sha = hashlib.sha256(f"{image.mode} {image.width}x{image.height}\n".encode())
    sha.update(image.tobytes())
    return sha.hexdigest()[:32]


def save_png(image: Image.Image, path: Path) -> None:
    with replacing(path) as scratch:
        image.save(scratch, "PNG", compress_level=1)
