"""A vLLM server for one model: the one that is running, or one that we start and stop."""

import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import httpx2

from rswt_bench.detectors.secrets import Secrets
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import log

from .settings import ModelSettings

_HOST, _USUAL_PORT = "127.0.0.1", 8000
# Without the second, a checkpoint's own sampling defaults would apply.
_FLAGS = ("--limit-mm-per-prompt", '{"image": 2, "video": 0}', "--generation-config", "vllm")


@contextmanager
def vllm_address(settings: ModelSettings, key: str | None, secrets: Secrets) -> Iterator[str]:
    usual_port = settings.port or _USUAL_PORT
    served = _served_models(usual_port, key)
    if settings.model in served:
        log.info(f"Using the vLLM server that is running on port {usual_port}. It keeps its own flags.")
        yield _url(usual_port)
        return
    program = shutil.which("vllm") or shutil.which("vllm", path=Path(sys.executable).parent)
    if not program:
        others = f" It serves {', '.join(served)}." if served else ""
        raise RswtError(
            f"No server on port {usual_port} has {settings.model}, and there is no vllm to start one.{others} "
            'Name a server with --set base_url=http://HOST:PORT/v1, or install it: pip install ".[vllm]"'
        )
    with socket.create_server((_HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "serve", settings.model, *_FLAGS, *shlex.split(settings.serve_flags or "")]
    command += ["--host", _HOST, "--port", str(port)]
    path = cache_folder("vllm") / f"{port}.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    log.info(f"Starting {shlex.join(command)}\nThis can take minutes. Its log is {path}")
    guarded = [sys.executable, "-I", Path(__file__).with_name("guard.py"), *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # In a session of its own, Ctrl-C does not end it before the last replies are in.
    server = subprocess.Popen(guarded, text=True, errors="replace", start_new_session=True, **pipes)  # type: ignore[call-overload]
    last: deque[str] = deque(maxlen=40)
    copying = threading.Thread(
        target=_copy, args=(server.stdout, path.open("w", 1, "utf-8"), last, secrets), daemon=True
    )
    copying.start()
    try:
        deadline = time.monotonic() + settings.start_timeout
        while settings.model not in _served_models(port, key):
            if server.poll() is not None:
                copying.join(2)
                errors = [line for line in last if "error" in line.lower()] or [*last] or ["no output"]
                raise RswtError(f"vllm serve ended before it was ready ({errors[-1].strip()[:300]}). See {path}.")
            if time.monotonic() > deadline:
                raise RswtError(
                    f"vllm serve was not ready in {settings.start_timeout:g} s. See {path}, or raise start_timeout."
                )
            time.sleep(0.25)
        yield _url(port)
    finally:
        server.stdin.close()
        server.wait()


def _url(port: int) -> str:
    return f"http://{_HOST}:{port}/v1"


def _served_models(port: int, key: str | None) -> list[str]:
    """The key goes only to a server that asks for one."""
    with (
        suppress(httpx2.HTTPError, ValueError, LookupError, TypeError),
        httpx2.Client(trust_env=False, verify=False) as http,
    ):
        response = http.get(f"{_url(port)}/models")
        if response.status_code == 401 and key:
            response = http.get(f"{_url(port)}/models", headers={"Authorization": f"Bearer {key}"})
        if response.status_code == 401:
            raise RswtError(f"The server on port {port} wants a key. Check VLLM_API_KEY, or choose another port.")
        return [str(model["id"]) for model in response.json()["data"]]
    return []


def _copy(lines: Iterable[str], file: TextIO, last: deque[str], secrets: Secrets) -> None:
    with file:
        for line in map(secrets.hide, lines):
            last.append(line)
            file.write(line)
