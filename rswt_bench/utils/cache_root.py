"""Where the user's caches are."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("RSWT_CACHE") or user_cache_path("rswt-bench")).absolute()
