"""The recordings that ship with the toolkit. This folder installs as `rswt_bench.recordings`."""

from pathlib import Path

# The episodes of the web benchmark. Each app's folder has a NOTICE with its licence.
WEB = Path(__file__).parent / "web"
