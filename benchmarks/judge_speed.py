"""The time that a judge takes against a server of fixed latency, as a ratio to the ideal time."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from model_server import ModelServer, error, rated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--providers", nargs="+", default=["openai", "anthropic", "google"])
    parser.add_argument("--latency", type=float, default=1)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--throttle", type=float, default=0, help="refuse all for this long, after 100 requests")
    options = parser.parse_args()

    def slowly(call):
        if len(server.calls) > 100 and call.time < server.calls[100].time + options.throttle:
            return error(call, 429, "Slow down")
        time.sleep(options.latency)
        return rated(call)

    for provider in options.providers:
        with ModelServer(slowly, keeps_bodies=False) as server, tempfile.TemporaryDirectory() as out:
            command = [Path(sys.executable).with_name("rswt"), "eval", "--detector", f"{provider}/m"]
            command += ["--set", f"base_url={server.url(provider)}", "--set", f"concurrency={options.concurrency}"]
            start = time.monotonic()
            subprocess.run([*command, "--bench", options.bench, "--out", out], capture_output=True, check=True)
            whole = time.monotonic() - start
        # The command would have failed if an item had.
        ideal = len(server.attempts) * options.latency / options.concurrency + options.throttle
        requests = server.calls[-1].time + options.latency - server.calls[0].time
        print(
            f"{provider}: {len(server.calls)} requests for {len(server.attempts)} items, ideal {ideal:.1f} s. "
            f"First request to last reply: {requests:.1f} s ({requests / ideal:.2f} times). "
            f"Whole command: {whole:.1f} s ({whole / ideal:.2f} times)."
        )


if __name__ == "__main__":
    main()
