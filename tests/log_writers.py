"""Writes one recording of taps as each agent framework logs it, and reads logs back.

Every `write_*` takes a folder and a list of one `aitw_writers.Recording`, and returns the folder. A last screen with
no action is where the agent ends its task.
"""

import gzip
import json
import pickle
import zipfile
from io import BytesIO
from itertools import pairwise, zip_longest
from types import SimpleNamespace

import numpy as np
from aitw_writers import Recording
from other_writers import write_json
from support import Corpus, random_screen

from rswt_bench import read_episodes
from rswt_bench.sources import ReadEpisodes

WIDTH, HEIGHT = 100, 200


def actions(source):
    return [step.action for episode in read_episodes(source) for step, _ in pairwise(episode.steps) if step.action]


def skipped(source):
    return ReadEpisodes([source]).read_now().skips


def screen(seed, size=(WIDTH, HEIGHT)):
    return random_screen(np.random.default_rng(seed)).resize(size)


def save_screens(folder, *names, size=(WIDTH, HEIGHT)):
    for seed, name in enumerate(names):
        _save(screen(seed, size), folder / name)


def _save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, compress_level=0)


def tapping(count, unreadable=()):
    """A list of one recording. The taps whose numbers are in `unreadable` lie beside the screen."""
    fields = {"action_type": "tap", "y": 0.5, "x2": None, "y2": None, "text": None, "direction": None}
    taps = [SimpleNamespace(x=1.5 if number in unreadable else 0.5, **fields) for number in range(count)]
    return [Recording("7", list(map(screen, range(count + 1))), taps)]


def _steps(recordings):
    """Each step's number, screen and pixel. The pixel is None where the task ends."""
    [recording] = recordings
    for number, (image, tap) in enumerate(zip_longest(recording.images, recording.actions)):
        yield number, image, tap and {"x": round(tap.x * WIDTH), "y": round(tap.y * HEIGHT)}


def write_jsonl(folder, recordings):
    corpus, steps = Corpus(folder), []
    for _, image, pixel in _steps(recordings):
        action = pixel and {"action_type": "tap" if pixel["x"] < WIDTH else "pinch", "x": 0.5, "y": 0.5}
        steps.append(corpus.step(image=image, action=action))
    corpus.add(*steps)
    return corpus.write()


def write_android_world(folder, recordings):
    _, images, pixels = zip(*_steps(recordings), strict=True)
    written = [{"action_type": "click", **pixel} if pixel else {"action_type": "status"} for pixel in pixels]
    columns = {
        "before_screenshot": list(map(np.asarray, images)),
        "after_screenshot": [*map(np.asarray, images[1:]), None],
        "action_output": [f"Action: {json.dumps(one)}" for one in written],
    }
    folder.mkdir(exist_ok=True)
    (folder / "Task_0.pkl.gz").write_bytes(gzip.compress(pickle.dumps([{"goal": "g", "episode_data": columns}])))
    return folder


def write_appagent(folder, recordings):
    lines = []
    for number, image, pixel in _steps(recordings):
        _save(image, folder / f"task_a_{number + 1}.png")
        bounds = "[{x},{y}][{x},{y}]".format(**pixel or {"x": 0, "y": 0})
        (folder / f"task_a_{number + 1}.xml").write_text(f'<a><node clickable="true" bounds="{bounds}"/></a>')
        lines.append(json.dumps({"step": number + 1, "response": f"Action: {'tap(1)' if pixel else 'FINISH'}"}))
    (folder / "log_a_task_a.txt").write_text("\n".join(lines))
    return folder


def write_browser_use(folder, recordings):
    history = []
    for number, image, pixel in _steps(recordings):
        _save(image, folder / f"screenshots/{number}.png")
        call = {"click": {"coordinate_x": pixel["x"], "coordinate_y": pixel["y"]}} if pixel else {"done": {}}
        result = {"metadata": pixel and {"click_x": pixel["x"], "click_y": pixel["y"]}}
        state = {"screenshot_path": f"C:\\Temp\\{number}.png"}
        history.append({"model_output": {"action": [call]}, "result": [result], "state": state})
    write_json(folder / "history.json", {"history": history, "device_scale_factor": 1})
    return folder


def mobilerun_call(name, summary="", success=True, **arguments):
    fields = {"tool_name": name, "tool_args": arguments, "success": success, "summary": summary}
    return {"type": "ToolExecutionEvent", **fields}


def write_mobilerun(folder, recordings):
    events, macro = [], []
    for number, image, pixel in _steps(recordings):
        _save(image, folder / f"screenshots/{number:04}.png")
        call = mobilerun_call("click_at", **pixel) if pixel else mobilerun_call("complete")
        events += [{"type": "FastAgentResponseEvent"}, call]
        macro += [{"action_type": "tap", **pixel}] if pixel else []
    write_json(folder / "trajectory.json", events)
    write_json(folder / "macro.json", {"actions": macro})
    return folder


def write_kea(folder, recordings):
    entries = []
    for number, image, pixel in _steps(recordings):
        _save(image, folder / f"all_states/screen_{number}.png")
        entries.append({"event": pixel and "Click", "event_index": number, "screen_shoot": f"screen_{number}.png"})
        if pixel:
            event = {"event": {"event_type": "touch", **pixel}, "start_state": "a", "stop_state": "b"}
            write_json(folder / f"events/event_{number}.json", event)
    write_json(folder / "report_screenshot.json", entries)
    return folder


def write_mobile_world(folder, recordings):
    steps = []
    for number, image, pixel in _steps(recordings):
        _save(image, folder / f"screenshots/Task-0-{number}.png")
        action = {"action_type": "click", **pixel} if pixel else {"action_type": "finished"}
        steps.append({"task_goal": "g", "step": number, "action": action})
    write_json(folder / "traj.json", {"0": {"traj": steps}})
    return folder


class Trace:
    """Writes the records of a Playwright trace. Each comes `pause` ms after the one before."""

    def __init__(self):
        self.records, self._members, self._time = [], {}, 0

    def _store(self, image):
        name = f"images/{len(self._members)}.png"
        image.save(encoded := BytesIO(), "PNG")
        self._members[name] = encoded.getvalue()
        return name

    def frame(self, image, page="page", pause=0):
        self._time += pause
        fields = {"pageId": page, "width": image.width, "height": image.height, "timestamp": self._time}
        self.records.append({"type": "screencast-frame", "file": self._store(image), **fields})
        return self

    def call(self, method, pause=1000, before=None, tries=(), after=None, **parameters):
        """`before` and `after` are its pictures. `tries` has the point and the picture of each try."""
        self._time += pause
        call = {"callId": f"call@{len(self.records)}", "startTime": self._time}
        self.records.append({"type": "before", **call, "class": "Page", "method": method, "params": parameters})
        self._picture(call, "before", before)
        for (x, y), _ in tries:
            self.records.append({"type": "input", "callId": call["callId"], "point": {"x": x, "y": y}})
            # As Playwright does, it keeps only the first try's file.
            self._picture(call, "action", tries[0][1])
        self.records.append({"type": "after", "callId": call["callId"], "endTime": self._time})
        self._picture(call, "after", after)
        return self

    def _picture(self, call, phase, image):
        if image:
            fields = {"callId": call["callId"], "phase": phase, "pageId": "page", "timestamp": self._time}
            self.records.append({"type": "screenshot", "file": self._store(image), **fields})

    def snapshot(self, html, pause=0):
        self._time += pause
        snapshot = {"pageId": "page", "frameId": "main", "html": html, "timestamp": self._time}
        self.records.append({"type": "frame-snapshot", "snapshot": snapshot})
        return self

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        with zipfile.ZipFile(folder / "trace.zip", "w") as archive:
            archive.writestr("trace.trace", "\n".join(map(json.dumps, self.records)))
            for name, data in self._members.items():
                archive.writestr(name, data)
        return folder


def write_playwright(folder, recordings):
    trace = Trace()
    for _, image, pixel in _steps(recordings):
        trace.frame(image)
        if pixel:
            trace.call("mouseClick", **pixel)
    return trace.write(folder)


LOG_WRITERS = {
    "android_world": write_android_world,
    "appagent": write_appagent,
    "browser_use": write_browser_use,
    "kea": write_kea,
    "mobile_world": write_mobile_world,
    "mobilerun": write_mobilerun,
    "playwright": write_playwright,
}
