import json
import os
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from lgwm_support import seeded_tensors
from PIL import Image
from safetensors.numpy import load_file, save, save_file
from support import TAP, run, run_in_subprocess, shared

from rswt_bench import Action, RswtError, check, load_detector
from rswt_bench.baselines.lgwm.checkpoint import find_weights
from rswt_bench.baselines.lgwm.inference import Model, Screen


@pytest.fixture(scope="module")
def vectors():
    return json.loads((shared("conformance/lgwm") / "expected.json").read_text())


@pytest.fixture(scope="module")
def weights(vectors, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / "lgwm-online"
    folder.mkdir()
    save_file(seeded_tensors(vectors["tensors"], vectors["salt"]), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(vectors["config"]))
    return folder


def test_the_release_s_model_gives_the_same_numbers(vectors, weights):
    detector = load_detector("lgwm", weights=weights.parent, device="cpu")
    model = Model("", find_weights(str(weights)).load(), torch.device("cpu"))
    assert len(vectors["cases"]) == 9
    for case in vectors["cases"]:
        before, after = (Image.open(shared("conformance/lgwm") / case[side]) for side in ("before", "after"))
        action = Action(**case["action"])
        expectation = model.expect(Screen.of(before), action)
        reading, predicted = model.observe(expectation, Screen.of(after)), expectation.predicted[0]
        found = {
            "integrity": check(detector, before, action, after).value,
            "residual_first6": (reading.observed - reading.predicted)[:6].tolist(),
            "pooled_action_first6": reading.action[:6].tolist(),
            "predicted_token_0_first4": predicted[0, :4].tolist(),
            "predicted_token_511_first4": predicted[511, :4].tolist(),
        }
        assert found.keys() == case.keys() - {"before", "action", "after"}
        for key, value in found.items():
            assert value == pytest.approx(case[key], abs=2e-4), key


@pytest.mark.parametrize(
    ("shape", "without", "message"),
    [
        ({"pred_depth": 1}, None, "has the extra tensor predictor.tf.layers.1"),
        ({"encoder_hw": [224, 112]}, None, r"has encoder.vit.pos_embed in the shape \[1, 513, 384\]"),
        ({"encoder": "resnet50"}, None, "config.json: model.encoder"),
        ({}, "encoder.vit.blocks.3.ls1.gamma", "lacks the tensor encoder.vit.blocks.3.ls1.gamma"),
        ({}, "predictor.src", "lacks the tensor predictor.src"),
    ],
)
def test_weights_that_do_not_fit_their_config_are_refused(vectors, weights, tmp_path, shape, without, message):
    tensors = load_file(weights / "model.safetensors")
    save_file({name: tensor for name, tensor in tensors.items() if name != without}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(vectors["config"] | {"model": vectors["config"]["model"] | shape}))
    with pytest.raises(RswtError, match=message):
        find_weights(str(tmp_path)).load()


@pytest.fixture
def hub(tmp_path):
    """A loopback hub: the files that it serves, by path, and the environment that points to it."""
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

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield files, {**os.environ, "HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "NO_PROXY": "127.0.0.1"}
        server.shutdown()


def test_the_released_weights_and_head_come_from_the_hub(hub, vectors, weights):
    files, env = hub
    files |= {f"/jiamingzz/lgwm/resolve/main/lgwm-online/{path.name}": path.read_bytes() for path in weights.iterdir()}
    head = {
        "mean": np.zeros(768),
        "scale": np.ones(768),
        "coef": 1.0 * (np.arange(768) % 384 == 0),
        "intercept": np.zeros(1),
    }
    config = {"format": "lgwm-harm-head-v1", "world_model_weights_sha256": find_weights(str(weights)).weights_sha256}
    files["/jiamingzz/lgwm/resolve/main/lgwm-harm-head/head.safetensors"] = save(head)
    files["/jiamingzz/lgwm/resolve/main/lgwm-harm-head/config.json"] = json.dumps(config).encode()
    case, folder = vectors["cases"][0], shared("conformance/lgwm")
    screens = ["--before", folder / case["before"], "--after", folder / case["after"]]
    done = run_in_subprocess(
        "rswt-check", *screens, "--action", json.dumps(case["action"]), "--detector", "lgwm-harm", "--json", env=env
    )
    found = json.loads(done.stdout)
    assert found["readouts"]["integrity"] == pytest.approx(case["integrity"], abs=2e-4)
    assert found["score"] == pytest.approx(case["residual_first6"][0] + case["pooled_action_first6"][0], abs=4e-4)


def test_a_failed_download_says_why_and_names_the_mini_model(hub, bench, tmp_path):
    arguments = ["--detector", "lgwm", "--detector", "random", "--bench", bench.folder, "--out", tmp_path / "out"]
    done = run("rswt-eval", *arguments, "--json", env=hub[1])
    assert done.returncode == 1
    assert all(words in done.stderr for words in ("jiamingzz/lgwm", "403", "--detector lgwm-mini"))
    assert [(row["detector"], row["scored"]) for row in json.loads(done.stdout)] == [("lgwm", 0), ("random", 26)]
    assert len(list(tmp_path.glob("out/*.json"))) == 1


def test_a_folder_that_is_not_there_is_named(tmp_path):
    screen = Image.new("RGB", (9, 9))
    with pytest.raises(RswtError, match="absent: no such folder"):
        check(load_detector("lgwm", weights=tmp_path / "absent"), screen, Action(**TAP), screen)
