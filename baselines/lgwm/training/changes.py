"""Which patches an action changed, by their colour."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rswt_bench.utils.parallel import prefetch_map

from ..config import PATCH
from ..encoder import as_floats
from .steps import Rows, Steps, evenly

# sRGB to XYZ, with each row divided by D65's white.
_TO_XYZ = [[0.433953, 0.376219, 0.189828], [0.212671, 0.715160, 0.072169], [0.017758, 0.109477, 0.872765]]
_MOST_CALIBRATED = 500
# Where most steps change nothing, a threshold of 0 would call every patch changed.
_LEAST_THRESHOLD = 0.01


def patch_colours(frames: Tensor) -> Tensor:
    """(batch, patches, 3): each patch's mean in CIELAB."""
    rgb = as_floats(frames)
    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = (rgb.new_tensor(_TO_XYZ)[:, :, None, None] * linear[:, None]).sum(2)
    x, y, z = (
        F.avg_pool2d(torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116), PATCH).flatten(2).unbind(1)
    )
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1)


def colour_change(before: Tensor, after: Tensor) -> Tensor:
    """(batch, patches), from frames."""
    return (patch_colours(before) - patch_colours(after)).abs().mean(-1)


def calibrate(steps: Steps, rows: Rows, share: float) -> Tensor:
    """For each source, the threshold at which its median transition changes this share of its patches."""

    def own_threshold(row: int) -> float:
        frames = steps.frames(np.array([steps.before[row], steps.after[row]]))
        return float(colour_change(frames[:1], frames[1:]).quantile(1 - share, interpolation="higher"))

    thresholds = torch.full([len(steps.source)], _LEAST_THRESHOLD)
    for source in np.unique(steps.source.codes[rows]):
        sample = evenly(rows[steps.source.codes[rows] == source], _MOST_CALIBRATED)
        thresholds[source] = max(_LEAST_THRESHOLD, float(np.median(list(prefetch_map(own_threshold, sample)))))
    return thresholds
