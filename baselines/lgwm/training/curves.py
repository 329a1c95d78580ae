"""A run's curves, as a table and as a picture."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rswt_bench.utils.files import replacing

Point = dict[str, Any]

_TITLES = {
    "loss": "Whole loss",
    "prediction": "Prediction loss",
    "inverse": "Inverse dynamics",
    "vicreg": "VICReg",
    "contrast": "Contrastive loss",
    "gradient_norm": "Gradient norm",
    "learning_rate": "Learning rate",
}
_COLUMNS = 4


def write_curves(points: Sequence[Point], folder: Path) -> None:
    if not points:
        return
    with replacing(folder / "curves.csv") as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, ["phase", "update", *_TITLES, "held_out"])
        writer.writeheader()
        writer.writerows(points)
    adapting, predicting = ([p for p in points if p["phase"] == phase] for phase in ("adaptation", "prediction"))
    panels = [("Adaptation loss", "loss", adapting)] if adapting else []
    panels += [(title, name, predicting) for name, title in _TITLES.items() if predicting and name in predicting[0]]
    rows = -(-len(panels) // _COLUMNS)
    columns = -(-len(panels) // rows)
    figure = Figure(figsize=(3.6 * columns, 2.8 * rows), layout="constrained")
    for place, (title, name, shown) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, place, title=title, xlabel="update")
        updates = [point["update"] for point in shown]
        axes.plot(updates, [point[name] for point in shown], label="training")
        if name == "prediction" and shown[0]["held_out"] is not None:
            axes.plot(updates, [point["held_out"] for point in shown], label="held out")
            axes.legend()
    with replacing(folder / "curves.png") as scratch:
        figure.savefig(scratch, format="png")
