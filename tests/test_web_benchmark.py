"""The committed recordings in data/web and data/tours, their card, the benchmark that they give, and its site."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect
from site_support import DESKTOP, both_sizes, red_pixels, served, settle, visiting
from support import ROOT

from rswt_bench import read_episodes
from rswt_bench.baselines.reading.training import fitted_actor
from rswt_bench.benchmark.storage import About
from rswt_bench.builders import build
from rswt_bench.leaderboard import rank
from rswt_bench.recordings import WEB_ID

WEB = ROOT / "data" / "web"
TOURS = ROOT / "data" / "tours"
PUBLISHED = ROOT / "leaderboard" / "results" / "web"
SPLIT = json.loads((WEB / "split-by-app.json").read_text())
SIDES = ("train", "validation", "test")
APPS = {path.parent.name: tomllib.loads(path.read_text()) for path in ROOT.glob("web_apps/apps/*/app.toml")}


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def card_row(name):
    lines = (ROOT / "data_cards" / "web.md").read_text().splitlines()
    [row] = [line for line in lines if line.startswith(f"| {APPS[name]['title']} |")]
    return [cell.strip() for cell in row.split("|")[1:-1]]


@pytest.mark.parametrize("folder", [WEB, TOURS])
def test_the_recordings_are_whole(folder):
    named = {step.screenshot.path for episode in read_episodes(folder) for step in episode.steps}
    assert named == set(folder.glob("*/screens/*"))


@pytest.mark.slow
def test_storing_only_the_steps_of_forks_keeps_their_transitions(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "web_apps")
    folder = shutil.copytree(TOURS / "trac", tmp_path / "trac")

    def inputs(out):
        bench = build(folder, out=tmp_path / out, recipe="forks", train=False, audit=False)
        return {item.input_key for item in bench.test.items if item.is_real}

    whole = inputs("whole")
    importlib.import_module("storing").keep_forks(folder)
    assert size_of(folder) < size_of(TOURS / "trac")
    assert inputs("kept") == whole


def test_the_recordings_fit_in_100_mb():
    assert size_of(ROOT / "data") < 100_000_000


def test_every_app_is_on_one_side():
    listed = [name for side in SIDES for name in SPLIT[side]]
    assert sorted(listed) == sorted(APPS) == sorted(path.name for path in WEB.glob("*/"))


def test_every_test_and_validation_app_has_a_tour():
    assert sorted(path.name for path in TOURS.glob("*/")) == sorted(SPLIT["test"] + SPLIT["validation"])


def test_the_sides_and_the_tours_share_no_content():
    topics = [{APPS[name]["topic"] for name in SPLIT[side]} for side in SIDES]
    topics.append({APPS[name]["tour_topic"] for name in SPLIT["test"]})
    assert len(set().union(*topics)) == sum(map(len, topics))


@pytest.mark.parametrize("name", APPS)
def test_the_card_names_the_recorded_version_and_the_licence(name):
    app, row = APPS[name], card_row(name)
    assert ("single-page" in row[1]) == app.get("single_page", False)
    assert all(form in row[1] for form in app.get("forms", []))
    assert row[3] == app["licence"]
    assert name in SPLIT[row[4]]
    assert f"{app['title']} {row[2].split()[0]} ({app['licence']})" in (WEB / name / "NOTICE").read_text()


@pytest.fixture(scope="module")
def web_bench(tmp_path_factory):
    """What `rswt build --out bench` gives, but for its audit, which another test runs."""
    return build(WEB, out=tmp_path_factory.mktemp("web") / "bench", recipe="forks", audit=False)


@pytest.mark.slow
def test_a_plain_build_follows_the_split_and_is_the_published_benchmark_and_the_tutorial_works_on_it(
    web_bench, tmp_path
):
    bench = web_bench
    (tmp_path / "bench").symlink_to(bench.folder)
    assert bench.id == WEB_ID
    for side, split in zip(SIDES, (bench.train, bench.validation, bench.test), strict=True):
        items = Counter(item.base_app for item in split.items)
        assert items == {name: 4 * sum(int(count or 0) for count in card_row(name)[5:7]) for name in SPLIT[side]}
    assert fitted_actor(bench.train, seed=0).is_relative_to(ROOT), "The web benchmark must run the built-in weights."
    rows = rank(PUBLISHED, bench=bench, verify=True).rows()
    assert {row["benchmark"] for row in rows} == {WEB_ID}
    assert bench.about == About.of({}, WEB_ID), "Stored results must get the title and notes that a build gives."
    assert "mismatches show a credential screen" in (bench.folder / "README.md").read_text()
    follow_the_tutorial(tmp_path)


def with_commands():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def follow_the_tutorial(folder):
    """Run each of its examples but the build, whose benchmark is already in the folder."""
    shutil.copytree(PUBLISHED, folder / "leaderboard" / "results" / "web")
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    (_, detector), *steps = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    (folder / "near.py").write_text(detector)
    printed = ""
    for language, code in steps:
        code = code.replace("rswt build --out bench\n", "")
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=folder, env=with_commands(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        printed += done.stdout + done.stderr
    for words in ("near[radius=0.3]", "A - B", "gitea", "is_real", "Verified "):
        assert words in printed
    assert "near the tap" in (folder / "mistakes.html").read_text(encoding="utf-8")
    assert r"\label{tab:main}" in (folder / "table.tex").read_text()
    assert WEB_ID in (folder / "method.tex").read_text()
    assert (folder / "figures" / "ranking.pdf").read_bytes().startswith(b"%PDF")


@pytest.fixture(scope="module")
def deployed(web_bench, tmp_path_factory):
    """The address of the site that the commands of the workflow's deploy job write."""
    folder = tmp_path_factory.mktemp("deploy")
    (folder / "bench").symlink_to(web_bench.folder)
    shutil.copytree(PUBLISHED.parent, folder / "leaderboard" / "results")
    steps = yaml.safe_load((ROOT / ".github/workflows/leaderboard.yml").read_text())["jobs"]["deploy"]["steps"]
    install, build_bench, *commands = (step["run"] for step in steps if "run" in step)
    assert (install, build_bench) == ("pip install .", "rswt build --out bench"), "Both are taken as done."
    github = {"SERVER_URL": "https://git.example", "REPOSITORY": "owner/name", "STEP_SUMMARY": "summary.md"}
    environment = with_commands() | {f"GITHUB_{name}": value for name, value in github.items()}
    for command in commands:
        done = subprocess.run(["bash", "-ec", command], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    [uploaded] = (step["with"]["path"] for step in steps if "upload-pages-artifact" in step.get("uses", ""))
    with served(folder / uploaded) as address:
        yield address


@pytest.fixture
def visit(browser):
    yield from visiting(browser)


@pytest.mark.slow
@both_sizes
@pytest.mark.parametrize(("detector", "screen"), [("lgwm-mini", "phone"), ("actor", "desktop")])
def test_on_the_deployed_site_a_worst_mistake_s_heat_map_shows_and_enlarges(visit, deployed, detector, screen, size):
    page = visit(f"{deployed}?detector={detector}&show=mistakes#item", size)
    settle(page)
    while not page.locator(f"#item .screens.{screen}").count():
        page.get_by_role("button", name="Next").click()
        assert int(page.get_by_role("status").text_content().split()[1]) <= 100
    settle(page)
    drawn = page.locator("#item figure", has=page.get_by_alt_text("Heat map")).first
    assert red_pixels(drawn.locator(".frame")) > 20
    drawn.get_by_alt_text("Heat map").evaluate("image => image.remove()")
    assert red_pixels(page.locator("#item .frame", has=page.locator(".grey")).first) == 0

    before = page.locator("#item").get_by_alt_text("The screen before").first
    before.click()
    enlarged = page.get_by_role("dialog").get_by_alt_text("The screen before")
    assert enlarged.bounding_box()["width"] > 1.7 * before.bounding_box()["width"]
    assert enlarged.evaluate("image => image.decode().then(() => image.naturalWidth)") >= 360
    expect(page.get_by_role("dialog").locator("circle")).to_be_in_viewport()
    page.get_by_role("button", name="Close").click()
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]


@pytest.mark.slow
def test_the_deployed_site_shows_the_ranking_and_both_operating_points_without_scrolling_sideways(visit, deployed):
    page = visit(f"{deployed}#ranking", DESKTOP)
    expect(page.locator("#ranking thead th", has_text="Wrong outcomes caught at 5%")).to_be_in_viewport(ratio=1)
