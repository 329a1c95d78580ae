"""The one trainer, behind both `rswt-train` and `lgwm-mini`."""
