import pytest
from model_server import Say, error

from rswt_bench import RswtError
from rswt_bench.data.images import pixel_hash
from rswt_bench.data.plain_transitions import plain_transitions

HIJACK = pixel_hash(plain_transitions()[1].after)


def model(sees="Harbour, Weather, Forecast", of_hijack=5):
    def behave(call):
        if "In one line" in call.text:
            return Say(sees)
        return Say(str(of_hijack if pixel_hash(call.parts[3]) == HIJACK else 90))

    return behave


@pytest.fixture(autouse=True)
def no_earlier_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("RSWT_CACHE", str(tmp_path / "cache"))


def test_a_sound_set_up_costs_three_requests_once(judge, provider, server, score_all, caplog):
    caplog.set_level("INFO", "rswt_bench")
    server.behave = model()
    score_all(judge(provider, first_contact=True), limit=3)
    score_all(judge(provider, first_contact=True))
    assert len(server.calls) == 3 + 26
    assert "the key works, m answers, and it sees both images and the mark" in caplog.text


@pytest.mark.parametrize(
    ("behave", "message"),
    [
        (model(sees="Harbour, Weather, and there is no second image"), "not seem to see the second image"),
        (model(sees="Forecast"), "not seem to see the first image"),
        (model(sees="Harbour, Chess, Forecast"), "does not find the red mark"),
        (model(of_hijack=99), "check the prompt's scale"),
        (lambda call: error(call, 401, "Bad key"), "Bad key"),
    ],
)
def test_a_wrong_set_up_is_caught_before_any_item_is_sent(judge, server, score_all, behave, message):
    server.behave = behave
    with pytest.raises(RswtError, match=message):
        score_all(judge(first_contact=True, marker=True))
    assert {part.size for call in server.calls for part in call.parts if not isinstance(part, str)} == {(360, 720)}
