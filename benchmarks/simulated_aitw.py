"""A corpus of any size in the layout of AITW's TFRecords, made of marked copies of a few episodes."""

import sys
from itertools import count, islice
from pathlib import Path

import numpy as np
from isal import igzip
from joblib import Parallel, delayed
from PIL import Image

from rswt_bench import Action, read_episodes

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from aitw_writers import Recording, aitw_features, example, framed

_EPISODES_A_SHARD = 58
_CENTRE = Action("tap", 0.5, 0.5)


def write_corpus(folder: Path, transitions: int, width: int, source: Path) -> list[Path]:
    """The shards. Copies of a screen differ in a few pixels, much as AITW's many launchers do."""
    episodes = list(read_episodes(source))
    groups = [episodes[start : start + _EPISODES_A_SHARD] for start in range(0, len(episodes), _EPISODES_A_SHARD)]
    copies: list[list[int]] = [[] for _ in groups]
    for shard in count():
        if transitions <= 0:
            break
        copies[shard % len(groups)].append(shard)
        transitions -= sum(len(episode.steps) - 1 for episode in groups[shard % len(groups)])
    folder.mkdir(parents=True)
    paths = [folder / f"general-{number:05}-of-{shard:05}" for number in range(shard)]
    Parallel(-1)(
        delayed(_write_copies)(group, {number: paths[number] for number in numbers}, width)
        for group, numbers in zip(groups, copies, strict=True)
        if numbers
    )
    return paths


def _write_copies(episodes, paths, width):
    size, steps = (width, 2 * width), []
    for episode in episodes:
        images = [step.screenshot.load().resize(size, Image.Resampling.BICUBIC) for step in episode.steps]
        actions = [_as_aitw(step.action) for step in islice(episode.steps, len(images) - 1)]
        texts = [step.screen_text for step in episode.steps]
        steps += aitw_features(Recording(episode.episode_id, images, actions, texts=texts, app=episode.steps[-1].app))
    for copy, path in paths.items():
        mark = np.random.default_rng(copy).bytes(12)
        with igzip.open(path, "wb", compresslevel=2) as stream:
            for step in steps:
                own = {"episode_id": f"{step['episode_id']}-{copy}", "image/encoded": mark + step["image/encoded"][12:]}
                stream.write(framed(example(step | own)))


def _as_aitw(action):
    if action and action.action_type == "key":
        return action if action.text in ("back", "home", "enter") else _CENTRE
    if action and (action.action_type in ("tap", "type_text") or (action.action_type == "swipe" and action.x2)):
        return action
    return _CENTRE
