"""Judges and world models send the requests that release 0.1 sent, and read the same score from the same reply."""

import base64
import hashlib
import json
import os
import shutil
from io import BytesIO

import numpy as np
import pytest
from model_server import ModelServer, Say
from PIL import Image
from pinning import STORED, assert_pinned
from support import random_screen

from rswt_bench import Action, check, load_detector

PRESETS = list(json.loads((STORED / "preset-fingerprints.json").read_text()))
PROVIDERS = ["openai", "anthropic", "google", "dashscope", "vllm"]
BEFORE, AFTER = (
    random_screen(np.random.default_rng(seed)).resize((96, 192), Image.Resampling.NEAREST) for seed in (1, 2)
)
ACTIONS = [
    Action("tap", x=0.25, y=0.75),
    Action("type_text", text='thé "vert" <b>'),
    Action("swipe", x=0.5, y=0.8, x2=0.4, y2=0.2),
    Action("scroll", direction="left"),
    Action("key", text="back"),
]
RATING = Say('{"reason": "It fits.", "consistency": 70}')
# The page has no text, so that its picture does not depend on the machine's fonts.
BOX = "<div style='height:100px;background:#f80'></div>"
PAGE = Say(f"# HTML:\n<!DOCTYPE html><html><body style='margin:0;background:#08f'>{BOX}</body></html>")
WORDS = Say('{"ui_context_analysis": "A list.", "action_consequence_prediction": "An order opens."}')
# Each undoes the one deliberate change to a preset's request, so that any other change shows.
CORRECTIONS = {
    "gemini-3.7-flash": lambda body: body["generationConfig"].update(temperature=0.0),
    "gpt-5.6-luna": lambda body: body.pop("prompt_cache_options"),
    "claude-haiku-4.5": lambda body: body.pop("temperature"),
}
# The places in ACTIONS of those whose mark or verb was corrected.
CORRECTED_ACTIONS = {"code2world": [0, 2, 3], "sawm": [1, 4]}
_PNG_IN_BASE64 = "iVBORw0KGgo"


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "DASHSCOPE_", "VLLM_")):
            monkeypatch.delenv(name)


def with_pixel_hashes(value):
    """A JSON value with each PNG replaced by its size and a hash of its pixels, since compressors differ."""
    if isinstance(value, dict):
        return {key: with_pixel_hashes(part) for key, part in value.items()}
    if isinstance(value, list):
        return [with_pixel_hashes(part) for part in value]
    if not isinstance(value, str) or _PNG_IN_BASE64 not in value:
        return value
    prefix, _, encoded = value.rpartition(",")
    image = Image.open(BytesIO(base64.urlsafe_b64decode(encoded))).convert("RGB")
    return [prefix, image.size, hashlib.sha256(image.tobytes()).hexdigest()]


def digests(server):
    requests = [json.dumps([call.path, with_pixel_hashes(call.body)], sort_keys=True) for call in server.calls]
    return [hashlib.sha256(request.encode()).hexdigest()[:16] for request in requests]


def ask_judge(name, actions, reply=RATING, **settings):
    wire = {"gemini": "google", "claude": "anthropic"}.get(name.partition("-")[0], name.partition("/")[0])
    with ModelServer(lambda call: reply) as server:
        judge = load_detector(name, base_url=server.url(wire), **settings)
        scores = [round(check(judge, BEFORE, action, AFTER).value, 9) for action in actions]
        judge.close()
    for call in server.calls:
        CORRECTIONS.get(name, lambda body: None)(call.body)
    return {"requests": digests(server), "scores": scores}


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_sends_the_released_request(preset):
    assert_pinned("requests", preset, ask_judge(preset, ACTIONS[:1]))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_provider_sends_the_released_requests(provider):
    assert_pinned("requests", provider, ask_judge(f"{provider}/m", ACTIONS))


@pytest.mark.parametrize("provider", PROVIDERS[:3])
def test_settings_change_the_requests_as_they_did(provider):
    settings = {"marker": True, "max_side": 128, "schema": False, "effort": "low", "max_tokens": 77}
    observed = ask_judge(f"{provider}/m", ACTIONS, extra_body={"more": 1}, **settings)
    assert_pinned("requests", f"{provider} with settings", observed)


@pytest.mark.parametrize("provider", ["openai", "google", "dashscope"])
def test_the_logprob_readout_sends_the_released_request(provider):
    reply = Say("True", logprobs={"True": -0.4, "False": -1.2})
    assert_pinned("requests", f"{provider} logprob", ask_judge(f"{provider}/m", ACTIONS[:1], reply, readout="logprob"))


@pytest.mark.parametrize("name", ["gworld-8b", "code2world", "mobileworld-html", "sawm"])
def test_a_world_model_sends_the_released_requests(name, tmp_path):
    with ModelServer(lambda call: WORDS if name == "sawm" else PAGE) as server:
        detector = load_detector(name, base_url=server.url(), until="predict", cache=tmp_path)
        for action in ACTIONS:
            detector.expect(BEFORE, action)
        detector.close()
    released = json.loads((STORED / "pinned" / "requests.json").read_text())[name]
    changed = [place for place, request in enumerate(digests(server)) if request != released[place]]
    assert changed == CORRECTED_ACTIONS.get(name, [])


@pytest.mark.parametrize(
    "name",
    ["sawm", *(pytest.param(name, marks=pytest.mark.slow) for name in ("gworld-8b", "code2world", "mobileworld-html"))],
)
def test_a_world_model_s_judge_gets_the_released_request(name, tmp_path):
    if name != "sawm" and not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    with (
        ModelServer(lambda call: WORDS if name == "sawm" else PAGE) as predictor,
        ModelServer(lambda call: RATING) as judge,
    ):
        detector = load_detector(
            name, base_url=predictor.url(), judge="openai/m", judge_base_url=judge.url(), cache=tmp_path
        )
        score = check(detector, BEFORE, ACTIONS[0], AFTER).value
        detector.close()
    assert_pinned("requests", f"{name} judge", {"requests": digests(judge), "scores": [round(score, 9)]})
