"""The parts of the one trainer, which is behind both `rswt train` and `lgwm-mini`. `lgwm.job` puts them together."""
