"""GUI-Actor's action head on frozen features: attention from one query over the patches of a screen.

In shapes, P is the number of patches and Q the number of queries. A query is an outcome or some words.
"""

import math
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from threading import Condition
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel
from torch import Tensor, nn

from rswt_bench.data.drawing import HEAT_MAP_BEFORE, heat_layer
from rswt_bench.data.images import Box
from rswt_bench.detectors.base import Score
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import StoredFormat

from ..common.dinov2 import ScreenEncoder, patch_centres, pretrained_encoder, to_pixels
from ..common.pretrained import TEXT_WIDTH, EncoderShape
from ..common.pytorch import read_tensors
from ..common.weights import CONFIG_FILE, TENSORS_FILE
from .diffs import ScreenDiff
from .likeness import ngrams
from .screens import Screen, SeenTarget, Vectors

FORMAT = StoredFormat("rswt-actor")
# Early blocks keep the shapes of icons and buttons, and take a third of the time.
_VISION = EncoderShape("small", depth=4, hw=(448, 224))
ROWS, COLUMNS = _VISION.grid
_SPELLING_WIDTH = 1024
# A wider head, or less dropout, learns the training apps by heart.
_WIDTH, _HEADS, _DROPOUT = 16, 2, 0.6
_CHANGE_MAPS, _FACTS = 3, 4
_CHANGE_KERNEL = 7
_INITIAL_TEXT_SCALE = 4.0
# A box must reach this far into a patch to touch it, in fractions of the screen.
_MARGIN = 0.004
# A screen's patches and keys take about 0.7 MB.
_SCREENS_IN_MEMORY = 512


class _Config(BaseModel):
    method: Literal[1, 2] = 1


class Patches(NamedTuple):
    """A screen's frozen features. Row 0 of `meaning` and `spelling` is zeros, for the patches with no text."""

    vision: Tensor  # (P, 384)
    phrase: Tensor  # (P,): each patch's row of the next two
    meaning: Tensor  # (phrases + 1, TEXT_WIDTH)
    spelling: Tensor  # (phrases + 1, _SPELLING_WIDTH)


class Queries(NamedTuple):
    """The frozen features of some outcomes or words."""

    meaning: Tensor  # (Q, TEXT_WIDTH)
    spelling: Tensor  # (Q, _SPELLING_WIDTH)
    change: Tensor  # (Q, _CHANGE_MAPS, ROWS, COLUMNS)
    facts: Tensor  # (Q, _FACTS): is it words, does it ask for a credential, and the shares redrawn and kept


class ActionHead(nn.Module):
    """Self-attention over the patches, an MLP for them and one for the query, and scaled dot products.

    A few hundred screens cannot teach two MLPs that equal words belong together. So the space that they map into also
    holds the frozen text features and the patch's place as they are, and only their scales are learnt.
    """

    centres: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(_VISION.width + TEXT_WIDTH, _WIDTH))
        self.place = nn.Linear(3, _WIDTH)
        self.attention = nn.TransformerEncoderLayer(_WIDTH, _HEADS, _WIDTH, dropout=0, batch_first=True)
        self.patch_mlp = _mlp(_WIDTH)
        self.query_mlp = nn.Sequential(nn.Dropout(_DROPOUT), _mlp(TEXT_WIDTH + _FACTS))
        self.text_scales = nn.Linear(_FACTS, 2)
        self.change_filter = nn.Sequential(
            nn.Conv2d(_CHANGE_MAPS, 8, _CHANGE_KERNEL, padding="same"), nn.GELU(), nn.Conv2d(8, 1, 1)
        )
        self.register_buffer("centres", patch_centres(ROWS, COLUMNS), persistent=False)

    def keys(self, patches: Patches) -> Tensor:
        """(P, _WIDTH): the learnt part of each patch's key. It needs no query, so it is known before the outcome."""
        has_text = (patches.phrase > 0).float()[:, None]
        tokens = self.read(torch.cat([patches.vision.float(), patches.meaning[patches.phrase]], dim=1))
        tokens = tokens + self.place(torch.cat([self.centres, has_text], dim=1))
        keys: Tensor = self.patch_mlp(self.attention(tokens[None])[0])
        return keys

    def forward(self, patches: Patches, keys: Tensor, queries: Queries) -> Tensor:
        """(Q, P): the logarithm of each query's attention."""
        learnt = self.query_mlp(torch.cat([queries.meaning, queries.facts], dim=1)) @ keys.T / math.sqrt(_WIDTH)
        scales = _INITIAL_TEXT_SCALE * self.text_scales(queries.facts).exp()  # (Q, 2)
        by_phrase = scales[:, :1] * (queries.meaning @ patches.meaning.T)
        by_phrase = by_phrase + scales[:, 1:] * (queries.spelling @ patches.spelling.T)
        logits: Tensor = learnt + by_phrase[:, patches.phrase] + self.change_filter(queries.change).flatten(1)
        return logits.log_softmax(dim=1)


def _mlp(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH))


class ScreenExamples(NamedTuple):
    """A screen's queries, each with its positive patches and its weight: outcomes, targets' names and its phrases."""

    patches: Patches
    queries: Queries
    positives: Tensor
    weights: Tensor

    def loss(self, head: ActionHead) -> Tensor:
        log_attention = head(self.patches, head.keys(self.patches), self.queries)
        return self.weights @ multi_patch_loss(log_attention, self.positives)


def multi_patch_loss(log_attention: Tensor, positives: Tensor) -> Tensor:
    """(Q,): the KL divergence from the uniform distribution over each query's `positives` (Q, P) to its attention."""
    return F.kl_div(log_attention, positives / positives.sum(1, keepdim=True), reduction="none").sum(1)


class TrainedHead:
    """The head that a folder holds, ready for any thread. `encode` is the work that needs no query."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.method = FORMAT.read(folder / CONFIG_FILE, _Config, "Train it again.").method
        with torch.random.fork_rng([]):
            self._head = ActionHead().eval().requires_grad_(False)
        try:
            self._head.load_state_dict(read_tensors(folder / TENSORS_FILE))
        except RuntimeError:
            raise RswtError(f"{folder / TENSORS_FILE}: is not the head of actor. Train it again.") from None
        vision_encoder()
        recent: LRUCache[str, tuple[Patches, Tensor]] = LRUCache(_SCREENS_IN_MEMORY)
        self.encode = cached(recent, key=lambda _, screen: screen.name, condition=Condition())(self._encode)

    def _encode(self, image: Image.Image, screen: Screen) -> tuple[Patches, Tensor]:
        patches = patches_of(image, screen)
        return patches, self._head.keys(patches)

    def score(self, encoded: tuple[Patches, Tensor], target: SeenTarget, diff: ScreenDiff) -> Score:
        """Minus the logarithm of the outcome's attention on the target, with all of its attention as a heat map."""
        attention = self._head(*encoded, outcome_query(diff))[0].double().exp()
        on_target = float(attention[target_patches(target)].mean())
        heat_map = heat_layer((attention / attention.max()).reshape(ROWS, COLUMNS).numpy())
        return Score(-math.log(on_target * len(attention)), artifacts={HEAT_MAP_BEFORE: heat_map})

    def attention_of(self, words: str, image: Image.Image, screen: Screen) -> NDArray[np.float64]:
        """(ROWS, COLUMNS): the attention of some plain words on a screen."""
        query = word_queries([words], screen.encoders.embed([words]))
        attention: Tensor = self._head(*self.encode(image, screen), query)
        return attention.exp().reshape(ROWS, COLUMNS).double().numpy()


def touched_patches(box: Box) -> Tensor:
    """(P,): whether the box touches each patch. It touches at least one."""

    def span(start: float, end: float, count: int) -> slice:
        middle = (start + end) / 2
        first, last = min(start + _MARGIN, middle), max(end - _MARGIN, middle)
        return slice(min(int(first * count), count - 1), int(last * count) + 1)

    touched = torch.zeros(ROWS, COLUMNS, dtype=torch.bool)
    touched[span(box.top, box.bottom, ROWS), span(box.left, box.right, COLUMNS)] = True
    return touched.flatten()


def target_patches(target: SeenTarget) -> Tensor:
    """(P,): the patches of a target. Pixels do not give its box, so they are the label's, or else the point's."""
    if target.certainty > 0.5 and target.unnamed_icon < 0.5:
        return touched_patches(target.label.box)
    return touched_patches(Box(target.x, target.y, target.x, target.y))


@torch.no_grad()
def patches_of(image: Image.Image, screen: Screen) -> Patches:
    vision = vision_encoder()(to_pixels(image, _VISION.hw, torch.device("cpu")))[0]
    phrase = torch.zeros(ROWS * COLUMNS, dtype=torch.long)
    for row, one in enumerate(screen.phrases, start=1):
        phrase[touched_patches(one.box)] = row
    return Patches(
        vision=F.layer_norm(vision - vision.mean(0), vision.shape[1:]).half() / math.sqrt(_VISION.width),
        phrase=phrase,
        meaning=F.pad(torch.from_numpy(screen.vectors), (0, 0, 1, 0)),
        spelling=F.pad(F.normalize(_ngram_flags(screen.words), p=1, dim=1), (0, 0, 1, 0)),
    )


def outcome_query(diff: ScreenDiff) -> Queries:
    change, prominence = diff.change, torch.from_numpy(diff.prominence).float()
    maps = torch.from_numpy(np.stack([change.redrawn, change.kept, change.highlighted])).float()
    weighted_ngrams = F.pad(_ngram_flags(diff.after.words) * prominence[:, None], (0, 0, 1, 0))
    return Queries(
        meaning=torch.from_numpy(diff.topic).float()[None],
        spelling=weighted_ngrams.amax(dim=0)[None],
        change=F.adaptive_avg_pool2d(maps, (ROWS, COLUMNS))[None],
        facts=torch.tensor([[0, diff.credential, maps[0].mean(), maps[1].mean()]]),
    )


def word_queries(texts: Sequence[str], vectors: Vectors) -> Queries:
    """`texts` are plain words, and `vectors` has a row for each."""
    return Queries(
        meaning=torch.from_numpy(vectors),
        spelling=_ngram_flags(texts),
        change=torch.zeros(len(texts), _CHANGE_MAPS, ROWS, COLUMNS),
        facts=torch.tensor([1.0, 0, 0, 0]).expand(len(texts), -1),
    )


@cache
def vision_encoder() -> ScreenEncoder:
    return ScreenEncoder(_VISION, pretrained_encoder(_VISION)).eval()


def _ngram_flags(texts: Sequence[str]) -> Tensor:
    """(texts, _SPELLING_WIDTH): 1 at a hash of each of a text's n-grams."""
    flags = torch.zeros(len(texts), _SPELLING_WIDTH)
    for row, text in enumerate(texts):
        flags[row, [zlib.crc32(ngram.encode()) % _SPELLING_WIDTH for ngram in ngrams(text)]] = 1
    return flags
