"""The wheel, installed outside the checkout: its files, its layers, and what it imports."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT, command_line

from rswt_bench.recordings import WEB_ID

FOLDERS = {
    "rswt_bench": "rswt_bench",
    "builders": "rswt_bench/builders",
    "baselines": "rswt_bench/baselines",
    "leaderboard": "rswt_bench/leaderboard",
    "data": "rswt_bench/recordings",
}
NO_BYTECODE = shutil.ignore_patterns("__pycache__")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that the wheel is installed in. It is built from links, so that the checkout stays clean."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, copy_function=os.symlink, ignore=NO_BYTECODE)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return target


def run_installed(installed, *words, cwd, **variables):
    environment = os.environ | {"PYTHONPATH": str(installed)} | variables
    return subprocess.run(words, capture_output=True, text=True, cwd=cwd, env=environment)


def test_the_wheel_is_under_60_mb(installed, tmp_path):
    assert Path(shutil.make_archive(tmp_path / "wheel", "zip", installed)).stat().st_size < 60_000_000


def test_the_wheel_holds_every_file_but_the_published_results_and_the_tours(installed):
    left_out = [ROOT / "leaderboard" / "results", ROOT / "data" / "tours"]
    expected = {
        f"{package}/{path.relative_to(ROOT / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not any(map(path.is_relative_to, left_out))
    }
    expected.add("rswt_bench/leaderboard/results/official/table-1.json")
    assert {name for name in expected if not (installed / name).is_file()} == set()


def test_the_installed_command_scores_a_detector(installed, bench, tmp_path):
    (tmp_path / "where.py").write_text(
        "import rswt_bench.builders\n"
        f"assert rswt_bench.builders.__file__.startswith({str(installed)!r})\n"
        "def score(before, action, after): return 1.0\n"
    )
    detectors = ["--detector", "pixel-diff", "--detector", "where.py:score"]
    done = run_installed(
        installed, installed / "bin/rswt", "eval", *detectors, "--bench", bench, "--json", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert [row["detector"] for row in json.loads(done.stdout)] == ["pixel-diff", "where.py:score"]


@pytest.fixture
def offline_with_dinov2(tmp_path):
    """The variables for a hub that cannot be reached, and whose cache holds DINOv2-S alone."""
    from rswt_bench.baselines.common.pretrained import DINOV2_REVISIONS
    from rswt_bench.utils.hub import download_model

    cached = download_model("facebook/dinov2-small", ["model.safetensors"], DINOV2_REVISIONS["small"]).parents[1]
    (tmp_path / "hub").mkdir()
    (tmp_path / "hub" / cached.name).symlink_to(cached)
    return {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub"), "RSWT_CACHE": str(tmp_path / "cache")}


@pytest.mark.slow
def test_the_three_commands_lead_from_the_wheel_to_a_table_and_a_site(installed, offline_with_dinov2, tmp_path):
    def run(name, *words):
        done = run_installed(installed, installed / "bin" / name, *words, cwd=tmp_path, **offline_with_dinov2)
        assert done.returncode == 0, done.stderr
        return done

    built = run("rswt-build", "--out", "bench/").stderr
    assert f"Built benchmark {WEB_ID}" in built
    assert "--official" in built.splitlines()[-1]
    assert "Gitea 1.25.5 (MIT)" in (tmp_path / "bench" / "README.md").read_text()

    scored = run("rswt-eval", "--detector", "lgwm", "--limit", "80").stderr
    assert scored.startswith("Could not download jiamingzz/lgwm")
    assert "lgwm-mini: that takes about" in scored
    assert "Fitting" not in scored
    trial = json.loads(next(tmp_path.glob("results/*.json")).read_text())
    published = json.loads(next(ROOT.glob("leaderboard/results/web/lgwm-mini-????????.json")).read_text())
    assert trial["detector"]["name"] == "lgwm-mini"
    assert trial["detector"]["provenance"]["weights_sha256"] == published["detector"]["provenance"]["weights_sha256"]
    for sid, item in trial["outcomes"].items():
        assert item["score"] == pytest.approx(published["outcomes"][sid]["score"], abs=1e-4)

    assert "| lgwm-mini " in run("rswt-leaderboard", "--site", "site/").stdout
    assert list(tmp_path.glob("site/screens/*.png"))
    assert "Gitea 1.25.5 (MIT)" in (tmp_path / "site" / "screens" / "NOTICE").read_text()


def test_a_missing_extra_gets_a_command_that_needs_no_clone(installed, tmp_path):
    program = "from rswt_bench.utils.errors import require_extra; require_extra('lgwm', 'absent')"
    done = run_installed(installed, sys.executable, "-c", program, cwd=tmp_path)
    assert f'{sys.executable} -m pip install "rswt-bench[lgwm]"' in done.stderr


def test_the_layers_hold_and_an_import_across_them_is_found(installed, tmp_path):
    lint = command_line("lint-imports", "--config", ROOT / "pyproject.toml", "--no-cache")
    done = run_installed(installed, *lint, cwd=tmp_path)
    assert done.returncode == 0, done.stdout

    broken = shutil.copytree(installed, tmp_path / "broken", ignore=shutil.ignore_patterns("screens"))
    (broken / "rswt_bench/builders/wrong.py").write_text("from rswt_bench.baselines import controls\n")
    assert "builders is not allowed to import rswt_bench.baselines" in run_installed(broken, *lint, cwd=tmp_path).stdout


def modules_after(code):
    program = f"import contextlib, sys\n{code}\nprint(*sys.modules)"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()


def test_help_imports_nothing_heavy():
    entries = [entry.split(":") for entry in PROJECT["project"]["scripts"].values()]
    calls = [
        f"with contextlib.suppress(SystemExit): import {module}; {module}.{name}(['--help'])"
        for module, name in entries
    ]
    words = modules_after("\n".join(calls))
    assert words.count("usage:") == len(entries)
    assert not {"numpy", "PIL", "pydantic", "pyarrow"} & set(words)


def test_choosing_a_model_does_not_yet_import_torch():
    modules = modules_after("import rswt_bench; rswt_bench.load_detector('lgwm')")
    assert "rswt_bench.baselines.lgwm.detectors" in modules
    assert "torch" not in modules
