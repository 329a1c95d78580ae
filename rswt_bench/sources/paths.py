from .base import screenshot_within as screenshot_within  # TEMPORARY: now rswt_bench.sources.base
