# TEMPORARY: now rswt_bench.stats.jackknife.clustered_interval
from .jackknife import clustered_interval as clustered_interval
