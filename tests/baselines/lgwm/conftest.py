import pytest

from rswt_bench.baselines.lgwm.detectors import profiling
from rswt_bench.baselines.lgwm.model import inference
from rswt_bench.baselines.lgwm.training import run_dir


@pytest.fixture(autouse=True)
def short_profiles_and_nothing_shared(monkeypatch):
    monkeypatch.setattr(profiling, "_MAX_TIMED_DECISIONS", 2)
    inference._SHARED.clear()


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing `curves.png` takes longer than a tiny run does."""
    monkeypatch.setattr(run_dir, "plot_curves", lambda points, path: None)
