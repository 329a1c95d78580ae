"""The audit: checking a benchmark's invariants, and searching it for shortcuts with probes."""
