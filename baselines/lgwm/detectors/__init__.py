"""LGWM, its harm head and their controls as detectors."""

from .latent import EncoderDiff, Lgwm, LgwmMini  # noqa: F401  # TEMPORARY: now lgwm.detectors.latent
