"""`rswt train`, with the paper's whole recipe on the first block of the real DINOv2-S."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from aitw_writers import write_aitw_tfrecords
from lgwm_support import TINY, flags
from PIL import Image
from safetensors.torch import load_file
from support import SIGN_IN, Corpus, command_line, contents, recordings, run, run_in_subprocess

from rswt_bench import RswtError, evaluate, load_detector
from rswt_bench.baselines import train
from rswt_bench.baselines.common.dinov2 import pretrained_encoder
from rswt_bench.baselines.lgwm.checkpoint import find_weights
from rswt_bench.baselines.lgwm.training import loop
from rswt_bench.baselines.lgwm.training.loop import RunDirectory
from rswt_bench.baselines.lgwm.training.report import report_markdown
from rswt_bench.leaderboard import rank


@pytest.fixture(scope="module")
def episodes(bench):
    return bench.folder.parent / "episodes"


@pytest.fixture(scope="module")
def trained(episodes, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    train(episodes, out=out, preset="small", settings=TINY)
    return out


def tensors(folder):
    return load_file(folder / "model.safetensors")


def read(folder, name):
    return json.loads((folder / name).read_text())


def curve(folder, name, phase="prediction"):
    with (folder / "curves.csv").open() as stream:
        return [float(row[name]) for row in csv.DictReader(stream) if row["phase"] == phase and row[name]]


def killed_at(monkeypatch, phase, number):
    def train_step(objective, optimiser, batches, update, real=loop.train_step):
        if (objective.name, update) == (phase, number):
            raise KeyboardInterrupt
        return real(objective, optimiser, batches, update)

    monkeypatch.setattr(loop, "train_step", train_step)


def test_every_part_learns_and_the_folder_holds_the_whole_run(trained):
    assert set(contents(trained)) == {
        *("config.json", "model.safetensors", "seen.json"),
        *("curves.csv", "curves.png", "diagnostics.json"),
    }
    before, after = pretrained_encoder(find_weights(str(trained)).config.vit), tensors(trained)
    assert not [name for name, tensor in before.items() if torch.equal(tensor, after[name])]
    assert len(curve(trained, "loss", "adaptation")) == 3
    assert all(len(curve(trained, name)) == 8 for name in ("prediction", "inverse", "vicreg", "held_out"))
    assert curve(trained, "prediction")[-1] < 0.8 * curve(trained, "prediction")[0]
    report = read(trained, "diagnostics.json")
    assert report["transitions"] == 6
    assert report["episodes"] == 2
    assert len(read(trained, "seen.json")["episodes"]["episodes"]) == 22
    assert "| Actions shuffled " in report_markdown(report)


def test_a_killed_run_resumes_to_the_same_bytes(episodes, trained, tmp_path, monkeypatch, caplog):
    settings = TINY | {"save_every": 0}
    for phase, update in (("adaptation", 2), ("prediction", 0)):
        with monkeypatch.context() as patch:
            killed_at(patch, phase, update)
            with pytest.raises(KeyboardInterrupt):
                train(episodes, out=tmp_path, preset="small", settings=settings)
    state = tmp_path / ".training" / "state.pt"
    adapted = state.stat().st_mtime_ns
    words = command_line("rswt-train", episodes, "--out", tmp_path, "--preset", "small", *flags(settings))
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        while state.stat().st_mtime_ns == adapted and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    with pytest.raises(RswtError, match="holds a run that differs in vicreg, which was 1"):
        train(episodes, out=tmp_path, preset="small", settings=settings | {"vicreg": 0})
    with caplog.at_level("INFO"):
        train(episodes, out=tmp_path, preset="small", settings=TINY)
    assert "Resuming prediction after update" in caplog.text
    assert contents(tmp_path) == contents(trained)


def test_a_run_that_ran_out_of_memory_resumes_with_more_passes(episodes, tmp_path, monkeypatch, caplog, no_plots):
    quick = TINY | {"updates": 3, "diagnosed": 0}
    with monkeypatch.context() as patch:
        killed_at(patch, "prediction", 2)
        with pytest.raises(KeyboardInterrupt):
            train(episodes, out=tmp_path, preset="small", settings=quick | {"save_every": 0})
    with caplog.at_level("INFO"):
        train(episodes, out=tmp_path, preset="small", settings=quick | {"passes": 2})
    assert "Resuming prediction after update 2" in caplog.text


@pytest.mark.slow
def test_two_processes_train_what_one_does(episodes, trained, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--no-python", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    words = command_line("rswt-train", episodes, "--out", tmp_path, "--preset", "small", "--json", *flags(TINY))
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = run_in_subprocess(Path(sys.executable).name, "-m", "torch.distributed.run", *launch, *words, env=env)
    assert json.loads(done.stdout) == read(tmp_path, "diagnostics.json")
    for name in ("loss", "vicreg", "gradient_norm", "held_out"):
        assert curve(tmp_path, name) == pytest.approx(curve(trained, name), rel=2e-3)


@pytest.mark.usefixtures("no_plots")
def test_weights_that_saw_test_episodes_are_marked_until_those_are_excluded(native_bench, episodes, trained, tmp_path):
    quick = TINY | {"updates": 1, "adapt_epochs": 0, "diagnosed": 0}
    train(episodes, out=tmp_path / "clean", preset="small", exclude=native_bench, settings=quick)
    # Fine-tuning on clean episodes does not undo what the first weights saw.
    train(
        episodes, out=tmp_path / "tuned", start=trained, exclude=[native_bench], settings={"updates": 1, "diagnosed": 0}
    )
    for name, weights in {"all": trained, "clean": tmp_path / "clean", "tuned": tmp_path / "tuned"}.items():
        evaluate(load_detector("lgwm", weights=weights), native_bench, tmp_path / "results", name=name, limit=26)
    board = rank(tmp_path / "results")
    rows = {row["detector"]: row for row in board.rows()}
    assert rows["clean"]["overlap"] == {"episodes": 0, "transitions": 0, "complete": True}
    assert rows["all"]["overlap"] == rows["tuned"]["overlap"]
    assert rows["all"]["overlap"]["episodes"] > 5 < rows["all"]["overlap"]["transitions"]
    assert "tuned (self-reported) (contaminated)" in board.markdown()
    assert "clean (self-reported) (cont" not in board.markdown()


@pytest.mark.usefixtures("no_plots")
def test_renamed_test_episodes_are_known_by_their_pixels(native_bench, episodes, tmp_path):
    renamed = shutil.copytree(episodes, tmp_path / "renamed")
    listing = renamed / "episodes.jsonl"
    listing.write_text(listing.read_text().replace('"episode_id": "e', '"episode_id": "other'))
    quick, found = TINY | {"updates": 1, "adapt_epochs": 0, "held_out": 0}, []
    for exclude in ([], [native_bench]):
        train(renamed, out=(out := tmp_path / str(len(exclude))), preset="small", exclude=exclude, settings=quick)
        found.append(evaluate(load_detector("lgwm", weights=out), native_bench, tmp_path / "results", limit=26).overlap)
    assert [(overlap.episodes, overlap.found) for overlap in found] == [(0, True), (0, False)]


def test_no_updates_diagnose_weights_as_they_are_and_say_what_is_unknown(episodes, trained, tmp_path):
    bare = shutil.copytree(trained, tmp_path / "bare", ignore=shutil.ignore_patterns("seen.json"))
    report = train(episodes, out=tmp_path / "out", start=bare, settings={"updates": 0})
    assert contents(tmp_path / "out")["model.safetensors"] == contents(trained)["model.safetensors"]
    assert report == read(trained, "diagnostics.json") | {"surely_unseen": False}
    assert "may have seen these episodes" in report_markdown(report)


@pytest.mark.parametrize("ablated", ["rollout", "inverse", "vicreg", "changed_weight"])
@pytest.mark.usefixtures("no_plots")
def test_each_ablation_changes_the_weights(episodes, trained, tmp_path, ablated):
    off = {ablated: int(ablated == "changed_weight"), "diagnosed": 0}
    train(episodes, out=tmp_path, preset="small", settings=TINY | off)
    assert curve(tmp_path, "loss", "adaptation") == curve(trained, "loss", "adaptation")
    assert not torch.equal(tensors(tmp_path)["predictor.query_bias"], tensors(trained)["predictor.query_bias"])


@pytest.mark.usefixtures("no_plots")
def test_an_official_test_split_is_held_out_and_a_whole_app_can_be(tmp_path):
    quick, recorded = TINY | {"updates": 1, "adapt_epochs": 0, "passes": 2}, recordings(0, 6)
    write_aitw_tfrecords(tmp_path / "aitw", recorded)
    ids = [recording.episode_id for recording in recorded]
    (tmp_path / "aitw" / "splits").mkdir()
    (tmp_path / "aitw" / "splits" / "standard.json").write_text(json.dumps({"train": ids[:3], "test": ids[3:5]}))
    assert train(tmp_path / "aitw", out=tmp_path / "a", preset="small", settings=quick)["episodes"] == 2
    assert read(tmp_path / "a", "seen.json")["episodes"] == {"aitw": ids[:3]}

    apps = Corpus(tmp_path / "apps").fill(0, 12, apps=4).write()
    train(apps, out=tmp_path / "b", preset="small", settings=quick | {"split_by": "App", "held_out": 0.25})
    seen = read(tmp_path / "b", "seen.json")["episodes"]["episodes"]
    assert len(seen) == 9
    assert len({int(name[1:]) % 4 for name in seen}) == 3


@pytest.mark.usefixtures("no_plots")
def test_validation_apps_give_the_diagnostics_and_test_apps_are_left_alone(corpus, tmp_path):
    corpus.fill(0, 8, apps=4).split_by_app(train=[0], validation=[1], test=[2, 3])
    quick = TINY | {"updates": 1, "adapt_epochs": 0, "passes": 2}
    assert train(corpus.write(), out=tmp_path / "out", preset="small", settings=quick)["episodes"] == 2
    assert read(tmp_path / "out", "seen.json")["episodes"] == {"episodes": ["e0", "e4"]}


@pytest.mark.usefixtures("no_plots")
def test_a_failed_start_can_be_corrected_and_keeps_no_password(corpus, tmp_path, monkeypatch, caplog):
    typing = {"action_type": "type_text", "text": "hunter2-secret"}
    corpus.add(corpus.step(SIGN_IN, typing), corpus.step(action=None))
    quick, out = TINY | {"updates": 1, "adapt_epochs": 0}, tmp_path / "out"
    with pytest.raises(RswtError, match="absent: no such file"):
        train(tmp_path / "absent", out=out, preset="small", settings=quick)
    with pytest.raises(RswtError, match="fewer than 2 distinct ones to train on"):
        train(corpus.write(), out=out, preset="small", settings=quick)
    assert not [name for name, data in contents(out).items() if b"hunter2" in data]
    corpus.episodes.clear()
    corpus.fill(0, 1).write()
    (corpus.folder / corpus.episodes[0]["steps"][-1]["screenshot"]).write_bytes(b"broken")
    assert train(corpus.folder, out=out, preset="small", settings=quick) is None
    assert read(out, "config.json")["training"]["transitions"] == 2
    assert "Skipped, broken screenshot: 1" in caplog.text


def test_finished_or_foreign_weights_are_never_overwritten(episodes, trained, tmp_path):
    kept = contents(trained)
    assert train(episodes, out=trained, preset="small", settings=TINY) == read(trained, "diagnostics.json")
    with pytest.raises(RswtError, match="differs in seed"):
        train(episodes, out=trained, preset="small", settings=TINY | {"seed": 1})
    assert contents(trained) == kept
    Image.new("RGB", (1, 1)).save(tmp_path / "model.safetensors", "PNG")
    with pytest.raises(RswtError, match="holds other weights"):
        train(episodes, out=tmp_path)


def test_a_folder_that_another_run_is_training_in_is_refused(episodes, tmp_path):
    with RunDirectory(tmp_path, run={}).locked(), pytest.raises(RswtError, match="another run is training here"):
        train(episodes, out=tmp_path, preset="small", settings=TINY)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--preset", "huge"], "There is no preset 'huge'"),
        (["--set", "lr=1"], "has no setting 'lr'"),
        (["--set", "learning_rate=nan"], "setting learning_rate: Input should be a finite number"),
        (["--set", "updates=5", "--set", "epochs=1"], "either updates or epochs"),
        (["--set", "encoder_hw=[100,100]"], "multiple of 14"),
    ],
)
def test_a_wrong_setting_is_named_before_anything_is_written(episodes, tmp_path, words, message):
    done = run("rswt-train", episodes, "--out", tmp_path / "out", *words)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("no_plots")
def test_what_is_called_held_out_is_unseen(episodes, trained, corpus, tmp_path):
    again = train(episodes, out=tmp_path / "again", start=trained, settings={"updates": 0, "seed": 1})
    assert again["transitions"] == read(trained, "diagnostics.json")["transitions"]
    with pytest.raises(RswtError, match="Splitting by app needs an app"):
        train(episodes, out=tmp_path / "none", start=trained, settings={"split_by": "app"})

    quick = TINY | {"updates": 1, "adapt_epochs": 0, "held_out": 0.5}
    common = [corpus.step() for _ in range(11)]
    for _ in range(4):
        corpus.add(*common, corpus.step(app="a"), corpus.step(app="a"))
    report = train(corpus.write(), out=tmp_path / "first", preset="small", settings=quick)
    assert report["transitions"] == 4
    assert report["repeats_left_out"] == 10
    assert read(tmp_path / "first", "seen.json")["apps"] == ["a"]
    assert report["rollouts"] == 0
    by_app = {"updates": 0, "split_by": "app"}
    assert train(corpus.folder, out=tmp_path / "second", start=tmp_path / "first", settings=by_app) is None
