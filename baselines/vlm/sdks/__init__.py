# TEMPORARY: now rswt_bench.baselines.vlm.connection
