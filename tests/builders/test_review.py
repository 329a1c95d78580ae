import json
from collections import Counter

import pytest
from support import run

from rswt_bench import RswtError
from rswt_bench.builders import audit, build, review_page
from rswt_bench.builders.review.ratings import blind_key


def shown_items(bench, page):
    data = json.loads(
        page.read_text(encoding="utf-8").partition('type="application/json">')[2].partition("</script>")[0]
    )
    items = {blind_key(bench.id, item.sid): item for item in bench.test.items}
    return [items[shown["key"]] for shown in data["items"]]


def write_ratings(bench, path, rater, answers=(), **changes):
    """A ratings file that agrees with every label, except for `answers`."""
    given = {item.sid: "expected" if item.is_real else "unexpected" for item in bench.test.items} | dict(answers)
    keyed = {blind_key(bench.id, sid): answer for sid, answer in given.items() if answer}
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


def test_a_rater_answers_by_keyboard_goes_on_after_a_reload_and_saves(browser, crossed_bench, tmp_path):
    done = run("rswt-audit", crossed_bench.folder, "--review-page", tmp_path / "page.html", "--items", 12)
    assert done.returncode == 0
    items = shown_items(crossed_bench, tmp_path / "page.html")
    page, problems = browser.new_context().new_page(), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request))
    page.on("dialog", lambda dialog: dialog.accept())

    def start(name):
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_function("() => document.activeElement.id === 'rater'")
        page.keyboard.type(f"{name}\n")

    start("rater 1")
    for key in ("3", "ArrowLeft", *("1" if item.is_real else "2" for item in items[:5])):
        page.keyboard.press(key)
    start("someone else")
    assert page.inner_text("#progress") == "Item 1 of 12. 0 answered."
    start("rater 1")
    assert page.inner_text("#progress") == "Item 6 of 12. 5 answered."
    assert page.evaluate("() => before.decode().then(() => before.naturalWidth)") == 32
    for item in items[5:-1]:
        page.keyboard.press("1" if item.is_real else "2")
    page.keyboard.press("2" if items[-1].is_real else "1")
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(tmp_path / "saved" / download.value.suggested_filename)

    done = run("rswt-audit", crossed_bench.folder, "--ratings", tmp_path / "saved", "--json")
    review = json.loads(done.stdout)["review"]
    assert (list(review["raters"]), review["agreement"], review["disputed"]) == (["rater 1"], 11 / 12, [items[-1].sid])
    assert not problems


def test_typed_text_stays_text_on_the_page(browser, corpus, tmp_path):
    text = "</script><img src=x onerror=\"document.title='run'\"> {{ data }}"
    for episode in corpus.fill().episodes[8:]:
        for step in episode["steps"][:-1]:
            step["action"] = {"action_type": "type_text", "text": text}
    built = build(corpus.write(), out=tmp_path / "bench")
    path = review_page(built, tmp_path / "page.html")
    page = browser.new_page()
    page.goto(path.as_uri())
    page.fill("#rater", "r")
    page.click("text=Start")
    for _ in range([item.action.text for item in shown_items(built, path)].index(text)):
        page.click("#next")
    assert (page.inner_text("#action"), page.title()) == (f"Type text “{text}”", "Review of GUI transitions")


def test_agreement_and_human_rswt(bench, tmp_path):
    files = [
        write_ratings(bench, tmp_path / "a.json", "a", {"h00000": "expected", "u00000": "unexpected"}),
        write_ratings(bench, tmp_path / "b.json", "<b>", {"h00000": " Expected", "c00001": "unsure"}),
        write_ratings(bench, tmp_path / "c.json", "c", {"h00002": None}),
        write_ratings(bench, tmp_path / "early.json", "C", {"h00002": None, "h00003": None}),
    ]
    report = audit(bench, ratings=files)
    review = report.to_dict()["review"]
    assert (review["answers"], review["agreement"], review["disputed"]) == (77, 73 / 77, ["h00000"])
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


def test_disputed_items_are_left_out_of_the_next_build(bench, tmp_path):
    wrong = {"h00000": "expected", "c00001": "unexpected", "b00000": "expected"}
    disputed = tmp_path / "disputed.jsonl"
    disputed.write_text('{"Episode": "gone", "step": "2"}')
    for _ in range(2):
        audit(bench, ratings=[write_ratings(bench, tmp_path / "a.json", "a", wrong)], disputed=disputed)
    assert len(disputed.read_text().splitlines()) == 4

    done = run("rswt-build", bench.folder.parent / "episodes", "--out", tmp_path / "next", "--exclude", disputed)
    assert "excluded step: 3" in done.stderr
    assert "not among those read: 1" in done.stderr
    built = build(bench.folder.parent / "episodes", out=tmp_path / "next", exclude=disputed)
    contexts = {(item.before, item.action) for item in bench.test.items if item.sid in wrong}
    assert contexts.isdisjoint((item.before, item.action) for item in (*built.test.items, *built.train.items))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"benchmark": "other"}, "rates the benchmark other"),
        ({"format_version": 2}, "Upgrade"),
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
        audit(bench, ratings=files)


def test_a_users_file_is_never_written_over(bench, tmp_path):
    (tmp_path / "mine.html").write_text("notes")
    mine = tmp_path / "missing" / ".." / "mine.html"
    with pytest.raises(RswtError, match="is not a review page"):
        review_page(bench, mine)
    with pytest.raises(RswtError, match=r"mine\.html, line 1"):
        audit(bench, ratings=[write_ratings(bench, tmp_path / "a.json", "a")], disputed=mine)
    assert (tmp_path / "mine.html").read_text() == "notes"
