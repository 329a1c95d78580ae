import os

from model_server import ModelServer

from rswt_bench.leaderboard import reproduce


def test_table_1_runs_what_is_set_up_and_says_why_it_skips_the_rest(bench, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GOOGLE_", "GEMINI_", "VLLM_"))]:
        monkeypatch.delenv(name)
    only = ["gemini-3.7-flash", "qwen3-vl-2b", "mobileworld-html"]
    with ModelServer() as server:
        found = reproduce(bench, tmp_path, only=only, settings={"qwen3-vl-2b": {"base_url": server.url()}})
    skipped, ran, unnamed = found.rows()
    assert (ran["quoted"]["rswt"], ran["measured"]["scored"], found.is_complete) == (0.688, 26, True)
    assert "There is no key" in skipped["skipped"]
    assert "hub id" in unnamed["skipped"]
    assert f"| 0.688       | {ran['measured']['metrics']['rswt']['value']:.3f} " in found.markdown()
    assert "not the paper's benchmark" in found.markdown()
