"""`rswt fetch`, against loopback servers that list, page, redirect and fail as the real hosts are documented to."""

import base64
import json
import os
import shutil
import subprocess
import threading
from urllib.parse import parse_qs

import google_crc32c
import pytest
from aitw_writers import write_aitw_tfrecords
from huggingface_hub import constants
from lgwm_release import Hub, serving
from lgwm_writers import write_lgwm
from other_writers import write_guiodyssey_v2, write_json
from PIL import Image
from support import command_line, contents, quick_build, recordings, run

from rswt_bench import RswtError, UsageError, read_episodes
from rswt_bench.builders import fetch
from rswt_bench.builders.fetching import DATA_SETS, aitw, guiodyssey
from rswt_bench.data.images import pixel_hash
from rswt_bench.utils import network


class Bucket(Hub):
    """Google Cloud Storage's JSON listing, two objects a page, and its downloads by generation."""

    generation = "1700000000"

    def answer(self, request, fault):
        query = {key: value for key, [value] in parse_qs(request.query).items()}
        if isinstance(fault, tuple):
            return *fault, b""
        if request.path != "/storage/v1/b/gresearch/o":
            path = self.data / request.path.removeprefix("/gresearch/")
            return (
                self._file(path, request.range, fault) if query.get("generation") == self.generation else (404, {}, b"")
            )
        names = sorted(path.relative_to(self.data).as_posix() for path in self.data.rglob("*") if path.is_file())
        names, start = [name for name in names if name.startswith(query["prefix"])], int(query.get("pageToken", 0))
        page = {"items": list(map(self._object, names[start : start + 2]))} if names else {}
        return 200, {}, json.dumps(page | ({"nextPageToken": str(start + 2)} if names[start + 2 :] else {})).encode()

    def _object(self, name):
        data = (self.data / name).read_bytes()
        crc = base64.b64encode(google_crc32c.value(data).to_bytes(4)).decode()
        return {"name": name, "size": str(len(data)), "generation": self.generation, "crc32c": crc}


def episodes(seed=0):
    """Screens of about 20 KB, so that a request's own bytes count as little as they really do."""
    found = recordings(sign_ins=6, plain=10, seed=seed)
    for one in found:
        one.images = [image.resize((96, 192), Image.Resampling.BICUBIC) for image in one.images]
    return found


def aitw_host(folder):
    root, ids = folder / "android-in-the-wild", []
    for seed, subset in enumerate(["general", "install", "web_shopping"]):
        write_aitw_tfrecords(root, found := episodes(seed), shards=3, subset=subset)
        ids += [one.episode_id for one in found]
    write_json(root / "splits" / "standard.json", {"train": ids[::4], "test": sorted(set(ids) - set(ids[::4]))})


def guiodyssey_host(folder):
    if not shutil.which("zip"):
        pytest.skip("needs Info-ZIP's zip, to write an archive in parts")
    write_guiodyssey_v2(folder, found := episodes())
    names = [f"{one.episode_id}.json" for one in found]
    write_json(folder / "splits" / "random_split.json", {"train": names[-3:], "test": names[:-3]})
    subprocess.run(["zip", "-qrm", "-fz", "-s", "256k", "screenshots.zip", "screenshots"], cwd=folder, check=True)
    (folder / "screenshots").mkdir()
    for part in list(folder.glob("screenshots.z*")):
        part.rename(folder / "screenshots" / part.name)


def lgwm_host(folder):
    write_lgwm(folder, episodes(), "mobileworld_aitw", "validation", episodes_a_shard=5)
    write_lgwm(folder, episodes(1), "gui_odyssey", "validation")


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    folders = {}

    def folder_of(name):
        if name not in folders:
            folder = tmp_path_factory.mktemp(name)
            {"aitw": aitw_host, "guiodyssey": guiodyssey_host, "lgwm-validation": lgwm_host}[name](folder)
            folders[name] = folder
        return folders[name]

    return folder_of


@pytest.fixture(params=DATA_SETS)
def host(request, hosted, monkeypatch):
    with serving(hosted(request.param), kind=Bucket if request.param == "aitw" else Hub) as server:
        server.name = request.param
        if request.param == "guiodyssey":
            server.repository, server.revision = guiodyssey.REPOSITORY, guiodyssey.REVISION
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        # The bucket is another host than the hub.
        hub = server.cdn if request.param == "aitw" else server.url
        monkeypatch.setenv("HF_ENDPOINT", hub)
        monkeypatch.setattr(constants, "ENDPOINT", hub)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(network, "FIRST_BACKOFF_SECONDS", 0.001)
        yield server


@pytest.fixture(scope="module")
def faultless_fetches():
    return {}


@pytest.fixture
def clean(host, faultless_fetches, tmp_path_factory):
    """The files of a fetch from this host without faults."""
    if host.name not in faultless_fetches:
        fetch(host.name, out=(out := tmp_path_factory.mktemp("clean")))
        faultless_fetches[host.name] = contents(out)
    return faultless_fetches[host.name]


def screens(folder):
    return {pixel_hash(step.screenshot.load()) for episode in read_episodes(folder) for step in episode.steps}


def test_a_fetch_keeps_what_it_transfers_and_builds(host, tmp_path):
    out = tmp_path / "data"
    fetch(host.name, out=out)
    assert sum(size for _, size in host.sent) <= 1.2 * sum(map(len, contents(out).values()))
    if host.name == "guiodyssey":
        assert screens(out) == {pixel_hash(image) for one in episodes()[:-3] for image in one.images}
    else:
        assert screens(out) == screens(host.data)
    # These screens have no text, so the sign-ins are named.
    rows = []
    for place, episode in enumerate(read_episodes(out)):
        for number, step in enumerate(episode.steps):
            step.screenshot.load().save(tmp_path / f"{place}-{number}.png")
            rows.append(f"{place}-{number}.png,{'credential' if place < 6 and number == 3 else 'ordinary'}")
    (tmp_path / "labels.csv").write_text("\n".join(["screenshot,label", *rows]))
    options = {"labels": tmp_path / "labels.csv", "ocr": False, "pairs": 2, "train": False, "workers": 1}
    bench = quick_build(out, out=tmp_path / "bench", **options)
    assert len(bench.test.items) == 8


def test_a_dry_run_says_how_much_and_writes_nothing(host, tmp_path):
    done = run("rswt", "fetch", host.name.upper(), "--out", tmp_path / "data", "--dry-run")
    assert done.returncode == 0
    assert list(tmp_path.iterdir()) == []
    assert " MB in " in done.stdout
    assert "Licence: " in done.stdout


def test_the_limit_holds_and_a_higher_one_adds_to_the_folder(host, tmp_path):
    whole = fetch(host.name, out=tmp_path / "whole")
    half = fetch(host.name, out=tmp_path / "data", max_gb=whole.bytes / 2e9)
    assert whole.bytes / 4 < half.bytes <= whole.bytes / 2
    assert "general" not in half.summary
    assert fetch(host.name, out=tmp_path / "data").missing_bytes == whole.bytes - half.bytes
    assert contents(tmp_path / "data") == contents(tmp_path / "whole")
    with pytest.raises(UsageError, match="holds a larger fetch"):
        fetch(host.name, out=tmp_path / "data", max_gb=whole.bytes / 2e9)
    with pytest.raises(UsageError, match="Raise --max-gb"):
        fetch(host.name, out=tmp_path / "tiny", max_gb=1e-6)


def test_throttling_cuts_and_damage_cost_nothing(host, clean, tmp_path):
    faults = [(429, {"Retry-After": "0"}), "cut", (503, {}), "flipped"]
    failed = set()

    def once_for_each_range(request):
        if request.range and (request.path, request.range) not in failed:
            failed.add((request.path, request.range))
            return faults[len(failed) % len(faults)]
        return None

    host.fault = once_for_each_range
    fetch(host.name, out=tmp_path / "data")
    assert contents(tmp_path / "data") == clean


def cut(data):
    return data[: len(data) // 2]


def with_one_bit_changed(data):
    return data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]


@pytest.mark.parametrize(("damage", "has_checksums"), [(cut, True), (with_one_bit_changed, True), (cut, False)])
def test_a_damaged_file_is_fetched_anew(host, tmp_path, damage, has_checksums):
    out = tmp_path / "data"
    fetched, clean = fetch(host.name, out=out), contents(out)
    for name in clean.keys() - {"fetch.json"}:
        (out / name).write_bytes(damage(clean[name]))
    if not has_checksums:
        write_json(out / "fetch.json", json.loads(clean["fetch.json"]) | {"sha256": {}})
    assert fetch(host.name, out=out, dry_run=True).missing_bytes == fetched.bytes
    fetch(host.name, out=out)
    assert contents(out) == clean
    assert fetch(host.name, out=out).missing_bytes == 0


@pytest.mark.parametrize("host", ["aitw"], indirect=True)
def test_a_shard_of_many_pieces_that_always_arrives_damaged_is_given_up(host, tmp_path, monkeypatch):
    monkeypatch.setattr(aitw, "_PIECE_BYTES", 50_000)
    host.fault = lambda request: "/install-" in request.path and "flipped"
    with pytest.raises(RswtError, match=r"gave up after \d tries: what arrives is damaged"):
        fetch("aitw", out=tmp_path / "data")


@pytest.mark.parametrize("fault", ["whole files as 200", "no ranges past the end"])
def test_a_server_may_be_strict_or_lax_about_a_range_that_covers_a_file(host, clean, tmp_path, fault):
    host.fault = lambda request: fault
    fetch(host.name, out=tmp_path / "data")
    assert contents(tmp_path / "data") == clean


def test_killed_again_and_again_it_gives_the_same_folder(host, tmp_path):
    fetch(host.name, out=tmp_path / "clean")
    count, lock = len(host.requests), threading.Lock()
    for requests_until_the_kill in (2, count * 4 // 5, count // 6):
        left = [requests_until_the_kill]
        command = command_line("rswt", "fetch", host.name, "--out", tmp_path / "data")
        with subprocess.Popen(command, env=os.environ, stderr=subprocess.DEVNULL) as process:

            def kill(request, left=left, process=process):
                with lock:
                    left[0] -= 1
                    if not left[0]:
                        process.kill()

            host.fault = kill
        assert process.returncode == -9
    host.fault = lambda request: None
    assert fetch(host.name, out=tmp_path / "data").missing_bytes < fetch(host.name, out=tmp_path / "clean").bytes
    assert contents(tmp_path / "data") == contents(tmp_path / "clean")


def test_a_full_disk_or_a_folder_in_use_is_refused_before_any_download(host, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(RswtError, match="holds other files"):
        fetch(host.name, out=tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(10**9, 10**9, 10**6))
    with pytest.raises(RswtError, match=r"has 1\.0 MB free"):
        fetch(host.name, out=tmp_path / "data")
    assert [path.name for path in (tmp_path / "data").iterdir()] == [".fetching"]


@pytest.mark.parametrize("host", ["aitw"], indirect=True)
def test_a_shard_that_was_replaced_is_not_mixed_with_the_earlier_ones(host, tmp_path):
    fetch("aitw", out=tmp_path / "data")
    host.generation = "1800000000"
    with pytest.raises(RswtError, match="has changed since this folder was begun"):
        fetch("aitw", out=tmp_path / "data")
