"""A run decodes each screen once, and a detector cannot tell its screens from plain images."""

import copy
import pickle
import tempfile
from collections import Counter
from contextlib import closing
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageOps
from toy_detectors import brightness

from rswt_bench import RswtError, evaluate
from rswt_bench.benchmark import storage
from rswt_bench.benchmark.storage import screen_names
from rswt_bench.data.images import pixel_hash, png_bytes
from rswt_bench.evaluation import decoded_screens
from rswt_bench.evaluation.decoded_screens import DecodedScreens
from rswt_bench.evaluation.evaluate import NamedDetector, evaluate_each
from rswt_bench.utils.parallel import prefetch_map


@pytest.fixture
def screens(bench):
    with closing(DecodedScreens(bench.test)) as opened:
        yield opened


@pytest.fixture
def decodings(monkeypatch, tmp_path):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))
    counts, load = Counter(), storage.load_hashed
    monkeypatch.setattr(storage, "load_hashed", lambda path: counts.update([path.stem]) or load(path))
    return counts


def test_a_run_of_several_detectors_decodes_each_screen_once(fork_bench, tmp_path, decodings):
    evaluate_each([NamedDetector("pixel-diff"), NamedDetector(brightness)], fork_bench, tmp_path)
    assert decodings == Counter(screen_names(fork_bench.test.items))


def test_a_trial_decodes_only_its_own_screens(fork_bench, tmp_path, decodings):
    evaluate("pixel-diff", fork_bench, tmp_path, limit=4)
    assert decodings.total() == 3


def test_screens_beyond_the_limit_on_memory_come_back_whole(bench, monkeypatch):
    monkeypatch.setattr(decoded_screens, "_MAX_BYTES_IN_MEMORY", 1000)
    with closing(DecodedScreens(bench.test)) as screens:
        screens.verify(bench.test.items)
        for name in screen_names(bench.test.items):
            assert screens.screen(name) == bench.test.screen(name)


def test_many_threads_get_the_right_pixels(bench, screens):
    names = screen_names(bench.test.items) * 8
    assert list(prefetch_map(lambda name: pixel_hash(screens.screen(name).copy()), names, workers=8)) == names


def test_a_temporary_folder_that_cannot_be_written_is_named(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(decoded_screens, "_MAX_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(RswtError, match=r"absent: cannot hold the decoded screens.*TMPDIR"):
        evaluate("pixel-diff", bench, tmp_path)


def test_a_changed_screen_is_refused(bench_copy):
    test = storage.open_benchmark(bench_copy).test
    Image.new("RGB", (32, 64)).save(test.screen_path(test.items[0].after))
    with closing(DecodedScreens(test)) as screens, pytest.raises(RswtError, match="its pixels were changed"):
        screens.verify(test.items)


def set_a_pixel(image):
    image.load()[1, 1] = (1, 2, 3)


EDITS = {
    "paste": lambda image: image.paste("black", (0, 0, 9, 9)),
    "draw": lambda image: ImageDraw.Draw(image).line((0, 0, 9, 9), "red"),
    "putpixel": lambda image: image.putpixel((1, 1), (1, 2, 3)),
    "load": set_a_pixel,
    "thumbnail": lambda image: image.thumbnail((8, 8)),
    "putalpha": lambda image: image.putalpha(9),
    "frombytes": lambda image: image.frombytes(bytes(image.width * image.height * 3)),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_hash_and_the_png_of_that_image_alone(bench, screens, edit):
    name = bench.test.items[0].before
    edited, plain = screens.screen(name), bench.test.screen(name)
    edit(edited)
    edit(plain)
    assert pixel_hash(edited) == pixel_hash(plain) != name
    assert Image.open(BytesIO(png_bytes(edited))).tobytes() == plain.tobytes()
    assert pixel_hash(screens.screen(name).copy()) == name


USES = {
    "itself": lambda image: image,
    "array": lambda image: np.asarray(image).tolist(),
    "core": lambda image: image.im.getpixel((0, 0)),
    "deepcopy": copy.deepcopy,
    "pickle": pickle.dumps,
    "chops": ImageChops.invert,
    "ops": ImageOps.grayscale,
    "histogram": lambda image: image.histogram(),
    "png": png_bytes,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_screen_works_as_a_plain_image_does(bench, screens, use):
    name = bench.test.items[0].before
    assert use(bench.test.screen(name)) == use(screens.screen(name))


def test_two_screens_are_equal_only_if_their_pixels_are(bench, screens):
    item = bench.test.items[0]
    assert screens.screen(item.before) == screens.screen(item.before)
    assert screens.screen(item.before) != screens.screen(item.after)


def scores(bench, out):
    return evaluate(brightness, bench, out).scores


def test_a_rerun_decodes_nothing_and_gives_the_same_scores(bench, tmp_path, decodings):
    first = scores(bench, tmp_path / "first")
    decodings.clear()
    assert scores(bench, tmp_path / "second") == first
    assert not decodings


def test_a_screen_that_was_changed_since_the_last_run_is_refused(bench_copy, tmp_path):
    scores(bench_copy, tmp_path / "first")
    Image.new("RGB", (32, 64)).save(next(bench_copy.glob("test/screens/*")))
    with pytest.raises(RswtError, match="its pixels were changed"):
        scores(bench_copy, tmp_path / "second")


def test_a_damaged_cache_of_screens_is_not_used(bench, tmp_path, decodings):
    first = scores(bench, tmp_path / "first")
    [path] = tmp_path.glob("cache/decoded-screens/*")
    whole = path.read_bytes()
    with ZipFile(path) as kept:
        damaged = kept.namelist()[0]
        place = whole.index(kept.read(damaged)) + 20
    path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    assert scores(bench, tmp_path / "second") == first
    assert decodings[damaged] == 2


def test_a_run_needs_no_cache_of_screens(bench, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "file"))
    assert None not in scores(bench, tmp_path / "results").values()
