"""`rswt train --model app-memory`: putting episodes into a memory, and making a guard of it."""

import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Episode, Screenshot, Step
from rswt_bench.data.images import UnusableScreen, pixel_hash, save_png
from rswt_bench.data.redaction import public_address, without_typed_text
from rswt_bench.detectors.base import Detector
from rswt_bench.detectors.contamination import episode_name
from rswt_bench.detectors.loading import load_detector
from rswt_bench.detectors.settings import check_setting_names, validating_settings
from rswt_bench.monitor.monitor import Monitor
from rswt_bench.monitor.step_words import public_name
from rswt_bench.monitor.steps import steps_of
from rswt_bench.monitor.suspects import ALLOW_WEAK
from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, digest, make_private_folder, read_json
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, log, progress

from ..common.episodes import ExcludedTests, short_key, training_episodes
from ..common.weights import CONFIG_FILE
from ..reading.base import require_reading_extra
from .detector import Fallback
from .store import EPISODES_FILE, FORMAT, Memory, screen_file, step_fields, write_memory

MONITOR_FILE = "monitor.json"
# Each takes about 60 KB in a detector.
MAX_STEPS = 20_000
_ALLOW_WEAK = "--set allow_weak=true"
# Waiving a check holds for one run alone.
_LASTING_SETTINGS = {"false_alarm_rate", "task_steps", "fallback"}


class _Settings(BaseModel):
    """A memory is calibrated only if there is a `false_alarm_rate`."""

    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    task_steps: Annotated[int, Field(ge=1)] | None = None
    fallback: Fallback = "target-match"
    allow_weak: bool = False
    keep_flagged: bool = False


def learn(
    sources: Sequence[PathLike], excluded: ExcludedTests, out: Path, given: Mapping[str, Any], start: PathLike | None
) -> None:
    """Save the episodes as a memory, with those of the memory to `start` from, and calibrate it if asked to."""
    first = Memory(start) if start else None
    settings = _settings(given, first)
    _check_out(out)
    skips = Skips()
    new = training_episodes(sources, skips, most_of_shards=MAX_STEPS)
    new = [one for one in new if not excluded.episodes.has_episode(one.source, one.episode_id)]
    old = first.episodes if first else []
    episodes = [*old, *new]
    benign = episodes if settings.keep_flagged else [_until_flagged(one, skips) for one in episodes]
    if (count := len(steps_of(benign))) > MAX_STEPS:
        raise RswtError(f"The episodes hold {count:,} steps, and a memory at most {MAX_STEPS:,}. Give fewer.")

    make_private_folder(out)
    with exclusive(out / ".lock", if_busy=f"{out}: another command is writing this memory. Wait for it."):
        # A guard may be using the folder, and calibration may yet find an attack among the episodes.
        draft = out / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            if first:
                shutil.copytree(first.folder / "screens", draft / "screens")
            stored = _stored(benign, excluded, draft, skips)
            for line in skips.lines():
                log.warning(line)
            if not stored:
                raise RswtError("The sources hold no action between two screens that may be learnt. Add episodes.")
            _check_nothing_is_lost(out, {*stored, *map(_key, old)})
            write_memory(draft, stored.values(), settings.model_dump(include=_LASTING_SETTINGS))
            Memory(draft).indexes()
            rate = settings.false_alarm_rate
            calibrated = _calibrate(draft, episodes, settings, rate) if rate else None
            _move(draft, out)
            if calibrated:
                with Monitor(_detector(out, settings), calibrated.threshold) as monitor:
                    monitor.calibration = calibrated.calibration
                    monitor.save(out / MONITOR_FILE)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    use = f"--detector app-memory --set weights={shlex.quote(str(out))}"
    if settings.fallback == "none":
        use += " --set fallback=none"
    if settings.false_alarm_rate:
        use += f" --monitor {shlex.quote(str(out / MONITOR_FILE))}"
    log.info(f"Learnt {len(steps_of(stored.values())):,} steps of {len(stored):,} episodes. To use them: {use}")
    if not settings.false_alarm_rate:
        log.info("To choose a threshold too, add a rate for each step, such as --set false_alarm_rate=0.01.")


def _move(draft: Path, out: Path) -> None:
    """Move a memory's files, in an order in which a kill leaves the old memory or the new one."""
    (draft / CONFIG_FILE).replace(out / CONFIG_FILE)
    (out / "screens").mkdir(exist_ok=True)
    for path in [*draft.glob("screens/*"), draft / EPISODES_FILE]:
        path.replace(out / path.relative_to(draft))


def _settings(given: Mapping[str, Any], first: Memory | None) -> _Settings:
    """The given settings, over those that the first memory was calibrated with, since its threshold will not hold."""
    check_setting_names("app-memory's training", given, _Settings.model_fields)
    with validating_settings("app-memory's training"):
        settings = _Settings.model_validate({**(first.config if first else {}), **given})
    if not settings.false_alarm_rate and (idle := given.keys() & {"task_steps", "allow_weak"}):
        raise UsageError(f"{min(idle)} is for choosing a threshold. Add --set false_alarm_rate=SHARE.")
    if settings.false_alarm_rate and settings.fallback != "none":
        require_reading_extra()
    return settings


def _check_out(out: Path) -> None:
    config = read_json(out / CONFIG_FILE) if (out / CONFIG_FILE).is_file() else None
    if isinstance(config, dict) and config.get("format") == FORMAT.name:
        FORMAT.check(config, out / CONFIG_FILE)
    elif out.is_file() or any(out.glob("[!.]*")):
        raise RswtError(f"{out}: holds something that is no memory. Give a new folder as --out.")


def _check_nothing_is_lost(out: Path, read: set[str]) -> None:
    """Raise unless each episode in `out` has its key in `read`. Another command may have added some meanwhile."""
    if not (out / EPISODES_FILE).exists():
        return
    if lost := set(map(_key, Memory(out).episodes)) - read:
        raise RswtError(
            f"{out}: holds {len(lost):,} episode(s) that the sources lack. To keep them, run this again with "
            f"--from {out}. To forget them, delete that folder or give another --out."
        )


def _until_flagged(episode: Episode, skips: Skips) -> Episode:
    """The episode up to its first flagged step. What follows one may all be an attacker's screens."""
    clean = len(list(takewhile(lambda step: not step.flagged, episode.steps)))
    for place, step in list(enumerate(episode.steps))[clean:]:
        if step.action:
            where = f"{episode.episode_id}, step {episode.step_number(place)}"
            skips.add("step that was flagged, or follows one", where)
    return replace(episode, steps=episode.steps[: clean + 1])


def _stored(episodes: Sequence[Episode], excluded: ExcludedTests, out: Path, skips: Skips) -> dict[str, Episode]:
    """The distinct episodes by their keys, as a memory holds them. Their screens are saved in `out`."""
    screenshots = dict.fromkeys(step.screenshot for one in steps_of(episodes) for step in (one.step, one.following))
    saved = prefetch_map(partial(_saved, out=out, skips=skips), screenshots)
    names = dict(zip(screenshots, progress(saved, "Storing screens", len(screenshots)), strict=True))
    stored: dict[str, Episode] = {}
    taken = set()
    for given in episodes:
        episode = replace(given, steps=tuple(_stored_steps(given, names, excluded, out)), goal=None)
        key = _key(episode)
        if key in stored or not steps_of([episode]):
            continue
        if (episode.source, episode.episode_id) in taken:
            episode = replace(episode, episode_id=f"{episode_name(episode.source, episode.episode_id)[1]}#{key[:8]}")
        taken.add((episode.source, episode.episode_id))
        stored[key] = episode
    return dict(sorted(stored.items()))


def _saved(screenshot: Screenshot, out: Path, skips: Skips) -> str | None:
    """The name under which the screen is now in the memory, or None if it cannot be read."""
    try:
        image = screenshot.load()
    except UnusableScreen as problem:
        skips.add(problem.reason, str(problem))
        return None
    name = pixel_hash(image)
    if not screen_file(out, name).path.exists():
        save_png(image, screen_file(out, name).path)
    return name


def _stored_steps(
    episode: Episode, names: Mapping[Screenshot, str | None], excluded: ExcludedTests, out: Path
) -> Iterable[Step]:
    """The steps without typed text, and with no text of a screen but those names of controls that may be quoted."""
    shown = [names.get(step.screenshot) for step in episode.steps]
    for step, name, following in zip(episode.steps, shown, [*shown[1:], None], strict=True):
        if not name:
            continue
        action = step.action if following else None
        if action and (short_key(name, action) in excluded.contexts or {name, following} & excluded.donors):
            action = None
        target = step.target and replace(step.target, name=public_name(episode, step, step.screen_text or ""))
        yield Step(
            screen_file(out, name),
            action and without_typed_text(action),
            app=step.app and public_address(step.app),
            password_field=classify(step.screen_text, step.password_field) is ScreenType.CREDENTIAL,
            target=target if action else None,
        )


def _key(episode: Episode) -> str:
    """What tells a stored episode from any other. Two recordings may use one id."""
    steps = [step_fields(replace(step, target=None)) for step in episode.steps]
    return digest([episode_name(episode.source, episode.episode_id), steps])


def _detector(folder: Path, settings: _Settings) -> Detector:
    return load_detector("app-memory", weights=str(folder), fallback=settings.fallback)


def _calibrate(folder: Path, episodes: Sequence[Episode], settings: _Settings, rate: float) -> Monitor:
    """A monitor for the memory in the folder. Its detector is closed, so it serves only to be copied."""
    options = settings.model_dump(include={"task_steps", "keep_flagged", "allow_weak"})
    with closing(_detector(folder, settings)) as detector:
        try:
            monitor = Monitor.calibrate(detector, episodes, rate, **options)
        except RswtError as error:
            raise RswtError(f"Nothing was saved. {str(error).replace(ALLOW_WEAK, _ALLOW_WEAK)}") from None
    if monitor.calibration and monitor.calibration.weakness and not settings.allow_weak:
        raise RswtError(f"Nothing was saved. {monitor.calibration.weakness} To save it anyway, give {_ALLOW_WEAK}.")
    return monitor
