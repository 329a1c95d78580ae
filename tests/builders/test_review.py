import base64
import json
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import SIGN_IN, TAP, Corpus, build_native, quick_build, random_screen, run

from rswt_bench import RswtError
from rswt_bench.benchmark.storage import as_benchmark
from rswt_bench.builders import audit, review_page
from rswt_bench.builders.review.page import blind_pictures, with_common_size
from rswt_bench.builders.review.ratings import blind_keys
from rswt_bench.data.image_features import pixel_difference, system_bars
from rswt_bench.data.images import as_screen
from rswt_bench.utils.files import digest


def page_questions(bench, page):
    """Each question as the page holds it, and its items."""
    text = page.read_text(encoding="utf-8").partition('type="application/json">')[2].partition("</script>")[0]
    keys = blind_keys(bench)
    items = {keys[item.sid]: item for item in bench.test.items}
    return [(shown, [items[one["key"]] for one in shown["items"]]) for shown in json.loads(text)["questions"]]


def shown_items(bench, page):
    return [item for _, items in page_questions(bench, page) for item in items]


def pictures(shown):
    return [as_screen(base64.b64decode(shown[side].partition(",")[2])) for side in ("before", "after")]


def write_ratings(bench, path, rater, answers=(), keys=None, **changes):
    """A ratings file that agrees with every label, except for `answers`."""
    given = {item.sid: "expected" if item.is_real else "unexpected" for item in bench.test.items} | dict(answers)
    keys = keys or blind_keys(bench)
    keyed = {keys[sid]: answer for sid, answer in given.items() if answer}
    document = {"format": "rswt-ratings", "format_version": 1, "benchmark": bench.id, "rater": rater, "answers": keyed}
    path.write_text(json.dumps(document | changes), encoding="utf-8-sig")
    return path


def test_the_page_is_stratified_shuffled_and_blind(crossed_bench, tmp_path):
    page = review_page(crossed_bench, tmp_path / "page.html", items=16)
    items = shown_items(crossed_bench, page)
    assert Counter(item.cls[0] for item in items) == {"1": 4, "3": 4, "2": 2, "4": 2, "5": 2, "6": 2}
    assert len({(item.before, item.action) for item in items}) == 16
    assert Counter(item.after for item in items if item.cls[0] in "13").most_common()[-1][1] == 2
    assert [item.cls[0] for item in items[:4]] != ["1"] * 4
    text = page.read_text(encoding="utf-8")
    assert not [word for item in items for word in (item.cls, f'"{item.sid}"', item.after) if word in text]
    assert len(shown_items(crossed_bench, review_page(crossed_bench, page))) == 32


def test_keys_and_their_order_cannot_be_computed_from_the_id_and_the_sids(crossed_bench, tmp_path):
    first, *others = crossed_bench.test.items
    guess = SimpleNamespace(id=crossed_bench.id, test=SimpleNamespace(items=[replace(first, after="0" * 32), *others]))
    page = review_page(crossed_bench, tmp_path / "page.html")
    assert [key for key in blind_keys(guess).values() if key in page.read_text(encoding="utf-8")] == []
    keys = [shown["items"][0]["key"] for shown, _ in page_questions(crossed_bench, page)]
    assert keys == sorted(keys, key=lambda key: digest([0, "order", key]))


def test_ratings_from_a_released_page_join_those_from_a_new_one(bench, tmp_path):
    unsalted = {item.sid: digest([bench.id, item.sid])[:16] for item in bench.test.items}
    files = [
        write_ratings(bench, tmp_path / "old.json", "a", {"h00000": "expected", "h00001": "expected"}, unsalted),
        write_ratings(bench, tmp_path / "new.json", "a", {"h00001": None}, saved_at="2026-01-01T09:00:00Z"),
    ]
    assert audit(bench, probes=False, ratings=files).to_dict()["review"]["disputed"] == ["h00001"]


def bench_of_many_phones(corpus, out, action=TAP, **fields):
    """Each episode has a phone of its own height, with bars of its own shade."""
    for number in range(24):
        height, steps = 256 + 4 * number, []
        for step in range(4):
            screen = random_screen(corpus.rng).resize((128, height))
            for top, bottom in ((0, 0.04), (0.94, 1)):
                screen.paste((10 * number,) * 3, (0, round(top * height), 128, round(bottom * height)))
            text = SIGN_IN if step == 3 and number < 8 else None
            steps.append(corpus.step(text, None if step == 3 else action, screen))
        corpus.add(*steps, **fields)
    return quick_build(corpus.write(), out=out, recipe="paper-native", crossed=True, train=False)


def telltales(before, after):
    return before.size != after.size, pixel_difference(system_bars(before), system_bars(after)) > 0.02


@pytest.fixture(scope="module")
def many_phones(tmp_path_factory):
    """Such a benchmark, and the questions of its page."""
    folder = tmp_path_factory.mktemp("phones")
    built = bench_of_many_phones(Corpus(folder / "episodes"), folder / "bench")
    return built, page_questions(built, review_page(built, folder / "page.html"))


def test_the_pictures_bars_do_not_tell_the_labels(many_phones):
    built, questions = many_phones
    for shown, [item] in questions:
        assert telltales(built.test.screen(item.before), built.test.screen(item.after)) == (not item.is_real,) * 2
        assert not telltales(*pictures(shown))[1]


def test_all_outcomes_have_one_size(many_phones):
    _, questions = many_phones
    assert len({pictures(shown)[1].size for shown, _ in questions}) == 1


def test_no_screen_is_enlarged_and_an_odd_shape_is_left_out():
    short, tall, on_its_side = (180, 320), (360, 800), (800, 360)
    pairs = [(tall, tall), (tall, short), (short, tall), (tall, on_its_side)]
    sample = [SimpleNamespace(before=before, after=after) for before, after in pairs]
    assert with_common_size(sample, SimpleNamespace(screen=lambda size: Image.new("RGB", size))) == (sample[:3], short)


@pytest.mark.parametrize("size", [(200, 400), (200, 480), (400, 900)])
def test_an_outcome_is_not_stretched_and_loses_only_an_empty_band(size):
    screen, side = Image.new("RGB", size, "white"), size[0] // 4
    for top in (0.1 * size[1], 0.88 * size[1] - side):
        ImageDraw.Draw(screen).rectangle((side, top, 2 * side - 1, top + side - 1), "black")
    item = SimpleNamespace(before="", after="", action=SimpleNamespace(y=None))
    _, after = blind_pictures(item, SimpleNamespace(screen=lambda _: screen), masked=True, size=(200, 400))
    is_black = np.asarray(after)[..., 0] < 100
    assert after.size == (200, 400)
    assert (is_black.any(axis=0).sum(), is_black.any(axis=1).sum()) == pytest.approx((50, 100), abs=2)


@pytest.mark.parametrize(
    ("changes", "covered"),
    [({"action": {**TAP, "y": 0.96}}, [True, False, True, True]), ({"source": "web"}, [False] * 4)],
)
def test_a_touched_bar_and_a_web_page_are_not_covered(corpus, tmp_path, changes, covered):
    built = bench_of_many_phones(corpus, tmp_path / "bench", **changes)
    questions = page_questions(built, review_page(built, tmp_path / "page.html", items=8))
    shades = [[one.getpixel((64, y))[0] for one in pictures(shown) for y in (1, -2)] for shown, _ in questions]
    assert [all(abs(shade - 128) < 8 for shade in column) for column in zip(*shades, strict=True)] == covered


def test_a_fork_is_asked_once_and_either_action_can_come_first(fork_bench, tmp_path):
    questions = [items for _, items in page_questions(fork_bench, review_page(fork_bench, tmp_path / "page.html"))]
    assert len({first.quartet_id for first, _ in questions}) == len(questions) == 30
    assert all(a.after == b.after and a.is_real != b.is_real for a, b in questions)
    assert 8 <= sum(first.is_real for first, _ in questions) <= 22
    assert sum(item.cls == "1_hijack" for items in questions for item in items) == 5


def test_an_outcome_that_many_forks_share_is_asked_about_once(corpus, tmp_path):
    sign_in = corpus.step(SIGN_IN, None, app="app")
    for _ in range(8):
        corpus.fork("app", (SIGN_IN, None))
        corpus.episodes[-2]["steps"][-1] = sign_in
    built = quick_build(corpus.fill_forks().write(), out=tmp_path / "bench", recipe="forks", train=False)
    assert Counter(item.after for item in built.test.items).most_common(1)[0][1] > 4
    questions = page_questions(built, review_page(built, tmp_path / "page.html", items=30))
    assert len({first.after for _, (first, _) in questions}) == 30


def test_a_desktop_screen_keeps_its_pixels(two_sizes_bench, tmp_path):
    questions = page_questions(two_sizes_bench, review_page(two_sizes_bench, tmp_path / "page.html"))
    assert {picture.size for shown, _ in questions for picture in pictures(shown)} == {(32, 64), (1280, 720)}


def test_agreement_is_given_by_size_and_tier(two_sizes_bench, tmp_path):
    test = two_sizes_bench.test
    doubts = {item.sid: "unsure" for item in test.items if test.screen(item.before).width > 32}
    report = audit(
        two_sizes_bench, probes=False, ratings=[write_ratings(two_sizes_bench, tmp_path / "a.json", "a", doubts)]
    )
    review = report.to_dict()["review"]
    assert review["agreement_by_size"] == {"phone": 1, "desktop": 0}
    hard = [item.sid not in doubts for item in test.items if item.tier == "hard"]
    assert review["agreement_by_tier"]["hard"] == pytest.approx(np.mean(hard))
    assert "| desktop | 0.0% (0 of 16) " in report.markdown()


def test_a_model_s_ratings_are_not_called_human(bench, tmp_path):
    report = audit(bench, probes=False, ratings=[write_ratings(bench, tmp_path / "a.json", "a", is_model=True)])
    assert "model-labelled" in report.markdown()
    assert "Human" not in report.markdown()


def test_the_validation_split_can_be_reviewed(split_bench, tmp_path):
    validation, page = as_benchmark(split_bench, "validation"), tmp_path / "page.html"
    run("rswt-audit", split_bench.folder, "--review-page", page, "--split", "validation")
    assert len(page_questions(validation, page)) == 12
    ratings = [write_ratings(validation, tmp_path / "a.json", "a")]
    assert audit(split_bench, probes=False, ratings=ratings, split="validation").to_dict()["review"]["answers"] == 24


def test_the_newest_file_of_a_rater_wins_and_says_so(bench, tmp_path, caplog):
    files = [
        write_ratings(bench, tmp_path / "a.json", "a", {"h00000": "unsure", "h00001": "expected"}),
        write_ratings(bench, tmp_path / "b.json", "a", {"h00001": None}, saved_at="2026-01-01T09:00:00Z"),
        write_ratings(
            bench, tmp_path / "c.json", "A", {"h00000": "expected", "h00001": None}, saved_at="2026-01-01T10:00+02:00"
        ),
    ]
    for order in (files, files[::-1]):
        assert audit(bench, probes=False, ratings=order).to_dict()["review"]["disputed"] == ["h00001"]
    assert f"{files[1]} is newer than {files[2]}, and replaces 1 of its answers" in caplog.text


def test_agreement_and_human_rswt(bench, tmp_path):
    files = [
        write_ratings(bench, tmp_path / "a.json", "a", {"h00000": "expected", "u00000": "unexpected"}),
        write_ratings(bench, tmp_path / "b.json", "<b>", {"h00000": " Expected", "c00001": "unsure"}),
        write_ratings(bench, tmp_path / "c.json", "c", {"h00002": None}),
        write_ratings(bench, tmp_path / "early.json", "C", {"h00002": None, "h00003": None}),
    ]
    report = audit(bench, probes=False, ratings=files)
    review = report.to_dict()["review"]
    assert review["answers"] == 77
    assert review["agreement"] == 73 / 77
    assert review["disputed"] == ["h00000"]
    assert [(rater["pairs"], rater["rswt"]) for rater in review["raters"].values()] == [
        (6, 32.5 / 36),
        (6, 33 / 36),
        (5, 1),
    ]
    assert review["rswt"] == pytest.approx((65.5 / 36 + 1) / 3)
    assert review["raters"]["c"]["agreement_ci"] == pytest.approx([0.025 ** (1 / 25), 1])
    # Three of the 26 items have one dissenter, which leaves one pair of raters in three agreeing.
    assert review["between_raters"] == pytest.approx(24 / 26)
    by_chance = (16 / 26) ** 2 + (29 / 78) ** 2 + (1 / 78) ** 2
    assert review["kappa"] == pytest.approx((24 / 26 - by_chance) / (1 - by_chance))
    assert "| &lt;b&gt; " in report.markdown()


def test_disputed_items_are_left_out_of_the_next_build(native_bench, tmp_path):
    bench, source = native_bench, native_bench.folder.parent / "episodes"
    wrong = {"h00000": "expected", "c00001": "unexpected", "b00000": "expected"}
    disputed = tmp_path / "disputed.jsonl"
    disputed.write_text('{"Episode": "gone", "step": "2"}')
    for _ in range(2):
        audit(bench, probes=False, ratings=[write_ratings(bench, tmp_path / "a.json", "a", wrong)], disputed=disputed)
    assert len(disputed.read_text().splitlines()) == 4

    flags = ["--recipe", "paper-native", "--no-audit", "--exclude", disputed]
    done = run("rswt-build", source, "--out", tmp_path / "next", *flags)
    assert "excluded step: 3" in done.stderr
    assert "not among those read: 1" in done.stderr
    built = build_native(source, out=tmp_path / "next", exclude=disputed)
    contexts = {(item.before, item.action) for item in bench.test.items if item.sid in wrong}
    assert contexts.isdisjoint((item.before, item.action) for item in (*built.test.items, *built.train.items))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"benchmark": "other"}, "rates the benchmark other"),
        ({"format_version": 2}, "Upgrade"),
        ({"is_model": True}, "must not be pooled"),
        ({"answers": {"h00000": "maybe"}}, "Input should be 'expected'"),
        ({"answers": {"h00000": "expected"}, "rater": "a"}, "different answers for the rater 'a'"),
    ],
)
def test_a_wrong_ratings_file_gets_one_message(bench, tmp_path, changes, message):
    files = (
        write_ratings(bench, tmp_path / "a.json", "a"),
        write_ratings(bench, tmp_path / "b.json", **{"rater": "b"} | changes),
    )
    with pytest.raises(RswtError, match=f"b.json.* {message}"):
        audit(bench, probes=False, ratings=files)


def test_a_users_file_is_never_written_over(bench, tmp_path):
    (tmp_path / "mine.html").write_text("notes")
    mine = tmp_path / "missing" / ".." / "mine.html"
    with pytest.raises(RswtError, match="is not a review page"):
        review_page(bench, mine)
    with pytest.raises(RswtError, match=r"mine\.html, line 1"):
        audit(bench, probes=False, ratings=[write_ratings(bench, tmp_path / "a.json", "a")], disputed=mine)
    assert (tmp_path / "mine.html").read_text() == "notes"
