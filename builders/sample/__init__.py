# TEMPORARY: now rswt_bench.builders.synthetic
from ..synthetic import sample_episodes as sample_episodes
