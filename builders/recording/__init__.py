"""Recording episodes: exploring a web app in Chromium, and writing what happened as `episodes.jsonl`."""
