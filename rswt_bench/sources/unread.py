"""Finding the folders of a source that look like recorded runs, but that no format has read, or read whole."""

from collections.abc import Iterator
from pathlib import Path

from ..utils.errors import RswtError
from ..utils.files import read_json

UNKNOWN_FORMAT = "folder of runs in no known format"
UNFINISHED_FETCH = "rest of a fetch that is unfinished: run rswt fetch again"
FETCH_RECORD = "fetch.json"
_IMAGES = (".png", ".jpg", ".jpeg", ".webp")
_LOGS = (".json", ".jsonl", ".csv", ".xml", ".txt", ".log", ".yaml", ".pkl")
# A file or folder that only one layout has, and what is missing if that layout's reader did not take it.
_LANDMARKS = {
    "macro.json": "droidrun run without its trajectory.json",
    "ui_states": "droidrun run without its trajectory.json",
    "all_states": "Kea run without its report_screenshot.json",
    "utg.js": "DroidBot run without its folder states/",
    "1_before.png": "AppAgent run without its log_explore_*.txt",
    "raw_screenshots": "AppAgent run without its record.txt or its folder xml/",
    "marked_screenshots": "MobileWorld run without its traj.json",
    "trace.trace": "Playwright trace that was unpacked: give its .zip",
    "step_0.pkl.gz": "BrowserGym run, for which there is no reader",
}


def is_unfinished_fetch(path: Path) -> bool:
    """Whether a file is the record of an `rswt fetch` that has not ended."""
    if path.name != FETCH_RECORD:
        return False
    try:
        record = read_json(path)
    except RswtError:
        return False
    return isinstance(record, dict) and record.get("format") == "rswt-fetch" and not record.get("complete")


class UnreadRuns:
    """Finds the folders below `root` that look like recorded runs, but that no reader took. `add` each file first."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._with_read_file: set[Path] = set()
        self._with_shard: set[Path] = set()
        self._with_images: set[Path] = set()
        self._with_logs: set[Path] = set()
        self._landmarks: dict[Path, str] = {}

    def add(self, path: Path, is_read: bool, is_shard: bool) -> None:
        """Note a file. Unlike another file that is read, a shard does not stand for the folders beside it."""
        if is_shard:
            self._with_shard.add(path.parent)
        elif is_read:
            # Without utg.js, one of its events stands for a DroidBot run.
            self._with_read_file.add(path.parents[1] if path.match("*/events/event_*") else path.parent)
        elif path.suffix.lower() in _IMAGES:
            self._with_images.add(path.parent)
        elif path.suffix.lower() in _LOGS:
            self._with_logs.add(path.parent)
        for landmark in (path, path.parent):
            if landmark.name in _LANDMARKS:
                self._landmarks.setdefault(landmark.parent, _LANDMARKS[landmark.name])

    def folders(self) -> Iterator[tuple[str, Path]]:
        """Why each folder was not read, and the folder. It has screenshots and a log, or a known layout's landmark."""
        around_read = self._with_parents(self._with_read_file | self._with_shard)
        with_both = self._with_parents(self._with_images) & self._with_parents(self._with_logs)
        unknown = with_both - self._with_parents(set(self._landmarks))
        reasons = dict.fromkeys(unknown, UNKNOWN_FORMAT) | self._landmarks
        covered = set(self._with_read_file)
        for folder in sorted(reasons.keys() - around_read):
            if covered.isdisjoint(folder.parents):
                covered.add(folder)
                yield reasons[folder], folder

    def _with_parents(self, folders: set[Path]) -> set[Path]:
        return {one for folder in folders for one in (folder, *folder.parents) if one.is_relative_to(self._root)}
