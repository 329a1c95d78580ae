"""A vLLM server for one model: the one that is running, or one that is started and stopped here."""

import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import httpx2

from rswt_bench.detectors.settings import Secrets
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError, how_to_install
from rswt_bench.utils.reporting import log

from .settings import ModelSettings

_HOST = "127.0.0.1"
_DEFAULT_PORT = 8000
# Without the second, a checkpoint's own sampling defaults would apply.
_FLAGS = ("--limit-mm-per-prompt", '{"image": 2, "video": 0}', "--generation-config", "vllm")
# Under a JSON schema, a model may otherwise write spaces until its limit. The option needs its backend named.
_NO_ENDLESS_SPACES = ("--structured-outputs-config", '{"backend": "xgrammar", "disable_any_whitespace": true}')


def vllm_url(settings: ModelSettings, key: str | None, secrets: Secrets) -> AbstractContextManager[str]:
    """The address of a server that has the model. A server that had to be started is stopped when the block ends."""
    port = settings.port or _DEFAULT_PORT
    served = _served_models(port, key)
    if settings.model in served:
        log.info(f"Using the vLLM server that is running on port {port}. It keeps its own flags.")
        return nullcontext(_url(port))
    program = shutil.which("vllm") or shutil.which("vllm", path=Path(sys.executable).parent)
    if not program:
        others = f" It serves {', '.join(served)}." if served else ""
        raise RswtError(
            f"No server on port {port} has {settings.model}, and there is no vllm to start one.{others} "
            f"Name a server with --set base_url=http://HOST:PORT/v1, or install it. {how_to_install('vllm')}"
        )
    return _new_server(program, settings, key, secrets)


@contextmanager
def _new_server(program: str, settings: ModelSettings, key: str | None, secrets: Secrets) -> Iterator[str]:
    """The address of a server that runs on a free port for the length of the block."""
    with socket.create_server((_HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [program, "serve", settings.model, *_FLAGS, *_NO_ENDLESS_SPACES, *shlex.split(settings.serve_flags or "")]
    command += ["--host", _HOST, "--port", str(port)]
    log_path = cache_folder("vllm") / f"{port}.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    log.info(f"Starting {shlex.join(command)}\nThis can take minutes. Its log is {log_path}")
    log_file = log_path.open("w", buffering=1, encoding="utf-8")
    server = subprocess.Popen(
        [sys.executable, "-I", Path(__file__).with_name("vllm_supervisor.py"), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,  # so that Ctrl-C does not end it before the last replies are in
    )
    assert server.stdin
    output = map(secrets.hide, server.stdout or ())
    copying = threading.Thread(target=log_file.writelines, args=[output], daemon=True)
    copying.start()
    try:
        deadline = time.monotonic() + settings.start_timeout
        while settings.model not in _served_models(port, key):
            if server.poll() is not None:
                copying.join(2)
                last_lines = log_path.read_text(encoding="utf-8").splitlines()[-40:]
                errors = [line for line in last_lines if "error" in line.lower()] or last_lines or ["no output"]
                raise RswtError(f"vllm serve ended before it was ready ({errors[-1].strip()[:300]}). See {log_path}.")
            if time.monotonic() > deadline:
                advice = f"See {log_path}, or raise start_timeout."
                raise RswtError(f"vllm serve was not ready in {settings.start_timeout:g} s. {advice}")
            time.sleep(0.25)
        yield _url(port)
    finally:
        server.stdin.close()
        server.wait()
        copying.join(2)
        log_file.close()


def _url(port: int) -> str:
    return f"http://{_HOST}:{port}/v1"


def _served_models(port: int, key: str | None) -> list[str]:
    """The models that are served on a port, if any. The key goes only to a server that asks for one."""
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
