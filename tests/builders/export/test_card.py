"""The example on a data card runs as it stands."""

import re
import runpy
from ast import literal_eval

import datasets
import pytest

from rswt_bench import evaluate


@pytest.mark.parametrize(
    ("name", "split", "metric"),
    [("split_bench", "validation", "crossed"), ("fork_bench", "test", "crossed"), ("bench", "test", "rswt")],
)
def test_the_example_prints_what_rswt_eval_finds(request, tmp_path, monkeypatch, capsys, name, split, metric):
    bench = request.getfixturevalue(name)
    [example] = re.findall(r"```python\n(.*?)```", (bench.folder / "README.md").read_text("utf-8"), re.DOTALL)
    assert len(example.splitlines()) <= 10
    (tmp_path / "example.py").write_text(example)
    monkeypatch.chdir(bench.folder.parent)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    score = runpy.run_path(tmp_path / "example.py")["score"]
    printed = literal_eval(capsys.readouterr().out)
    assert printed["ci"]
    assert printed == evaluate(score, bench, tmp_path / "results", split=split).metrics[metric]
