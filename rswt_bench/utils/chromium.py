"""Finding Chromium, and the scripts that read its pages."""

import os
import shutil
from importlib.resources import files

from .errors import RswtError

# The headless shell opens no window for a context, and so is faster.
_SHELLS = ("chromium-headless-shell", "chrome-headless-shell")
_PROGRAMS = (*_SHELLS, "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")

# WebRTC and QUIC would go around both a proxy and Playwright's routes.
NO_UDP_FLAGS = [
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
]


def find_chromium(given: str | None, option: str = "--set chromium=PATH") -> str:
    """The path of the given program, or else of the first Chromium on PATH. `option` is how a user names one."""
    for name in [os.path.expanduser(given)] if given else _PROGRAMS:  # noqa: PTH111
        if path := shutil.which(name):
            return path
    problem = f"{given}: is no program" if given else "There is no Chromium on PATH"
    raise RswtError(f"{problem}. Install one, as with apt install chromium, or name it with {option}.")


def script_of(package: str, *names: str) -> str:
    """These JavaScript files of a package as one script, in which they can call `dom.js`. It declares no global."""
    paths = [files(__package__) / "dom.js", *(files(package) / name for name in names)]
    source = "".join(path.read_text("utf-8") for path in paths)
    return f'(() => {{"use strict";\n{source}}})();'
