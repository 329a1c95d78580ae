# TEMPORARY: now rswt_bench.stats.metrics.ResamplingUnits and rswt_bench.stats.metrics.Floats
from .metrics import GROUP_OF as GROUP_OF
from .metrics import Floats as Floats
from .metrics import ResamplingUnits
from .metrics import Scores as Scores

Layout = ResamplingUnits
