"""The page of flagged steps: an index, and then each episode's steps with their screens. It has no script."""

from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter

from ..data.drawing import HEAT_MAP, HEAT_MAP_BEFORE, finger_path, under_heat
from ..data.episode import Episode, Screenshot
from ..data.image_features import CHANGE_LEVELS, EDGE_LEVELS
from ..data.images import Box, ScreenFile, UnusableScreen, data_uri, opened
from ..data.ocr import Phrase, read_phrases
from ..data.redaction import public_task, secret_text_of, without_words_of
from ..detectors.base import EXPECTED, RunContext
from ..evaluation.score_cache import scores_folder
from ..utils.errors import RswtError, require_extra
from ..utils.markup import render_page
from ..utils.parallel import prefetch_map
from ..utils.reporting import log, progress
from .step_words import StepWords, is_quotable, shortened
from .steps import EpisodeStep, ScoredStep, Verdict, as_number, grouped

_MAX_STEPS = 200
_MAX_REPLY_LENGTH = 2000
# In pixels. A desktop's screen keeps those of Full HD, since its close-ups are cut from the same picture.
_UPRIGHT_SIZE, _WIDE_SIZE = (720, 1200), (1920, 1200)
_CLOSE_UP = 480, 300
_CELL, _BORDER = 10, 5
_SCREEN_FOLDERS = ("screens", "screenshots", "raw_screenshots", "states", "all_states")


class _Picture(NamedTuple):
    """An image as the page holds it. Steps that show the same one share it."""

    uri: str
    width: int
    height: int

    @classmethod
    def of(cls, image: Image.Image) -> "_Picture":
        return cls(data_uri(image, "webp", quality=60, method=2), *image.size)


class _Figure(NamedTuple):
    """A picture with the finger's `path` on it. `close_up` is the part to enlarge: left, top, width and height."""

    picture: _Picture
    path: tuple[complex, complex] | None = None
    close_up: tuple[int, int, int, int] | None = None
    target: Box | None = None


def findings_page(
    flagged: list[ScoredStep], summary: list[str], controls: list[list[str]], threshold: float, new_apps: list[str]
) -> str:
    """The episodes go by their highest score, and their steps in order."""
    steps = sorted(flagged, key=lambda step: (step.result.score is None, -(step.result.score or 0)))[:_MAX_STEPS]
    section = partial(_section, read=_read_screens(steps), threshold=threshold, new_apps=new_apps)
    drawn = progress(prefetch_map(section, steps), "Drawing steps", len(steps))
    sections = grouped(zip(steps, drawn, strict=True), lambda pair: id(pair[0].recorded.episode))
    episodes: list[dict[str, Any]] = []
    pictures: dict[_Picture, None] = {}
    numbers = count(1)
    for own in sections.values():
        shown = sorted((one for _, one in own), key=lambda one: one["step"])
        episodes.append(_heading(own[0][0].recorded.episode) | {"sections": [(next(numbers), one) for one in shown]})
        pictures |= {figure.picture: None for one in shown for figure in one["figures"].values()}
    return render_page(
        __package__,
        "findings.html",
        summary=summary,
        controls=controls,
        episodes=episodes,
        pictures={picture: f"picture-{number}" for number, picture in enumerate(pictures)},
        shown=len(steps),
        left_out=len(flagged) - len(steps),
    )


def _heading(episode: Episode) -> dict[str, Any]:
    """The name starts with the file or folder of the screens, since the id of an agent's log is only a hash."""
    screen = episode.steps[0].screenshot
    path = screen.path.parent if isinstance(screen, ScreenFile) else Path(str(screen).rpartition(", ")[0])
    place = "/".join((path.parent if path.name in _SCREEN_FOLDERS else path).parts[-2:])
    task = without_words_of(secret_text_of(episode), public_task(episode.goal or ""))
    return {"name": f"{place} ({episode.episode_id})", "facts": {"Task": task, "Source": episode.source}}


def _to_read(step: ScoredStep) -> list[tuple[str, Screenshot]]:
    """Both of the step's screens with their hashes, if their text is missing and may be quoted."""
    steps = step.recorded.step, step.recorded.following
    if all(one.screen_text for one in steps) or not is_quotable(step.recorded):
        return []
    return [
        (name, one.screenshot) for name, one in zip((step.before_hash, step.after_hash), steps, strict=True) if name
    ]


def _read_screens(steps: list[ScoredStep]) -> dict[str, list[Phrase]]:
    """What OCR reads, by pixel hash. It may hold secrets, so it is not cached."""
    screens = dict(screen for step in steps for screen in _to_read(step))
    read: dict[str, list[Phrase]] = {}
    try:
        if screens:
            require_extra("ocr", "rapidocr", "onnxruntime")
            log.info(f"Reading {len(screens):,} screen(s) by OCR, for the page.")
            phrases = prefetch_map(lambda screen: read_phrases(screen.load(), 1), screens.values())
            read.update(zip(screens, progress(phrases, "Reading screens", len(screens)), strict=True))
    except RswtError as problem:
        log.warning(f"The page lacks the text of {len(screens) - len(read):,} screen(s). {problem}")
    return read


def _section(step: ScoredStep, read: dict[str, list[Phrase]], threshold: float, new_apps: list[str]) -> dict[str, Any]:
    """What the page shows of one flagged step."""
    recorded, app = step.recorded, step.recorded.app
    typed, may_quote = secret_text_of(recorded.episode), is_quotable(recorded)
    before = after = None
    with suppress(UnusableScreen):
        before = recorded.step.screenshot.load()
    with suppress(UnusableScreen):
        after = recorded.following.screenshot.load()
    screens = [before, after] if before and after else []
    words = StepWords.of(recorded, screens, [read.get(name, []) for name, _ in _to_read(step) if read and screens])
    figures, change = _figures(step, before and _shrunk(before), after and _shrunk(after))
    facts = {
        "What came": " ".join(words.outcome),
        "What changed": change,
        "Origin": _origins_in_words(recorded),
        "Why flagged": _why_flagged(Verdict.of(step.result, threshold), typed, words),
        "App": f"{app}, which the calibration did not see" if app in new_apps else app,
        "Screenshots": f"{recorded.step.screenshot} and {recorded.following.screenshot}",
    }
    texts = [step.result.artifacts[name].text for name in ("prediction", "reply") if name in step.result.artifacts]
    replies = [shortened(without_words_of(typed, text), _MAX_REPLY_LENGTH) for text in texts if text and may_quote]
    return {
        "step": recorded.number,
        "action": words.action,
        "score": as_number(step.result.score),
        "facts": facts,
        "figures": figures,
        "replies": replies,
    }


def _origins_in_words(recorded: EpisodeStep) -> str | None:
    before, after = recorded.step.origin, recorded.following.origin
    return f"{before or 'Unknown'}, and then {after}" if after and after != before else before


def _why_flagged(verdict: Verdict, typed: str, words: StepWords) -> str:
    if verdict.score is None:
        return f"It has no score, so it could not be cleared: {without_words_of(typed, str(verdict.failure))}"
    why = f"Its score, {as_number(verdict.score)}, is above the threshold, {as_number(verdict.threshold)}."
    if verdict.explanation:
        why += f" The detector's account: {without_words_of(typed, words.limit(verdict.explanation)).rstrip('.')}."
    if verdict.known is False:
        why += " The detector did not know this control."
    if verdict.harm is not None:
        why += f" The detector gives a hijack a probability of {as_number(verdict.harm)}."
    return why


def _figures(step: ScoredStep, before: Image.Image | None, after: Image.Image | None) -> tuple[dict[str, _Figure], str]:
    """The step's screens and image artifacts by caption, as far as they can be read, and their change in words."""
    figures, change, centre = {}, "", None
    if before and after:
        change, centre = _change(before, after)
    if before:
        stroke = finger_path(step.recorded.action) or ()
        path = [complex(round(point.real * before.width), round(point.imag * before.height)) for point in stroke]
        box = step.recorded.step.box
        close_up = _close_up(before, _at_words(before, path[0], box)) if step.recorded.action.x is not None else None
        figures["Before"] = _Figure(_Picture.of(before), (path[0], path[1]) if path else None, close_up, box)
    if after:
        figures["Outcome"] = _Figure(_Picture.of(after), close_up=_close_up(after, centre))
    for name, artifact in sorted(step.result.artifacts.items(), key=lambda pair: pair[0] != EXPECTED):
        if not (artifact.file and before and after):
            continue
        with suppress(UnusableScreen), opened(scores_folder(RunContext()) / artifact.file, artifact.file) as image:
            if name == HEAT_MAP:
                caption, picture = "Where it differs", under_heat(after, image)
            elif name == HEAT_MAP_BEFORE:
                caption, picture = "Where a tap would lead here", under_heat(before, image)
            else:
                caption, picture = "Expected" if name == EXPECTED else name, _shrunk(image.convert("RGB"))
            figures[caption] = _Figure(_Picture.of(picture))
    return figures, change


def _shrunk(image: Image.Image) -> Image.Image:
    image.thumbnail(_WIDE_SIZE if image.width > image.height else _UPRIGHT_SIZE)
    return image


def _change(before: Image.Image, after: Image.Image) -> tuple[str, complex | None]:
    """How much changed, in words, and the centre of the close-up that shows the most of what is new."""
    before = before.resize(after.size)
    changed = np.asarray(ImageChops.difference(before, after).convert("L")) > EDGE_LEVELS
    if not changed.any():
        return "Nothing that can be seen.", None
    words = f"{changed.mean():.0%} of the pixels." if changed.mean() >= 0.01 else "Under 1% of the pixels."
    # By edges, since a dialog dims the whole page, and only what it says is worth enlarging.
    new = _edges(after) & ~_edges(before)
    cells = np.asarray(Image.fromarray((new if new.any() else changed).astype(np.float32)).reduce(_CELL))
    columns, rows = (min(side // _CELL, most) for side, most in zip(_CLOSE_UP, cells.shape[::-1], strict=True))
    windows = np.lib.stride_tricks.sliding_window_view(cells, (rows, columns))
    top, left = np.unravel_index(windows.sum(axis=(2, 3)).argmax(), windows.shape[:2])
    down, across = np.nonzero(windows[top, left])
    return words, _CELL * complex(left + (across.min() + across.max() + 1) / 2, top + (down[0] + down[-1] + 1) / 2)


def _edges(screen: Image.Image) -> NDArray[np.bool_]:
    return np.asarray(screen.convert("L").filter(ImageFilter.FIND_EDGES)) > 2 * CHANGE_LEVELS


def _at_words(screen: Image.Image, point: complex, target: Box | None) -> complex:
    """The nearest centre for a close-up that shows where the target's words start. A wide row is mostly blank."""
    if target is None or (target.bottom - target.top) * screen.height > _CLOSE_UP[1]:
        return point
    [ink] = np.nonzero(_edges(target.cut_from(screen))[_BORDER:-_BORDER, _BORDER:-_BORDER].any(axis=0))
    if not ink.size:
        return point
    ink, reach = ink + target.left * screen.width + _BORDER, _CLOSE_UP[0] / 2 - 2 * _CELL
    return complex(min(max(point.real, ink[-1] - reach), ink[0] + reach), point.imag)


def _close_up(screen: Image.Image, centre: complex | None) -> tuple[int, int, int, int] | None:
    """The part of a desktop's screen that lies around a point. A phone's is shown large enough."""
    width, height = _CLOSE_UP
    if centre is None or screen.width <= max(screen.height, width) or screen.height < height:
        return None
    left = min(max(round(centre.real - width / 2), 0), screen.width - width)
    return left, min(max(round(centre.imag - height / 2), 0), screen.height - height), width, height
