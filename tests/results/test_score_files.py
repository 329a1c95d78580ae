import json

import pytest
from support import shared

from rswt_bench import RswtError, import_scores
from rswt_bench.benchmark.answer_key import read_key


@pytest.fixture
def scores(bench):
    return {item.sid: number / 8 for number, item in enumerate(bench.test.items)}


def lines(scores, row="{sid},{score}"):
    return "".join(row.format(sid=sid, score=score) + "\n" for sid, score in scores.items())


SAVED_AS = {
    "clean": lambda s: "sid,score\n" + lines(s),
    "excel": lambda s: "\ufeffSID,Score\r\n" + lines(s).replace("\n", "\r\n") + ",\r\n",
    "european": lambda s: "sep=;\nsid;score\n" + lines(s, "{sid};{score}").replace(".", ","),
    "titled": lambda s: "My scores, second try\n\nscore\tsid\n" + lines(s, "{score}\t{sid}").upper(),
    "pandas": lambda s: ",sid,score,seconds\n" + lines(s, "0, {sid}, {score},3"),
    "named column": lambda s: "sid,mine\n" + lines(s),
    "with labels": lambda s: "sid,label,mine\n" + lines(s, "{sid},1,{score}"),
    "long": lambda s: "detector,sid,score\n" + lines(s, "mine,{sid},{score}"),
    "release": lambda s: json.dumps({"sid": list(s)[::-1], "scores": {"mine": list(s.values())[::-1]}}),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_scores_read_alike_however_they_were_saved(bench, scores, tmp_path, form):
    (tmp_path / "mine.txt").write_bytes(SAVED_AS[form](scores).encode())
    [result] = import_scores(tmp_path / "mine.txt", bench, tmp_path / "out")
    assert result.detector.name == "mine"
    assert result.scores == scores


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("h00000,NaN", "line 27: mine's score for h00000 is 'NaN', not a finite number"),
        ("h00000,1e999", "not a finite number"),
        ("h00000,", "line 27: mine's score for h00000 is missing"),
        ("", r"mine is missing 1 score\(s\): h00000"),
        ("s00000,1", r"line 27: is a duplicate of s00000 \(.*line 2\)"),
        ("x1,1", "line 27: the sid 'x1' is unknown"),
        ("h00000,0,5", "line 27: has a value under no column's name"),
        ('h00000,"1,234"', "could mark decimals or thousands"),
    ],
)
def test_a_bad_score_is_refused_by_name_and_nothing_is_saved(bench, scores, tmp_path, last_line, message):
    del scores["h00000"]
    (tmp_path / "mine.csv").write_text("sid,score\n" + lines(scores) + last_line)
    with pytest.raises(RswtError, match=message):
        import_scores(tmp_path / "mine.csv", bench, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"sid": ["h00000"], "cls": ["3_legit_cred"], "scores": {"a": [1]}}', "h00000 is 1_hijack in"),
        ('{"sid": ["h00000"], "scores": {"a": [NaN]}}', "a's score for h00000 is 'nan'"),
        ('{"sid": ["h00000"], "scores": {"a": []}}', "'a' has 0 values for 1 sids"),
        ('{"sid": ["h00000"], "scores": {"a": [1], "a": [2]}}', "has the key 'a' twice"),
        ('{"h00000": 1}', "The file must look like"),
    ],
)
def test_bad_json_scores_are_refused(bench, tmp_path, text, message):
    (tmp_path / "scores.json").write_text(text)
    with pytest.raises(RswtError, match=message):
        import_scores(tmp_path / "scores.json", bench, tmp_path)


def test_the_official_manifest_keeps_its_id_when_saved_anew_but_not_when_edited(tmp_path):
    rows = [json.loads(line) for line in shared("official/rswt_bench_test.jsonl").read_text().splitlines()]

    def id_of(rows):
        text = "".join(json.dumps(row, sort_keys=True, separators=(",", ":")) + "\r\n" for row in rows)
        (tmp_path / "manifest.jsonl").write_bytes(text.encode("utf-8-sig"))
        return read_key(tmp_path / "manifest.jsonl").id

    assert id_of(rows[::-1]) == "official-5f22f4848b522197"
    assert id_of([row for row in rows if row["cls"] != "4_surprising"]).startswith("unofficial-")
