"""Worst mistakes in real Chromium: the page of `rswt eval --mistakes`, and the site's list with its heat maps."""

import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect
from site_support import both_sizes, red_pixels, settle, visiting, without_figures
from support import run

from rswt_bench import Failure, Score, evaluate
from rswt_bench.benchmark.storage import Split
from rswt_bench.leaderboard import rank
from rswt_bench.leaderboard.load import load_files
from rswt_bench.leaderboard.site import mistakes
from rswt_bench.results import mistakes as core
from rswt_bench.results.mistakes import worst_mistakes
from rswt_bench.results.ranking import make_boards

DRAWS = """
from PIL import Image
from rswt_bench import Score

def score(before, action, after):
    value = after.getpixel((9, 9))[0] + action.x
    artifacts = {"explanation": REPLY, "heat_map": Image.new("RGBA", (2, 4), (255, 0, 0, 200))}
    return Score(value, readouts={"twice": 2 * value}, artifacts=artifacts)
"""


@pytest.fixture
def visit(browser):
    yield from visiting(browser)


def write(bench, folder, *options):
    return run("rswt", "eval", *options, "--bench", bench, "--mistakes", "page.html", cwd=folder)


def worst_sids(result):
    return [result.labels[index].sid for index in worst_mistakes(result)]


def listed_sids(within):
    return [text.split()[1].rstrip(".") for text in within.locator("article > p b").all_text_contents()]


@pytest.fixture(scope="module")
def written(split_bench, hostile, tmp_path_factory):
    """The page, alone in a folder, and its result."""
    folder, reply = tmp_path_factory.mktemp("mistakes"), f"<!-- <script> {hostile}"
    (folder / "draws.py").write_text(f"REPLY = {reply!r}\n{DRAWS}", encoding="utf-8")
    done = write(split_bench.folder, folder, "--detector", "draws.py:score", "--name", hostile, "--split", "validation")
    assert done.returncode == 0, done.stderr
    [file] = load_files([folder / "results"]).results
    return (folder / "page.html").rename(tmp_path_factory.mktemp("alone") / "page.html"), file.result


@both_sizes
def test_the_page_shows_the_worst_items_with_all_that_the_detector_gave(visit, written, hostile, size):
    path, result = written
    page = visit(path.as_uri(), size)
    expect(page.locator("header")).to_contain_text("of the validation split")
    assert listed_sids(page) == worst_sids(result)[:20]
    first, item = page.locator("article").first, result.outcomes[worst_sids(result)[0]]
    expect(first).to_contain_text(re.compile(r"\((spliced\).*: missed|real\).*: false alarm)"))
    expect(first).to_contain_text(f"Score: {item.score:.4g}. It flags scores above")
    expect(first.locator("dd")).to_have_text([f"<!-- <script> {hostile}", f"twice: {2 * item.score:.4g}"])
    expect(first.get_by_alt_text(re.compile("The outcome of action"))).to_have_count(2)
    settle(page)
    assert red_pixels(first.locator(".frame", has=page.get_by_alt_text("Heat map"))) > 1000
    first.get_by_alt_text("The screen before").first.click()
    expect(page.get_by_role("dialog").locator("circle")).to_be_in_viewport()
    assert page.locator("main a").count() == 0
    assert page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]


def test_each_row_of_a_grid_on_a_trial_of_pairs_has_its_list_and_the_test_split_its_warning(visit, bench, tmp_path):
    assert write(bench.folder, tmp_path, "--detector", "random", "--grid", "seed=1,2", "--limit", 12).returncode == 0
    page = visit((tmp_path / "page.html").as_uri())
    expect(page.locator("header")).to_contain_text("of the test split, and tuning on them flatters")
    for file in load_files([tmp_path / "results"]).results:
        section = page.locator("section", has=page.locator("h2", has_text=file.result.detector.name))
        assert listed_sids(section) == worst_sids(file.result) != []
    expect(page.get_by_text("Its twin:").first).to_be_visible()
    expect(page.get_by_text("No screenshot")).to_have_count(0)


def test_imported_scores_get_a_page_that_replaces_an_earlier_one(visit, fork_bench, written, tmp_path):
    shutil.copy(written[0], tmp_path)
    lines = [f"{item.sid},{int(not item.is_real)}" for item in fork_bench.test.items]
    (tmp_path / "perfect.csv").write_text("\n".join(["sid,score", *lines]))
    assert write(fork_bench.folder, tmp_path, "--scores", "perfect.csv").returncode == 0
    page = visit((tmp_path / "page.html").as_uri())
    expect(page.locator("section")).to_have_text("perfect (self-reported)It has no mistake to show.")


def test_another_file_is_not_replaced_and_nothing_is_scored(bench, tmp_path):
    (tmp_path / "page.html").write_text("<title>Mine</title>")
    done = write(bench.folder, tmp_path, "--detector", "random")
    assert done.returncode == 1
    assert "page.html: is not a page of mistakes" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"page.html": "<title>Mine</title>"}


def test_a_manifest_has_no_screens_for_it(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    done = write("manifest.json", tmp_path, "--scores", "a.csv")
    assert done.returncode == 2
    assert "--mistakes needs screens" in done.stderr


def test_a_page_that_fails_costs_neither_the_result_nor_the_table(bench, bench_copy, tmp_path):
    shutil.rmtree(bench_copy / "test" / "screens")
    (tmp_path / "flat.csv").write_text("\n".join(["sid,score", *(f"{item.sid},0" for item in bench.test.items)]))
    done = write(bench_copy, tmp_path, "--scores", "flat.csv")
    assert done.returncode == 1
    assert "is missing or damaged" in done.stderr
    assert "| flat" in done.stdout
    assert len(list(tmp_path.glob("results/flat-*.json"))) == 1


def test_only_the_screens_that_are_shown_are_decoded(fork_bench, tmp_path, monkeypatch):
    [board] = make_boards([evaluate("random", fork_bench, tmp_path)], intervals=())
    decoded, screen = [], Split.screen
    monkeypatch.setattr(Split, "screen", lambda split, name: decoded.append(name) or screen(split, name))
    monkeypatch.setattr(mistakes, "_MOST_OF_A_ROW", 1)
    mistakes.write_page(board, fork_bench, tmp_path, tmp_path / "page.html")
    assert len(decoded) == 3


def coarse(before, action, after):
    """It has ties, failures and heat maps."""
    red, green, blue = after.getpixel((9, 9))
    if green % 16 == 0:
        return Failure("refused")
    return Score(red // 8 + round(action.x), artifacts={"heat_map": Image.new("RGBA", (2, 4), (255, 0, 0, blue))})


@without_figures
def test_the_site_lists_mistakes_in_the_same_order_and_has_the_heat_maps_of_a_lone_file(
    visit, fork_bench, tmp_path, monkeypatch
):
    monkeypatch.setattr(core, "MISTAKES_WITH_HEAT_MAPS", 20)
    result = evaluate(coarse, fork_bench, tmp_path / "results")
    failures, sids = result.failures["refused"], worst_sids(result)
    assert failures < 20 < len(sids)
    shutil.rmtree(tmp_path / "results" / "artifacts")
    site = rank(tmp_path / "results", bench=fork_bench, resamples=10).site(tmp_path / "site")
    page = visit(f"{site.as_uri()}?show=mistakes")
    settle(page)
    assert page.evaluate("selection(arrived.get('boards/0/board.js')).list.map(({ item }) => item.sid)") == sids

    page = visit(f"{site.as_uri()}?item={sids[20]}")
    expect(page.locator("#item")).to_contain_text("Its heat map of this item is not published")
    page.get_by_role("link", name="See those of its worst mistakes").click()
    for _ in range(failures):
        page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status")).to_contain_text(sids[failures])
    expect(page.get_by_alt_text("Heat map")).to_be_visible()
