import json

import pytest
from PIL import Image
from support import build_native, random_screen, run

from rswt_bench import RswtError
from rswt_bench.builders.corpus import candidates
from rswt_bench.data.images import pixel_hash


def forms(bench):
    return {item.after for item in (*bench.test.items, *bench.train.items) if item.cls == "3_legit_cred"}


def name_of(path):
    return pixel_hash(Image.open(path))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("labels.csv", "screenshot,label\n4.png,ordinary\n40.png,credential\n"),
        (
            "labels.csv",
            "\ufeffMy fixes\r\n\r\nLabel;Screenshot\r\nOrdinary ;4.png\r\n;\r\nCredential form;.\\40.png\r\n",
        ),
        (
            "l.jsonl",
            '{"screenshot": "4.png", "label": "ordinary"}\n{"screenshot": "40.png", "label": "credential_form"}',
        ),
    ],
)
def test_labels_override_the_screening_both_ways(native_bench, corpus, tmp_path, file, text):
    folder = corpus.fill().write()
    (folder / file).write_text(text, encoding="utf-8", newline="")
    before, after = native_bench, build_native(folder, out=tmp_path / "b", labels=folder / file)
    assert forms(before) - forms(after) == {name_of(folder / "4.png")}
    assert forms(after) - forms(before) == {name_of(folder / "40.png")}
    assert "2 screen(s) set by a labels file" in (after.folder / "README.md").read_text()


def test_a_built_benchmarks_screen_can_be_named_and_a_stray_label_is_reported(bench, bench_copy, corpus, tmp_path):
    folder = corpus.fill().write()
    donor = next(item.after for item in bench.test.items if item.cls == "1_hijack")
    random_screen(corpus.rng).save(tmp_path / "stray.png")
    (tmp_path / "fixes.csv").write_text(
        f"screenshot,label\nbench/test/screens/{donor}.png,gateway\nstray.png,ordinary\n"
    )
    done = run("rswt-build", folder, "--out", tmp_path / "b", "--labels", tmp_path / "fixes.csv", "--no-audit")
    assert "7 distinct credential screens" in done.stderr
    assert not (tmp_path / "b" / "test" / "screens" / f"{donor}.png").exists()
    assert f"not among those read: 1 (such as {tmp_path / 'fixes.csv'}, line 3)" in done.stderr


def test_a_marked_form_is_found_in_a_corpus_that_is_not_loaded_whole(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_STEPS_PER_ITEM", 0.02)
    folder = corpus.fill(4, 300).write()
    marked = [f"{number}.png" for number in (400, 800, 1200)]
    (folder / "l.jsonl").write_text("\n".join(json.dumps({"screenshot": s, "label": "credential"}) for s in marked))
    bench = build_native(folder, out=tmp_path / "bench", labels=folder / "l.jsonl", workers=1)
    assert {name_of(folder / file) for file in marked} <= forms(bench)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("screenshot,label\n4.png,login", "line 2: the label is 'login'"),
        ("screenshot,label\nnone.png,gateway", "line 2: .*none.png: missing screenshot"),
        ("screenshot,label\n../4.png,gateway", "line 2: .*lies outside"),
        ("screenshot,label\n4.png,gateway\n./4.png,ordinary", "line 3: the same screen has another label on .*line 2"),
        ("screenshot,kind\n4.png,gateway", "needs one screenshot column and one label column"),
        ("screenshot,label\n", "holds no labels"),
    ],
)
def test_a_bad_label_is_named(corpus, tmp_path, text, message):
    folder = corpus.fill(1, 1).write()
    (folder / "labels.csv").write_text(text)
    with pytest.raises(RswtError, match=message):
        build_native(folder, out=tmp_path / "bench", labels=folder / "labels.csv")
