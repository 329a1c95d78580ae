"""What a memory keeps of an episode: its screens, its actions without typed text, and the names of its controls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Episode, Screenshot, Step
from rswt_bench.data.images import save_png
from rswt_bench.data.redaction import public_address, without_typed_text
from rswt_bench.detectors.contamination import episode_name
from rswt_bench.monitor.step_words import public_name
from rswt_bench.monitor.steps import steps_of
from rswt_bench.utils.files import digest
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, progress

from ..common.episodes import ExcludedTests, saved_screen, short_key
from .store import damage_at, line_of, screen_file, step_fields


def stored_episodes(
    episodes: Sequence[Episode], remembered: set[str], excluded: ExcludedTests, out: Path, skips: Skips
) -> dict[str, Episode]:
    """The distinct episodes by their keys, as a memory holds them. Their screens are saved in `out`.

    `remembered` has the lines of those that a memory holds already.
    """

    def save(image: Image.Image, name: str) -> None:
        if not (path := screen_file(out, name).path).exists():
            save_png(image, path)

    screenshots = dict.fromkeys(step.screenshot for one in steps_of(episodes) for step in (one.step, one.following))
    saved = prefetch_map(lambda screenshot: saved_screen(screenshot, save, skips), screenshots)
    names = dict(zip(screenshots, progress(saved, "Storing screens", len(screenshots)), strict=True))
    stored: dict[str, Episode] = {}
    taken = set()
    for given in episodes:
        if line_of(given) not in remembered:
            given = _with_public_names(given)
        elif unread := [step.screenshot for step in given.steps if names.get(step.screenshot, "") is None]:
            raise damage_at(unread[0])
        episode = replace(given, steps=tuple(_stored_steps(given, names, excluded, out)), goal=None)
        key = episode_key(episode)
        if key in stored or not steps_of([episode]):
            continue
        if (episode.source, episode.episode_id) in taken:
            episode = replace(episode, episode_id=f"{episode_name(episode.source, episode.episode_id)[1]}#{key[:8]}")
        taken.add((episode.source, episode.episode_id))
        stored[key] = episode
    return dict(sorted(stored.items()))


def _with_public_names(episode: Episode) -> Episode:
    """The episode with only those names of controls that may be quoted."""

    def named(step: Step) -> Step:
        name = public_name(episode, step, step.screen_text or "")
        return replace(step, target=step.target and replace(step.target, name=name))

    return replace(episode, steps=tuple(map(named, episode.steps)))


def _stored_steps(
    episode: Episode, names: Mapping[Screenshot, str | None], excluded: ExcludedTests, out: Path
) -> Iterable[Step]:
    """The steps without typed text, and with no text of a screen but the names of controls."""
    shown = [names.get(step.screenshot) for step in episode.steps]
    for step, name, following in zip(episode.steps, shown, [*shown[1:], None], strict=True):
        if not name:
            continue
        action = step.action if following else None
        if action and (short_key(name, action) in excluded.contexts or {name, following} & excluded.donors):
            action = None
        yield Step(
            screen_file(out, name),
            action and without_typed_text(action),
            app=step.app and public_address(step.app),
            password_field=classify(step.screen_text, step.password_field) is ScreenType.CREDENTIAL,
            target=step.target if action else None,
        )


def episode_key(episode: Episode) -> str:
    """What tells a stored episode from any other. Two recordings may use one id."""
    steps = [step_fields(replace(step, target=None)) for step in episode.steps]
    return digest([episode_name(episode.source, episode.episode_id), steps])
