# TEMPORARY: now rswt_bench.baselines.vlm.providers
from .providers import PRESETS as PRESETS
from .providers import PROVIDERS as PROVIDERS
