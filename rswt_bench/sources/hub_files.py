from ..utils.hub import SCHEME as SCHEME  # TEMPORARY: now rswt_bench.utils.hub
