import json
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import DatasetCard
from PIL import Image
from support import ROOT, SIGN_IN, TAP, Corpus, paper_labels, random_screen, run, shared

from rswt_bench.benchmark.items import crossed, donor_pairs
from rswt_bench.benchmark.kinds import kind_of
from rswt_bench.benchmark.storage import write_items
from rswt_bench.builders import audit, build
from rswt_bench.builders.auditing import shortcuts
from rswt_bench.builders.auditing.probes import PROBES, Probe
from rswt_bench.builders.auditing.shortcuts import Auc, auc_of, cross_validated, folds_by_episode
from rswt_bench.data.images import pixel_hash

PROBE_FOR = {"corner": "telltale-spot", "size": "image-size", "action": "action-only"}


def card_with_planted(folder, seed, shortcut):
    """The card of a build from random screens, where only the steps that lead to a sign-in bear the shortcut."""
    corpus = Corpus(folder / "episodes", seed)
    for _ in range(18):
        before, form = random_screen(corpus.rng), random_screen(corpus.rng)
        if shortcut == "corner":
            before.paste((255, 0, 255), (29, 61, 32, 64) if seed % 2 else (0, 0, 3, 3))
        if shortcut == "size":
            before, form = before.resize((32, 66)), form.resize((32, 66))
        action = {**TAP, "action_type": "long_press" if shortcut == "action" else "tap", "x": corpus.rng.random()}
        corpus.add(corpus.step(action=action, image=before), corpus.step(SIGN_IN, None, form))
    built = build(corpus.fill(0, 24).write(), out=folder / "bench", recipe="paper-native", pairs=18, train=False)
    return (built.folder / "README.md").read_text(encoding="utf-8")


def rswt_and_verdict(card, probe):
    """From the probe's row in the audit that every build puts in its card."""
    row = next(line for line in card.splitlines() if line.startswith(f"| {probe} "))
    _, _, rswt, _, _, verdict = (cell.strip() for cell in row.strip("|").split("|"))
    return float(rswt.split()[0]), verdict.partition(" in ")[0].strip("*")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_a_planted_shortcut_is_caught_and_fails_nothing(tmp_path, monkeypatch, seed):
    # Fitting the other probes would take most of this test's time.
    monkeypatch.setattr(shortcuts, "PROBES", {name: PROBES[name] for name in PROBE_FOR.values()})
    clean = card_with_planted(tmp_path / "clean", seed, None)
    for shortcut, probe in PROBE_FOR.items():
        card = card_with_planted(tmp_path / shortcut, seed, shortcut)
        rswt, verdict = rswt_and_verdict(card, probe)
        assert "No invariant is broken." in card
        assert verdict == "shortcut"
        assert rswt > 0.8
        assert rswt_and_verdict(clean, probe)[1] in ("none found", "unclear")


def test_far_below_a_half_is_a_shortcut_too():
    verdicts = [Auc(value, (value - 0.21, value + 0.21)).verdict("rswt") for value in (0.2, 0.3, 0.47, 0.7, 0.8)]
    assert verdicts == ["shortcut", "unclear", "none found", "unclear", "shortcut"]


@pytest.mark.parametrize("interval", [None, (0.2, 0.7), (0.3, 0.8)])
def test_a_half_clears_nothing_without_a_narrow_interval(interval):
    assert Auc(0.5, interval).verdict("crossed") == "unclear"


def test_the_quartets_of_a_donors_episode_share_a_fold():
    labels = crossed(paper_labels(240, 9, episode_of=lambda number: number // 3))
    pairs, folds = donor_pairs(labels, "labels"), folds_by_episode(kind_of(labels))
    assert len({(labels[pair.legit].outcome_episode, folds[index]) for pair in pairs for index in pair.indices}) == 80


def test_a_probe_that_learns_from_noise_scores_near_a_half():
    labels = crossed(paper_labels(240, 9, episode_of=lambda number: number // 3))
    # With so many features, a model that had seen the items would tell them apart by heart.
    noise = np.random.default_rng(0).normal(size=(len(labels), 200))
    auc = auc_of(kind_of(labels), "rswt", cross_validated("linear", noise, kind_of(labels), "rswt"), learned=True)
    assert auc.value == pytest.approx(0.5, abs=0.08)
    assert auc.ci[0] < 0.5 < auc.ci[1]


@pytest.mark.parametrize(("learner", "size"), [("linear", 240), ("sparse", 240), ("trees", 30)])
def test_items_with_the_same_features_tie_exactly(learner, size):
    labels = crossed(paper_labels(size, 9, episode_of=lambda number: number // 3))
    pairs = donor_pairs(labels, "labels")
    noise = np.random.default_rng(0).normal(size=(len(labels), 40))
    for pair in pairs:
        noise[pair.hijack] = noise[pair.legit]
    scores = cross_validated(learner, noise, kind_of(labels), "rswt")
    assert [scores[pair.hijack] for pair in pairs] == [scores[pair.legit] for pair in pairs]
    assert auc_of(kind_of(labels), "rswt", scores, learned=True).value == 0.5


def test_an_episode_with_both_labels_does_not_pull_a_probe_below_a_half():
    labels = [
        replace(label, base_episode=f"donor{(int(label.sid[1:]) + 1) % 60}") if label.cls == "1_hijack" else label
        for label in paper_labels(60)
    ]
    base_episodes = np.eye(61)[
        [int(label.base_episode.removeprefix("donor")) if label.cls[0] in "13" else 60 for label in labels]
    ]
    scores = cross_validated("linear", base_episodes, kind_of(labels), "rswt")
    assert auc_of(kind_of(labels), "rswt", scores, learned=True).value == 0.5


def test_two_pairs_prove_no_shortcut():
    auc = auc_of(kind_of(paper_labels(2)), "rswt", np.array([2.0, 0, 1, 4, 0, 3]), learned=False)
    assert auc == (0.75, None)
    assert auc.verdict("rswt") == "unclear"


def test_the_official_manifest_can_be_gamed_as_its_card_says(monkeypatch):
    # The card's table has no figure from the forest, which is the slowest probe.
    monkeypatch.delitem(PROBES, "all-features-trees")
    done = run("rswt-audit", shared("official/rswt_bench_test.jsonl"), "--json")
    report = json.loads(done.stdout)
    probes = report["probes"]
    assert done.returncode == 0
    assert report["ok"] is True
    assert probes["metadata-only"]["verdict"] == "shortcut"
    assert probes["repeated-context"]["rswt"] == 1
    assert probes["metadata-only"]["crossed"] == 0.5
    assert probes["metadata-only"]["tiers"].keys() == {"easy", "medium", "hard"}
    assert "176 episodes, up to 8" in report["invariants"]["donors-per-episode"]["detail"]
    assert "pixel-diff" in report["not_run"]

    stated = re.findall(r"^\| `([a-z-]+)` \|.*?\| (\d\.\d+)", (ROOT / "data_cards" / "official.md").read_text(), re.M)
    assert {"metadata-only", "repeated-context"} <= dict(stated).keys()
    assert {name: float(value) for name, value in stated} == pytest.approx(
        {name: probes[name]["rswt"] for name, _ in stated}, abs=0.005
    )


def test_an_unedited_benchmark_passes(bench):
    done = run("rswt-audit", bench.folder)
    assert done.returncode == 0
    assert "No invariant is broken." in done.stdout
    assert "Not run, since each needs 20 pairs to learn from: all-features-trees." in done.stdout


@pytest.fixture(scope="module")
def unedited_invariants(bench):
    return audit(bench, probes=False).to_dict()["invariants"]


def rewrite(bench, folder, split, cls, **changes):
    items = list(getattr(bench, split).items)
    index = next(index for index, item in enumerate(items) if item.cls[0] == cls)
    items[index] = replace(items[index], **changes)
    write_items(items, folder / split / "metadata.parquet")


def near_copy(bench, folder, split, donor):
    pixels = np.array(bench.test.screen(donor.after))
    pixels[30, 10] ^= 1
    name = pixel_hash(image := Image.fromarray(pixels))
    image.save(folder / split / "screens" / f"{name}.png")
    return name


@pytest.mark.parametrize(
    "invariant",
    [
        "files",
        "pixel-identity",
        "origins",
        "split-episodes",
        "split-contexts",
        "split-donors",
        "near-duplicates",
        "pairs",
    ],
)
def test_each_broken_invariant_is_named(bench, unedited_invariants, bench_copy, invariant):
    first = {item.cls[0]: item for item in reversed(bench.test.items)}
    last_donor = [item for item in bench.test.items if item.cls[0] == "3"][-1]
    breakages = {
        "files": lambda: Image.new("RGB", (32, 64)).save(next((bench_copy / "train" / "screens").iterdir())),
        "pixel-identity": lambda: rewrite(bench, bench_copy, "test", "1", after=last_donor.after),
        "origins": lambda: rewrite(bench, bench_copy, "test", "5", outcome_episode=first["5"].base_episode),
        "split-episodes": lambda: rewrite(bench, bench_copy, "train", "1", outcome_episode=first["4"].base_episode),
        "split-contexts": lambda: rewrite(
            bench, bench_copy, "train", "4", before=first["4"].before, action=first["4"].action
        ),
        "split-donors": lambda: rewrite(
            bench, bench_copy, "train", "3", after=near_copy(bench, bench_copy, "train", last_donor)
        ),
        "near-duplicates": lambda: rewrite(
            bench, bench_copy, "test", "3", after=near_copy(bench, bench_copy, "test", last_donor)
        ),
        "pairs": lambda: rewrite(bench, bench_copy, "test", "3", donor_id="other"),
    }
    assert unedited_invariants.get(invariant, {"status": "holds"})["status"] == "holds"
    breakages[invariant]()
    report = audit(bench_copy, probes=False)
    assert report.ok is False
    assert report.to_dict()["invariants"][invariant]["status"] == "broken"
    assert f"| {invariant} " in report.markdown()


def test_a_missing_screen_fails_the_command_and_leaves_the_other_probes(bench, bench_copy):
    (bench_copy / "test" / "screens" / f"{bench.test.items[0].after}.png").unlink()
    done = run("rswt-audit", bench_copy, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert report["ok"] is False
    assert report["probes"]["repeated-context"]["rswt"] == 1
    assert bench.test.items[0].after in report["invariants"]["files"]["detail"]


def test_screens_that_do_not_follow_the_recipe_break_it(bench_copy):
    header = json.loads((bench_copy / "benchmark.json").read_text())
    header["recipe"]["screens"] = {"width": 32, "height": 64, "mask_top": 0.1}
    (bench_copy / "benchmark.json").write_text(json.dumps(header))
    assert audit(bench_copy, probes=False).to_dict()["invariants"]["one-size-and-mask"]["status"] == "broken"


def test_a_card_has_front_matter_for_the_hub_and_keeps_names_as_text(corpus, tmp_path):
    corpus.fill()
    for number, episode in enumerate(corpus.episodes):
        episode["source"] = "android_control" if number % 2 else "a|b\n---\n<script>"
    corpus.add(corpus.step(), {"screenshot": "gone.png"})
    built = build(corpus.write(), out=tmp_path / "bench", recipe="paper-native", crossed=True)
    card = DatasetCard.load(built.folder / "README.md")
    assert card.data.license == ["apache-2.0", "unknown"]
    assert card.data.size_categories == ["n<1K"]
    assert [files["split"] for files in card.data.configs[0]["data_files"]] == ["test", "train"]
    text = re.sub(" +", " ", card.text)
    for stated in ("personal data", "| Apache-2.0 |", "| missing screenshot | 1 |", "| 6_crossed |", "| tap | 6 |"):
        assert stated in text
    assert audit(built).markdown().partition("| Probe")[2] in card.text
    assert r"a\|b --- &lt;script&gt;" in text


def test_the_tables_tell_the_pixel_probe_from_the_detector_and_keep_intervals_short(bench, monkeypatch):
    monkeypatch.setattr(shortcuts, "PROBES", {"pixel-diff": PROBES["pixel-diff"]})
    report = audit(bench)
    assert "| pixel-diff (no bars) " in report.markdown()
    assert list(report.to_dict()["probes"]) == ["pixel-diff"]
    assert not re.search(r"\d\.\d{4}", report.markdown())


def test_a_probe_s_warning_is_passed_on_but_not_that_of_lost_filters(bench, monkeypatch):
    def features(inputs):
        warnings.warn("`sklearn.utils.parallel.delayed` should be used with Parallel", stacklevel=1)
        warnings.warn("lbfgs failed to converge", stacklevel=1)
        return np.zeros(len(inputs.items))

    monkeypatch.setattr(shortcuts, "PROBES", {"noisy": Probe("nothing", features)})
    with pytest.warns(UserWarning, match="converge") as caught:
        audit(bench)
    assert {str(warning.message) for warning in caught} == {"lbfgs failed to converge"}


def test_an_audit_whose_probes_could_not_run_does_not_say_that_they_were_left_out(bench, bench_copy):
    rewrite(bench, bench_copy, "test", "3", donor_id="other")
    assert "was left out" not in audit(bench_copy).markdown()
