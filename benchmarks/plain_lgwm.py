"""Full-size weights to time, and the plain way to run them: eager, in float32, every token through every layer."""

from pathlib import Path

import torch
import torch.nn.functional as F

from rswt_bench.baselines.lgwm.actions import Actions
from rswt_bench.baselines.lgwm.checkpoint import CONFIG, save_checkpoint
from rswt_bench.baselines.lgwm.encoder import pretrained_encoder, to_pixels
from rswt_bench.baselines.lgwm.network import Network
from rswt_bench.baselines.lgwm.training.settings import resolve
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.cache import cache_folder


def untrained_weights() -> Path:
    """DINOv2-B and a seeded predictor. They cost what the released ones do, but their scores mean nothing."""
    folder, config = cache_folder("benchmarks") / "untrained-lgwm", resolve("paper", None, {}).model
    if not (folder / CONFIG).exists():
        torch.manual_seed(0)
        save_checkpoint(folder, Network(config, pretrained_encoder(config)), TrainingRecord(), None)
    return folder


@torch.no_grad()
def plain_score(network: Network, transition: Transition) -> float:
    device, predictor = network.device, network.predictor
    before, after = (network.encoder(to_pixels(s, network.config.encoder_hw, device)) for s in transition[::2])
    actions = Actions.of([transition.action], device)
    screen, queries = before + predictor.places, (predictor.query_bias + predictor.places)[None]
    parts = [
        part + source
        for part, source in zip((screen, network.action_encoder(actions), queries), predictor.src, strict=True)
    ]
    patches = before.shape[1]
    outputs = predictor.tf(torch.cat(parts, 1), src_key_padding_mask=F.pad(~actions.present, (patches, patches)))
    predicted = F.layer_norm(outputs[:, -patches:], outputs.shape[-1:])
    return 1 - float(F.cosine_similarity(predicted.mean(1), after.mean(1)))
