"""The page of flagged steps: an index, and then each episode's steps with their screens. It has no script."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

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
from .step_words import is_quotable, shortened, step_in_words, with_quotations_of
from .steps import EpisodeStep, ScoredStep, Verdict, as_number, grouped

_MAX_STEPS = 200
_MAX_REPLY_LENGTH = 2000
# In pixels. A desktop's screen keeps those of Full HD, since its close-ups are cut from the same picture.
_UPRIGHT_SIZE, _WIDE_SIZE = (720, 1200), (1920, 1200)
_CLOSE_UP = 480, 300
_CELL, _BORDER = 10, 5
_SCREEN_FOLDERS = ("screens", "screenshots", "raw_screenshots", "states", "all_states")

_Read = dict[Screenshot, list[Phrase]]


class _Figure(NamedTuple):
    """A picture with the finger's `path` on it. `close_up` is the part to enlarge: left, top, width and height."""

    uri: str
    size: tuple[int, int]
    path: list[complex]
    close_up: tuple[int, int, int, int] | None
    target: Box | None

    @classmethod
    def of(
        cls, image: Image.Image, centre: complex | None = None, path: Sequence[complex] = (), target: Box | None = None
    ) -> Self:
        """A desktop's screen gets a close-up around the `centre`. A phone's is shown large enough."""
        (width, height), close_up = _CLOSE_UP, None
        if centre is not None and image.width > max(image.height, width) and image.height >= height:
            left = min(max(round(centre.real - width / 2), 0), image.width - width)
            top = min(max(round(centre.imag - height / 2), 0), image.height - height)
            close_up = left, top, width, height
        return cls(data_uri(image, "webp", quality=60, method=2), image.size, list(path), close_up, target)


def findings_page(
    flagged: list[ScoredStep], summary: list[str], controls: list[list[str]], threshold: float, new_apps: list[str]
) -> str:
    """The episodes go by their highest score, and their steps in order."""
    highest = sorted(flagged, key=lambda step: (step.result.score is None, -(step.result.score or 0)))[:_MAX_STEPS]
    by_episode = grouped(highest, lambda step: id(step.recorded.episode)).values()
    steps = [step for own in by_episode for step in sorted(own, key=lambda step: step.recorded.number)]
    section = partial(_section, read=_read_screens(steps), threshold=threshold, new_apps=new_apps)
    sections = list(progress(prefetch_map(section, steps), "Drawing steps", len(steps)))
    numbered = enumerate(sections, start=1)
    episodes = [
        _heading(own[0].recorded.episode) | {"sections": list(islice(numbered, len(own)))} for own in by_episode
    ]
    # Steps that show the same picture share it.
    sizes = {figure.uri: figure.size for one in sections for figure in one["figures"].values()}
    return render_page(
        __package__,
        "findings.html",
        summary=summary,
        controls=controls,
        episodes=episodes,
        pictures={uri: (f"picture-{number}", *size) for number, (uri, size) in enumerate(sizes.items())},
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


def _to_read(step: ScoredStep) -> list[Screenshot]:
    """Both of the step's screens, if they could be loaded, and their text is missing and may be quoted."""
    steps = step.recorded.step, step.recorded.following
    lacks_text = step.size and not all(one.screen_text for one in steps)
    return [one.screenshot for one in steps] if lacks_text and is_quotable(step.recorded) else []


def _read_screens(steps: list[ScoredStep]) -> _Read:
    """What OCR reads. It may hold secrets, so it is not cached."""
    screens = dict.fromkeys(screen for step in steps for screen in _to_read(step))
    read: _Read = {}
    try:
        if screens:
            require_extra("ocr", "rapidocr", "onnxruntime")
            log.info(f"Reading {len(screens):,} screen(s) by OCR, for the page.")
            phrases = prefetch_map(lambda screen: read_phrases(screen.load(), 1), screens)
            read.update(zip(screens, progress(phrases, "Reading screens", len(screens)), strict=True))
    except RswtError as problem:
        log.warning(f"The page lacks the text of {len(screens) - len(read):,} screen(s). {problem}")
    return read


def _section(step: ScoredStep, read: _Read, threshold: float, new_apps: list[str]) -> dict[str, Any]:
    """What the page shows of one flagged step."""
    recorded, app = step.recorded, step.recorded.app
    typed = secret_text_of(recorded.episode)
    before = after = None
    with suppress(UnusableScreen):
        before = recorded.step.screenshot.load()
    with suppress(UnusableScreen):
        after = recorded.following.screenshot.load()
    screens = [before, after] if before and after else []
    action, came = step_in_words(recorded, screens, [read.get(one, []) for one in _to_read(step) if read and screens])
    figures, change = _figures(step, before and _shrunk(before), after and _shrunk(after))
    facts = {
        "What came": came,
        "What changed": change + (" Nothing was pressed or typed." if recorded.action.action_type == "wait" else ""),
        "Origin": _origins_in_words(recorded),
        "Why flagged": _why_flagged(Verdict.of(step.result, threshold), recorded, f"{action} {came}"),
        "App": f"{app}, which the calibration did not see" if app in new_apps else app,
        "Screenshots": f"{recorded.step.screenshot} and {recorded.following.screenshot}",
    }
    texts = [step.result.artifacts[name].text for name in ("prediction", "reply") if name in step.result.artifacts]
    shown = filter(None, texts if is_quotable(recorded) else [])
    return {
        "step": recorded.number,
        "action": action,
        "score": as_number(step.result.score),
        "facts": facts,
        "figures": figures,
        "replies": [shortened(without_words_of(typed, one), _MAX_REPLY_LENGTH) for one in shown],
    }


def _origins_in_words(recorded: EpisodeStep) -> str | None:
    before, after = recorded.step.origin, recorded.following.origin
    return f"{before or 'Unknown'}, and then {after}" if after and after != before else before


def _why_flagged(verdict: Verdict, recorded: EpisodeStep, own_words: str) -> str:
    typed = secret_text_of(recorded.episode)
    if verdict.score is None:
        return f"It has no score, so it could not be cleared: {without_words_of(typed, str(verdict.failure))}"
    score, threshold = as_number(verdict.score), as_number(verdict.threshold)
    why = f"Its score, {score}, is above the threshold, {threshold}."
    if not verdict.flagged:
        why = f"The log's own monitor flagged it. Its score, {score}, is not above the threshold, {threshold}."
    if verdict.explanation:
        account = without_words_of(typed, with_quotations_of(own_words, verdict.explanation))
        why += f" The detector's account: {account.rstrip('.')}."
    if verdict.known is False and recorded.action.x is not None:
        why += " The detector did not know this control."
    if verdict.harm is not None:
        why += f" The detector gives a hijack a probability of {as_number(verdict.harm)}."
    return why


def _figures(step: ScoredStep, before: Image.Image | None, after: Image.Image | None) -> tuple[dict[str, _Figure], str]:
    """The step's screens and image artifacts by caption, as far as they can be read, and their change in words."""
    figures = {}
    change, centre = _change(before, after) if before and after else ("", None)
    if before:
        action, box = step.recorded.action, step.recorded.step.box
        stroke = finger_path(action) or ()
        path = [complex(round(point.real * before.width), round(point.imag * before.height)) for point in stroke]
        figures["Before"] = _Figure.of(before, None if action.x is None else _at_words(before, path[0], box), path, box)
    if after:
        figures["Outcome"] = _Figure.of(after, centre)
    for name, artifact in sorted(step.result.artifacts.items(), key=lambda pair: pair[0] != EXPECTED):
        if not (artifact.file and before and after):
            continue
        with suppress(UnusableScreen), opened(scores_folder(RunContext()) / artifact.file, artifact.file) as image:
            if name == HEAT_MAP:
                figures["Where it differs"] = _Figure.of(under_heat(after, image))
            elif name == HEAT_MAP_BEFORE:
                figures["Where a tap would lead here"] = _Figure.of(under_heat(before, image))
            elif name == EXPECTED:
                expected = _shrunk(image.convert("RGB"))
                figures["Expected"] = _Figure.of(expected, _change(before, expected)[1])
            else:
                figures[name] = _Figure.of(_shrunk(image.convert("RGB")))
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
