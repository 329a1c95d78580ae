# TEMPORARY: now rswt_bench.builders.labeling.transitions
from .labeling.transitions import shuffled as shuffled
