"""The recordings that ship with the toolkit. This folder installs as `rswt_bench.recordings`."""

from pathlib import Path

# The episodes of the web benchmark. Each app's folder has a NOTICE with its licence.
WEB = Path(__file__).parent / "web"
# The benchmark that a plain build makes of them, and what its header says of it for boards and the site.
WEB_ID = "bbf92d54c1e278bb"
WEB_ABOUT = {
    "title": "Web benchmark, version 2",
    "notes": ["These are web apps at a phone's and a desktop's size, not Android apps."],
    "name": "Web apps",
    "slug": "web",
    "setting": "in web apps",
}
