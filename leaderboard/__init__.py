"""From result files to ranked tables and a site. The names here are the public part."""

from typing import TYPE_CHECKING

from rswt_bench.lazy import lazy_names

__all__ = ["cascade_curve", "rank", "reproduce"]

if TYPE_CHECKING:
    from .cascades import cascade_curve
    from .ranking import rank
    from .reproduction import reproduce
else:
    __getattr__ = lazy_names(__name__, {"cascade_curve": ".cascades", "rank": ".ranking", "reproduce": ".reproduction"})
