# TEMPORARY: now rswt_bench.builders.config.ScreenNormalization
from .config import ScreenNormalization as Standard

__all__ = ["Standard"]
