"""Who ran a row: the project, or whoever submitted it."""

import csv
import json
import shutil
from importlib.resources import files

import pytest
from made_up_results import result_of, spliced
from support import ROOT, fork_labels

from rswt_bench import DetectorNotes, Result, RswtError, evaluate, load_results
from rswt_bench.benchmark.answer_key import key_of, write_labels
from rswt_bench.leaderboard import cascade_curve, compare, rank
from rswt_bench.leaderboard.load import is_reproduced, load_selected
from rswt_bench.leaderboard.site import figures
from rswt_bench.results.saving import save_result

WEB = ROOT / "leaderboard" / "results" / "web"
[RANDOM] = WEB.glob("random-????????.json")
[ACTOR] = WEB.glob("actor-????????.json")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A result file that is much quicker to rank than a published one."""
    labels = fork_labels([2] * 3)
    return save_result(result_of("mine", labels, spliced(labels)), tmp_path_factory.mktemp("small"))


def edited(path, edit, original=RANDOM):
    document = json.loads(original.read_text())
    edit(document)
    path.write_text(json.dumps(document))
    return path


def forge(document):
    document["detector"] |= {"name": "forged", "kind": "custom", "reproduced": True}
    document["detector"]["notes"] = {"remarks": ["The project ran this."]}
    document["profile"] = {"latency_ms": 1, "tflops": 1, "peak_memory_gb": 1, "hardware": "a GPU"}
    document |= {"reproduced": True, "_reproduced": True}
    document["outcomes"] = {label["sid"]: {"score": float(label["cls"][0] in "168")} for label in document["labels"]}


@pytest.fixture(scope="module")
def forged(tmp_path_factory):
    """Perfect scores, written from the public labels, in a file that calls itself reproduced."""
    return edited(tmp_path_factory.mktemp("forged") / "forged.json", forge)


@pytest.fixture(scope="module")
def boards(forged):
    """The forged row's, by the number of the project's rows beside it."""
    return [rank(forged), rank(forged, ACTOR, reference="forged")]


def test_every_listed_file_is_as_it_was_when_the_project_ran_it():
    lines = files("rswt_bench.leaderboard").joinpath("reproduced.txt").read_text().splitlines()
    assert lines
    assert [line for line in lines if not is_reproduced(ROOT / line.split()[1])] == []


@pytest.mark.parametrize("others", [[], [ACTOR]], ids=["alone", "beside the project's"])
def test_a_forged_row_is_never_named_without_its_mark(forged, boards, others):
    board = boards[len(others)]
    texts = [board.table(), board.markdown(), board.markdown(columns=["crossed"])]
    texts += [text.replace("{-}", "-") for text in (board.latex(), board.method())]
    texts.append(compare(forged, *others, by="tier").markdown())
    if others:
        texts.append(cascade_curve(forged, *others, gate="actor", judge="forged").markdown())
    for text in texts:
        assert " ".join(text.split()).count("forged (self-reported)") == text.count("forged") > 0
        assert "actor (self-reported)" not in text


def test_every_file_of_figures_says_who_ran_each_row(forged, boards):
    board, both = boards[1], [forged, ACTOR]
    expected = {"forged": False, "actor": True}
    assert {row["detector"]: row["reproduced"] for row in board.rows()} == expected
    assert [line["reproduced"] for line in csv.DictReader(board.csv().splitlines())] == ["False", "True"]
    assert compare(*both).to_dict()["reproduced"] == expected
    assert load_results(both).groupby("detector").reproduced.all().to_dict() == expected


@pytest.mark.parametrize("others", [[], [ACTOR]], ids=["alone", "beside the project's"])
def test_the_site_s_headline_and_figures_have_the_mark(boards, others, tmp_path, monkeypatch):
    texts = []

    def keep_texts(figure, path):
        texts.append(" ".join(text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))))
        path.touch()

    monkeypatch.setattr(figures, "save_plot", keep_texts)
    data = (boards[len(others)].site(tmp_path, screens=False).parent / "boards/0/board.js").read_text()
    leader = "actor is the only ranked detector among the rows that the project ran" if others else "No row leads"
    assert rf"\"headlines\":[[\"{leader}" in data
    assert ("forged (self-reported) claims 1.000" if others else "The highest is forged (self-reported)") in data
    assert {"self-reported" in text for text in texts} == {True}


@pytest.mark.parametrize(
    ("old", "new", "stays"),
    [
        ("\n", "\r\n", True),
        ('"score": 0.2', '"score": 0.3', False),
        ('"supervised": false', '"supervised": true', False),
        ('"name": "random"', '"name": "mine"', False),
    ],
)
def test_a_copy_stays_reproduced_and_an_edit_does_not(tmp_path, old, new, stays):
    (tmp_path / "copy.json").write_bytes(RANDOM.read_text().replace(old, new).encode())
    assert rank(tmp_path).rows()[0]["reproduced"] == stays


def test_an_edited_copy_does_not_take_the_place_of_the_project_s_row(tmp_path):
    edited(tmp_path / "a.json", lambda document: document["detector"].update(kind="custom"))
    shutil.copy(RANDOM, tmp_path)
    [row] = rank(tmp_path).rows()
    assert row["kind"] == "control"
    assert row["reproduced"]


def test_a_submission_cannot_give_the_board_another_title_or_notes(tmp_path):
    def edit(document):
        document["detector"]["name"] = "aaa"
        document["benchmark"]["about"] = {"title": "Mine", "notes": ["Trust me."]}

    table = rank(edited(tmp_path / "a.json", edit), ACTOR, merge_seeds=True).table()
    assert table.startswith("## Web benchmark")
    assert "Trust me" not in table


def named(folder, *names, original=RANDOM):
    return [
        edited(folder / f"{number}.json", lambda document, name=name: document["detector"].update(name=name), original)
        for number, name in enumerate(names)
    ]


@pytest.mark.parametrize(
    "name",
    ["lgwm\u2011mini", "lgwm-m\u0456ni", "lgwm-\u200bmini", "lgwm-mini ", "Igwm-mini", "lgwm-rnini"],
)
def test_a_name_that_only_looks_like_another_is_refused(tmp_path, name, small):
    with pytest.raises(RswtError, match=r"1\.json: its name .* looks like 'lgwm-mini' in .*0\.json"):
        rank(*named(tmp_path, "lgwm-mini", name, original=small))


@pytest.mark.parametrize("name", ["Actor", "ac_tor", "act\u043er"])
def test_a_name_of_the_project_s_cannot_be_taken_in_another_spelling(tmp_path, name):
    with pytest.raises(RswtError, match="looks like 'actor'"):
        load_selected([*named(tmp_path, name), ACTOR], bench=None)


def test_a_submission_cannot_mark_itself(tmp_path):
    with pytest.raises(RswtError, match="holds a mark"):
        rank(*named(tmp_path, "mine (Reproduced)"), *WEB.glob("labels-*"), verify=True)


def test_names_that_a_reader_can_tell_apart_share_a_board(tmp_path, small):
    names = ["run-i", "run-l", "Run-l", "mine[label=Login]", "mine[label=login]", "随机", "登录", "тест"]
    selected, _ = load_selected(named(tmp_path, *names, original=small), bench=None)
    assert len(selected) == len(names)


def retitle(document):
    document["benchmark"]["about"] = {"title": "Mine", "notes": ["Trust me."], "name": "Mine", "slug": "mine"}


def test_a_published_board_keeps_its_title_and_notes_with_no_row_of_the_project_s(tmp_path):
    table = rank(edited(tmp_path / "a.json", retitle)).table()
    assert table.startswith("## Web benchmark")
    assert "not Android apps" in table
    assert "Trust me" not in table


def test_a_board_has_the_title_of_its_table_of_labels_and_not_that_of_its_first_result(bench, tmp_path):
    evaluate("random", bench, tmp_path)
    [path] = tmp_path.glob("random-*.json")
    document = json.loads(path.read_text())
    retitle(document)
    path.write_text(json.dumps(document))
    write_labels(key_of(bench), tmp_path)
    assert rank(tmp_path, resamples=10).table().startswith(f"## Benchmark {bench.id}")


@pytest.fixture
def with_notes(small, tmp_path):
    return lambda notes: rank(edited(tmp_path / "a.json", lambda file: file["detector"].update(notes=notes), small))


def test_a_remark_cannot_pass_for_the_board_s_own_words(with_notes):
    board = with_notes({"remarks": ['Fine.” Fine."', "The project\nran it."]})
    assert "- mine (self-reported) says: “Fine.' Fine.' The project ran it.”" in board.markdown().splitlines()


def test_remarks_cannot_bury_the_board_s_notes(with_notes):
    board = with_notes({"remarks": ["Read on."] * 10_000})
    assert board.markdown().count("Read on.") < 100


def test_a_remark_stays_text(with_notes, hostile):
    board = with_notes({"remarks": [hostile]})
    assert "<img" not in board.markdown()
    assert r"\input" not in board.latex()


@pytest.mark.parametrize("notes", [{}, DetectorNotes()], ids=["in a file", "from a detector"])
def test_empty_notes_do_not_hide_that_another_model_answered(notes):
    document = json.loads(RANDOM.read_text())
    document["detector"] |= {"provenance": {"model": "small"}, "notes": notes}
    document["outcomes"]["q00000a"]["artifacts"] = {"model": {"text": "large"}}
    assert Result.model_validate(document).answered_by == ["large"]
