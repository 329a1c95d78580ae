"""What a result's usage adds up to, and the note that compares a row with its authors' figures."""

import pytest
from made_up_results import result_of, spliced
from support import paper_labels

from rswt_bench import Artifact, DetectorNotes, ItemResult
from rswt_bench.benchmark.manifest import OFFICIAL_ID
from rswt_bench.results.ranking import make_boards
from rswt_bench.results.table import full_table

LABELS = paper_labels(4)


@pytest.mark.parametrize(("artifacts", "predictions"), [({"context": Artifact(text="one")}, 1), ({}, len(LABELS))])
def test_a_prediction_is_counted_once_only_for_items_that_say_they_share_it(artifacts, predictions):
    item = ItemResult(score=0.0, usage={"cost": 0, "predict_seconds": 1, "predict_cost": 1}, artifacts=artifacts)
    result = result_of("mine", LABELS, spliced(LABELS))
    result = result.model_copy(update={"outcomes": dict.fromkeys(result.outcomes, item)})
    assert result.usage["cost"] == predictions


def release_notes(figures):
    """Those of a perfect detector, on pairs with no class 6."""
    result = result_of("mine", LABELS, spliced(LABELS), benchmark=OFFICIAL_ID)
    detector = result.detector.model_copy(update={"notes": DetectorNotes(released_figures=figures)})
    [board] = make_boards([result.model_copy(update={"detector": detector})], intervals=())
    return [note for note in full_table(board, None).notes if "release's own" in note]


@pytest.mark.parametrize(("figure", "verdict"), [(0.999, "matches"), (0.9, "is 0.100 away")])
def test_a_row_is_compared_with_its_released_figures(figure, verdict):
    [note] = release_notes({"rswt": figure})
    assert note.startswith(f"mine (self-reported) {verdict}")


@pytest.mark.parametrize("key", ["unknown", "crossed"])
def test_no_row_matches_a_figure_that_was_not_measured(key):
    assert release_notes({key: 0}) == []
