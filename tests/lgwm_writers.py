"""Writes recordings as the paper's processed data: shards of WebP frames, and an index of transitions.

Nothing here uses the reader's code, so that a mistake cannot cancel out.
"""

from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq

from rswt_bench.sources.gestures import finger_for_scroll

TYPES = ["tap", "long_press", "swipe", "scroll", "type_text", "key", "open_app", "wait", "click", "hover", "drag"]
DIRECTIONS = {None: -1, "up": 0, "down": 1, "left": 2, "right": 3}
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("shard", "transition_id", "episode_id", "seg_key", "text", "app")),
        *((name, pa.int32()) for name in ("step", "n_steps", "size_t", "size_t1", "action_type", "direction")),
        *((name, pa.int64()) for name in ("off_t", "off_t1")),
        *((name, pa.float64()) for name in ("x", "y", "x2", "y2")),
    ]
)
BETWEEN_FRAMES = bytes(512)


def webp(image, at_least=1000):
    """Lossless and at its own size, so that pixels can be compared. Metadata pads it past the size of a blank."""
    stream = BytesIO()
    image.save(stream, "WEBP", lossless=True, method=0, xmp=b" " * at_least)
    return stream.getvalue()


def write_shard(folder, recordings, source, shard):
    """The index's rows. An image may be given as a frame's bytes."""
    rows = []
    (folder / shard).parent.mkdir(parents=True, exist_ok=True)
    with (folder / shard).open("wb") as stream:
        for recording in recordings:
            spans = []
            for image in recording.images:
                stream.write(BETWEEN_FRAMES)
                spans.append((stream.tell(), stream.write(image if isinstance(image, bytes) else webp(image))))
            for step, action in enumerate(recording.actions):
                if action:
                    rows.append(_row(recording, source, shard, step, action, *spans[step], *spans[step + 1]))
    return rows


def _row(recording, source, shard, step, action, off_t, size_t, off_t1, size_t1):
    return {
        "shard": shard,
        "transition_id": f"{source}/{recording.episode_id}/{step}",
        "episode_id": recording.episode_id,
        "seg_key": recording.episode_id,
        "step": step,
        "n_steps": len(recording.actions),
        "off_t": off_t,
        "size_t": size_t,
        "off_t1": off_t1,
        "size_t1": size_t1,
        "action_type": TYPES.index(action.action_type),
        **{name: getattr(action, name) for name in ("x", "y", "x2", "y2")},
        # The release gives a direction to scrolls alone, and it is the content's.
        "direction": DIRECTIONS[finger_for_scroll(action.direction) if action.action_type == "scroll" else None],
        "text": action.text or "",
        "app": recording.app,
    }


def write_index(folder, rows, source="mobileworld_aitw", split="train"):
    path = folder / "index" / source / f"{source}_{split}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), path)
    return path


def write_lgwm(folder, recordings, source="mobileworld_aitw", split="train", episodes_a_shard=100):
    """Takes a list of `aitw_writers.Recording`, and returns the folder."""
    rows = []
    for number, first in enumerate(range(0, len(recordings), episodes_a_shard)):
        shard = f"processed/{source}/{split}-{number:05}.tar"
        rows += write_shard(folder, recordings[first : first + episodes_a_shard], source, shard)
    write_index(folder, rows, source, split)
    return folder
