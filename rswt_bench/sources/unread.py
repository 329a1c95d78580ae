"""Finding the folders of a source that look like recorded runs, but that no format has read."""

from collections.abc import Iterator
from pathlib import Path

UNKNOWN_FORMAT = "folder of runs in no known format"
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
}


def is_whole_run(reason: str) -> bool:
    """Whether what was skipped for this reason is a run or more, and not a step."""
    return reason in (UNKNOWN_FORMAT, "unreadable folder") or " run " in reason or reason in _LANDMARKS.values()


class UnreadRuns:
    """It is told of every file below `root`, and then knows which folders were passed over."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._with_read_file: set[Path] = set()
        self._with_images: set[Path] = set()
        self._with_logs: set[Path] = set()
        self._landmarks: dict[Path, str] = {}

    def add(self, path: Path, is_read: bool) -> None:
        if is_read:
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
        around_read = self._with_parents(self._with_read_file)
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
