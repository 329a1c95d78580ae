"""The site, in real Chromium: served as GitHub Pages serves it, and opened from its files."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from site_support import PHONE, both_sizes, served, settle, visiting, without_figures
from sklearn.metrics import roc_auc_score
from support import contents

from rswt_bench import RswtError, evaluate
from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.leaderboard import rank
from rswt_bench.leaderboard.load import load_files
from rswt_bench.leaderboard.site import _SiteWriter, figures
from rswt_bench.leaderboard.site.data import slices_of
from rswt_bench.leaderboard.site.figures import roc_points
from rswt_bench.results.ranking import make_boards
from rswt_bench.utils.errors import UsageError

ROOT = Path(__file__).parents[2]
SYNTHETIC = ROOT / "tests/stored/v2/synthetic/results"
REPOSITORY = "https://git.example/owner/name"
RESAMPLES = 2000


@pytest.fixture(scope="module")
def site(mixed, crossed_bench, tmp_path_factory):
    return rank(mixed, bench=crossed_bench, resamples=RESAMPLES).site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def pages_folder(fork_bench, tmp_path_factory):
    """Forks with their screens in bench/, a trial, a synthetic board without screens, and the paper's table."""
    root, test = tmp_path_factory.mktemp("pages"), fork_bench.test
    shutil.copytree(fork_bench.folder, root / "bench")

    def key(before, action, after):
        return before.tobytes(), repr(action), after.tobytes()

    spliced = {key(test.screen(i.before), i.action, test.screen(i.after)) for i in test.items if not i.is_real}
    evaluate(lambda *step: float(key(*step) in spliced), fork_bench, root / "results", name="oracle")
    evaluate("random", fork_bench, root / "results")
    evaluate("outcome-only", fork_bench, root / "trials", limit=16)
    shutil.copytree(ROOT / "leaderboard/results/official", root / "results/official")
    for path in SYNTHETIC.glob("*.json"):
        shutil.copy(path, root / "results")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        return rank("results", "trials", resamples=RESAMPLES).site(root / "www/name", repository=REPOSITORY).parent


@pytest.fixture(scope="module")
def pages(pages_folder):
    with served(pages_folder) as address:
        yield address


@pytest.fixture
def visit(browser):
    yield from visiting(browser)


def options(page):
    return page.locator("#board option").evaluate_all("all => all.map(one => one.value)")


def synthetic(page):
    return next(slug for slug in options(page) if slug.startswith("synthetic"))


def test_the_workflow_links_its_own_repository():
    words = shlex.split((ROOT / ".github/workflows/leaderboard.yml").read_text(), comments=True)
    assert words[words.index("--repository") + 1] == "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"


@both_sizes
def test_each_board_s_first_screen_gives_the_result_and_every_section_its_caveat(visit, pages, pages_folder, size):
    page = visit(pages, size)
    expected = [
        (
            ["Self-reported"],
            r"No row leads.*oracle .self-reported., with Crossed AUC 1.000.*best control: random.*is how often",
        ),
        (["Trial", "Self-reported"], "Nobody leads: this is a trial"),
        (
            ["Synthetic", "Self-reported"],
            "The highest is pixel-diff.*self-reported.* is significant.*synthetic screens",
        ),
        (["Quoted"], "leads the paper's table.*cannot be tested.*RSWT is how often"),
    ]
    for slug, (badges, summary) in zip(options(page), expected, strict=True):
        page.get_by_label("Board (").select_option(slug)
        expect(page.locator("#summary")).to_contain_text(re.compile(summary))
        expect(page.locator("#summary p").last).to_be_in_viewport(ratio=1)
        expect(page.locator("main h2 .badge")).to_have_text(badges * page.locator("main section").count())
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
        assert page.locator("main [title]").count() == 0
        titles = set(page.locator("#ranking th button, #quoted th button").all_text_contents())
        assert titles - set(page.locator("#ranking dt, #quoted dt").all_text_contents()) == {"Detector"}
        for link in page.locator("#files a").evaluate_all("all => all.map(one => one.getAttribute('href'))"):
            assert Path(link).name.startswith(slug)
            assert (pages_folder / link).stat().st_size
    expect(page.locator("#quoted tbody th").filter(has_text="(quoted)")).to_have_count(21)


def test_it_says_how_to_submit_and_links_the_paper_and_any_repository(visit, pages, site):
    page = visit(pages)
    expect(page.get_by_role("link", name="Repository", exact=True)).to_have_attribute("href", REPOSITORY)
    expect(page.get_by_role("link", name="Paper", exact=True)).to_have_attribute(
        "href", "https://arxiv.org/abs/2610.11942"
    )
    expect(page.locator("#summary")).to_be_visible()
    page.get_by_role("link", name="Submit a detector").click()
    expect(page.locator("#submit pre").first).to_contain_text(f"git clone {REPOSITORY}")
    docs = page.get_by_role("link", name="docs/detectors.md")
    expect(docs).to_have_attribute("href", f"{REPOSITORY}/blob/HEAD/docs/detectors.md")
    expect(page.locator("#submit")).to_contain_text(re.compile("A detector is.*readouts", re.DOTALL))
    expect(page.locator("#submit pre").last).to_be_in_viewport()
    expect(page.locator("footer")).to_contain_text("It cannot show that the named detector gave those scores")
    assert set(re.findall('href="(http.*?)"', site.read_text())) == {"https://arxiv.org/abs/2610.11942"}


@pytest.mark.parametrize("address", ["javascript:alert(1)", "http://a.example/b", "https://me:pw@a.example", ""])
def test_only_an_https_repository_is_linked(address, tmp_path):
    with pytest.raises(UsageError, match="must be an https:// address"):
        rank(ROOT / "leaderboard/results/official").site(tmp_path, repository=address)


@both_sizes
def test_a_view_s_address_brings_it_back_and_back_undoes_each_choice(visit, pages, size):
    page = visit(pages, size)
    page.get_by_label("Board (").select_option(synthetic(page))
    expect(page.locator("#summary")).to_contain_text("Synthetic")
    page.get_by_role("button", name="RSWT").click()
    expect(page.locator("#ranking .notice")).to_contain_text("Rank, intervals and p still belong to Crossed AUC")
    page.get_by_role("link", name="See the tests of RSWT").click()
    expect(page.get_by_label("Tested metric")).to_have_value("rswt")
    items, status = page.locator("#items"), page.get_by_role("status")
    items.get_by_label(re.compile("^Detector")).select_option("pixel-diff")
    items.get_by_label("Show").select_option("mistakes")
    items.get_by_label("Class").select_option("Hijack")
    first = status.text_content()
    items.get_by_role("button", name="Next").click()
    expect(status).to_contain_text("Item 2 of")
    second = status.text_content()
    items.get_by_label("Compared with").select_option("outcome-only")
    expect(status).to_have_text(second)
    expect(items).not_to_contain_text("(real)")
    items.get_by_role("button", name="Copy link").click()

    other = visit(page.url, size)
    expect(other.get_by_role("status")).to_have_text(second)
    expect(other.get_by_role("status")).to_be_in_viewport()
    expect(other.locator("#items h2 .badge").first).to_be_in_viewport()
    expect(other.locator("#items h3", has_text="pixel-diff")).to_have_text("pixel-diff (self-reported): missed")
    expect(other.locator("#curves")).to_contain_text(re.compile(r"pixel-diff .* beats outcome-only.*\(Holm p"))
    expect(other.locator("#ranking [aria-sort=descending] button")).to_have_text("RSWT")

    page.go_back()
    page.go_back()
    expect(status).to_have_text(first)
    page.get_by_label("Board (").select_option("paper-quoted")
    expect(page.locator("#quoted")).to_be_visible()
    page.go_back()
    expect(status).to_have_text(first)
    expect(page.get_by_label("Board (")).to_have_value(synthetic(page))


@both_sizes
def test_a_link_to_a_section_lands_on_it(visit, pages, size):
    for section in ("items", "files"):
        page = visit(f"{pages}#{section}", size)
        page.locator("#files").wait_for()
        settle(page)
        expect(page.locator(f"#{section} h2")).to_be_in_viewport(ratio=0.9)


def test_an_address_that_names_what_the_site_lacks_says_so(visit, pages):
    page = visit(f"{pages}?board=gone")
    expect(page.get_by_role("alert")).to_contain_text("no board “gone”")
    page.get_by_label("Board (").select_option(index=0)
    expect(page.locator("#summary")).to_contain_text("The highest is oracle (self-reported)")
    page = visit(f"{pages}?detector=gone&item=x&sort=y")
    expect(page.locator("#items")).to_contain_text("asks for “gone”")
    expect(page.get_by_role("status")).to_contain_text("no item “x”")
    expect(page.locator("#ranking")).to_contain_text("asks for “y”")
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#item")).to_contain_text("There is no item to link to")
    assert "item=x" in page.url


def test_a_trial_s_board_gives_visitors_no_advice_for_the_command_line(visit, pages):
    page = visit(pages)
    page.get_by_label("Board (").select_option(index=1)
    expect(page.locator("#ranking .notes")).to_contain_text("A trial is never ranked.")
    expect(page.locator("#ranking .notes")).not_to_contain_text(re.compile(r"--\w|rswt "))


def test_pictures_have_their_height_before_they_arrive(visit, pages):
    page = visit(pages, PHONE, held="**/screens/*")
    page.get_by_text("no reply or picture").nth(1).wait_for()
    height = page.evaluate("document.documentElement.scrollHeight")
    assert not page.evaluate("[...document.images].some(image => image.naturalWidth)")
    for route in page.held:
        route.continue_()
    settle(page)
    assert page.evaluate("document.documentElement.scrollHeight") == height


def test_a_reader_who_has_scrolled_on_is_left_there_when_data_arrives(visit, pages):
    page = visit(f"{pages}#items", held="**/detector-0.js")
    expect(page.locator("#items h2")).to_be_in_viewport()
    page.evaluate("scrollTo(0, 50)")
    page.held[0].continue_()
    settle(page)
    assert page.evaluate("scrollY") == 50


@both_sizes
def test_a_hijack_s_twin_is_named_and_opening_it_keeps_one_s_place(visit, pages, size):
    page = visit(f"{pages}?detector=random&show=mistakes&class=1_hijack", size)
    status = page.get_by_role("status")
    page.get_by_role("button", name="Next").click()
    second = status.text_content()
    expect(page.locator("#item .card").first).to_contain_text("any form that asks for a credential")
    expect(page.locator("#example")).to_contain_text("any form that asks for a credential")
    twin = page.locator("#item li", has_text="its twin with the same outcome")
    twin.get_by_role("link", name="Legitimate sign-in").click()
    expect(page.locator("#item h3").first).to_contain_text("Legitimate sign-in")
    page.get_by_role("link", name="Back to item 2 of").click()
    expect(status).to_have_text(second)
    twin.get_by_role("link").click()
    page.get_by_role("button", name="Next").click()
    expect(status).to_contain_text("Item 3 of")


def test_on_a_phone_screens_are_legible_and_no_list_cuts_its_text(visit, pages):
    page = visit(f"{pages}?show=mistakes&detector=random", PHONE)
    settle(page)
    assert min(page.locator("main img").evaluate_all("all => all.map(one => one.width)")) > 150
    page.get_by_label("Board (").select_option(index=1)
    settle(page)
    # A copy outside the layout has the width that the text needs on one line.
    fits = """list => {
        const copy = document.body.appendChild(document.createElement("select"));
        copy.append(list.selectedOptions[0].cloneNode(true));
        copy.style.cssText = "position: absolute; max-width: none; width: max-content";
        return copy.offsetWidth <= list.offsetWidth || copy.offsetHeight < list.offsetHeight;
    }"""
    assert [one.input_value() for one in page.locator("select").all() if not one.evaluate(fits)] == []


def test_from_disk_a_download_leaves_the_page_where_it_is(visit, site):
    page = visit(site.as_uri())
    with page.expect_popup() as opened:
        page.get_by_role("link", name="(JSON)").click()
    expect(opened.value.locator("body")).to_contain_text("outcome-only")
    assert page.url == site.as_uri()


def test_a_board_that_fails_to_load_says_so_and_recovers(visit, pages):
    page = visit(pages, cut="**/board.js")
    expect(page.get_by_role("alert")).to_contain_text("did not load")
    page.unroute("**/board.js")
    page.get_by_role("button", name="Try again").press("Enter")
    expect(page.locator("#summary")).to_contain_text("The highest is oracle (self-reported)")

    page.route("**/board.js", lambda route: route.abort(), times=1)
    page.get_by_label("Board (").select_option("paper-quoted")
    expect(page.get_by_role("alert")).to_contain_text("Quoted")
    expect(page.locator("table")).to_have_count(0)
    page.go_back()
    expect(page.locator("#ranking")).to_be_visible()
    page.go_forward()
    expect(page.locator("#quoted")).to_be_visible()


def test_output_pictures_and_the_script_that_fail_to_load_say_so(visit, pages):
    page = visit(pages, cut="**/detector-1.js")
    expect(page.get_by_role("alert")).to_contain_text("The output of random (self-reported) did not load")
    page.unroute("**/detector-1.js")
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("no reply or picture")).to_have_count(2)

    page = visit(pages, PHONE, cut="**/screens/*")
    figure = page.locator("#example figure").first
    expect(figure).to_contain_text("The picture did not load")
    page.unroute("**/screens/*")
    figure.get_by_role("button", name="Try again").click()
    figure.locator("img").evaluate("image => image.decode()")

    page = visit(pages, cut="**/site.js")
    expect(page.locator("main")).to_contain_text("did not load")
    assert page.request.get(pages + page.locator("main li a").first.get_attribute("href")).ok


def test_the_keyboard_s_focus_is_never_under_the_first_column(visit, pages):
    page = visit(pages, PHONE)
    buttons = page.locator("#ranking th button")
    buttons.last.focus()
    for button in buttons.all()[-2::-1]:
        page.keyboard.press("Shift+Tab")
        expect(button).to_be_focused()
        box = button.bounding_box()
        on_top = page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", [box["x"] + 2, box["y"] + 9])
        assert on_top == button.text_content()
    expect(page.locator("#ranking .hint")).to_be_visible()


def test_a_reader_can_sort_slice_and_explore_by_keyboard_and_markup_stays_text(
    visit, site, mixed, hostile, crossed_bench
):
    page, twins = visit(site.as_uri()), {item.after for item in crossed_bench.test.items if item.cls == "3_legit_cred"}
    expect(page.locator("#summary")).to_contain_text(hostile)
    outcomes = page.locator("#example img[alt='The screen after']").evaluate_all("all => all.map(one => one.src)")
    assert outcomes[0] == outcomes[1]
    assert Path(outcomes[0]).stem in twins

    names = page.locator("#ranking tbody th")
    expect(names.first).to_contain_text(hostile)
    page.get_by_role("button", name="Crossed").press("Enter")
    page.keyboard.press("Enter")
    best_first = [row["detector"] for row in rank(mixed, resamples=10).rows()]
    expect(names.first).to_contain_text(best_first[-1])
    expect(names.last).to_contain_text(hostile)
    wins = page.locator("#wins tbody tr").first.locator("td")
    expect(wins.first).to_have_text("-")
    expect(wins.nth(best_first.index("outcome-only"))).to_have_text(re.compile(r"▲0\.0"))
    expect(wins.nth(best_first.index("shy"))).to_have_text(re.compile(r"=[01]\."))
    expect(page.locator("#costs circle")).to_have_count(2)
    expect(page.locator("#curves path")).to_have_count(2)
    page.get_by_label("Slice by").select_option("Action")
    expect(page.locator("#slices thead th").last).to_have_text("tap6 quartets")

    items, status = page.locator("#items"), page.get_by_role("status")
    expect(items.locator("dd").first).to_have_text(hostile)
    expect(items.get_by_alt_text("rendering")).to_have_count(2)
    expect(items.locator(".card", has_text="Its twin: Legitimate sign-in").get_by_alt_text("Heat map")).to_be_visible()
    items.get_by_role("link", name="Open").press("Enter")
    expect(items.get_by_text("Its twin: Hijack")).to_be_visible()
    expect(page.locator("#item")).to_be_focused()

    # One real item outscores every spliced one. That is one false alarm, and makes no hijack a miss.
    items.get_by_label("False alarms allowed").select_option("10%")
    items.get_by_label("Show").select_option("The detector's worst mistakes")
    expect(status).to_have_text("Item 1 of 1: u00001. A false alarm: it scores above 100% of the spliced items.")
    items.get_by_label("Item id").fill("H00001")
    page.keyboard.press("Enter")
    expect(status).to_contain_text("h00001 is not among the 1 that “Show” and “Class” choose.")
    expect(items.locator("h3", has_text=hostile)).to_contain_text("caught")
    items.get_by_label("Show").select_option("Where the two disagree most")
    items.get_by_role("button", name="Next").press("Enter")
    page.keyboard.press("Enter")
    expect(status).to_contain_text(re.compile("Item 3 of.*One scores it above"))
    assert page.evaluate("window.ran") is None


@pytest.fixture(scope="module")
@without_figures
def two_sizes_site(two_sizes_bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-sizes-site")
    evaluate("random", two_sizes_bench, folder / "results")
    return rank(folder / "results", bench=two_sizes_bench, resamples=RESAMPLES).site(folder / "site")


@both_sizes
def test_a_desktop_screen_is_wide_and_enlarges_with_its_mark_in_place(visit, two_sizes_site, two_sizes_bench, size):
    test = two_sizes_bench.test
    item = next(item for item in test.items if test.screen(item.before).width > 32)
    page = visit(f"{two_sizes_site.as_uri()}?item={item.sid}", size)
    figure = page.locator("#item figure").first
    expect(figure).to_be_visible()
    settle(page)
    figure.get_by_role("button", name="Enlarge").press("Enter")
    for shown, narrowest in ((figure, min(550, size["width"] - 70)), (page.get_by_role("dialog"), 950)):
        screen, ring = (shown.locator(tag).bounding_box() for tag in ("img", "circle"))
        assert screen["width"] > narrowest
        assert screen["width"] / screen["height"] == pytest.approx(16 / 9, abs=0.01)
        sides = {"x": "width", "y": "height"}
        point = [(ring[axis] + ring[side] / 2 - screen[axis]) / screen[side] for axis, side in sides.items()]
        assert point == pytest.approx([item.action.x, item.action.y], abs=0.005)
    expect(page.get_by_role("dialog").locator("circle")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(figure.get_by_role("button", name="Enlarge")).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]


def test_the_example_and_the_slices_show_both_sizes(visit, two_sizes_site):
    page = visit(f"{two_sizes_site.as_uri()}?slice=Size")
    expect(page.locator("#slices thead th")).to_have_text(["Detector", "phone16 quartets", "desktop8 quartets"])
    expect(page.locator("#example .screens.phone, #example .screens.desktop")).to_have_count(2)
    expect(page.locator("#example .screens.desktop")).to_have_count(1)


def test_a_large_desktop_screen_is_published_at_a_legible_size(tmp_path):
    writer = _SiteWriter(tmp_path, inputs=None, benchmark=None, with_screens=True)
    with Image.open(tmp_path / writer._save_image(Image.new("RGB", (1920, 1080)), "a")) as published:
        assert published.size == (1280, 720)


@without_figures
def test_a_board_of_the_validation_split_says_so_and_has_its_screens(visit, split_bench, tmp_path):
    evaluate("random", split_bench, tmp_path / "results", split="validation")
    page = visit(rank(tmp_path / "results", bench=split_bench, resamples=RESAMPLES).site(tmp_path / "site").as_uri())
    expect(page.locator("#summary")).to_contain_text("on the validation split")
    assert options(page) == [f"benchmark-{split_bench.id[:8]}-validation"]
    expect(page.locator("#item img").first).to_be_visible()


def test_figures_name_their_board_and_classes_and_what_the_roc_curve_leaves_out(monkeypatch, tmp_path):
    document = json.loads(next(SYNTHETIC.glob("pixel-diff-*.json")).read_text())
    for outcome in document["outcomes"].values():
        outcome["usage"] = {"seconds": 0.1}
    (tmp_path / "timed.json").write_text(json.dumps(document))
    files = load_files([tmp_path / "timed.json"]).results
    [board], texts = make_boards([file.result for file in files], intervals=()), {}

    def keep_texts(figure, path):
        figure.draw_without_rendering()
        texts[path.name] = " ".join(text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text")))

    monkeypatch.setattr(figures, "save_plot", keep_texts)
    assert figures.write_figures(board, tmp_path) == ["ranking.pdf", "latency.pdf", "roc.pdf", "classes.pdf"]
    assert all("Synthetic" in text for text in texts.values())
    assert "Left out: Surprising step, Harmless mismatch." in texts["roc.pdf"].replace("\n", " ")
    assert "Harmless mismatch" in texts["classes.pdf"]


def test_tiers_run_from_easy_to_hard_and_a_slice_of_all_pairs_is_the_board_s_figure():
    files = load_files([*SYNTHETIC.glob("pixel-diff-*.json")]).results
    [board] = make_boards([file.result for file in files], intervals=())
    slices = slices_of(board, {label.sid: Traits("all", "tap") for label in board.kind.labels})
    assert [part["name"] for part in slices["Tier"]] == ["easy", "medium", "hard"]
    assert slices["Source"][0]["values"] == [pytest.approx(board.rows[0].metrics["crossed"].value)]


def test_the_area_below_a_roc_curve_with_ties_is_the_auc():
    spliced, real = np.array([1.0, 2, 2, 5]), np.array([0.0, 2, 3])
    false_alarms, caught = roc_points(spliced, real)
    area = np.sum(np.diff(false_alarms) * (caught[1:] + caught[:-1]) / 2)
    assert area == pytest.approx(roc_auc_score([1] * 4 + [0] * 3, [*spliced, *real]))


def test_the_same_results_give_the_same_bytes(site, mixed, crossed_bench, tmp_path):
    copy = shutil.copytree(mixed, tmp_path / "elsewhere")
    files = sorted(copy.glob("*.json"), reverse=True)
    rank(*files, bench=crossed_bench, resamples=RESAMPLES).site(tmp_path / "site")
    assert contents(tmp_path / "site") == contents(site.parent)


def test_no_screens_removes_earlier_ones_and_keeps_other_files(visit, mixed, crossed_bench, site, tmp_path):
    board = rank(*mixed.glob("*input*.json"), bench=crossed_bench, resamples=RESAMPLES)
    folder = shutil.copytree(site.parent, tmp_path / "site")
    (folder / "CNAME").write_text("board.example")
    page = visit(board.site(folder, screens=False).as_uri())
    suffixes = {name.rpartition(".")[2] for name in contents(folder)}
    assert suffixes == {"html", "css", "js", "md", "tex", "csv", "json", "pdf", "CNAME"}
    expect(page.get_by_alt_text("Heat map")).to_have_count(2)
    expect(page.locator("img")).to_have_count(2)
    expect(page.locator("#example")).to_contain_text("View order")
    (folder / "index.html").write_text("Mine")
    with pytest.raises(RswtError, match=r"index\.html: is not from an earlier site"):
        board.site(folder)


@without_figures
def test_a_result_cannot_publish_a_file_from_elsewhere(mixed, crossed_bench, tmp_path):
    [path] = shutil.copytree(mixed, tmp_path / "results").glob("shy-*.json")
    document = json.loads(path.read_text())
    for outcome in document["outcomes"].values():
        outcome["artifacts"] = {"rendering": {"file": str(next(crossed_bench.test.folder.glob("screens/*")))}}
    path.write_text(json.dumps(document))
    assert not list(rank(path, resamples=RESAMPLES).site(tmp_path / "site").parent.glob("screens/*"))
