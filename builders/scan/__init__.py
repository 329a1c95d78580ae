# TEMPORARY: now rswt_bench.builders.corpus
