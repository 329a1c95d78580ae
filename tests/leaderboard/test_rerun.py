"""`rswt rerun`, and the change that any run reports from the one that it replaces."""

import json
import re
import shutil

import numpy as np
import pytest
from made_up_results import result_of
from support import fork_labels, run

from rswt_bench import evaluate, import_scores, load_detector
from rswt_bench.results.changes import change_between

CODE = """
from pathlib import Path

import numpy as np

from helper import WEIGHT

Path(__file__).with_name("was-run").touch()


def score(before, action, after, corner: tuple[int, int], digits=None, reduce=np.mean):
    return WEIGHT * len(digits) * float(reduce(after.getpixel(corner))) * (action.x or 0.5)
"""


@pytest.fixture(scope="module")
def submitted(fork_bench, tmp_path_factory):
    """An author's folder, with the code and its result in results/."""
    folder = tmp_path_factory.mktemp("author")
    (folder / "mine.py").write_text(CODE)
    (folder / "helper.py").write_text("WEIGHT = 1")
    options = ["--detector", "mine.py:score", "--set", "corner=[9,30]", "--set", 'digits="12"', "--name", "mine"]
    assert run("rswt", "eval", *options, "--bench", fork_bench.folder, cwd=folder).returncode == 0
    return folder


@pytest.fixture
def maintainer(submitted, fork_bench, tmp_path, monkeypatch):
    """A function that reruns submission.json with the code in code/, as a maintainer would after reading both."""
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))
    shutil.copytree(submitted, tmp_path / "code", ignore=shutil.ignore_patterns("results", "was-run"))
    shutil.copy(next((submitted / "results").glob("*.json")), tmp_path / "submission.json")

    def rerun(*options, approve=True):
        command = ["rswt", "rerun", "submission.json", "--code", "code", "--bench", fork_bench.folder, *options]
        shown = run(*command, cwd=tmp_path)
        return run(*command, "--approve", shown.stdout.split()[-1], cwd=tmp_path) if approve else shown

    return rerun


def edit(tmp_path, change):
    document = json.loads((tmp_path / "submission.json").read_text())
    change(document)
    (tmp_path / "submission.json").write_text(json.dumps(document))


def test_nothing_runs_until_that_very_file_is_approved(maintainer, tmp_path):
    shown = maintainer(approve=False)
    assert shown.returncode == 1
    assert '"target": "mine.py:score"' in shown.stdout
    edit(tmp_path, lambda document: document["detector"]["settings"].update(corner=[1, 1]))
    refused = maintainer("--approve", shown.stdout.split()[-1], approve=False)
    assert refused.returncode == 2
    assert "not the file that you approved" in refused.stderr
    assert not (tmp_path / "code" / "was-run").exists()


def test_an_honest_submission_is_reproduced_byte_for_byte(maintainer, tmp_path):
    done = maintainer()
    assert done.returncode == 0
    assert done.stdout.startswith("The rerun agrees")
    [own] = (tmp_path / "cache" / "reruns").glob("*.json")
    assert own.read_bytes() == (tmp_path / "submission.json").read_bytes()


def test_forged_scores_are_found_out(maintainer, tmp_path):
    def forge(document):
        document["outcomes"] = {one["sid"]: {"score": float(one["cls"][0] in "168")} for one in document["labels"]}

    edit(tmp_path, forge)
    done = maintainer()
    assert done.returncode == 1
    assert "does not agree with the submission. Crossed AUC was 1.000, and is now 0." in done.stdout


def test_ties_that_were_broken_by_the_labels_are_found_out(maintainer, fork_bench, tmp_path):
    def nudge(document):
        for label in document["labels"]:
            document["outcomes"][label["sid"]]["score"] += 1e-9 * (label["cls"][0] in "168")

    evaluate("pixel-diff", fork_bench, tmp_path / "author")
    shutil.copy(next((tmp_path / "author").glob("*.json")), tmp_path / "submission.json")
    edit(tmp_path, nudge)
    done = maintainer()
    assert done.returncode == 1
    assert "Smaller changes moved Crossed" in done.stdout


@pytest.mark.parametrize("file", ["mine.py", "helper.py"])
def test_other_code_than_the_provenance_names_is_not_scored(maintainer, tmp_path, file):
    with (tmp_path / "code" / file).open("a") as stream:
        stream.write("\n# Edited.")
    assert "is not the code that submission.json was made with" in maintainer().stderr
    assert not (tmp_path / "cache" / "reruns").exists()


@pytest.mark.parametrize("folder", ["/elsewhere", "..", "~"])
def test_a_target_outside_the_code_that_was_read_is_refused(maintainer, folder, tmp_path):
    edit(tmp_path, lambda document: document["detector"].update(target=f"{folder}/mine.py:score"))
    assert "its target is outside" in maintainer().stderr


def test_a_maintainer_can_set_only_what_changes_no_score(maintainer):
    assert "'digits' can change a score" in maintainer("--set", 'digits="1"').stderr


def test_another_benchmark_is_refused(maintainer, bench):
    assert "is for another" in maintainer("--bench", bench.folder).stderr


def test_imported_scores_cannot_be_run_again(fork_bench, tmp_path):
    (tmp_path / "s.csv").write_text("sid,score\n" + "".join(f"{item.sid},1\n" for item in fork_bench.test.items))
    import_scores(tmp_path / "s.csv", fork_bench, tmp_path / "out")
    done = run("rswt", "rerun", *(tmp_path / "out").glob("*.json"))
    assert done.returncode == 1
    assert "names no code" in done.stderr


def test_a_run_reports_the_change_from_the_one_that_it_replaces(fork_bench, tmp_path, caplog):
    caplog.set_level("INFO", "rswt_bench")
    values = []
    for seed in (1, 2, 2):
        result = evaluate(load_detector("random", seed=seed), fork_bench, tmp_path, name="mine")
        values.append(result.metrics["crossed"]["value"])
    first, second, _ = values
    change = f"mine: Crossed AUC was {first:.3f}, and is now {second:.3f}: {second - first:+.3f} (95% interval "
    low, high = re.search(re.escape(change) + r"(\S+) to (\S+)\)\. 120 of 120 scores changed", caplog.text).groups()
    assert float(low) < second - first < float(high)
    assert caplog.text.count("no score has changed") == 1


def test_a_few_huge_scores_hide_no_change():
    labels = fork_labels([5] * 4)
    old, new = (np.append([1e9] * 4, sign * np.arange(1, 77)) for sign in (1, -1))
    assert "76 of 80 scores changed" in change_between(result_of("a", labels, old), result_of("a", labels, new)).text


def test_a_trial_of_another_size_is_not_compared(fork_bench, tmp_path, caplog):
    for limit in (8, 16):
        evaluate("random", fork_bench, tmp_path, limit=limit)
    assert "This replaces" in caplog.text
    assert "Crossed AUC was" not in caplog.text
