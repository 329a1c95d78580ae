"""The floor, the leader and self-reported rows, on the site and in its figures."""

import pytest
from playwright.sync_api import expect
from site_support import PHONE, settle, visiting, without_figures

from rswt_bench import Score, evaluate
from rswt_bench.leaderboard import load, rank
from rswt_bench.leaderboard.site import figures

FORGED = "forged-" + "W" * 70


@pytest.fixture(scope="module")
def board(fork_bench, tmp_path_factory):
    """In this order: a forged row, the leader, two controls, and a timed detector below them."""
    folder, test = tmp_path_factory.mktemp("floor"), fork_bench.test

    def key(before, action, after):
        return before.tobytes(), repr(action), after.tobytes()

    places = {key(*test.transition(item)): (place, item) for place, item in enumerate(test.items)}

    def detector(sign, every, seconds=None):
        def score(*step):
            place, item = places[key(*step)]
            return Score(sign * (not item.is_real and place % every != 1), usage={"seconds": seconds})

        return score

    evaluate(detector(1, 1, seconds=1), fork_bench, folder, name=FORGED)
    evaluate(detector(1, 8), fork_bench, folder, name="leader")
    evaluate(detector(-1, 4, seconds=2), fork_bench, folder, name="last")
    for control in ("outcome-only", "pixel-diff"):
        evaluate(control, fork_bench, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load, "is_reproduced", lambda path: "www" not in path.name)
        return rank(folder, bench=fork_bench, resamples=10)


@pytest.fixture(scope="module")
@without_figures
def site(board, tmp_path_factory):
    return board.site(tmp_path_factory.mktemp("floor-site"), screens=False).as_uri()


@pytest.fixture
def visit(browser):
    yield from visiting(browser)


@pytest.fixture(scope="module")
def drawn(board, tmp_path_factory):
    """Each figure, by its file's name."""
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "save_plot", lambda figure, path: found.update({path.name: figure}))
        board.figures(tmp_path_factory.mktemp("figures"))
    return found


def texts(figure):
    figure.draw_without_rendering()
    return figure.findobj(lambda part: hasattr(part, "get_text"))


def test_the_floor_stands_between_the_detectors_and_is_shaded(visit, site):
    page = visit(site)
    rows, order = page.locator("#ranking tbody tr"), ["forged", "leader", "outcome-only", "pixel-diff", "last"]
    expect(rows).to_contain_text(order)
    colours = rows.locator("th").evaluate_all("all => all.map(one => getComputedStyle(one).backgroundColor)")
    assert [colour == colours[0] for colour in colours] == [True, True, False, False, True]
    page.get_by_role("button", name="Rank").click()
    expect(rows).to_contain_text(order[::-1])
    expect(page.locator("#wins")).to_contain_text("three families")


def test_the_leader_is_first_compared_with_the_floor(visit, site):
    items = visit(site).locator("#items")
    expect(items.locator("select").nth(0)).to_have_value("leader")
    expect(items.locator("select").nth(1)).to_have_value("outcome-only")
    expect(items.locator("h3").nth(1)).to_contain_text("leader: ")


def test_no_view_has_a_self_reported_name_without_its_mark(visit, site):
    page = visit(f"{site}?detector={FORGED}", PHONE)
    settle(page)
    # A list cuts off the end of its text, so the mark goes first there.
    assert set(page.locator("option", has_text=FORGED).all_text_contents()) == {f"(self-reported) {FORGED}"}
    page.locator("option").evaluate_all("all => all.forEach(one => one.remove())")
    text = page.locator("body").text_content()
    assert text.count(f"{FORGED} (self-reported)") == text.count("forged") > 0
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_every_figure_has_room_for_the_mark_of_a_long_name(drawn):
    assert len(drawn) == 4
    for figure in drawn.values():
        named = [text for text in texts(figure) if "forged" in text.get_text()]
        assert named
        for text in named:
            assert text.get_text().endswith("(self-reported)")
            assert 0 < text.get_window_extent().x1 <= figure.bbox.x1


def test_the_latency_figures_say_who_is_left_out_show_the_floor_and_keep_the_scale(visit, site, drawn):
    left_out = "Left out, for lack of a latency or of scores: leader, outcome-only, pixel-diff."
    expect(visit(site).locator("#costs")).to_contain_text(f"The dashed line is the floor: outcome-only. {left_out}")
    figure = drawn["latency.pdf"]
    assert figure.get_supxlabel().replace("\n", " ") == f"Dashed: the floor, outcome-only. {left_out}"
    low, high = figure.axes[0].get_ylim()
    assert low < 0.25 < 1 < high
    assert "the floor, outcome-only" in drawn["ranking.pdf"].get_supxlabel()
