"""Folders and files that only their owner can read."""

import stat

from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.files import make_private_folder, write_text


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_folder_is_private(tmp_path):
    make_private_folder(tmp_path / "new" / "log")
    assert mode_of(tmp_path / "new" / "log") == 0o700


def test_a_folder_that_all_share_is_left_open(tmp_path):
    tmp_path.chmod(0o1777)
    make_private_folder(tmp_path)
    assert mode_of(tmp_path) == 0o1777


def test_a_private_file_replaces_an_open_one(tmp_path):
    write_text(tmp_path / "page.html", "old")
    write_text(tmp_path / "page.html", "new", private=True)
    assert mode_of(tmp_path / "page.html") == 0o600


def test_the_cache_of_an_earlier_release_is_closed_to_others(tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path))
    tmp_path.chmod(0o755)
    cache_folder("phrases")
    assert mode_of(tmp_path) == 0o700


def test_each_cache_is_private_in_a_folder_that_all_share(tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path))
    tmp_path.chmod(0o1777)
    assert mode_of(cache_folder("phrases")) == 0o700
