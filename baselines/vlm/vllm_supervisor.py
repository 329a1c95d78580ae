"""A script that runs `vllm serve`, and ends its whole process group once standard input closes.

That happens however the parent ends, so a killed run leaves no server behind to hold the GPU.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from select import select

_GRACE_SECONDS = 20


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while child.poll() is None and not select([sys.stdin], [], [], 0.1)[0]:
        pass
    os.killpg(0, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
