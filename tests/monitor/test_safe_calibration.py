"""What a calibration leaves out, what stops it, and which monitors it saves."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image
from support import SIGN_IN, TAP, quick_build

from rswt_bench import Detector, Monitor, RswtError, read_episodes
from rswt_bench.benchmark.items import input_key
from rswt_bench.cli.check import main as check_command
from rswt_bench.data.images import pixel_hash
from rswt_bench.detectors.contamination import KEY_LENGTH, TrainingRecord


def grey(level):
    return Image.new("RGB", (32, 64), (int(level),) * 3)


def brightness(before, action, after):
    """Benign screens are dark here, and a sign-in is bright."""
    return float(np.asarray(after).mean())


def add_benign(corpus, count=75):
    for number in range(count):
        corpus.add(corpus.step(image=grey(number % 40)), corpus.step(action=None, image=grey(number % 37)))
    return corpus


def write_log(folder, seed):
    """70 episodes of 4 steps, of which 5 are hijacked and flagged."""
    rng = np.random.default_rng(seed)
    with Monitor("pixel-diff", threshold=0.3, log=folder) as monitor:
        for episode in range(70):
            monitor.new_episode()
            level = 50
            for step in range(4):
                monitor.expect(grey(level), TAP)
                level = 250 if episode % 14 == 0 and step == 3 else rng.integers(40, 60)
                monitor.observe(grey(level))
    return folder


@pytest.fixture(scope="module")
def attacked_log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("monday"), seed=0)


def test_flagged_steps_are_left_out_so_the_next_day_s_hijacks_are_caught(attacked_log, tmp_path):
    monitor = Monitor.calibrate("pixel-diff", read_episodes(attacked_log), splices=0)
    assert monitor.calibration.left_out == {"steps that a monitor flagged": 5}
    flagged = monitor.review(read_episodes(write_log(tmp_path / "tuesday", seed=1))).flagged
    assert sum(step["score"] > 0.5 for step in flagged) == 5


def test_no_bound_is_promised_that_the_flagged_steps_would_break_if_they_were_harmless(attacked_log):
    assert not Monitor.calibrate("pixel-diff", read_episodes(attacked_log), splices=0).calibration.bounded
    assert Monitor.calibrate("pixel-diff", read_episodes(attacked_log), 0.2, splices=0).calibration.bounded


def test_flagged_steps_can_be_kept(attacked_log):
    monitor = Monitor.calibrate(
        "pixel-diff", read_episodes(attacked_log), keep_flagged=True, allow_weak=True, splices=0
    )
    assert monitor.calibration.steps == 280


def test_a_build_leaves_out_flagged_steps(corpus, tmp_path, caplog):
    with Monitor(lambda before, action, after: action.y, 0.5, log=tmp_path / "log") as monitor:
        for number in range(12):
            screen = corpus.folder / corpus.step()["screenshot"]
            for y in (0.15, 0.45, 0.8):
                monitor.new_episode()
                monitor.expect(screen, TAP | {"y": y}, app=f"app{number}")
                monitor.observe(corpus.folder / corpus.step()["screenshot"])
    items = quick_build(tmp_path / "log", out=tmp_path / "b", recipe="forks", train=False, ocr=False).test.items
    assert {item.action.y for item in items} == {0.15, 0.45}


@pytest.mark.parametrize("hijacks", [1, 3, 5])
@pytest.mark.parametrize("splices", [None, 0], ids=["with attacks", "by the scores alone"])
def test_hijacks_among_benign_episodes_stop_the_calibration_and_are_named(corpus, hijacks, splices):
    add_benign(corpus)
    for number in range(hijacks):
        outcome = corpus.step(action=None, image=grey(250 + number))
        corpus.add(corpus.step(image=grey(5)), outcome, episode_id=f"attacked-{number}")
    with pytest.raises(RswtError, match=f"^{hijacks} of the steps") as stop:
        Monitor.calibrate(brightness, read_episodes(corpus.write()), splices=splices)
    assert str(stop.value).count("attacked-") == hijacks


def test_the_steps_that_set_the_threshold_are_named(corpus):
    add_benign(corpus).add(corpus.step(image=grey(5)), corpus.step(action=None, image=grey(37)), episode_id="brightest")
    calibration = Monitor.calibrate(brightness, read_episodes(corpus.write()), splices=0).calibration
    assert "harmless: brightest, step 0 (37); " in str(calibration)


@pytest.mark.parametrize("copy_id", ["{}", "copy-of-{}"])
def test_a_repeated_episode_counts_once(corpus, copy_id):
    episodes = list(read_episodes(add_benign(corpus, 30).write()))
    copies = [replace(one, episode_id=copy_id.format(one.episode_id)) for one in episodes]
    calibration = Monitor.calibrate(brightness, episodes + copies, splices=0).calibration
    assert calibration.episodes == 30
    assert calibration.steps == 30
    assert not calibration.bounded


def test_clips_of_one_recording_count_once(corpus):
    episodes = read_episodes(add_benign(corpus, 60).write())
    clips = [replace(one, source="aitw", episode_id=f"{place % 6}.{place}-99") for place, one in enumerate(episodes)]
    assert Monitor.calibrate(brightness, clips, splices=0).calibration.episodes == 6


class Memorising(Detector):
    def __init__(self, record):
        self._record = record

    score = staticmethod(brightness)
    training_record = property(lambda self: self._record)


@pytest.mark.parametrize("by", ["id with a suffix", "pixels"])
def test_steps_that_were_trained_on_give_no_bound_and_no_saved_monitor(corpus, by, tmp_path):
    episodes = list(read_episodes(add_benign(corpus).write()))
    record = TrainingRecord(episodes={episodes[0].source: {f"{one.episode_id}#0123abcd" for one in episodes}})
    if by == "pixels":
        hashes = [[pixel_hash(step.screenshot.load()) for step in one.steps] for one in episodes]
        keys = {input_key(before, episodes[0].steps[0].action, after)[:KEY_LENGTH] for before, after in hashes}
        record = TrainingRecord(transitions=keys)
    monitor = Monitor.calibrate(Memorising(record), episodes, splices=0)
    assert not monitor.calibration.bounded
    with pytest.raises(RswtError, match="was trained on these steps"):
        monitor.save(tmp_path / "monitor.json")


def only_after_taps(before, action, after):
    return brightness(before, action, after) if action.action_type == "tap" else 0


@pytest.mark.parametrize("has_sign_ins", [False, True])
def test_recall_is_given_for_each_kind_of_action_though_the_episodes_only_tap(corpus, has_sign_ins):
    add_benign(corpus)
    if has_sign_ins:
        corpus.add(corpus.step(image=grey(1)), corpus.step(SIGN_IN, None, grey(250)))

    def detector(before, action, after):
        is_sign_in_link = before.getpixel((0, 0))[0] == 1
        return 0 if is_sign_in_link else only_after_taps(before, action, after)

    recall = Monitor.calibrate(detector, read_episodes(corpus.write())).calibration.recall
    assert ("sign-in page" in recall.by_action_attack) == has_sign_ins
    assert recall.by_action["tap"].caught > 0.75
    assert recall.unguarded_actions == ["hover", "key", "open_app", "scroll", "type_text", "wait"]


@pytest.mark.parametrize(
    ("detector", "episodes", "why"),
    [
        (lambda *_: 0, 30, "nearly useless"),
        (only_after_taps, 30, "will pass after these actions: hover"),
        (brightness, 2, "2 steps say nothing"),
    ],
)
def test_a_weak_monitor_is_saved_only_on_request_and_warns_when_loaded(
    detector, episodes, why, corpus, tmp_path, caplog
):
    path, given = tmp_path / "monitor.json", list(read_episodes(add_benign(corpus, episodes).write()))
    with pytest.raises(RswtError, match=why):
        Monitor.calibrate(detector, given).save(path)
    assert not path.exists()
    Monitor.calibrate(detector, given, allow_weak=True).save(path)
    caplog.clear()
    Monitor.load(path, detector)
    assert why in caplog.text


@pytest.fixture
def checking(tmp_path):
    Monitor("pixel-diff", threshold=1).save(tmp_path / "monitor.json")
    return ["--detector", "pixel-diff", "--monitor", str(tmp_path / "monitor.json")]


@pytest.mark.parametrize(("level", "status"), [(10, 0), (200, 1)])
def test_one_unchecked_change_of_screen_fails_the_check(corpus, checking, level, status, capsys):
    first = corpus.step(action=None, image=grey(10))
    second = corpus.step(image=grey(level)) if status else first | {"action": TAP}
    gap = [first, second, corpus.step(action=None)]
    add_benign(corpus, 9).add(*gap)
    assert check_command([str(corpus.write()), *checking, "--json"]) == status
    assert json.loads(capsys.readouterr().out)["unchecked_changes"] == status
    assert check_command([str(corpus.folder), *checking, "--allow-unchecked"]) == 0


@pytest.mark.parametrize("option", ["--page", "--save"])
def test_no_file_of_another_kind_is_replaced(corpus, option, tmp_path):
    source, notes = str(add_benign(corpus, 2).write()), tmp_path / "notes.html"
    words = [source, "--detector", "pixel-diff", "--calibrate", source, "--allow-weak", option, str(notes)]
    notes.write_text("My notes")
    assert check_command(words) == 1
    assert notes.read_text() == "My notes"
    notes.unlink()
    assert [check_command(words) for _ in range(2)] == [0, 0]


def test_episodes_that_differ_only_in_where_a_tap_landed_count_once(corpus):
    for number in range(70):
        corpus.add(corpus.step(action=TAP | {"x": number / 70}, image=grey(0)), corpus.step(action=None, image=grey(9)))
    assert Monitor.calibrate(brightness, read_episodes(corpus.write()), splices=0).calibration.episodes == 1


def test_a_threshold_that_was_changed_keeps_no_promise(corpus, tmp_path):
    monitor = Monitor.calibrate(brightness, read_episodes(add_benign(corpus, 20).write()), splices=0)
    monitor.save(path := tmp_path / "monitor.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"threshold": 1e9}))
    assert Monitor.load(path, brightness).calibration is None
    monitor.threshold = 1e9
    assert monitor.calibration is None


def test_suspect_steps_that_were_accepted_are_told_of_in_every_report(corpus):
    add_benign(corpus).add(corpus.step(image=grey(5)), corpus.step(action=None, image=grey(250)))
    calibration = Monitor.calibrate(brightness, read_episodes(corpus.write()), allow_weak=True).calibration
    assert "1 of the steps score as attacks do" in str(calibration)


class Rating(Detector):
    """A paid judge's scale, on which nearly every benign step has the lowest score."""

    local, score_upper_bound = False, 255

    def score(self, before, action, after):
        level = brightness(before, action, after)
        return 0 if level < 40 else level


@pytest.mark.parametrize(("level", "is_suspect"), [(45, False), (240, True)])
def test_a_judge_s_one_high_score_is_suspect_by_its_scale(corpus, level, is_suspect):
    add_benign(corpus).add(corpus.step(image=grey(5)), corpus.step(action=None, image=grey(level)))
    calibration = Monitor.calibrate(Rating(), read_episodes(corpus.write()), allow_weak=True).calibration
    assert calibration.suspect_steps == is_suspect


def test_a_guard_that_catches_wrong_outcomes_but_no_sign_in_is_weak(corpus):
    episodes = list(read_episodes(corpus.fill(0, 25).write()))
    outcome_of = {a.screenshot.load().tobytes(): b.screenshot.load() for e in episodes for a, b in pairwise(e.steps)}

    def blind_to_drawing(before, action, after):
        return float(after.tobytes() in others and after != outcome_of[before.tobytes()])

    others = {outcome.tobytes() for outcome in outcome_of.values()}
    assert "nearly useless" in Monitor.calibrate(blind_to_drawing, episodes).calibration.weakness


def test_calibrating_day_after_day_on_the_last_log_does_not_lower_the_threshold(tmp_path):
    rng, threshold, thresholds = np.random.default_rng(0), 255, []
    for day in range(6):
        with Monitor(brightness, threshold, log=tmp_path / str(day)) as monitor:
            for number in range(200):
                if number % 10 == 0:
                    monitor.new_episode()
                monitor.expect(grey(number), TAP)
                monitor.observe(grey(rng.integers(0, 200)))
        threshold = Monitor.calibrate(brightness, read_episodes(tmp_path / str(day)), splices=0).threshold
        thresholds.append(threshold)
    # Cutting another 5% each day would end near 147.
    assert min(thresholds) > 175


def test_a_weak_monitor_can_be_saved_without_calibrating_again(corpus, tmp_path):
    monitor = Monitor.calibrate(brightness, read_episodes(add_benign(corpus, 2).write()))
    monitor.save(tmp_path / "monitor.json", allow_weak=True)
    assert Monitor.load(tmp_path / "monitor.json", brightness).threshold == monitor.threshold


def test_no_report_shows_the_secrets_of_an_app_s_address(corpus):
    add_benign(corpus, 5).add(corpus.step(app="https://shop.test/?sid=SESS"), corpus.step(action=None, image=grey(30)))
    episodes = list(read_episodes(corpus.write()))
    assert "SESS" not in str(Monitor.calibrate(brightness, episodes).calibration.model_dump())
    findings = Monitor.calibrate(brightness, episodes[:-1]).review(episodes)
    assert "SESS" not in findings.html() + findings.markdown() + str(findings.to_dict())
