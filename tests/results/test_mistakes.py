"""The order of a result's mistakes, and the heat maps that it carries."""

import base64
import json
from io import BytesIO

import pytest
from PIL import Image

from rswt_bench import Score, evaluate
from rswt_bench.results import mistakes
from rswt_bench.results.mistakes import with_heat_maps, worst_mistakes
from rswt_bench.results.schema import Artifact, ItemResult


def drawing(before, action, after):
    red, green, blue = after.getpixel((9, 9))
    return Score(red + action.x, artifacts={"heat_map": Image.new("RGBA", (2, 4), (red, green, blue, 99))})


def png(size):
    stream = BytesIO()
    Image.new("RGBA", size).save(stream, "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def test_a_worked_example(fork_bench, tmp_path):
    result = evaluate("random", fork_bench, tmp_path)
    real, spliced = ([n for n, label in enumerate(result.labels) if label.is_real == side] for side in (True, False))
    # Three of the 60 real items may be flagged, so the threshold is 1.
    scores = dict.fromkeys(real, 1.0) | dict.fromkeys(spliced, 5.0)
    scores |= {real[0]: 2.0, real[1]: 9.0, spliced[0]: 1.0, spliced[1]: 0.0, spliced[2]: None}
    outcomes = {
        result.labels[n].sid: ItemResult(failure="refused") if score is None else ItemResult(score=score)
        for n, score in scores.items()
    }
    found = worst_mistakes(result.model_copy(update={"outcomes": outcomes}))
    assert found == [spliced[2], *sorted([real[1], spliced[1]]), spliced[0], real[0]]


def test_a_saved_result_carries_the_heat_maps_of_its_worst_mistakes_alone(fork_bench, tmp_path, monkeypatch):
    monkeypatch.setattr(mistakes, "MISTAKES_WITH_HEAT_MAPS", 3)
    result = evaluate(drawing, fork_bench, tmp_path)
    [path] = tmp_path.glob("*.json")
    first = path.read_bytes()
    carried = json.loads(first)["heat_maps"]
    worst = [result.outcomes[result.labels[index].sid] for index in worst_mistakes(result)[:3]]
    assert set(carried) == {item.artifacts["heat_map"].file for item in worst}
    for file, text in carried.items():
        with Image.open(BytesIO(base64.b64decode(text))) as found, Image.open(tmp_path / file) as drawn:
            assert found.tobytes() == drawn.tobytes()
    evaluate(drawing, fork_bench, tmp_path)
    assert path.read_bytes() == first
    assert with_heat_maps(result, tmp_path / "elsewhere").heat_maps == carried


@pytest.mark.parametrize("text", [png((65, 64)), png((8, 8))[:60], "é", '"><script>', ""], ids=range(5))
def test_what_is_no_small_picture_is_dropped(fork_bench, tmp_path, text):
    result = evaluate(drawing, fork_bench, tmp_path)
    assert result.heat_maps
    submitted = result.model_copy(update={"heat_maps": dict.fromkeys(result.heat_maps, text)})
    assert with_heat_maps(submitted, tmp_path / "elsewhere").heat_maps == {}


def test_no_file_outside_the_artifacts_is_taken(fork_bench, tmp_path):
    Image.new("RGBA", (2, 2)).save(tmp_path / "private.png")
    result = evaluate("random", fork_bench, tmp_path)
    named = ItemResult(score=0.0, artifacts={"heat_map": Artifact(file="private.png")})
    submitted = result.model_copy(update={"outcomes": dict.fromkeys(result.outcomes, named)})
    assert with_heat_maps(submitted, tmp_path).heat_maps == {}
