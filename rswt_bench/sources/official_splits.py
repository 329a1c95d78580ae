from .splits import *  # noqa: F403  # TEMPORARY: now rswt_bench.sources.splits
