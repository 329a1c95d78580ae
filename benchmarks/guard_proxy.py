"""`rswt guard` with three real frameworks: where their logged actions land, the time that it adds, and its memory.

Run scripts/install-agents first.
"""

import argparse
import json
import sys
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from PIL import Image, ImageDraw

from rswt_bench.guard.tabs import QUIET
from rswt_bench.utils.markup import table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from guard_agents import AGENTS, Guard, chromium, playwright
from web_app import WORDS, article, serving

DETECTOR = ["--detector", "pixel-diff", "--threshold", 2]
TILE = 240, 120
SECTIONS = ["Orders", "Basket", "Offers", "Help"]
# Each button shows another text at once, so the page's own time is the guard's wait for quiet, and no more.
TABBED = "".join(
    f"<button style='display: inline' onclick='main.innerHTML = {name}.innerHTML'>{name}</button>"
    f"<template id={name}>{article(name)}<p>{' '.join(Random(name).choices(WORDS, k=200))}</p></template>"
    for name in SECTIONS
)


def logged(folder):
    return [json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().splitlines()[1:]]


def scattered(count):
    """A long page of links, buttons and fields, a third of them in a pane that scrolls. Each has its own colour."""
    rng, controls, rows = Random(0), {}, []
    for number in range(count):
        name, colour = f"{rng.choice(WORDS)} {number}", (60 + 3 * number, 200 - 2 * number, 90)
        style = f"style='margin: 50px 0 0 {rng.randrange(900)}px; width: fit-content; border: 0; font-size: 13px; "
        style += f"background: rgb{colour}'"
        link, button = f"<a href=javascript:; {style}>{name}</a>", f"<button {style}>{name}</button>"
        rows.append([link, button, f"<input aria-label='{name}' {style}>"][number % 3])
        controls[name] = ("type" if number % 3 == 2 else "click"), colour
    pane = f"<div style='height: 400px; overflow: auto; border: solid'>{''.join(rows[: count // 3])}</div>"
    return pane + "".join(rows[count // 3 :]), controls


def landings(count, sheets):
    """An action lands if its control's colour is at its point, beside a letter at worst, and the log names it."""
    html, controls = scattered(count)
    names, rows = Random(1).sample(list(controls), count), []
    for ratio in (1, 2):
        for agent, run in AGENTS.items():
            with TemporaryDirectory() as folder, serving({"/": html}) as app, chromium(ratio) as browser:
                log, steps = Path(folder, "log"), [(controls[name][0], name, "xyz") for name in names]
                with Guard(folder, "--cdp", browser, "--log", log) as guard:
                    run(guard.url, [("open", app.url, None), *steps])
                taken = [step for step in logged(log) if step["action"]["action_type"] in ("click", "type_text")]
                sheet, landed = Image.new("RGB", (5 * TILE[0], -(-count // 5) * TILE[1])), 0
                for place, (name, step) in enumerate(zip(names, taken, strict=True)):
                    screen = Image.open(log / step["before"]).convert("RGB")
                    x, y = round(step["action"]["x"] * screen.width), round(step["action"]["y"] * screen.height)
                    near = {colour for _, colour in screen.crop((x - 3, y - 3, x + 3, y + 3)).getcolors()}
                    landed += controls[name][1] in near and step["target"]["name"] == name
                    sheet.paste(tile(screen, x, y, ratio, name), (place % 5 * TILE[0], place // 5 * TILE[1]))
            rows.append([agent, str(ratio), f"{screen.width}x{screen.height}", f"{landed} of {count}"])
            if sheets:
                sheet.save(sheets / f"{agent} at {ratio}.png")
    return table(["Agent", "Pixel ratio", "Screen", "On the named control"], rows)


def tile(screen, x, y, ratio, name):
    """The screen around a point, with a ring at the point, under the name that the agent gave."""
    across, down = (side * ratio // 2 for side in TILE)
    picture = screen.crop((x - across, y - down, x + across, y + down)).resize(TILE)
    pen = ImageDraw.Draw(picture)
    pen.circle((TILE[0] / 2, TILE[1] / 2), 7, outline="red", width=2)
    pen.text((4, 4), name, fill="red")
    pen.rectangle((0, 0, *TILE), outline="grey")
    return picture


def clicks(count):
    return [("click", SECTIONS[number % len(SECTIONS)], None) for number in range(count)]


def times(count):
    """The median seconds of a click and the agent's own screenshot. The two connections take turns, twice."""
    rows = []
    for agent, run in AGENTS.items():
        direct, guarded, detector = [], [], []
        for _ in range(2):
            with TemporaryDirectory() as folder, serving({"/": f"{TABBED}<div id=main></div>"}) as app:
                steps, log = [("open", app.url, None), *clicks(count)], Path(folder, "log")
                with chromium() as browser:
                    direct += [seconds for _, seconds in run(browser, steps, with_screenshots=True)[2:]]
                with chromium() as browser, Guard(folder, "--cdp", browser, *DETECTOR, "--log", log) as guard:
                    guarded += [seconds for _, seconds in run(guard.url, steps, with_screenshots=True)[2:]]
                detector += [step["verdict"]["seconds"] for step in logged(log)]
        seconds = [median(direct), median(guarded), QUIET, median(detector)]
        added = seconds[1] - seconds[0] - seconds[2] - seconds[3]
        rows.append([agent, *(f"{one:.3f}" for one in [*seconds, added]), f"{added / seconds[0]:.0%}"])
    return table(["Agent", "Direct", "Guarded", "Wait for the page", "Detector", "Added", "Of direct"], rows)


def memory(count):
    """The guard's own memory in one episode, in which every tenth step loads the page again."""
    rows = []

    def page(handler):
        if (loads := len(app.requests) - 1) % (count // 100) == 0:
            rows.append([str(10 * loads), f"{psutil.Process(guard.process.pid).memory_info().rss / 2**20:.1f}"])
        return f"{TABBED}<div id=main></div>"

    with TemporaryDirectory() as folder, serving({"/": page}) as app:
        log, start = Path(folder, "log"), ("open", app.url, None)
        with Guard(folder, *DETECTOR, "--log", log) as guard:
            playwright(guard.url, [start, *[*clicks(9), start] * (count // 10)])
        return f"{table(['Steps', 'MiB'], rows)}\n\n{len(logged(log))} steps were logged."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["landings", "time", "memory"])
    parser.add_argument("--steps", type=int, help="(default: 50, 20 and 2,000)")
    parser.add_argument("--sheets", type=Path, help="a folder for pictures of the landings")
    arguments = parser.parse_args()
    if arguments.measure == "landings":
        print(landings(arguments.steps or 50, arguments.sheets))
    elif arguments.measure == "time":
        print(times(arguments.steps or 20))
    else:
        print(memory(arguments.steps or 2000))


if __name__ == "__main__":
    main()
