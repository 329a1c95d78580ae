"""What a killed build of the site left behind."""

from site_support import without_figures
from support import contents

from rswt_bench import evaluate
from rswt_bench.leaderboard import rank


@without_figures
def test_no_screen_of_a_killed_build_outlives_no_screens(bench, tmp_path):
    evaluate("random", bench, tmp_path / "results")
    (left := tmp_path / "site" / ".building-x" / "screens").mkdir(parents=True)
    (left / "a.webp").write_bytes(b"pixels")
    rank(tmp_path / "results", resamples=10).site(tmp_path / "site", screens=False)
    assert not [name for name in contents(tmp_path / "site") if "screens/" in name]
