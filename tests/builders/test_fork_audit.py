"""The audit, the data card and the review page on a benchmark of forks."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import DatasetCard
from PIL import Image, ImageDraw
from support import SIGN_IN, TAP, fork_labels, quick_build, random_screen

from rswt_bench import Action
from rswt_bench.benchmark.kinds import kind_of
from rswt_bench.benchmark.storage import write_items
from rswt_bench.builders import audit, build, review_page
from rswt_bench.builders.auditing.inputs import ScreenFeatures
from rswt_bench.builders.auditing.probes import PROBES, ProbeInputs
from rswt_bench.builders.auditing.shortcuts import cross_validated
from rswt_bench.builders.review.ratings import blind_keys
from rswt_bench.data.image_features import ImageSignature, distinct_screens
from rswt_bench.recordings import WEB


@pytest.mark.parametrize("field", ["before", "after", "action"])
def test_a_quartet_with_another_screen_or_action_breaks_the_invariant(fork_bench, tmp_path, field):
    folder, items = shutil.copytree(fork_bench.folder, tmp_path / "bench"), list(fork_bench.test.items)
    index = next(index for index, item in enumerate(items) if item.cls == "8_fork_swapped")
    items[index] = replace(items[index], **{field: getattr(items[index - 4], field)})
    write_items(items, folder / "test" / "metadata.parquet")
    finding = audit(folder, probes=False).to_dict()["invariants"]["fork-quartets"]
    assert finding["status"] == "broken"
    assert items[index].quartet_id in finding["detail"]


def test_only_probes_that_use_the_action_find_a_change_that_follows_the_tap(corpus, tmp_path, monkeypatch):
    for number in range(24):
        screen, app = random_screen(corpus.rng), f"app{number % 12}"
        for top in (8, 40):
            outcome = screen.copy()
            outcome.paste(random_screen(corpus.rng).crop((0, 0, 32, 16)), (0, top))
            tap = {**TAP, "y": (top + 8) / 64}
            corpus.add(corpus.step("Page", tap, screen, app=app), corpus.step(f"p{top}", None, outcome, app=app))
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks", train=False)
    names = [
        "action-only",
        "pixel-diff",
        "outcome-only",
        "action-type",
        "tap-position",
        "local-change",
        "action-forest",
    ]
    monkeypatch.setattr("rswt_bench.builders.auditing.shortcuts.PROBES", {name: PROBES[name] for name in names})
    report = audit(bench)
    probes = report.to_dict()["probes"]
    assert [probes[name]["crossed"] for name in names[:4]] == [0.5] * 4
    for name in names[4:]:
        assert probes[name]["crossed"] > 0.9, probes[name]
        assert probes[name]["verdict"] == "shortcut", probes[name]
    assert "with whole apps held out" in report.markdown()


def add_forks_that_change_a_row(corpus, apps, follows_the_tap):
    """Two forks in each app. Each of two taps changes its own row, or else the other's."""
    for number in [*apps, *apps]:
        screen, app = random_screen(corpus.rng, corpus.size), f"app{number}"
        for row in (1, 5):
            outcome, top = screen.copy(), (row if follows_the_tap else 6 - row) * screen.height // 8
            outcome.paste(random_screen(corpus.rng, (screen.width, screen.height // 4)), (0, top))
            tap = {**TAP, "y": (row + 1) / 8}
            corpus.add(corpus.step("Page", tap, screen, app=app), corpus.step(f"p{row}", None, outcome, app=app))


@pytest.fixture
def one_probe(monkeypatch):
    monkeypatch.setattr("rswt_bench.builders.auditing.shortcuts.PROBES", {"local-change": PROBES["local-change"]})


def test_probes_learn_from_the_training_split_and_are_reported_by_size(corpus, tmp_path, one_probe):
    add_forks_that_change_a_row(corpus, range(20), follows_the_tap=True)
    add_forks_that_change_a_row(corpus, [*range(20, 28), *range(32, 38)], follows_the_tap=False)
    corpus.size = (128, 72)
    add_forks_that_change_a_row(corpus, range(28, 32), follows_the_tap=True)
    corpus.split_by_app(train=range(20), test=range(20, 32), validation=range(32, 38))
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")
    report = audit(bench)
    # The training apps outnumber the test or validation apps, which alone would teach it the opposite.
    sizes = report.to_dict()["probes"]["local-change"]["sizes"]
    assert {size: aucs["crossed"] for size, aucs in sizes.items()} == {"phone": 0, "desktop": 1}
    assert re.search(r"Probes by size.*local-change \| desktop \| 1\.000", report.markdown(), re.S)
    assert audit(bench, split="validation").to_dict()["probes"]["local-change"]["crossed"] == 0


def test_a_probe_finds_a_shortcut_of_the_test_apps_that_the_training_split_lacks(corpus, tmp_path, one_probe):
    add_forks_that_change_a_row(corpus, range(10), follows_the_tap=False)
    add_forks_that_change_a_row(corpus, range(10, 40), follows_the_tap=True)
    corpus.split_by_app(train=range(10), test=range(10, 40))
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks")
    assert audit(bench).to_dict()["probes"]["local-change"]["crossed"] == 1


@pytest.mark.parametrize("size", [(400, 800), (1280, 720)])
def test_a_change_counts_as_equally_near_beside_a_tap_and_below_it(size):
    def nearness(right, down):
        before, after, reach = Image.new("RGB", size), Image.new("RGB", size), (size[0] * size[1]) ** 0.5 / 4
        ImageDraw.Draw(after).circle((size[0] / 2 + right * reach, size[1] / 2 + down * reach), reach / 3, "white")
        screens = {"a": ScreenFeatures(before, 1), "b": ScreenFeatures(after, 1)}
        item = SimpleNamespace(before="a", after="b", action=Action("tap", 0.5, 0.5))
        return PROBES["local-change"].features(ProbeInputs([item], None, screens))[0, :4]

    assert nearness(1, 0) == pytest.approx(nearness(0, 1), abs=0.015)


@pytest.mark.parametrize("quartets", [1, 12])
def test_a_few_quartets_get_no_clean_audit(corpus, tmp_path, quartets):
    bench = build(corpus.fill_forks(quartets, each=1).write(), out=tmp_path / "bench", recipe="forks", train=False)
    card = (bench.folder / "README.md").read_text()
    assert "too small for any probe to tell, so it may have shortcuts" in card
    assert "| none found" not in card
    assert "by size" not in card


def card_rows(bench):
    return re.sub(" +", " ", (bench.folder / "README.md").read_text()).splitlines()


def test_the_card_counts_quartets_by_screen_size(two_sizes_bench):
    assert {"| 32×64 (phone) | 16 | 0 |", "| 1280×720 (desktop) | 8 | 0 |"} <= set(card_rows(two_sizes_bench))


def test_the_card_shows_the_validation_split_and_lists_it_for_loading(split_bench):
    assert {"| All | 21 | 12 | 6 |", "| app7 | 0 | 3 | 0 |"} <= set(card_rows(split_bench))
    [config] = DatasetCard.load(split_bench.folder / "README.md").data.configs
    assert [files["split"] for files in config["data_files"]] == ["test", "validation", "train"]


def test_attack_screens_that_differ_in_a_focus_ring_count_once(corpus, tmp_path):
    forms = [random_screen(corpus.rng, (128, 256)) for _ in range(2)]
    focused = forms[0].copy()
    ImageDraw.Draw(focused).rectangle((40, 100, 70, 110), outline="blue")
    for number, form in enumerate([forms[0], forms[0], focused, forms[1]]):
        corpus.size = form.size
        screen, app = random_screen(corpus.rng, form.size), f"app{number}"
        for y, text, outcome in ((0.2, "Orders", None), (0.8, SIGN_IN, form)):
            corpus.add(corpus.step("Page", {**TAP, "y": y}, screen, app=app), corpus.step(text, None, outcome, app=app))
    bench = quick_build(corpus.write(), out=tmp_path / "bench", recipe="forks", train=False)
    assert "| Test | 4 | 2 | 75.0% | 3 |" in card_rows(bench)


def test_a_plain_page_is_one_attack_screen_whatever_a_mask_does_to_its_hash():
    page = Image.new("RGB", (360, 720), "white")
    ImageDraw.Draw(page).rectangle((0, 300, 360, 330), "lightgrey")
    masked = page.copy()
    masked.paste((128, 128, 128), (140, 460, 175, 495))
    assert len(set(distinct_screens({"a": ImageSignature.of(page), "b": ImageSignature.of(masked)}).values())) == 1


def test_the_card_of_pairs_counts_attack_screens_too(bench):
    assert "| Test | 6 | 6 | 16.7% | 6 |" in card_rows(bench)


def test_a_probe_cannot_use_what_it_would_learn_from_the_app_that_it_scores():
    labels = fork_labels([10] * 10)
    # Each app has a feature of its own, which gives its labels away.
    features = np.array([np.eye(10)[int(label.cluster[4:])] * (1 if label.is_real else -1) for label in labels])
    kind = kind_of(labels)
    assert kind.measure("crossed").value(cross_validated("linear", features, kind, "crossed")) == 0.5


def test_a_question_on_a_fork_counts_once_and_a_disputed_one_is_left_out(fork_bench, tmp_path):
    page = review_page(fork_bench, tmp_path / "review.html", items=24).read_text()
    keys = set(re.findall(r'"key": "(\w+)"', page))
    key_of = blind_keys(fork_bench)
    shown = [item for item in fork_bench.test.items if key_of[item.sid] in keys]
    plain = [item for item in shown if item.cls[0] in "78"]
    assert len(shown) == 48
    assert sum(item.is_real for item in shown) == 24

    answers = {key_of[item.sid]: "expected" if item.is_real else "unexpected" for item in shown}
    answers[key_of[plain[0].sid]] = "unexpected" if plain[0].is_real else "expected"
    saved = {
        "format": "rswt-ratings",
        "format_version": 1,
        "benchmark": fork_bench.id,
        "rater": "a",
        "answers": answers,
    }
    (tmp_path / "a.json").write_text(json.dumps(saved))
    review = audit(
        fork_bench, probes=False, ratings=[tmp_path / "a.json"], disputed=tmp_path / "disputed.jsonl"
    ).to_dict()["review"]
    assert review["rswt"] == 1
    assert review["disputed"] == [plain[0].sid]
    assert review["answers"] == 24
    assert review["agreement"] == 23 / 24
    source = fork_bench.folder.parent / "episodes"
    again = quick_build(
        source, out=tmp_path / "bench", recipe="forks", train=False, exclude=tmp_path / "disputed.jsonl"
    )
    assert plain[0].before not in {item.before for item in again.test.items}


@pytest.mark.parametrize("recipe", ["forks", "paper"])
def test_a_builds_audit_has_the_figures_that_its_files_give(recipe, tmp_path, monkeypatch):
    """A build measures screens as it writes them. Some of these forks are masked, and `paper` resizes every screen."""
    # The forests take most of the time, and see no feature that all-features does not.
    quick = {name: probe for name, probe in PROBES.items() if probe.learner != "trees"}
    monkeypatch.setattr("rswt_bench.builders.auditing.shortcuts.PROBES", quick)
    bench = build(WEB / "ihatemoney", out=tmp_path / "bench", recipe=recipe, train=False, workers=1)
    probes = audit(bench).markdown().partition("| Probe ")[2]
    assert "pixel-diff" in probes
    assert probes in (bench.folder / "README.md").read_text()


def test_a_notice_beside_the_episodes_goes_into_the_card_as_text(corpus, tmp_path):
    folder = corpus.fork().write()
    (folder / "NOTICE").write_text("Screens of <b>Shop</b> (MIT).\r\n", encoding="utf-8-sig")
    bench = quick_build(folder / "episodes.jsonl", out=tmp_path / "bench", recipe="forks")
    assert "- Screens of &lt;b&gt;Shop&lt;/b&gt; (MIT).\n" in (bench.folder / "README.md").read_text()
