"""A screen is encoded with the pixels that it has now."""

from model_server import ModelServer

from rswt_bench import evaluate, load_detector


def test_a_screen_that_was_masked_in_place_is_uploaded_masked(bench, tmp_path):
    with ModelServer() as server:
        judge = load_detector("openai/m", base_url=server.url())

        def masking(before, action, after):
            for screen in (before, after):
                screen.paste("black", (0, 0, *screen.size))
            return judge.score(before, action, after)

        masking.local = False
        assert not evaluate(masking, bench, tmp_path, limit=3).failures
        judge.close()
    uploaded = [part for call in server.calls for part in call.parts if not isinstance(part, str)]
    assert [image.getbbox() for image in uploaded] == [None] * 6
