"""`rswt fetch`: downloading just enough of a public data set. Each data set has a module that plans what to get."""

DATA_SETS = ("aitw", "guiodyssey", "lgwm-validation")
DEFAULT_MAX_GB = 4.0
