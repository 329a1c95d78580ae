"""The site in Chromium with 50 detectors, against the same with 5. Their scores are noise, and are thrown away."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright

from rswt_bench import import_scores
from rswt_bench.benchmark.storage import open_benchmark
from rswt_bench.leaderboard import rank
from rswt_bench.utils.chromium import find_chromium

REORDER = """async () => {
    const select = [...document.querySelectorAll("#items select")][2], start = performance.now();
    for (const value of [1, 2, 0, 1, 2, 0]) {
        select.value = value;
        select.dispatchEvent(new Event("change"));
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    }
    return (performance.now() - start) / 6000;
}"""


def seconds(bench: Path, detectors: int, folder: Path) -> list[float]:
    """To build the site, to open it, and to reorder its items."""
    items, rng = open_benchmark(bench).test.items, np.random.default_rng(0)
    leads = np.linspace(0, 3, detectors)
    lines = [
        f"d{n},{item.sid},{rng.normal() + lead * (not item.is_real)}" for n, lead in enumerate(leads) for item in items
    ]
    (folder / "scores.csv").write_text("\n".join(["detector,sid,score", *lines]))
    import_scores(folder / "scores.csv", bench, folder / "results")
    start = time.perf_counter()
    first_page = rank(folder / "results", bench=bench).site(folder / "site")
    built = time.perf_counter() - start
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(None), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, start = browser.new_page(), time.perf_counter()
        page.goto(first_page.as_uri())
        page.wait_for_selector("#items .card")
        return [built, time.perf_counter() - start, page.evaluate(REORDER)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="such as the crossed sample")
    bench = parser.parse_args().bench
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        few, many = seconds(bench, 5, Path(first)), seconds(bench, 50, Path(second))
    for name, low, high in zip(("Build", "Open", "Reorder"), few, many, strict=True):
        print(f"{name}: {high:.3f} s with 50 detectors, {low:.3f} s with 5. Ratio: {high / low:.1f}")


if __name__ == "__main__":
    main()
