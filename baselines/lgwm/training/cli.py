from ..cli import main  # noqa: F401  # TEMPORARY: now rswt_bench.baselines.lgwm.cli
