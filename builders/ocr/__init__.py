# TEMPORARY: now rswt_bench.builders.labeling.ocr
