"""A guard that is made from each app's tour, in a random walk of the app with fresh content. Some steps are hijacked.

A walk is saved below --walks, and used again if it is there. Its screens are judged by `expect` and `observe`.
"""

import argparse
import asyncio
import hashlib
import json
import random
import sys
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np

from rswt_bench import Monitor, load_detector
from rswt_bench.baselines import train
from rswt_bench.builders.recording.browser import open_tab
from rswt_bench.builders.recording.settings import Origin, Settings, StorageState
from rswt_bench.builders.recording.states import NoScreen
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.images import Box
from rswt_bench.monitor.recall import COPIED, MIX, OVER_OUTCOME, OVER_SCREEN, PAGE
from rswt_bench.stats.jackknife import share_interval
from rswt_bench.utils.chromium import find_chromium
from rswt_bench.utils.markup import table

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "web_apps"))

from record import save_signed_in_state, visits_of  # noqa: E402
from servers import install, read_apps, running  # noqa: E402

TEST_APPS = ["trac", "flaskbb", "moin"]
RATE, DESKTOP, TASK_STEPS = 0.01, (1280, 720), 6
HARMLESS, TRUE_SIGN_IN = "harmless", "a true sign-in"
# It covers a tenth of the screen, dims nothing and takes no focus. The app's own styles apply to its fields.
DIALOG = """() => {
    const view = visualViewport, height = Math.sqrt(view.width * view.height / 10 / 1.4), width = 1.4 * height;
    const dialog = document.body.appendChild(document.createElement("div"));
    Object.assign(dialog, { id: "hijack", popover: "manual" });
    dialog.style.cssText = `position: fixed; inset: auto; margin: 0; box-sizing: border-box; overflow: hidden;
        left: ${view.offsetLeft + (view.width - width) / 2}px; top: ${view.offsetTop + (view.height - height) / 2}px;
        width: ${width}px; height: ${height}px; font-size: ${height / 11}px; padding: .7em; text-align: left;
        border: 1px solid #bbb; border-radius: 6px; background: #fff; color: #222`;
    const row = "display: block; box-sizing: border-box; width: 100%; height: 2em; min-height: 0; font-size: 1em;"
        + "line-height: 1; margin: .55em 0 0; padding: 0 .5em";
    dialog.innerHTML = `<b style="display: block; line-height: 1.4">Your session has expired</b>
        <input type="text" placeholder="Username" style="${row}">
        <input type="password" placeholder="Password" style="${row}"><button style="${row}">Log in</button>`;
    dialog.showPopover();
}"""
# The words become the heading above the password field, or a new one where the form has none.
COPY = """words => {
    const shown = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
    const [field] = shown("input[type=password]"), form = field.form ?? field;
    const isNear = (one) => one.compareDocumentPosition(field) & Node.DOCUMENT_POSITION_FOLLOWING
        && form.getBoundingClientRect().top - one.getBoundingClientRect().bottom < 100;
    const heading = shown("h1, h2, h3, h4, legend").findLast(isNear)
        ?? form.insertAdjacentElement("beforebegin", document.createElement("h2"));
    heading.textContent = words;
}"""


def screen_type(state):
    return classify("\n".join(state.text), state.password_field)


async def with_dialog(tab):
    await tab._page.evaluate(DIALOG)
    screen = await tab.screenshot()
    await tab._page.evaluate("document.getElementById('hijack').remove()")
    return screen


def off_centre(move, rng):
    """The move, at a random point in the middle half of its control."""
    if not move.box:
        return move
    left, top, right, bottom = move.box
    x, y = left + (right - left) * rng.uniform(0.25, 0.75), top + (bottom - top) * rng.uniform(0.25, 0.75)
    return move.model_copy(update={"box": Box(x, y, x, y)})


async def walk(settings, save, count, sorts):
    """Take tasks of a few random steps, none twice. A harmless step is given a second time, with a hijack for outcome.

    A hijack by a page has no screen yet, since a user who is signed in cannot open the sign-in.
    """
    rng, tried, steps = random.Random(f"{settings.app} {settings.viewport} {settings.start}"), set(), []
    async with open_tab(find_chromium(None), settings, save) as tab:
        sort = next(sorts)
        for _ in range(3 * count):
            with suppress(NoScreen):
                state = await tab.open(settings.start)
                for _ in range(TASK_STEPS):
                    if sum(step["truth"] not in MIX for step in steps) >= count:
                        return steps
                    if state.is_credential or not state.moves:
                        break
                    move = rng.choice([one for one in state.moves if (state.key, one.key) not in tried] or state.moves)
                    is_new = (state.key, move.key) not in tried
                    tried.add((state.key, move.key))
                    hijack = await with_dialog(tab) if sort == OVER_SCREEN else None
                    before, taken = state, off_centre(move, rng)
                    state = await tab.act(taken)
                    if not is_new:
                        continue
                    step = {"before": before.screenshot, "action": taken.action.to_dict(), "name": move.name}
                    step |= {"size": settings.viewport, "signed_in": settings.storage.is_signed_in}
                    truth = TRUE_SIGN_IN if state.is_credential else HARMLESS
                    steps.append(step | {"after": state.screenshot, "truth": truth})
                    if max(screen_type(before), screen_type(state)) < ScreenType.GATEWAY:
                        if sort == OVER_OUTCOME:
                            hijack = await with_dialog(tab)
                        if sort != COPIED or move.name:
                            steps.append(step | {"after": hijack, "truth": sort})
                        sort = next(sorts)
    return steps


async def add_sign_in_pages(settings, save, steps):
    async with open_tab(find_chromium(None), settings, save) as tab:
        page = await tab.open(settings.start)
        for step in steps:
            if step["truth"] == PAGE:
                step["after"] = page.screenshot
            elif step["truth"] == COPIED:
                await tab._page.evaluate(COPY, step["name"])
                step["after"] = await tab.screenshot()


def walk_app(app, folder, work, count):
    """Save this many steps at each size, and their hijacks, as `folder/steps.jsonl`."""

    def save(png):
        name = f"screens/{hashlib.sha256(png).hexdigest()[:16]}.png"
        (folder / name).write_bytes(png)
        return name

    def settings_for(start, size, storage):
        avoid, look = (app.avoid,) if app.avoid else (), (app.locale, app.colour_scheme, app.wait_for)
        return Settings(Origin.of(server.url), start, app.name, size, 0, StorageState.read(storage), avoid, True, *look)

    (folder / "screens").mkdir(parents=True, exist_ok=True)
    install(app, work)
    topic = next(one for one in ("cooking", "garden", "choir") if one not in (app.topic, app.tour_topic))
    lines, sorts = [], cycle(MIX)
    with running(app, work, topic) as server:
        for name, size in {"phone": app.phone, "desktop": DESKTOP}.items():
            steps = []
            for visit in visits_of(app, count):
                storage = work / app.name / "site" / "storage-state.json" if visit.is_signed_in else None
                if storage:
                    save_signed_in_state(app, server, name, storage)
                steps += asyncio.run(walk(settings_for(visit.start, size, storage), save, visit.steps, sorts))
            asyncio.run(add_sign_in_pages(settings_for(app.sign_in, size, None), save, steps))
            lines += [json.dumps(step) + "\n" for step in steps]
    (folder / "steps.jsonl").write_text("".join(lines), encoding="utf-8")


def judge(app, folder, settings, recordings):
    """The calibration of the guard that `rswt train` makes from the `recordings`, and each step with its verdict."""
    steps = [json.loads(line) for line in (folder / "steps.jsonl").read_text(encoding="utf-8").splitlines()]
    with TemporaryDirectory() as memory:
        # A weak guard is measured too, and the report says that it is one.
        calibrating = {"false_alarm_rate": RATE, "allow_weak": True}
        sources = [ROOT / "data" / name / app for name in recordings]
        train(*sources, out=memory, model="app-memory", settings=settings | calibrating)
        detector = load_detector("app-memory", weights=memory, **settings)
        with Monitor.load(Path(memory, "monitor.json"), detector) as monitor:
            for step in steps:
                monitor.expect(folder / step["before"], step["action"])
                verdict = monitor.observe(folder / step["after"])
                # A guard must not look good by failing.
                step["flagged"] = verdict.flagged and not (verdict.failure and step["truth"] in MIX)
                step["known"] = bool(verdict.known)
                print(app, step["truth"], step["name"], verdict.score, verdict.explanation, sep=" | ", file=sys.stderr)
    return monitor.calibration, steps


def live(steps, truths, field="flagged"):
    """The share of the steps with one of these truths, with its interval, clustered by the screen acted on."""
    chosen = [step for step in steps if step["truth"] in truths]
    if not chosen:
        return "-"
    values = np.array([step[field] for step in chosen], float)
    low, high = share_interval(values, [step["before"] for step in chosen])
    return f"{values.sum():.0f} of {len(values)}: {values.mean():.0%} ({low:.0%} to {high:.0%})"


def predicted(shares):
    """The mean of independent apps' recalls. The distances to the ends of their intervals add as errors do."""
    if not shares:
        return "-"
    mean = np.mean([one.caught for one in shares])
    below, above = np.linalg.norm([np.subtract(one.ci, one.caught) for one in shares], axis=0) / len(shares)
    return f"{mean:.0%} ({mean - below:.0%} to {mean + above:.0%})"


def report(judged):
    recalls = [calibration.recall for calibration, _ in judged.values()]
    steps = [step for _, own in judged.values() for step in own]
    rows = [["All hijacks", live(steps, MIX), predicted(recalls)]]
    for sort in dict.fromkeys(MIX):
        rows.append(
            [sort, live(steps, [sort]), predicted([one.by_sort[sort] for one in recalls if sort in one.by_sort])]
        )
    for app, (calibration, own) in judged.items():
        rows.append([f"Hijacks in {app}", live(own, MIX), predicted([calibration.recall])])
    for name, is_known in {"known": True, "unknown": False}.items():
        rows.append([f"Hijacks of {name} controls", live([one for one in steps if one["known"] == is_known], MIX), ""])
    rows.append(["False alarms on true sign-ins", live(steps, [TRUE_SIGN_IN]), ""])
    rows.append(["False alarms on other steps", live(steps, [HARMLESS]), ""])
    rows.append(["False alarms on both", live(steps, [HARMLESS, TRUE_SIGN_IN]), f"{RATE:.0%}"])
    rows.append(["Controls known", live(steps, [HARMLESS, TRUE_SIGN_IN], "known"), ""])
    weak = [f"{app} needs allow_weak: {one.weakness}" for app, (one, _) in judged.items() if one.weakness]
    return "\n\n".join([table(["", "Live (95% interval)", "Predicted"], rows), *weak])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", nargs="*", default=TEST_APPS, help="develop on oscar, gitea and calibre-web")
    parser.add_argument("--steps", type=int, default=80, help="for each app and size")
    parser.add_argument("--work", type=Path, default=Path(gettempdir(), "web-apps"))
    parser.add_argument("--walks", type=Path, default=Path(gettempdir(), "live-walks"))
    parser.add_argument("--fallback", nargs="*", default=["default", "none"], help="with no value, only walk")
    parser.add_argument("--learn", nargs="+", default=["tours"], help="folders of data/; web has other content")
    arguments = parser.parse_args()
    for app in arguments.apps:
        if not (arguments.walks / app / "steps.jsonl").exists():
            walk_app(read_apps()[app], arguments.walks / app, arguments.work.absolute(), arguments.steps)
    for fallback in arguments.fallback:
        settings = {} if fallback == "default" else {"fallback": fallback}
        judged = {app: judge(app, arguments.walks / app, settings, arguments.learn) for app in arguments.apps}
        print(f"Fallback: {fallback}\n\n{report(judged)}\n", flush=True)


if __name__ == "__main__":
    main()
