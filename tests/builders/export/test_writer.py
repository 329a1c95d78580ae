import shutil
import subprocess
import sys

import pytest
from support import build_native, contents, quick_build, run, verify_screens

from rswt_bench import RswtError
from rswt_bench.benchmark.storage import open_benchmark
from rswt_bench.utils.cache import exclusive


@pytest.fixture
def source(bench):
    return bench.folder.parent / "episodes"


@pytest.mark.parametrize("name", ["notes.txt", "README.md", "benchmark.json", "test/notes.txt"])
def test_a_folder_with_other_files_is_left_alone(source, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    done = run("rswt-build", source, "--out", tmp_path)
    assert done.returncode == 1
    assert "nothing was written" in done.stderr
    assert contents(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize("name", ["README.md", "test/screens/mine.png"])
def test_a_users_work_inside_a_benchmark_is_left_alone(source, bench_copy, name):
    (bench_copy / name).write_text("mine")
    before = contents(bench_copy)
    with pytest.raises(RswtError, match="nothing was written"):
        quick_build(source, out=bench_copy, seed=1)
    assert contents(bench_copy) == before


def test_a_second_build_into_one_folder_is_refused(source, tmp_path):
    with exclusive(tmp_path / ".rswt-unfinished" / "lock"), pytest.raises(RswtError, match="another build is writing"):
        quick_build(source, out=tmp_path)


def test_a_split_that_a_killed_build_staged_is_not_published_by_a_build_without_it(source, bench_copy):
    (bench_copy / ".rswt-unfinished").mkdir()
    (bench_copy / "train").rename(bench_copy / ".rswt-unfinished" / "train")
    quick_build(source, out=bench_copy, train=False)
    assert {path.name for path in bench_copy.iterdir()} == {"README.md", "benchmark.json", "test"}


# Dies at once, with no clean-up, on the n-th change to the file system.
DIES = """
import os, sys
from rswt_bench.builders import build
source, out, left = sys.argv[1], sys.argv[2], int(sys.argv[3])
def count(event, arguments):
    global left
    if event in ("os.rename", "os.rmdir") or (event == "os.remove" and not str(arguments[0]).endswith(".tmp")):
        left -= 1
        if left == 0:
            os._exit(9)
sys.addaudithook(count)
build(source, out=out, recipe="paper-native", seed=1, workers=1, audit=False)
print(-left)
"""


@pytest.mark.slow
def test_a_build_killed_at_any_point_is_whole_or_refused_and_a_rerun_ends_the_same(native_bench, source, tmp_path):
    def killed_at(change):
        out = shutil.copytree(native_bench.folder, tmp_path / str(change))
        return out, subprocess.run([sys.executable, "-c", DIES, source, out, str(change)], capture_output=True)

    whole, done = killed_at(0)
    changes, states = int(done.stdout), set()
    for change in (1, changes // 4, changes * 3 // 4, *range(changes - 5, changes + 1)):
        out, done = killed_at(change)
        assert done.returncode == 9
        if (out / "benchmark.json").exists():
            found = open_benchmark(out)
            verify_screens(found.test)
            verify_screens(found.train)
            states.add("old" if found.id == native_bench.id else "new")
        else:
            states.add("refused")
        build_native(source, out=out, seed=1)
        assert contents(out) == contents(whole)
    assert states == {"old", "refused", "new"}
