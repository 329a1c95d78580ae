"""Install the suite's apps, record each at both sizes, signed out and signed in, and store the episodes compactly."""

import argparse
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import gettempdir
from typing import NamedTuple

from playwright.sync_api import Error, sync_playwright
from servers import HERE, App, Server, install, read_apps, running
from storing import keep_forks, store

from rswt_bench.builders import record
from rswt_bench.cli.common import COMPLETE, positive, run
from rswt_bench.utils.chromium import find_chromium
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import read_json

DATA = HERE.parent / "data"
SPLIT = DATA / "web" / "split-by-app.json"
_DESKTOP = (1280, 720)
_TOUR_STEPS = 100
_TOUR_SEED = 1
# The share of the steps that is taken from each of an app's further first pages.
_FURTHER_PAGE_SHARE = 0.08


class Visit(NamedTuple):
    """One recording of an app: its folder's `name`, its first page, and its number of transitions."""

    name: str
    start: str
    is_signed_in: bool
    steps: int


def visits_of(app: App, steps: int) -> list[Visit]:
    """The recordings that make up this many transitions at one size."""
    few = math.ceil(_FURTHER_PAGE_SHARE * steps)
    further = [(page, False) for page in app.also_signed_out] + [(page, True) for page in app.also_signed_in]
    visits = [Visit(f"page-{number}", *page, few) for number, page in enumerate(further)]
    rest = max(2, steps - few * len(further))
    if app.signed_out and app.sign_in:
        rest //= 2
    if app.signed_out:
        visits.append(Visit("signed-out", app.start, False, rest))
    if app.sign_in:
        visits.append(Visit("signed-in", app.start_signed_in or app.start, True, rest))
    return visits


def save_signed_in_state(app: App, server: Server, size: str, path: Path) -> None:
    """Sign in through the app's own form."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(None))
        # Some apps tie a session to the browser that began it.
        user_agent = playwright.devices["Pixel 7"]["user_agent"] if size == "phone" else None
        page = browser.new_context(user_agent=user_agent, locale=app.locale, color_scheme=app.colour_scheme).new_page()
        page.route(re.compile(f"^(?!{re.escape(server.url)}/)"), lambda route: route.abort())
        page.goto(f"{server.url}{app.sign_in}")
        for selector in app.sign_in_clicks:
            page.locator(selector).first.click()
        password = page.locator("input[type=password]:visible")
        text_fields = "input:is([type=text], [type=email], :not([type])):visible"
        page.locator(text_fields).or_(password).first.wait_for()
        if not password.count():
            # The form asks for the user first, and for the password on its next page.
            page.locator(text_fields).first.fill(app.user)
            page.keyboard.press("Enter")
        elif app.user:
            # A page may have a search box and a sign-up form too.
            fields = page.locator(text_fields).or_(password).all()
            types = [field.get_attribute("type") for field in fields]
            fields[types.index("password") - 1].fill(app.user)
        password.first.fill(server.password)
        page.keyboard.press("Enter")
        password.first.wait_for(state="hidden")
        page.wait_for_load_state()
        # A single-page app may store its session only after it has closed the form.
        page.wait_for_timeout(2000)
        if password.count():
            raise RswtError(f"{app.name}: could not sign in as {app.user} at {app.sign_in}.")
        page.context.storage_state(path=path, indexed_db=True)


def record_size(app: App, server: Server, size: str, raw: Path, steps: int, seed: int) -> list[Path]:
    """Record about this many transitions at one size, and return the recordings' folders below `raw`."""
    folders = []
    for visit in visits_of(app, steps):
        state = None
        if visit.is_signed_in:
            state = raw.parent / "site" / "storage-state.json"
            try:
                save_signed_in_state(app, server, size, state)
            except Error as error:
                reason = error.message.splitlines()[0]
                raise RswtError(f"{app.name}: no sign-in at {app.sign_in} ({reason}). Correct its app.toml.") from None
        folders.append(raw / f"{size}-{visit.name}")
        record(
            server.url + visit.start,
            out=folders[-1],
            app=app.name,
            steps=visit.steps,
            seconds=math.inf,
            seed=seed,
            viewport=app.phone if size == "phone" else _DESKTOP,
            storage_state=state,
            avoid=app.avoid,
            wait_for=app.wait_for,
            locale=app.locale,
            colour_scheme=app.colour_scheme,
            # The apps are throwaway copies.
            allow_writes=True,
        )
    return folders


def record_app(app: App, work: Path, is_tour: bool, steps: int | None) -> list[Path]:
    """Record an app at each of its sizes, and return the recordings' folders."""
    if is_tour:
        raw, topic, seed, steps = work / app.name / "tour", app.tour_topic, _TOUR_SEED, steps or _TOUR_STEPS
    else:
        raw, topic, seed, steps = work / app.name / "recording", app.topic, 0, steps or app.steps
    if topic is None:
        raise UsageError(f"{app.name} has no tour. Give it a tour_topic in its app.toml.")
    folders = []
    with running(app, work, topic) as server:
        for size in ["phone", "desktop"] if app.desktop else ["phone"]:
            folders += record_size(app, server, size, raw, steps, seed)
    return folders


def credit_of(app: App) -> str:
    """The text of a recording's NOTICE."""
    name, version = re.split(r"=+|(?<=.)@", app.packages[0])
    # A Debian pin leaves the revision open, since old ones are withdrawn.
    if app.packages == app.debian:
        version = subprocess.check_output(["dpkg-query", "--show", "--showformat=${Version}", name], text=True)
    return f"These screens show the interface of {app.title} {version} ({app.licence}).\n"


def record_suite(arguments: argparse.Namespace) -> int:
    apps, work = read_apps(), arguments.work.absolute()
    if unknown := set(arguments.apps) - set(apps):
        raise UsageError(f"There is no app {min(unknown)!r}. Choose from: {', '.join(apps)}.")
    names = arguments.apps or list(apps)
    if arguments.tours and not arguments.apps:
        # What data/tours holds is what the published rows learn from.
        training = [] if arguments.out else read_json(SPLIT)["train"]
        names = [name for name in names if apps[name].tour_topic and name not in training]
    folder = arguments.out or DATA / ("tours" if arguments.tours else "web")
    for out in (folder.absolute() / name for name in names):
        if out.parent == work or (any(out.glob("*")) and not (out / "NOTICE").exists()):
            raise RswtError(f"{out}: is no stored recording, so it was not replaced. Choose another --out.")
    for name in names:
        app = apps[name]
        install(app, work)
        recordings = record_app(app, work, arguments.tours, arguments.steps)
        store(recordings, folder / name, credit_of(app), prefix="tour-" if arguments.tours else "")
        if not arguments.tours:
            keep_forks(folder / name)
    if not arguments.tours and not (folder / SPLIT.name).exists():
        shutil.copy(SPLIT, folder)
    return COMPLETE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", nargs="*", metavar="APP", help="folders of web_apps/apps (default: all)")
    parser.add_argument("--tours", action="store_true", help="record the apps' tours: another seed, and other content")
    parser.add_argument("--steps", type=positive, metavar="N", help="transitions a size (default: as the app declares)")
    parser.add_argument("--out", type=Path, help="its recordings are replaced (default: data/web, or data/tours)")
    parser.add_argument("--work", type=Path, default=Path(gettempdir(), "web-apps"), help="for apps and raw recordings")
    sys.exit(run("record-web-apps", record_suite, parser.parse_args()))
