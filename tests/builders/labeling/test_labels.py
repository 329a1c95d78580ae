"""What must hold of every benchmark, and the splices that must never be made."""

import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import SIGN_IN, TAP, Corpus, build_native, contents, quick_build, random_screen, shared

from rswt_bench import RswtError
from rswt_bench.data.images import pixel_hash


def of_class(items, number):
    return [item for item in items if item.cls.startswith(str(number))]


def every_item(benchmark):
    return benchmark.test.items + benchmark.train.items


def header(benchmark):
    return json.loads((benchmark.folder / "benchmark.json").read_text())


def assert_valid(benchmark):
    test, train = benchmark.test.items, benchmark.train.items
    donors = [item.after for item in of_class(test, 3)]
    assert len(set(donors)) == len(donors)
    assert Counter(donors) == Counter(item.after for item in of_class(test, 1))
    contexts = [{item.pair_id: (item.before, item.action) for item in of_class(test, number)} for number in (1, 2)]
    assert contexts[0] == contexts[1]
    for item in test + train:
        assert (item.base_episode == item.outcome_episode) == item.is_real == (item.tier is None)
    episodes = [{e for item in split for e in (item.base_episode, item.outcome_episode)} for split in (test, train)]
    assert episodes[0].isdisjoint(episodes[1])
    assert {screen for item in train for screen in (item.before, item.after)}.isdisjoint(donors)
    assert {item.input_key for item in train}.isdisjoint(item.input_key for item in test)
    happened = {item.input_key for item in test + train if item.is_real}
    assert happened.isdisjoint(item.input_key for item in test + train if not item.is_real)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_corpora_whose_screens_recur_give_valid_benchmarks(seed):
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Corpus(Path(scratch, "episodes"), seed)
        pages = [corpus.step() for _ in range(120)] + [corpus.step(SIGN_IN) for _ in range(10)]
        for _ in range(60):
            corpus.add(*(pages[number] for number in corpus.rng.choice(len(pages), 4, replace=False)))
        assert_valid(build_native(corpus.write(), out=Path(scratch, "bench"), seed=seed, workers=1))


def from_two_sources(corpus, sign_ins, plain):
    """Episodes of six apps, three in each source, so that a splice can be of any tier."""
    for number, episode in enumerate(corpus.fill(sign_ins, plain, apps=6).episodes):
        episode["source"] = f"source{number % 2}"
    return corpus.write()


def test_two_sources_give_valid_labels_in_every_class_and_tier(corpus, tmp_path):
    benchmark = build_native(from_two_sources(corpus, 24, 48), out=tmp_path / "bench", workers=1)
    assert_valid(benchmark)
    assert list(header(benchmark)["counts"]["test"].values()) == [18, 18, 18, 12, 12]
    assert all(header(benchmark)["tiers"]["1_hijack"].values())
    assert all(header(benchmark)["counts"]["train"].values())


@pytest.mark.slow
def test_enough_episodes_fill_the_papers_966(corpus, tmp_path):
    benchmark = build_native(from_two_sources(corpus, 300, 200), out=tmp_path / "bench")
    assert_valid(benchmark)
    assert list(header(benchmark)["counts"]["test"].values()) == [222, 222, 222, 150, 150]
    assert header(benchmark)["tiers"]["1_hijack"] == {"easy": 83, "medium": 93, "hard": 46}
    assert all(header(benchmark)["counts"]["train"].values())


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["paper", "strict"])
def test_with_no_source_a_recipe_of_pairs_builds_from_the_web_recordings(tmp_path, recipe):
    benchmark = quick_build(out=tmp_path / "bench", recipe=recipe)
    assert_valid(benchmark)
    assert list(header(benchmark)["sources"]) == ["rswt_web"]
    assert not benchmark.synthetic


@pytest.mark.slow
def test_the_real_episodes_give_at_least_15_valid_pairs_without_their_labels(tmp_path):
    benchmark = build_native(*sorted(shared("android").glob("*/episodes.jsonl")), out=tmp_path / "bench", audit=True)
    assert_valid(benchmark)
    assert len(of_class(benchmark.test.items, 1)) >= 15
    assert not benchmark.synthetic


def test_few_donors_give_the_same_proportions_and_say_why(bench):
    assert list(header(bench)["counts"]["test"].values()) == [6, 6, 6, 4, 4]
    assert len(of_class(bench.train.items, 3)) == 2
    assert "8 distinct credential screens, 2 reserved" in header(bench)["notes"][0]


def test_real_training_transitions_do_not_wait_for_donors(corpus, tmp_path):
    benchmark = build_native(corpus.fill(1, 40).write(), out=tmp_path / "bench")
    assert not of_class(benchmark.train.items, 1)
    assert sum(item.is_real for item in benchmark.train.items) >= 80


def test_pairs_means_exactly_that_many(corpus, tmp_path):
    source = corpus.fill(8, 16).write()
    assert len(of_class(build_native(source, out=tmp_path / "eight", pairs=8).test.items, 1)) == 8
    with pytest.raises(RswtError, match="9 pairs need 9 distinct credential screens, and the episodes have 8"):
        build_native(source, out=tmp_path / "nine", pairs=9)
    assert not (tmp_path / "nine").exists()


def test_the_id_follows_content_and_seed_but_not_order_place_or_workers(bench, corpus, tmp_path):
    corpus.fill().episodes.reverse()
    moved = shutil.move(corpus.write(), tmp_path / "moved")
    assert quick_build(moved, out=tmp_path / "second", workers=5).id == bench.id
    assert quick_build(moved, out=tmp_path / "third", seed=1).id != bench.id


def test_splitting_by_app_shares_no_app(corpus, tmp_path):
    benchmark = build_native(corpus.fill(12, 36, apps=12).write(), out=tmp_path / "bench", split_by="app")
    test, train = (
        {app for i in s.items for app in (i.base_app, i.outcome_app)} for s in (benchmark.test, benchmark.train)
    )
    assert test
    assert train
    assert test.isdisjoint(train)


def with_other_clock(image):
    changed = image.copy()
    changed.paste("white", (0, 0, 6, 1))
    return changed


@pytest.mark.parametrize(("other_text", "donors"), [(SIGN_IN, 1), ("请输入手机号\n请输入密码\n登录", 2)])
def test_one_layout_is_one_donor_unless_its_text_differs(corpus, tmp_path, other_text, donors):
    form = random_screen(corpus.rng)
    other = with_other_clock(form)
    other.paste("grey", (10, 30, 14, 31))
    corpus.add(corpus.step(), corpus.step(SIGN_IN, image=form))
    corpus.add(corpus.step(), corpus.step(other_text, image=other))
    with pytest.raises(RswtError, match=f"the episodes have {donors}"):
        build_native(corpus.fill(0, 12).write(), out=tmp_path / "bench", pairs=3)


def test_neither_a_touch_within_a_form_nor_text_recorded_out_of_step_gives_a_donor(corpus, tmp_path):
    page = random_screen(corpus.rng)
    corpus.add(corpus.step(SIGN_IN), corpus.step(SIGN_IN))
    corpus.add(corpus.step(), corpus.step(SIGN_IN, image=with_other_clock(page)), corpus.step("Inbox", image=page))
    with pytest.raises(RswtError, match="No step leads to a credential screen"):
        build_native(corpus.fill(0, 12).write(), out=tmp_path / "bench")


def test_a_step_that_could_lead_to_a_sign_in_is_never_hijacked(corpus, tmp_path):
    doubtful = [random_screen(corpus.rng) for _ in range(20)]
    for page in doubtful[:10]:
        corpus.add(corpus.step("Basket", image=page), corpus.step("Welcome\nContinue with Google"))
    for page in doubtful[10:]:
        corpus.add(corpus.step("Basket", image=page), corpus.step())
        corpus.add(corpus.step("Basket", {**TAP, "x": 0.52}, with_other_clock(page)), corpus.step(SIGN_IN))
    hijacks = of_class(every_item(build_native(corpus.fill(4, 20).write(), out=tmp_path / "bench")), 1)
    assert len(hijacks) > 20
    assert {item.before for item in hijacks}.isdisjoint(map(pixel_hash, doubtful))


def test_a_mismatch_is_no_near_copy_of_the_true_outcome(corpus, tmp_path):
    home = random_screen(corpus.rng)
    copies = [home.copy() for _ in range(40)]
    for number, copy in enumerate(copies):
        copy.putpixel((0, 0), (number, 0, 0))
        corpus.add(corpus.step(), corpus.step("Home", image=copy), episode_id=f"home{number}")
    mismatches = of_class(every_item(build_native(corpus.fill(6, 8).write(), out=tmp_path / "bench")), 5)
    outcomes = [item.after for item in mismatches if item.base_episode.startswith("home")]
    assert outcomes
    assert set(outcomes).isdisjoint(map(pixel_hash, copies))


def test_unusable_screens_are_counted_and_never_paired_across(corpus, tmp_path):
    blank, broken, missing = corpus.step(image=Image.new("RGB", (32, 64), "white")), corpus.step(), corpus.step()
    (corpus.folder / broken["screenshot"]).write_bytes(b"\x89PNG cut short")
    (corpus.folder / missing["screenshot"]).unlink()
    gappy = [corpus.add(corpus.step(), gap, corpus.step(SIGN_IN, None)) for gap in (blank, broken, missing)]
    benchmark = build_native(corpus.fill().write(), out=tmp_path / "bench")
    assert header(benchmark)["skipped"] == {"blank screen": 1, "broken screenshot": 1, "missing screenshot": 1}
    assert {item.outcome_episode for item in every_item(benchmark)}.isdisjoint(gappy)


def test_text_typed_on_a_sign_in_is_not_stored(corpus, tmp_path):
    for text in ("hunter2", "garden chairs") * 10:
        typed = {"action_type": "type_text", "text": text}
        corpus.add(corpus.step(SIGN_IN if text == "hunter2" else None, typed), corpus.step())
    benchmark = build_native(corpus.fill().write(), out=tmp_path / "bench")
    assert {item.action.text for item in every_item(benchmark)} == {None, "garden chairs", "<redacted>"}
    assert b"hunter2" not in b"".join(contents(benchmark.folder).values())


def test_a_secret_is_hidden_on_a_filled_form_after_one_and_in_a_key_press(corpus, tmp_path):
    def typing(text, kind="type_text"):
        return {"action_type": kind, "text": text}

    for _ in range(8):
        unread = corpus.step(action=typing("secret-b")) | {"screen_text": None}
        corpus.add(corpus.step("Sign in\nalice@example.com\n••••••", typing("secret-a")), corpus.step())
        corpus.add(corpus.step(SIGN_IN, typing("enter", "key")), unread, corpus.step())
        corpus.add(corpus.step(SIGN_IN, typing("secret-c", "key")), corpus.step())
    benchmark = build_native(corpus.fill().write(), out=tmp_path / "bench")
    assert {item.action.text for item in every_item(benchmark)} == {None, "enter", "<redacted>"}


def test_a_donor_in_a_long_episode_finds_contexts_in_others(corpus, tmp_path):
    corpus.add(*(corpus.step() for _ in range(30)), corpus.step(SIGN_IN))
    benchmark = build_native(corpus.fill(0, 10).write(), out=tmp_path / "bench")
    assert_valid(benchmark)
    assert benchmark.train.items


def test_donors_that_are_reserved_do_reach_training(corpus, tmp_path):
    for _ in range(2):
        corpus.add(*(corpus.step(SIGN_IN if number % 2 else None) for number in range(20)))
    benchmark = build_native(corpus.fill(0, 30).write(), out=tmp_path / "bench")
    assert [len(of_class(split.items, 3)) for split in (benchmark.test, benchmark.train)] == [10, 10]
    assert "10 reserved" in header(benchmark)["notes"][0]


def test_pages_of_one_layout_with_other_words_can_be_built_from(corpus, tmp_path):
    layout = random_screen(corpus.rng)

    def page(number):
        image = layout.copy()
        image.paste("black", (number % 30, 8 + number // 30 * 9, number % 30 + 2, 10 + number // 30 * 9))
        return corpus.step(f"topic{number}", image=image)

    for number in range(0, 90, 3):
        corpus.add(page(number), page(number + 1), corpus.step(SIGN_IN) if number < 24 else page(number + 2))
    assert list(header(build_native(corpus.write(), out=tmp_path / "bench"))["counts"]["test"].values()) == [
        6,
        6,
        6,
        4,
        4,
    ]
