"""Running a detector: the scoring loop, its cache, and `evaluate`, `dry_run` and `check`."""
