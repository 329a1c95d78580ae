"""General helpers that know nothing of screens or benchmarks: errors, files, caches, threads and text output."""
