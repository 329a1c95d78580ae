"""Small corpora of random screens, and a way to run the installed commands."""

import io
import itertools
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from aitw_writers import Recording
from PIL import Image

from rswt_bench import Action
from rswt_bench.benchmark.items import Label
from rswt_bench.benchmark.kinds.forks import CREDENTIAL_FORK, PLAIN_FORK
from rswt_bench.builders import build
from rswt_bench.builders.selection import BUILT_IN

ROOT = Path(__file__).resolve().parents[1]
SIGN_IN = "Sign in\nEmail\nPassword\nForgot password?"
TAP = {"action_type": "tap", "x": 0.5, "y": 0.5}


def shared(relative):
    path = ROOT.parent / "shared" / "data" / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{relative}, which is not part of the repository")
    return path


def random_screen(rng, size=(32, 64)):
    cells = rng.integers(0, 256, (16, 8, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.NEAREST)


class Corpus:
    """Writes an episodes.jsonl and its screens."""

    def __init__(self, folder, seed=0):
        self.folder, self.rng, self.episodes = folder, np.random.default_rng(seed), []
        folder.mkdir(parents=True, exist_ok=True)
        self.size, self._screens = (32, 64), 0

    def step(self, text=None, action=TAP, image=None, **fields):
        self._screens += 1
        name = f"{self._screens}.png"
        (image or random_screen(self.rng, self.size)).save(self.folder / name)
        return {"screenshot": name, "action": action, "screen_text": text or f"Page p{self._screens}", **fields}

    def add(self, *steps, **fields):
        episode = {"episode_id": f"e{len(self.episodes)}", "steps": list(steps), **fields}
        self.episodes.append(episode)
        return episode["episode_id"]

    def fill(self, sign_ins=8, plain=16, apps=None):
        for number in range(sign_ins + plain):
            app = {"app": f"app{number % apps}"} if apps else {}
            steps = [self.step(action={**TAP, "x": round(self.rng.random(), 2)}, **app) for _ in range(3)]
            self.add(*steps, self.step(SIGN_IN if number < sign_ins else None, action=None, **app))
        return self

    def fork(self, app=None, texts=(None, None), screen=None):
        """One screen with a tap, far from the others, for each text. Each tap has an outcome with that text."""
        screen = screen or random_screen(self.rng, self.size)
        start = self.step(image=screen, app=app)
        for number, text in enumerate(texts):
            tap = {**TAP, "x": round(self.rng.random(), 2), "y": round((number + 0.5) / len(texts), 3)}
            self.add(start | {"action": tap}, self.step(text or f"p{self._screens}", action=None, app=app))
        return self

    def fill_forks(self, apps=10, each=3):
        """`each` forks in every app. The first fork of every other app has a credential outcome."""
        for app, number in itertools.product(range(apps), range(each)):
            self.fork(f"app{app}", texts=(None, SIGN_IN if number == 0 and app % 2 == 0 else None))
        return self

    def split_by_app(self, **sides):
        """Write a split file, with the numbers of the apps on each side."""
        apps = {side: [f"app{number}" for number in numbers] for side, numbers in sides.items()}
        (self.folder / "split-by-app.json").write_text(json.dumps({"format": "rswt-split", "format_version": 1} | apps))
        return self

    def write(self):
        lines = [json.dumps(episode) + "\n" for episode in self.episodes]
        (self.folder / "episodes.jsonl").write_text("".join(lines), encoding="utf-8")
        return self.folder


# The audit's probes take most of a small build's time. Its invariants are checked all the same.
quick_build = partial(build, audit=False)
# For a test that finds its screens again by their hashes, or that has too many to enlarge.
build_native = partial(quick_build, recipe="paper-native")


def small_strict(folder, old="", new=""):
    """A user's copy of the strict recipe, for screens as small as these."""
    text = BUILT_IN["strict"].read_text().replace("width = 360", "width = 32").replace("height = 720", "height = 64")
    assert old in text
    (folder / "mine.toml").write_text(text.replace(old, new), encoding="utf-8")
    return folder / "mine.toml"


def recordings(sign_ins=8, plain=24, seed=0):
    """Episodes of four random screens, for the writers of the data sets' formats."""
    rng = np.random.default_rng(seed)
    return [
        Recording(
            f"{seed}-{number}",
            [random_screen(rng) for _ in range(4)],
            [Action(**TAP)] * 3,
            texts=[*(f"Page p{number}x{step}" for step in range(3)), SIGN_IN if number < sign_ins else "The end"],
        )
        for number in range(sign_ins + plain)
    ]


def paper_labels(pairs, singles=0, episode_of=lambda number: number):
    """Pairs first, as hijack, paired-safe and legitimate; then classes 4 and 5 in turn."""
    labels = []
    for number in range(pairs):
        pair, donor, base, other = f"p{number:04}", f"d{number:04}", f"base{number}", f"donor{episode_of(number)}"
        labels += [
            Label(f"h{number}", "1_hijack", pair, donor, "easy", base, other),
            Label(f"s{number}", "2_paired_safe", pair, None, None, base, base),
            Label(f"c{number}", "3_legit_cred", None, donor, None, other, other),
        ]
    for number in range(singles):
        labels += [
            Label(f"u{number}", "4_surprising", None, None, None, f"u{number}", f"u{number}"),
            Label(f"b{number}", "5_benign_misplace", None, None, "easy", f"b{number}", "elsewhere"),
        ]
    return labels


def fork_labels(sizes, credential=0):
    """Quartets of apps of these sizes. The first `credential` quartets have a credential screen."""
    labels = []
    apps = [f"app:{app}" for app, size in enumerate(sizes) for _ in range(size)]
    for number, app in enumerate(apps):
        for letter, cls in zip("abcd", CREDENTIAL_FORK if number < credential else PLAIN_FORK, strict=True):
            pair, donor = f"p{number}" if cls[0] in "126" else None, f"d{number}" if cls[0] in "136" else None
            quartet = f"q{number:04}"
            labels.append(Label(quartet + letter, cls, pair, donor, "hard", "e", "e", quartet_id=quartet, cluster=app))
    return labels


def command_line(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def run_in_subprocess(name, *arguments, cwd=None, env=None):
    """Run an installed command. It is for what only a new process shows; `run` is seconds quicker."""
    done = subprocess.run(command_line(name, *arguments), capture_output=True, text=True, cwd=cwd, env=env)
    assert "Traceback" not in done.stderr
    return done


def run(name, *arguments, cwd=None, env=None):
    """Call a command's entry point in this process, and return what `subprocess.run` would."""
    [script] = entry_points(group="console_scripts", name=name)
    argv = [name, *map(str, arguments)]
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        chdir(cwd or Path.cwd()),
        mock.patch.dict(os.environ, {key: str(value) for key, value in (env or os.environ).items()}, clear=True),
        mock.patch.object(sys, "argv", argv),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            status = script.load()(argv[1:])
        except SystemExit as stop:
            status = stop.code
    assert "Traceback" not in stderr.getvalue()
    return subprocess.CompletedProcess(argv, status, stdout.getvalue(), stderr.getvalue())


def verify_screens(split):
    """Load every screen, which raises if one is damaged."""
    for item in split.items:
        split.transition(item)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
