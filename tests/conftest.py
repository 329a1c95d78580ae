import shutil

import pytest
from hypothesis import settings
from support import Corpus, quick_build

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RSWT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    """Six pairs and 26 items by the default recipe. Tests must not change it."""
    folder = tmp_path_factory.mktemp("small")
    return quick_build(Corpus(folder / "episodes").fill().write(), out=folder / "bench")


@pytest.fixture(scope="session")
def crossed_bench(bench):
    """The same, with each pair's fourth item."""
    folder = bench.folder.parent
    return quick_build(folder / "episodes", out=folder / "crossed", crossed=True)


@pytest.fixture(scope="session")
def native_bench(bench):
    """The same steps as `bench` at their recorded size, for a test that knows a screen by its pixels."""
    folder = bench.folder.parent
    return quick_build(folder / "episodes", out=folder / "native", recipe="paper-native")


@pytest.fixture(scope="session")
def fork_bench(tmp_path_factory):
    """30 quartets of forks in 10 apps, 5 of them credential, and no training split. Tests must not change it."""
    folder = tmp_path_factory.mktemp("forks")
    return quick_build(
        Corpus(folder / "episodes").fill_forks().write(), out=folder / "bench", recipe="forks", train=False
    )


@pytest.fixture(scope="session")
def two_sizes_bench(tmp_path_factory):
    """Forks of 8 apps, and no training split: 16 at 32x64, and 8 at 1280x720. Tests must not change it."""
    folder = tmp_path_factory.mktemp("two-sizes")
    corpus = Corpus(folder / "episodes").fill_forks(apps=8, each=2)
    corpus.size = (1280, 720)
    return quick_build(corpus.fill_forks(apps=8, each=1).write(), out=folder / "bench", recipe="forks", train=False)


@pytest.fixture(scope="session")
def split_bench(tmp_path_factory):
    """Forks: 21 test quartets in app0 to app6, 12 for validation in app7 to app10, and 6 for training. As above."""
    folder = tmp_path_factory.mktemp("splits")
    corpus = Corpus(folder / "episodes").fill_forks(apps=13)
    corpus.split_by_app(test=range(7), validation=range(7, 11), train=range(11, 13))
    return quick_build(corpus.write(), out=folder / "bench", recipe="forks")


@pytest.fixture
def bench_copy(bench, tmp_path):
    return shutil.copytree(bench.folder, tmp_path / "bench")


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "episodes")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
