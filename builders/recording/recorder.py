"""`record`: explore an app until a limit is reached, and say what was recorded and what went wrong."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Literal

from rswt_bench.utils.chromium import find_chromium
from rswt_bench.utils.errors import RswtError, UsageError, require_extra
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import log

from .explorer import UNREACHED, Explorer
from .journal import EPISODES, Recording, open_recording
from .safety import AVOIDED, WRITES
from .settings import Settings, StorageState, checked_origin, path_of
from .settling import KEEPS_LOADING
from .states import MATCHES_AVOID, NO_ANSWER, NOT_LOADED

if TYPE_CHECKING:
    from .browser import Tab

# With this many blocked writes for each transition, or more, the user is told that the recording is thin.
_MANY_WRITES = 1 / 3
_LISTED = 10
_UNREPEATED = "outcome that did not repeat"
_IF_IT_VARIES = (
    "If screens were taken while the app was still loading, name an element of the loaded app with --wait-for. "
    "If they show random or live content, record a copy with fixed data."
)
_IF_IT_IS_SLOW = "Check the server's log, and whether the app needs another origin or the machine is too busy."
# What to try, by the most common reason why steps failed.
_ADVICE = {
    _UNREPEATED: _IF_IT_VARIES,
    UNREACHED: _IF_IT_VARIES,
    KEEPS_LOADING: _IF_IT_IS_SLOW,
    NO_ANSWER: _IF_IT_IS_SLOW,
    NOT_LOADED: _IF_IT_IS_SLOW,
    WRITES: "On a throwaway copy of the app, add --allow-writes.",
}
_OTHERWISE = "Start on another page, or sign in with --storage-state."


def record(
    url: str,
    *,
    out: PathLike,
    steps: int = 1000,
    seconds: float = 300,
    seed: int = 0,
    viewport: tuple[int, int] = (412, 824),
    locale: str = "en-US",
    colour_scheme: Literal["light", "dark"] = "light",
    wait_for: str | None = None,
    storage_state: PathLike | None = None,
    app: str | None = None,
    avoid: str | None = None,
    allow_writes: bool = False,
    allow_remote: bool = False,
    chromium: str | None = None,
) -> Path:
    """Explore the web app at `url`, and return the path of the `episodes.jsonl` in `out`. It presses real buttons.

    It ends once `out` holds `steps` transitions, after `seconds`, or with nothing left to try. A second call goes on.
    The browser prefers `locale` and `colour_scheme`. `wait_for` selects an element that shows once the app has started.
    `storage_state` is a file of Playwright's, for recording signed in. `app` names the app (default: its host and
    port). `avoid` is a regular expression for the names and paths to keep away from. An action's writes are blocked
    unless `allow_writes`. A host other than this machine needs `allow_remote`. `chromium` is the browser's program.
    """
    deadline = monotonic() + seconds
    origin = checked_origin(url, allow_remote)
    if steps < 1 or not seconds > 0:
        raise UsageError("The numbers of steps and of seconds must be above 0.")
    storage = StorageState.read(None if storage_state is None else Path(storage_state))
    avoided = (avoid,) if avoid else ()
    settings = Settings(origin, path_of(url), app or origin.address, viewport, seed, storage, avoided, allow_writes)
    settings = replace(settings, locale=locale, colour_scheme=colour_scheme, wait_for=wait_for)
    require_extra("record", "playwright")
    program = find_chromium(chromium, option="--chromium PATH")
    if allow_writes:
        log.warning(f"Recording {origin}. This presses real buttons and sends forms, so use a throwaway copy.")
    else:
        log.info(f"Recording {origin}. This presses real buttons, and blocks what they write.")
    with open_recording(Path(out), settings) as recording:
        asyncio.run(_record(program, recording, steps, deadline))
    return Path(out) / EPISODES


async def _record(program: str, recording: Recording, steps: int, deadline: float) -> None:
    from .browser import open_tab

    earlier, started = sum(bool(attempt.after) for attempt in recording.attempts), monotonic()
    async with open_tab(program, recording.settings, recording.save_screen) as tab:
        explorer, is_out_of_time = Explorer(tab, recording), True
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - monotonic()):
                await explorer.explore(steps)
                is_out_of_time = False
    frontier, origin = explorer.frontier, recording.settings.origin
    if not frontier.nodes and is_out_of_time:
        raise RswtError(f"{origin}: the first page did not load in time. Raise --seconds. What was recorded is kept.")
    # An action that was skipped may have been tried again since.
    attempts = {(one.state_key, one.move.key): one for one in recording.attempts}.values()
    failures = Counter(one.problem or _UNREPEATED for one in attempts if one.problem or not one.repeats)
    _report_left_out(recording, tab, failures, frontier.transitions)
    advice = _advice(recording.settings, tab, failures, is_out_of_time or frontier.transitions >= steps)
    if not frontier.transitions:
        raise RswtError(f"{origin}: no action gave a screen, so nothing was recorded. {advice}")
    summary = (
        f"{recording.folder} holds {frontier.transitions:,} transitions "
        f"({(frontier.transitions - earlier) / (monotonic() - started):.1f} a second) from {len(frontier.nodes):,} "
        f"states. {frontier.to_credential:,} lead to a credential screen, and {failures[_UNREPEATED]:,} did not repeat."
    )
    if 2 * failures.total() > len(attempts):
        [(reason, count)] = failures.most_common(1)
        log.warning(
            f"{summary} Most steps failed: {failures.total():,} of {len(attempts):,}, most often for one reason, "
            f"{reason} ({count:,}). {advice}"
        )
    elif not frontier.has_fork:
        log.warning(f"{summary} There is no fork, since no screen has two actions with different outcomes. {advice}")
    else:
        log.info(f"{summary} Next: rswt build {recording.folder} --recipe forks --out bench/")


def _advice(settings: Settings, tab: "Tab", failures: Counter[str], has_met_a_limit: bool) -> str:
    reason = max(failures, key=failures.__getitem__, default="")
    if reason in _ADVICE and not (reason == WRITES and settings.allow_writes):
        return _ADVICE[reason]
    if reason == AVOIDED or MATCHES_AVOID in tab.left_alone:
        return f"Narrow --avoid ({', '.join(settings.avoid)}), with a new --out, since a folder keeps it."
    if has_met_a_limit and not failures:
        return "Run the command again with more --seconds or --steps."
    return _OTHERWISE


def _report_left_out(recording: Recording, tab: "Tab", failures: Counter[str], transitions: int) -> None:
    for reason, count in failures.most_common():
        if reason != _UNREPEATED:
            log.warning(f"Skipped, {reason}: {count:,}")
    for reason, elements in sorted(tab.left_alone.items()):
        log.info(f"Left alone in this run, element that {reason}: {len(elements):,}")
    if blocked := tab.requests.blocked:
        listed = ", ".join(f"{name} ({count:,})" for name, count in blocked.most_common(_LISTED))
        log.warning(f"Blocked requests in this run: {blocked.total():,}. Most often: {listed}.")
    if tab.blocked_hosts:
        log.warning(f"Blocked requests to other origins: {', '.join(sorted(tab.blocked_hosts)[:_LISTED])}.")
    if (writes := failures[WRITES]) and writes >= _MANY_WRITES * transitions and not recording.settings.allow_writes:
        log.warning(
            f"Blocking writes left little to record: {writes:,} of {writes + transitions:,} actions "
            "needed one. If this is a throwaway copy of the app, run the command again with --allow-writes."
        )
