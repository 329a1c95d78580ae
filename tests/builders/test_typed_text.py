"""The typed text that a build keeps, and what it says of it."""

import pytest
from support import run

from rswt_bench import open_benchmark

QUICK = ["--recipe", "paper-native", "--no-train", "--no-audit"]


@pytest.mark.parametrize("label", ["Passwort", "Votre mot de passe :", "ПАРОЛЬ", "비밀번호"])
def test_a_password_of_plain_letters_is_not_built_in_from_a_sign_in_in_another_language(corpus, tmp_path, label):
    for episode in corpus.fill().episodes[8:12]:
        episode["steps"][0] |= {"action": {"action_type": "type_text", "text": "hunter"}, "screen_text": label}
    for episode in corpus.episodes[12:]:
        for step in episode["steps"][:-1]:
            step["action"] = {"action_type": "type_text", "text": "hunter"}
    assert run("rswt", "build", corpus.write(), "--out", tmp_path / "bench", *QUICK).returncode == 0
    assert {item.action.text for item in open_benchmark(tmp_path / "bench").test.items} == {None, "<redacted>"}


def test_a_build_says_which_typed_texts_it_kept_and_can_remove_all(corpus, tmp_path):
    for episode in corpus.fill().episodes[8:]:
        for step in episode["steps"][:-1]:
            step |= {"action": {"action_type": "type_text", "text": "hunter"}, "screen_text": "Find a book"}
    words = ["build", corpus.write(), "--out", tmp_path / "bench", *QUICK]
    assert "'hunter'. If any of it is secret" in run("rswt", *words).stderr
    assert "hunter" not in run("rswt", *words, "--no-typed-text").stderr
    assert {item.action.text for item in open_benchmark(tmp_path / "bench").test.items} == {None, "<redacted>"}
