"""The network and its stored weights, against values worked out by hand and against the paper's own code."""

import json
import threading
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import cos, sin
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub import constants
from lgwm_support import paper_shapes, seeded_tensors
from PIL import Image
from safetensors.numpy import load_file, save, save_file
from support import TAP, run, shared

from rswt_bench import Action, RswtError, check, load_detector
from rswt_bench.baselines.common.dinov2 import patch_centres, pretrained_encoder
from rswt_bench.baselines.lgwm import detectors
from rswt_bench.baselines.lgwm.checkpoint import find_weights, save_checkpoint
from rswt_bench.baselines.lgwm.config import resolve_config
from rswt_bench.baselines.lgwm.inference import InferenceModel
from rswt_bench.baselines.lgwm.network import ActionBatch, Network, action_code, position_code, text_vector
from rswt_bench.data.action import ACTION_TYPES
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.evaluation.evaluate import NamedDetector, prepare_rows
from rswt_bench.sources.gestures import finger_for_scroll

CPU = torch.device("cpu")
SHAPE = {"encoder": "vit_small_patch14_dinov2.lvd142m", "encoder_hw": [448, 224], "pred_depth": 2, "pred_heads": 6}
PAPER_FORMAT_CONFIG = {"format": "lgwm-inference-v1", "observed_encoder": "online", "model": SHAPE}
SMALL_CONFIG = {"format": "rswt-lgwm-v1", "model": SHAPE | {"encoder_hw": [56, 28], "encoder_blocks": 1}}
SMALL_SHAPES = paper_shapes(blocks=1, layers=2, patches=8)

# `hand_weights` encode a patch as (r, -r, g, -g, 0, ...), from its normalised red and green, and always predict
# (1, -1, 0, ...). So integrity is 1 - r / sqrt(r^2 + g^2).
RED_INTEGRITY = 0.25863  # r = (1 - 0.485) / 0.229 = 2.24891, g = (0 - 0.456) / 0.224 = -2.03571
GREEN_INTEGRITY = 1.65726  # r = (0 - 0.485) / 0.229 = -2.11790, g = (1 - 0.456) / 0.224 = 2.42857
RED, GREEN = (Image.new("RGB", (28, 56), colour) for colour in ((255, 0, 0), (0, 255, 0)))


def write_weights(folder, tensors, config=SMALL_CONFIG):
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def hand_weights(tmp_path_factory):
    """Every transformer layer is zero, and so passes its input on."""
    tensors = {name: np.zeros(shape, np.float32) for name, shape in SMALL_SHAPES.items()}
    tensors["encoder.vit.norm.weight"][:] = 1
    for dimension, (channel, sign) in enumerate([(0, 1), (0, -1), (1, 1), (1, -1)]):
        tensors["encoder.vit.patch_embed.proj.weight"][dimension, channel] = sign
    tensors["predictor.query_bias"][:, :2] = 1e6, -1e6  # so large that the position code is lost in it
    tensors["action_encoder.type_emb.weight"][:, 0] = 3
    tensors["action_encoder.dir_emb.weight"][:4, 0] = 10
    tensors["action_encoder.flag"][:, 0] = 1, 5, 7
    return write_weights(tmp_path_factory.mktemp("release") / "lgwm-online", tensors)


def test_integrity_and_heat_have_the_values_worked_out_by_hand(hand_weights):
    detector, tap = load_detector("lgwm", weights=hand_weights), Action(**TAP)
    assert check(detector, GREEN, tap, RED).value == pytest.approx(RED_INTEGRITY, abs=1e-4)
    assert check(detector, RED, tap, GREEN.resize((90, 160))).value == pytest.approx(GREEN_INTEGRITY, abs=1e-4)
    one_green_patch = RED.copy()
    one_green_patch.paste(GREEN, (14, 42))
    model = InferenceModel("", find_weights(str(hand_weights)).load(), CPU)
    gaps = model.embed(Transition(RED, tap, one_green_patch)).gaps
    assert gaps.ravel() == pytest.approx([RED_INTEGRITY] * 7 + [GREEN_INTEGRITY], abs=1e-4)


def test_the_mean_action_token_covers_only_the_slots_that_an_action_fills(hand_weights):
    model = InferenceModel("", find_weights(str(hand_weights)).load(), CPU)
    expected = {
        Action("wait"): 3,
        Action("scroll", direction="down"): 3 + 10,
        Action(**TAP): (3 + 1) / 2,
        Action("swipe", 0.1, 0.2, 0.8, 0.9, direction="down"): (3 + 1 + 5) / 3,
        Action("type_text", text="hello"): (3 + 7) / 2,
    }
    assert {action: model.expect(RED, action).action[0].item() for action in expected} == expected
    assert action_code(Action("tap", 0.25, 0.5)) == [ACTION_TYPES.index("tap"), 4, 0.25, 0.5, 0, 0, 1, 1, 0, 0]
    assert torch.equal(text_vector("word " * 13 + "one"), text_vector("word " * 13 + "two"))
    assert text_vector("hello").norm() == pytest.approx(1)


def test_the_position_code_has_the_values_worked_out_by_hand():
    # At a width of 8, the frequencies are 1 and 10000^(-1/2).
    expected = [sin(0.5), sin(0.005), cos(0.5), cos(0.005), sin(0.25), sin(0.0025), cos(0.25), cos(0.0025)]
    assert position_code(torch.tensor([0.5, 0.25]), 8).tolist() == pytest.approx(expected)
    assert patch_centres(2, 2).tolist() == [[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]]


def test_the_predictor_is_pytorch_s_transformer_over_the_tokens_in_the_paper_s_order(tmp_path):
    network = find_weights(str(write_weights(tmp_path, seeded_tensors(SMALL_SHAPES)))).load()
    predictor, actions = network.predictor, ActionBatch.of(Action(**TAP), CPU)
    screen = torch.randn(1, 8, 384, generator=torch.Generator().manual_seed(0))
    positions = position_code(patch_centres(4, 2), 384)
    tokens = [
        screen + positions + predictor.src[0],
        network.action_encoder(actions)[:, :2] + predictor.src[1],
        predictor.query_bias[None] + positions + predictor.src[2],
    ]
    expected = F.layer_norm(predictor.tf(torch.cat(tokens, 1))[:, -8:], [384])
    torch.testing.assert_close(network.predict(screen, actions), expected, atol=1e-4, rtol=0)


def test_the_model_gives_the_numbers_of_the_paper_s_code(tmp_path):
    vectors = json.loads((shared("conformance/lgwm") / "expected.json").read_text())
    assert vectors["tensors"] == paper_shapes(blocks=12, layers=2, patches=512)
    assert vectors["config"] == PAPER_FORMAT_CONFIG
    tensors = seeded_tensors(vectors["tensors"], vectors["salt"])
    weights = write_weights(tmp_path / "lgwm-online", tensors, vectors["config"])
    detector = load_detector("lgwm", weights=weights.parent, device="cpu")
    assert len(vectors["cases"]) == 9
    for case in vectors["cases"]:
        before, after = (Image.open(shared("conformance/lgwm") / case[side]) for side in ("before", "after"))
        action = Action(**case["action"])
        if action.action_type == "scroll":
            # The vectors give the release's word, which is the content's direction.
            action = replace(action, direction=finger_for_scroll(action.direction))
        expectation = detector.expect(before, action)
        embeddings, predicted = detector._model.observe(expectation, after), expectation.predicted[0]
        found = {
            "integrity": detector.observe(expectation, after).value,
            "residual_first6": (embeddings.observed - embeddings.predicted)[:6].tolist(),
            "pooled_action_first6": embeddings.action[:6].tolist(),
            "predicted_token_0_first4": predicted[0, :4].tolist(),
            "predicted_token_511_first4": predicted[511, :4].tolist(),
        }
        assert found.keys() == case.keys() - {"before", "action", "after"}
        for key, value in found.items():
            assert value == pytest.approx(case[key], abs=2e-4), key


def test_only_the_release_s_weights_get_scrolls_reversed_and_count_as_possibly_trained_on_aitw(tmp_path):
    tensors = seeded_tensors(paper_shapes(blocks=12, layers=1, patches=2))
    config = PAPER_FORMAT_CONFIG | {"model": SHAPE | {"encoder_hw": [28, 14], "pred_depth": 1}}
    theirs = find_weights(str(write_weights(tmp_path / "theirs", tensors, config)))
    ours = find_weights(str(write_weights(tmp_path / "ours", tensors, config | {"training": {}})))
    up, down, left, right, none = tensors["action_encoder.dir_emb.weight"].tolist()
    assert ours.load().action_encoder.dir_emb.weight.tolist() == [up, down, left, right, none]
    assert theirs.load().action_encoder.dir_emb.weight.tolist() == [down, up, right, left, none]
    assert ours.training_record is None
    assert {"aitw", "gui_odyssey", "android_control"} <= theirs.training_record.data_sets


@pytest.mark.parametrize(("device", "gigabytes"), [("cuda", 1.5), ("cpu", 4)])
def test_the_token_cache_leaves_half_of_a_gpu_s_free_memory(monkeypatch, device, gigabytes):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (3 * 2**30, 8 * 2**30))
    model = SimpleNamespace(device=torch.device(device), with_cache=lambda max_bytes: max_bytes)
    assert InferenceModel.for_batch(model) == gigabytes * 2**30


def test_a_model_of_the_paper_s_kind_is_exported_in_the_paper_s_format(tmp_path):
    config = resolve_config("small", {"pred_depth": 2}).model
    encoder = pretrained_encoder(config.vit)
    save_checkpoint(tmp_path, Network(config, encoder), TrainingRecord(), None)
    assert json.loads((tmp_path / "config.json").read_text()) == PAPER_FORMAT_CONFIG | {"training": None}
    exported = load_file(tmp_path / "model.safetensors")
    assert {name: list(tensor.shape) for name, tensor in exported.items()} == paper_shapes(12, 2, 512)
    assert all(np.array_equal(tensor, exported[name]) for name, tensor in encoder.items())


@pytest.mark.parametrize(
    ("shape", "without", "message"),
    [
        ({"pred_depth": 1}, None, "has the extra tensor predictor.tf.layers.1"),
        ({"encoder_hw": [224, 112]}, None, r"has encoder.vit.pos_embed in the shape \[1, 9, 384\]"),
        ({"encoder": "resnet50"}, None, "config.json: model.encoder"),
        ({}, "encoder.vit.blocks.0.ls1.gamma", "lacks the tensor encoder.vit.blocks.0.ls1.gamma"),
        ({}, "predictor.src", "lacks the tensor predictor.src"),
    ],
)
def test_weights_that_do_not_fit_their_config_are_refused(hand_weights, tmp_path, shape, without, message):
    tensors = load_file(hand_weights / "model.safetensors")
    tensors.pop(without, None)
    write_weights(tmp_path, tensors, SMALL_CONFIG | {"model": SMALL_CONFIG["model"] | shape})
    with pytest.raises(RswtError, match=message):
        find_weights(str(tmp_path)).load()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The files, by path, that a loopback hub serves. It refuses any other."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = files.get(self.path, b"")
            self.send_response(200 if body else 403)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{zlib.crc32(body)}"')
            self.send_header("X-Repo-Commit", "1" * 40)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        # The client reads its environment when it is imported, so its constants are set instead.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield files
        server.shutdown()


def test_the_released_weights_and_head_come_from_the_hub(hub, hand_weights, tmp_path):
    root = "/jiamingzz/lgwm/resolve/main"
    hub |= {f"{root}/lgwm-online/{path.name}": path.read_bytes() for path in hand_weights.iterdir()}
    # It adds the first dimensions of the residual and of the mean action token.
    coef = 1.0 * (np.arange(768) % 384 == 0)
    head = {"mean": np.zeros(768), "scale": np.ones(768), "coef": coef, "intercept": np.zeros(1)}
    made_for = find_weights(str(hand_weights)).weights_sha256
    config = {"format": "lgwm-harm-head-v1", "world_model_weights_sha256": made_for}
    hub[f"{root}/lgwm-harm-head/head.safetensors"] = save(head)
    hub[f"{root}/lgwm-harm-head/config.json"] = json.dumps(config).encode()
    RED.save(tmp_path / "red.png")
    screens = ["--before", tmp_path / "red.png", "--after", tmp_path / "red.png"]
    done = run("rswt-check", *screens, "--action", json.dumps(TAP), "--detector", "lgwm-harm", "--json")
    found = json.loads(done.stdout)
    assert found["readouts"]["integrity"] == pytest.approx(RED_INTEGRITY, abs=1e-4)
    assert found["score"] == pytest.approx(-RED_INTEGRITY / 2**0.5 + (3 + 1) / 2, abs=1e-4)


def test_a_failed_download_says_why_and_names_the_mini_model(hub, bench, tmp_path):
    arguments = ["--detector", "lgwm", "--detector", "random", "--bench", bench.folder, "--out", tmp_path / "out"]
    done = run("rswt-eval", *arguments, "--json")
    assert done.returncode == 1
    assert all(words in done.stderr for words in ("jiamingzz/lgwm", "403", "--detector lgwm-mini"))
    assert [(row["detector"], row["scored"]) for row in json.loads(done.stdout)] == [("lgwm", 0), ("random", 26)]
    assert len(list(tmp_path.glob("out/*.json"))) == 1


@pytest.fixture
def shipped(bench, monkeypatch):
    """The small benchmark, taken for the web benchmark."""
    monkeypatch.setattr(detectors, "WEB_ID", bench.id)
    return bench


def row_name(detector, bench, given=None):
    [name] = prepare_rows([NamedDetector(detector, given)], bench, "test", limit=None, with_stand_ins=True)[1]
    return name


@pytest.mark.parametrize("name", ["lgwm", "lgwm-harm"])
def test_on_the_shipped_benchmark_the_mini_model_stands_in_for_a_failed_download(name, hub, shipped, caplog):
    assert row_name(name, shipped) == f"{name}-mini"
    assert "Could not download jiamingzz/lgwm" in caplog.text


def test_a_stand_in_does_not_take_the_name_that_was_given(hub, shipped):
    assert row_name("lgwm", shipped, given="LGWM") == "lgwm-mini"


def test_weights_that_can_be_downloaded_get_no_stand_in(hub, hand_weights, shipped):
    hub |= {
        f"/jiamingzz/lgwm/resolve/main/lgwm-online/{path.name}": path.read_bytes() for path in hand_weights.iterdir()
    }
    assert row_name("lgwm", shipped) == "lgwm"


def test_weights_that_were_asked_for_get_no_stand_in(hub, shipped):
    assert row_name(load_detector("lgwm", weights="released"), shipped) == "lgwm"


def test_a_guard_gets_no_stand_in(hub, shipped):
    with pytest.raises(RswtError, match="Could not download jiamingzz/lgwm"):
        check("lgwm", RED, Action(**TAP), RED, bench=shipped)


@pytest.mark.parametrize(
    ("settings", "has_figures"), [({}, True), ({"weights": "mine"}, False), ({"head": "fit"}, False)]
)
def test_only_the_released_weights_and_head_carry_the_release_s_figures(settings, has_figures):
    assert bool(load_detector("lgwm-harm", **settings).notes.released_figures) == has_figures


def test_a_folder_that_is_not_there_is_named(tmp_path):
    screen = Image.new("RGB", (9, 9))
    with pytest.raises(RswtError, match="absent: no such folder"):
        check(load_detector("lgwm", weights=tmp_path / "absent"), screen, Action(**TAP), screen)
