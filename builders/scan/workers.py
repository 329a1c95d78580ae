# TEMPORARY: now rswt_bench.builders.corpus.workers
from ..corpus.workers import Workers as Workers
