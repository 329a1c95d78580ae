# TEMPORARY: now rswt_bench.builders.labeling.overrides
from .labeling.overrides import add_exclusions as add_exclusions
from .labeling.overrides import read_exclusions as read_exclusions
