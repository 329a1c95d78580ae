"""From result files to ranked tables and a site. The names here are the public part."""

from typing import TYPE_CHECKING

from rswt_bench.lazy import lazy_names

__all__ = ["rank", "reproduce"]

if TYPE_CHECKING:
    from .ranking import rank
    from .reproduction import reproduce
else:
    __getattr__ = lazy_names(__name__, {"rank": ".ranking", "reproduce": ".reproduction"})
