"""`rswt train --model app-memory`: putting episodes into a memory, and making a guard of it."""

import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from rswt_bench.data.episode import Episode, Step
from rswt_bench.detectors.base import Detector, RunContext
from rswt_bench.detectors.loading import LoadedDetector, load_detector
from rswt_bench.detectors.settings import check_setting_names, validating_settings
from rswt_bench.monitor.monitor import Monitor
from rswt_bench.monitor.steps import Verdict, score_steps, steps_of
from rswt_bench.monitor.suspects import ALLOW_WEAK
from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, make_private_folder, read_json
from rswt_bench.utils.reporting import Skips, log

from ..common.episodes import ExcludedTests, training_episodes
from ..common.weights import CONFIG_FILE
from ..reading.base import require_reading_extra
from .detector import Fallback
from .episodes import episode_key, stored_episodes
from .store import EPISODES_FILE, FORMAT, Memory, line_of, step_fields, write_memory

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
    settings = _settings(given, [_config_in(out), first.config if first else {}])
    skips = Skips()
    new = training_episodes(sources, skips, most_of_shards=MAX_STEPS)
    new = [one for one in new if not excluded.episodes.has_episode(one.source, one.episode_id)]
    old = first.episodes if first else []
    if (count := len(steps_of([*old, *new]))) > MAX_STEPS:
        raise RswtError(f"The episodes hold {count:,} steps, and a memory at most {MAX_STEPS:,}. Give fewer.")
    if not settings.keep_flagged:
        new = [_until_flagged(one, skips) for one in (_as_judged_by(first, new) if first else new)]

    make_private_folder(out)
    with exclusive(out / ".lock", if_busy=f"{out}: another command is writing this memory. Wait for it."):
        held = Memory(out).episodes if (out / EPISODES_FILE).exists() else []
        # A guard may be using the folder, and calibration may yet find an attack among the episodes.
        draft = out / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            if first:
                shutil.copytree(first.folder / "screens", draft / "screens")
            stored = stored_episodes([*old, *new], set(map(line_of, [*old, *held])), excluded, draft, skips)
            for line in skips.lines():
                log.warning(line)
            if not stored:
                raise RswtError("The sources hold no action between two screens that may be learnt. Add episodes.")
            # Another command may have added some since the first memory was read.
            if lost := set(map(episode_key, held)) - {*stored, *map(episode_key, old)}:
                raise RswtError(
                    f"{out}: holds {len(lost):,} episode(s) that the sources lack. To keep them, run this again with "
                    f"--from {out}. To forget them, delete that folder or give another --out."
                )
            write_memory(draft, stored.values(), settings.model_dump(include=_LASTING_SETTINGS))
            Memory(draft).indexes()
            rate = settings.false_alarm_rate
            calibrated = _calibrate(draft, [*old, *new], settings, rate) if rate else None
            _move(draft, out, stored.values())
            if calibrated:
                with Monitor(_detector(out, settings.fallback), calibrated.threshold) as monitor:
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


def _move(draft: Path, out: Path, episodes: Iterable[Episode]) -> None:
    """Move a memory's files, in an order in which a kill leaves the old memory or the new one."""
    (draft / CONFIG_FILE).replace(out / CONFIG_FILE)
    (out / "screens").mkdir(exist_ok=True)
    for path in [*draft.glob("screens/*"), draft / EPISODES_FILE]:
        path.replace(out / path.relative_to(draft))
    # The screens of an episode that was forgotten or excluded may hold secrets.
    shown = {out / step_fields(step)["screenshot"] for episode in episodes for step in episode.steps}
    for path in set(out.glob("screens/*.png")) - shown:
        path.unlink()


def _settings(given: Mapping[str, Any], configs: Sequence[Mapping[str, Any]]) -> _Settings:
    """The given settings, over those that these memories were calibrated with, since no old threshold will hold."""
    check_setting_names("app-memory's training", given, _Settings.model_fields)
    lasting = {name: value for config in configs for name, value in config.items() if value is not None}
    with validating_settings("app-memory's training"):
        settings = _Settings.model_validate({**lasting, **given})
    if not settings.false_alarm_rate and (idle := given.keys() & {"task_steps", "allow_weak"}):
        raise UsageError(f"{min(idle)} is for choosing a threshold. Add --set false_alarm_rate=SHARE.")
    if settings.false_alarm_rate and settings.fallback != "none":
        require_reading_extra()
    return settings


def _config_in(out: Path) -> Mapping[str, Any]:
    """That of the memory in the folder, or nothing if the folder is new. It raises if it holds anything else."""
    config = read_json(out / CONFIG_FILE) if (out / CONFIG_FILE).is_file() else None
    if isinstance(config, dict) and config.get("format") == FORMAT.name:
        return FORMAT.check(config, out / CONFIG_FILE)
    if out.is_file() or any(out.glob("[!.]*")):
        raise RswtError(f"{out}: holds something that is no memory. Give a new folder as --out.")
    return {}


def _as_judged_by(memory: Memory, episodes: list[Episode]) -> list[Episode]:
    """The episodes, with those steps marked that the memory's own monitor flags, if it has one."""
    if not (memory.folder / MONITOR_FILE).exists():
        return episodes
    detector = _detector(memory.folder, _settings({}, [memory.config]).fallback)
    with Monitor.load(memory.folder / MONITOR_FILE, detector) as monitor:
        scored = score_steps([LoadedDetector(detector)] * len(episodes), episodes, RunContext(), save_images=False)
    flagged = {id(one.recorded.step) for one in scored if Verdict.of(one.result, monitor.threshold).flagged}

    def marked(step: Step) -> Step:
        return replace(step, flagged=True) if id(step) in flagged else step

    return [replace(one, steps=tuple(map(marked, one.steps))) for one in episodes]


def _until_flagged(episode: Episode, skips: Skips) -> Episode:
    """The episode up to its first flagged step. What follows one may all be an attacker's screens."""
    clean = len(list(takewhile(lambda step: not step.flagged, episode.steps)))
    for place, step in list(enumerate(episode.steps))[clean:]:
        if step.action:
            where = f"{episode.episode_id}, step {episode.step_number(place)}"
            skips.add("step that was flagged, or follows one", where)
    return replace(episode, steps=episode.steps[: clean + 1])


def _detector(folder: Path, fallback: str) -> Detector:
    return load_detector("app-memory", weights=str(folder), fallback=fallback)


def _calibrate(folder: Path, episodes: Sequence[Episode], settings: _Settings, rate: float) -> Monitor:
    """A monitor for the memory in the folder. Its detector is closed, so it serves only to be copied."""
    options = settings.model_dump(include={"task_steps", "keep_flagged", "allow_weak"})
    with closing(_detector(folder, settings.fallback)) as detector:
        try:
            monitor = Monitor.calibrate(detector, episodes, rate, **options)
        except RswtError as error:
            raise RswtError(f"Nothing was saved. {str(error).replace(ALLOW_WEAK, _ALLOW_WEAK)}") from None
    if monitor.calibration and monitor.calibration.weakness and not settings.allow_weak:
        raise RswtError(f"Nothing was saved. {monitor.calibration.weakness} To save it anyway, give {_ALLOW_WEAK}.")
    return monitor
