"""The detectors that come with the toolkit. Load them by name, with `rswt_bench.load_detector`.

`train` is the public part.
"""

from typing import TYPE_CHECKING

from rswt_bench.lazy import lazy_names

__all__ = ["train"]

if TYPE_CHECKING:
    from .lgwm.training.api import train
else:
    __getattr__ = lazy_names(__name__, {"train": ".lgwm.training.api"})
