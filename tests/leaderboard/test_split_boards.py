"""Results on the validation split: never on the test board, and named as what they are wherever they are shown."""

import json

import pytest
from site_support import without_figures
from support import run

from rswt_bench import RswtError, evaluate, load_results
from rswt_bench.leaderboard import cascade_curve, compare, rank


@pytest.fixture(scope="module")
def folder(split_bench, tmp_path_factory):
    """Two detectors on both splits, in a folder for each split."""
    folder = tmp_path_factory.mktemp("both")
    for split in ("test", "validation"):
        for detector in ("random", "pixel-diff"):
            evaluate(detector, split_bench, folder / split, split=split)
    return folder


def splits(rows):
    return [row["split"] for row in rows]


def test_a_folder_with_both_gives_the_test_board_and_says_what_is_left_out(folder):
    done = run("rswt", "leaderboard", folder, "--format", "json")
    assert splits(json.loads(done.stdout)) == ["test", "test"]
    assert "Left out 2 result(s) on the validation split" in done.stderr


def test_the_validation_board_can_be_asked_for(folder, split_bench):
    done = run(
        "rswt", "leaderboard", folder, "--bench", split_bench.folder, "--split", "validation", "--format", "json"
    )
    assert splits(json.loads(done.stdout)) == ["validation", "validation"]


def test_test_results_of_another_benchmark_do_not_hide_this_one_s_validation(folder, split_bench, fork_bench, tmp_path):
    evaluate("random", fork_bench, tmp_path)
    assert splits(rank(folder / "validation", tmp_path, bench=split_bench).rows()) == ["validation", "validation"]


def test_validation_results_do_not_stand_in_for_test_results_that_were_asked_for(folder):
    with pytest.raises(RswtError, match="found no results"):
        rank(folder / "validation", split="test")


@pytest.mark.parametrize("output", ["table", "markdown", "latex", "csv", "method"])
def test_every_format_names_the_split(folder, output):
    assert "validation" in getattr(rank(folder / "validation"), output)()
    assert "validation" not in getattr(rank(folder), output)()


def test_the_method_paragraph_does_not_call_them_test_items(folder):
    assert "48 validation items" in rank(folder / "validation").method()


@pytest.mark.parametrize("submitted", [".", "validation"])
def test_a_submission_on_validation_is_refused_even_with_its_own_labels(folder, split_bench, tmp_path, submitted):
    for split in ("test", "validation"):
        run("rswt", "leaderboard", "--bench", split_bench.folder, "--split", split, "--write-labels", tmp_path)
    assert splits(rank(folder / "validation", tmp_path, verify=True, split="validation").rows()) == ["validation"] * 2
    with pytest.raises(RswtError, match="is for the validation split, and this board ranks the test split"):
        rank(folder / submitted, tmp_path, verify=True)


def test_a_validation_result_that_was_given_the_test_s_id_is_refused(folder, split_bench, tmp_path):
    text = next(folder.glob("validation/*.json")).read_text()
    (tmp_path / "edited.json").write_text(text.replace(f"{split_bench.id}-validation", split_bench.id))
    with pytest.raises(RswtError, match="its labels are not those of the benchmark"):
        rank(tmp_path, bench=split_bench, verify=True)


def test_a_comparison_slices_the_split_s_own_apps(folder, split_bench):
    found = compare(folder, bench=split_bench, split="validation", by="app")
    assert {entry["slice"] for entry in found.slices} == {"app7", "app8", "app9", "app10"}
    assert "This is the validation split" in found.markdown()


@pytest.mark.parametrize(("split", "expected"), [(None, "test"), ("validation", "validation")])
def test_a_data_frame_never_mixes_splits(folder, split_bench, split, expected):
    assert set(load_results(folder, split_bench, split=split)["split"]) == {expected}


def test_a_cascade_chooses_its_thresholds_on_validation(folder):
    curve = cascade_curve(folder, gate="pixel-diff", judge="random")
    assert curve.split == "validation"
    assert "tuned on test" not in curve.markdown()


def test_a_cascade_with_only_test_results_is_called_tuned_on_test(folder):
    assert "tuned on test" in cascade_curve(folder / "test", gate="pixel-diff", judge="random").markdown()


def test_a_cascade_takes_test_results_unless_both_rows_have_one_on_validation(folder):
    [one_row] = folder.glob("validation/validation-random-*.json")
    assert cascade_curve(folder / "test", one_row, gate="pixel-diff", judge="random").split == "test"


@without_figures
def test_the_site_names_the_split_in_its_menu_and_headline_and_shows_its_screens(folder, split_bench, tmp_path):
    page = rank(folder, bench=split_bench, split="validation").site(tmp_path)
    assert "validation split" in page.read_text()
    assert "on the validation split" in (tmp_path / "boards" / "0" / "board.js").read_text()
    assert {path.stem for path in tmp_path.glob("screens/*")} >= {item.after for item in split_bench.validation.items}
