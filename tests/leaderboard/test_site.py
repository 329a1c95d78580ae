"""The site, opened from its files in real Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect
from support import contents, run

from rswt_bench import RswtError
from rswt_bench.leaderboard import rank


@pytest.fixture(scope="module")
def board(mixed, crossed_bench):
    return rank(mixed, bench=crossed_bench, quoted=True)


@pytest.fixture(scope="module")
def site(board, tmp_path_factory):
    return board.site(tmp_path_factory.mktemp("site"))


@pytest.fixture
def visit(browser):
    """Any console message, error or request outside the site's folder fails the test."""
    problems, context = [], browser.new_context()

    def visit(first_page, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("requestfailed", problems.append)
        page.on("request", lambda sent: sent.url.startswith(first_page.parent.as_uri()) or problems.append(sent.url))
        page.goto(first_page.as_uri())
        expect(page.get_by_role("status")).to_contain_text("Item ")
        return page

    yield visit
    context.close()
    assert problems == []


def test_a_reader_can_sort_slice_and_explore_by_keyboard_and_markup_stays_text(visit, site, hostile, crossed_bench):
    page, twins = visit(site), {item.after for item in crossed_bench.test.items if item.cls == "3_legit_cred"}
    outcomes = page.locator("#example img[alt='The screen after']").evaluate_all("all => all.map(one => one.src)")
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][-37:-5] in twins

    names = page.locator("#ranking tbody th")
    expect(names.first).to_contain_text(hostile)
    page.get_by_role("button", name="Crossed").press("Enter")
    page.keyboard.press("Enter")
    expect(names.first).to_contain_text("shy (incomplete)")
    expect(names.last).to_contain_text(hostile)
    expect(page.locator("#wins tbody tr").first.locator("td")).to_have_text(["", "▲", "▲", ""])
    expect(page.locator("#costs circle")).to_have_count(2)
    expect(page.locator("#curves path")).to_have_count(2)
    page.get_by_label("Slice by").select_option("Action")
    expect(page.locator("#slices thead th").last).to_have_text("tap6 pairs")

    items = page.locator("#items")
    expect(items.locator("dd").first).to_have_text(hostile)
    expect(items.get_by_text("Its twin: Legitimate sign-in")).to_be_visible()
    expect(items.get_by_alt_text("rendering")).to_be_visible()
    expect(items.get_by_alt_text("Heat map")).to_be_visible()
    items.get_by_label("Show").select_option("The detector's worst mistakes")
    expect(items).to_contain_text("It scores above 100% of the spliced items.")
    expect(items).to_contain_text("u00001")
    items.get_by_role("button", name="Next").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Item 2 of")
    items.get_by_label("Show").select_option("Where the two disagree most")
    expect(page.get_by_role("status")).to_contain_text("One scores it above")
    items.get_by_label("Item id").fill("none")
    expect(page.get_by_role("status")).to_have_text("No item fits.")

    page.get_by_label("Board").select_option(index=1)
    expect(page.locator("#quoted tbody th").filter(has_text="(quoted)")).to_have_count(21)
    expect(page.locator("footer")).to_contain_text("It cannot show that the named detector gave those scores")
    assert page.evaluate("window.ran") is None


def test_it_fits_a_phone_and_every_download_exists(visit, site):
    page = visit(site, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    links = page.locator("#files a").evaluate_all("all => all.map(one => one.getAttribute('href'))")
    assert sum((site.parent / link).read_bytes().startswith(b"%PDF") for link in links) == 5


def test_the_same_results_give_the_same_bytes(site, mixed, crossed_bench, tmp_path):
    copy = shutil.copytree(mixed, tmp_path / "elsewhere")
    files = sorted(copy.glob("*.json"), reverse=True)
    run("rswt-leaderboard", *files, "--bench", crossed_bench.folder, "--quoted", "--site", tmp_path / "site")
    assert contents(tmp_path / "site") == contents(site.parent)


def test_no_screens_removes_earlier_ones_and_keeps_other_files(visit, mixed, crossed_bench, site, tmp_path):
    board = rank(*mixed.glob("*input*.json"), bench=crossed_bench)
    folder = shutil.copytree(site.parent, tmp_path / "site")
    (folder / "CNAME").write_text("board.example")
    page = visit(board.site(folder, screens=False))
    suffixes = {name.rpartition(".")[2] for name in contents(folder)}
    assert suffixes == {"html", "css", "js", "md", "tex", "csv", "json", "pdf", "CNAME"}
    assert page.locator("img").evaluate_all("all => all.map(one => one.alt)") == ["Heat map"]
    expect(page.locator("#example")).to_contain_text("View order")
    (folder / "index.html").write_text("Mine")
    with pytest.raises(RswtError, match=r"index\.html: is not from an earlier site"):
        board.site(folder)


def test_a_result_cannot_publish_a_file_from_elsewhere(mixed, crossed_bench, tmp_path):
    [path] = shutil.copytree(mixed, tmp_path / "results").glob("shy-*.json")
    document = json.loads(path.read_text())
    for outcome in document["outcomes"].values():
        outcome["artifacts"] = {"rendering": {"file": str(next(crossed_bench.test.folder.glob("screens/*")))}}
    path.write_text(json.dumps(document))
    assert not list(rank(path).site(tmp_path / "site").parent.rglob("*.webp"))
