# TEMPORARY: now rswt_bench.builders.export.writer.check_output and rswt_bench.builders.pipeline.write_audited_benchmark
from .export.writer import check_output
from .pipeline import write_audited_benchmark as write_benchmark

__all__ = ["check_output", "write_benchmark"]
