# TEMPORARY: now rswt_bench.baselines.lgwm.detectors.latent
from .detectors.latent import BeforeProbe, FramesProbe, HarmShuffled, LgwmHarm, LgwmHarmMini  # noqa: F401
