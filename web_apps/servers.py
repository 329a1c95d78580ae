"""The suite's apps: reading a declaration in apps/, installing its packages, and running it on loopback."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from rswt_bench.utils.errors import RswtError, validating
from rswt_bench.utils.files import read_text

HERE = Path(__file__).resolve().parent
ACCOUNTS = ["editor", "member"]
_TOPICS = tomllib.loads(read_text(HERE / "content.toml"))
_START_SECONDS = 180


class App(BaseModel, extra="forbid"):
    """One app.toml. CONTRIBUTING.md describes the fields."""

    name: str
    title: str
    kind: str
    licence: str
    single_page: bool = False
    forms: list[Literal["card form", "one-time code", "consent screen"]] = []
    topic: str
    tour_topic: str | None = None
    npm: list[str] = []
    pypi: list[str] = []
    conda: list[str] = []
    debian: list[str] = []
    setup: str = ""
    serve: str
    fill: str = ""
    start: str = "/"
    start_signed_in: str | None = None
    also_signed_out: list[str] = []
    also_signed_in: list[str] = []
    signed_out: bool = True
    sign_in: str | None = None
    sign_in_clicks: list[str] = []
    user: str = "member"
    avoid: str | None = None
    wait_for: str | None = None
    locale: str = "en-US"
    colour_scheme: Literal["light", "dark"] = "light"
    phone: tuple[int, int] = (412, 824)
    desktop: bool = True
    steps: int = 120

    @property
    def packages(self) -> list[str]:
        """All that it needs. The first is the app itself."""
        return [*self.npm, *self.pypi, *self.conda, *self.debian]


@dataclass(frozen=True)
class Server:
    """A running app. All its accounts have this `password`, which is new for each run."""

    url: str
    password: str


def read_apps() -> dict[str, App]:
    apps, fix = {}, "See CONTRIBUTING.md for the keys."
    for path in sorted(HERE.glob("apps/*/app.toml")):
        try:
            with validating(path, fix):
                app = App.model_validate(tomllib.loads(read_text(path)) | {"name": path.parent.name})
        except tomllib.TOMLDecodeError as error:
            raise RswtError(f"{path}: is not valid TOML: {error}. Correct it there.") from None
        if not {app.topic, app.tour_topic or app.topic} <= _TOPICS.keys() or not app.packages:
            raise RswtError(f"{path}: needs a package, and a topic among {', '.join(_TOPICS)}. {fix}")
        apps[app.name] = app
    return apps


def install(app: App, work: Path) -> None:
    """Install the app's packages: Debian's on this machine, and the others in the folder `work/NAME/env`."""
    folder = work / app.name
    folder.mkdir(parents=True, exist_ok=True)
    stamp, wanted = folder / "installed", json.dumps(app.packages)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "PATH": _search_path(folder)}
    commands: list[list[Any]] = []
    if app.debian:
        commands.append(["apt-get", "update", "-qq"])
        commands.append(["apt-get", "install", "-qq", "--yes", "--no-install-recommends", *app.debian])
    if app.conda:
        commands.append(["micromamba", "create", "-q", "--yes", "-p", folder / "env", "-c", "conda-forge", *app.conda])
    elif app.pypi:
        commands.append([sys.executable, "-m", "venv", "--without-pip", folder / "env"])
    if app.pypi:
        commands.append([sys.executable, "-m", "pip", "--python", folder / "env", "install", "--quiet", *app.pypi])
    if app.npm:
        commands.append(["npm", "install", "--global", "--prefix", folder / "env", *app.npm])
    for command in commands:
        _run(command, folder, environment, folder / "install.log")
    stamp.write_text(wanted)


@contextmanager
def running(app: App, work: Path, topic: str) -> Iterator[Server]:
    """Set the app up afresh in `work/NAME/site`, fill it with a topic's content, and serve it until the block ends."""
    site, log = work / app.name / "site", work / app.name / "server.log"
    shutil.rmtree(site, ignore_errors=True)
    site.mkdir()
    log.write_text("")
    port = _free_port()
    server = Server(f"http://127.0.0.1:{port}", password=f"Pw-{secrets.token_hex(16)}")
    environment = _environment(app, _TOPICS[topic], site, port, server)
    _run(_shell(app.setup), site, environment, log)
    with log.open("a") as output:
        process = subprocess.Popen(
            _shell(app.serve), cwd=site, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        _wait_for(port, process, log)
        _run(_shell(app.fill), site, environment, log)
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _environment(app: App, topic: dict[str, Any], site: Path, port: int, server: Server) -> dict[str, str]:
    """The variables of a declaration's scripts. The content is written as JSON, and as a table for the shell."""
    articles: list[dict[str, Any]] = []
    for section, texts in topic["sections"].items():
        for title, text in texts.items():
            number = len(articles) + 1
            slug = title.lower().replace(" ", "-") if title.isascii() else f"article-{number}"
            author = ACCOUNTS[number % len(ACCOUNTS)]
            articles.append(
                {"number": number, "section": section, "slug": slug, "title": title, "text": text, "author": author}
            )
    content = topic | {"sections": list(topic["sections"]), "accounts": ACCOUNTS, "articles": articles}
    (site / "content.json").write_text(json.dumps(content))
    rows = ("{section}\t{slug}\t{title}\t{text}\n".format(**article) for article in articles)
    (site / "articles.tsv").write_text("".join(rows))
    return {
        "PATH": _search_path(site.parent),
        "PACKAGES": str(site.parent / "env"),
        "HOME": str(site),
        "LANG": "C.UTF-8",
        "PYTHONPATH": str(HERE),
        "APP": str(HERE / "apps" / app.name),
        "PORT": str(port),
        "URL": server.url,
        "PASSWORD": server.password,
        "ACCOUNTS": " ".join(ACCOUNTS),
        "SITE": topic["site"],
        "ABOUT": topic["about"],
        "SPARE_PORT": str(_free_port()),
        "CONTENT": str(site / "content.json"),
        "ARTICLES": str(site / "articles.tsv"),
        "PHP_SERVER": f"php -S 127.0.0.1:{port} -d opcache.enable_cli=1 -d sendmail_path=true",
        "PHP_CLI_SERVER_WORKERS": "2",
    }


def _search_path(folder: Path) -> str:
    return f"{folder / 'env' / 'bin'}:{os.environ['PATH']}:/usr/sbin"


def _shell(script: str) -> list[str]:
    return ["bash", "-e", "-c", script]


def _run(command: list[Any], folder: Path, environment: dict[str, str], log: Path) -> None:
    with log.open("a") as output:
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    if done.returncode:
        raise RswtError(f"{command[0]} failed. {log} has its output.")


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def _wait_for(port: int, process: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise RswtError(f"The server did not start. {log} has its output.")
