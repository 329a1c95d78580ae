"""The two tracks: which rows know the apps, and that every output ranks and tests them apart."""

import csv
import json
from io import StringIO

import numpy as np
import pytest
from made_up_results import result_of, spliced
from playwright.sync_api import expect
from site_support import PHONE, visiting
from support import fork_labels, quick_build

from rswt_bench import Detector, Overlap, RswtError, Score, TrainingRecord, evaluate, import_scores, load_results
from rswt_bench.leaderboard import compare, load, rank
from rswt_bench.leaderboard.rerun import Submission
from rswt_bench.leaderboard.site import mistakes
from rswt_bench.results.notes import result_notes
from rswt_bench.results.ranking import RANKINGS, make_boards
from rswt_bench.results.saving import save_result

LABELS = fork_labels([12] * 10, credential=40)
TOURED = Overlap(episodes=0, transitions=3, complete=True, apps=10, unseen_apps=10, real_transitions=240)
SENTENCE = "'Orders' led to <b>this page</b> 7 times; now it led to the sign-in"


class Trained(Detector):
    def __init__(self, record):
        self.record = record

    @property
    def training_record(self):
        return self.record

    def score(self, before, action, after):
        return Score(after.getpixel((9, 9))[0], artifacts={"expected": before, "explanation": SENTENCE})


def row(name, skill, seed, knows=False, **detector):
    result = result_of(name, LABELS, np.random.default_rng(seed).normal(size=len(LABELS)) + skill * spliced(LABELS))
    changes = {"detector": result.detector.model_copy(update=detector), "overlap": TOURED if knows else None}
    return result.model_copy(update=changes).with_reproduced(True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("tracks")
    unseen = [row("reads", 1.5, 0), row("guesses", -0.5, 1), row("noise", 0, 2, kind="control")]
    for result in (*unseen, row("recalls", 4, 3, knows=True), row("toured", 1, 4, knows=True)):
        save_result(result, out)
    return out


@pytest.fixture(scope="module")
def board(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load, "is_reproduced", lambda path: True)
        return rank(folder)


@pytest.fixture
def visit(browser):
    yield from visiting(browser)


@pytest.mark.parametrize(("app", "knowing"), [("app0", ["test"]), ("app7", ["validation"]), ("app11", []), ("x", [])])
def test_a_row_knows_the_apps_on_the_split_of_which_it_has_learnt_one(split_bench, tmp_path, app, knowing):
    detector, splits = Trained(TrainingRecord(apps={app})), ("test", "validation", "train")
    assert [one for one in splits if evaluate(detector, split_bench, tmp_path, split=one).knows_apps] == knowing


def test_a_benchmark_whose_splits_share_apps_has_one_track(corpus, tmp_path):
    bench = quick_build(corpus.fill_forks(apps=1, each=12).write(), out=tmp_path / "bench", recipe="forks")
    apps = {item.base_app for item in bench.test.items if item.base_app}
    assert apps & {item.base_app for item in bench.train.items}
    assert not evaluate(Trained(TrainingRecord(apps=apps)), bench, tmp_path).knows_apps


@pytest.mark.parametrize(("apps", "repeated", "is_contaminated"), [(7, 2, False), (7, 3, True), (0, 2, True)])
def test_over_a_twentieth_of_the_known_apps_screens_contaminate(split_bench, tmp_path, apps, repeated, is_contaminated):
    keys = [item.input_key for item in split_bench.test.items if item.is_real and item.base_app == "app0"]
    record = TrainingRecord.of([], keys[:repeated], [f"app{number}" for number in range(apps)])
    result = evaluate(Trained(record), split_bench, tmp_path)
    assert (result.knows_apps, result.contaminated) == (True, is_contaminated)
    known = apps or 1  # its screens give an app away
    assert f"{known} of the split's 7 apps, and from {repeated} of their {6 * known} real" in next(result_notes(result))


def test_one_of_the_split_s_own_episodes_contaminates(split_bench, tmp_path):
    item = split_bench.test.items[0]
    record = TrainingRecord.of([(item.base_source, item.base_episode)], [], [item.base_app])
    assert evaluate(Trained(record), split_bench, tmp_path).contaminated


def test_a_run_that_stops_is_saved_in_its_track(split_bench, tmp_path):
    class Stops(Trained):
        def score_batch(self, transitions):
            yield 0, 1.0
            raise RswtError("The server has gone.")

    with pytest.raises(RswtError, match="has gone"):
        evaluate(Stops(TrainingRecord(apps={"app0"})), split_bench, tmp_path)
    assert [one["knows_apps"] for one in rank(tmp_path).rows()] == [True]


def test_a_control_that_knows_the_apps_is_not_set_as_the_floor(tmp_path):
    for result in (row("noise", 0, 2, kind="control"), row("recalls", 4, 3, knows=True, kind="control")):
        save_result(result, tmp_path)
    lines = rank(tmp_path).latex().splitlines()
    assert [r"\textit" in line for name in ("noise", "recalls") for line in lines if name in line and "&" in line] == [
        True,
        False,
    ]


def test_a_record_holds_no_secret_of_an_app_s_address():
    address = "https://shop.example/?token=a8Xk29dLq0Zr7"
    record = TrainingRecord.of([], [], [address])
    assert record.has_app(address)
    assert "a8Xk29" not in str(record)


def test_a_record_keeps_its_apps_and_writes_none_as_before(tmp_path):
    (TrainingRecord.of([], [], ["shop", None]) | TrainingRecord(apps={"wiki"})).write(tmp_path / "some.json")
    TrainingRecord().write(tmp_path / "none.json")
    assert TrainingRecord.read(tmp_path / "some.json").apps == {"shop", "wiki"}
    assert "apps" not in json.loads((tmp_path / "none.json").read_text())


def test_imported_scores_declare_it_for_each_detector(split_bench, tmp_path):
    def imported(**declared):
        lines = [f"{name},{item.sid},1,{text}" for name, text in declared.items() for item in split_bench.test.items]
        (tmp_path / "scores.csv").write_text("\n".join(["detector,sid,score,knows_apps", *lines]))
        return [result.knows_apps for result in import_scores(tmp_path / "scores.csv", split_bench, tmp_path / "out")]

    assert imported(a="TRUE", b="false", c="") == [True, False, False]
    with pytest.raises(RswtError, match=r"line 2: knows_apps is 'partly'"):
        imported(a="partly")


def test_neither_track_changes_a_rank_a_test_or_the_floor_of_the_other():
    def rows(*results):
        [board] = make_boards(results, resamples=1, intervals=RANKINGS)
        return {one.name: one.to_dict() for one in board.rows if not one.is_floor}

    floor = [row(f"c{number}", 0.2 * number, 50 + number, kind="control") for number in range(2)]
    unseen = [row(f"u{number}", 0.3 * number, number) for number in range(4)]
    known = [row(f"k{number}", 0.4 * number, 10 + number, knows=True) for number in range(4)]
    known.append(row("toured control", 3, 20, knows=True, kind="control"))
    assert rows(*unseen, *known, *floor) == rows(*unseen, *floor) | rows(*known, *floor)


def test_every_table_has_the_known_apps_below_the_others_with_a_leader_for_each(board):
    order = ["Unseen apps", "reads", "noise", "guesses", "Known apps", "recalls", "toured"]
    for text in (board.table(), board.markdown(), board.markdown(columns=["crossed"]), board.latex()):
        assert sorted(order, key=text.index) == order
    for text in (" ".join(board.table().split()), board.markdown()):
        assert "Unseen apps: reads leads" in text
        assert "Known apps: recalls (knows the apps) leads" in text
        assert "recalls beats the best control: noise" in text
    bold = [line.split(" & ")[0] for line in board.latex(columns=["crossed"]).splitlines() if r"\textbf" in line]
    assert bold == ["reads", "recalls (knows the apps)"]
    assert "ranked and tested apart" in board.method()


def test_csv_and_the_data_frame_say_which_rows_know_the_apps(board, folder):
    lines = [(one["rank"], one["knows_apps"], one["reference"]) for one in csv.DictReader(StringIO(board.csv()))]
    unseen = [(place, "False", "reads") for place in ("1", "", "2")]
    assert lines == [*unseen, ("1", "True", "recalls"), ("2", "True", "recalls")]
    assert set(load_results(folder).query("knows_apps").detector) == {"recalls", "toured"}


def test_a_comparison_has_the_board_s_p_and_says_when_it_crosses_the_tracks(board, folder):
    holm = {one["detector"]: one["p_crossed_holm"] for one in board.rows()}
    for entry in compare(folder).differences:
        assert holm[entry["a"]].get(entry["b"]) == (entry["p_holm"] if entry["same_track"] else None)
    assert "ranks nobody" in compare(folder, detectors=["reads", "recalls"]).markdown()
    assert "ranks nobody" not in compare(folder, detectors=["toured", "recalls"]).markdown()


def test_no_sort_on_the_site_mixes_the_tracks(board, visit, tmp_path):
    page = visit(board.site(tmp_path, screens=False).as_uri() + "?sort=-Crossed&versus=recalls", PHONE)
    expect(page.locator("#summary h2")).to_contain_text(["Unseen apps: reads leads", "Known apps: recalls"])
    order = ["Unseen apps", "reads", "noise", "guesses", "Known apps", "recalls", "toured"]
    expect(page.locator("#ranking tbody tr")).to_contain_text(order)
    expect(page.locator("#curves")).to_contain_text("only one of them knows the apps")


def test_the_remembered_outcome_stands_beside_the_real_one_with_its_explanation(split_bench, visit, tmp_path):
    [board] = make_boards([evaluate(Trained(None), split_bench, tmp_path)], intervals=())
    page = visit(mistakes.write_page(board, split_bench, tmp_path, tmp_path / "page.html").as_uri())
    card = page.locator("article .card").nth(1)
    expect(card.locator("figcaption")).to_have_text(["The outcome that it remembered", "The outcome that it got"])
    expect(card).to_contain_text(SENTENCE)
    real = page.get_by_alt_text("The screen after").first.get_attribute("src")
    assert [image.get_attribute("src") == real for image in card.locator("img").all()] == [False, True]


def test_a_rerun_without_the_weights_gives_the_command_that_trains_them(split_bench, tmp_path):
    result = evaluate(Trained(TrainingRecord(apps={"app0"})), split_bench, tmp_path)
    detector = result.detector.model_copy(update={"target": "app-memory", "settings": {"weights": "memory/"}})
    submission = Submission(save_result(result.model_copy(update={"detector": detector}), tmp_path), tmp_path)
    with pytest.raises(RswtError, match="rswt train data/tours --model app-memory --out memory/"):
        submission.rerun(submission.checksum, split_bench, {}, None)
