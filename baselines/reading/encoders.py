"""The frozen models that give meaning to text, and names to icons."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

from rswt_bench.data.images import pixel_hash
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.files import digest
from rswt_bench.utils.hub import download_model

from ..common.pretrained import ICON_MODEL, PHRASE_MODEL, TEXT_WIDTH
from ..common.pytorch import cached_tensors, quietly
from ..common.weights import CONFIG_FILE, TENSORS_FILE

_MAX_TOKENS = 20
# Texts of a like length go together, so that little is spent on padding.
_TEXTS_PER_BATCH = 12
_ICON_SIDE, _ICON_PROMPT_TOKENS = 224, 64
_ICON_LOGIT_SCALE = 100
_MIN_ICON_PROBABILITY = 0.5
# What an element would say in words, and how its icon looks.
_ICONS = {
    "menu": "hamburger menu",
    "more options": "three dots",
    "search": "magnifying glass search",
    "account": "user person",
    "sign in": "login arrow",
    "settings": "gear settings",
    "home": "house home",
    "back": "back arrow",
    "close": "close x",
    "add": "plus",
    "edit": "pencil edit",
    "delete": "trash",
    "cart": "shopping cart",
    "filter": "filter",
    "share": "share",
    "expand": "chevron down",
    "help": "question mark",
    "notifications": "bell",
    "mail": "envelope",
    "favourite": "star",
    "refresh": "refresh",
    "calendar": "calendar",
    "next": "right arrow",
}
_ICON_PROMPTS = [f"{look} icon" for look in _ICONS.values()]


class Encoders:
    """The text model and, from its first use, the icon model. Any thread may use them once they are loaded."""

    def __init__(self) -> None:
        folder = _download(*PHRASE_MODEL)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.enable_padding()
        with quietly():
            self._text_model = transformers.AutoModel.from_pretrained(folder).eval()
        # Most of a screen's phrases were on an earlier screen too.
        self._recent: LRUCache[str, NDArray[np.float32]] = LRUCache(20_000)
        self._lock = Lock()

    def embed(self, texts: Sequence[str], fresh: bool = False) -> NDArray[np.float32]:
        """A unit vector for each text, (texts, TEXT_WIDTH). Texts that mean the same, in any language, are close.

        A vector's last digits depend on the texts that it was first computed with, or with `fresh` on these alone.
        """
        with self._lock:
            vectors = {text: self._recent[text] for text in texts if text in self._recent and not fresh}
        new = sorted(set(texts) - vectors.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(new), _TEXTS_PER_BATCH):
            batch = new[start : start + _TEXTS_PER_BATCH]
            vectors.update(zip(batch, self._embed_batch(batch), strict=True))
        with self._lock:
            self._recent.update(vectors)
        return np.array([vectors[text] for text in texts], np.float32).reshape(-1, TEXT_WIDTH)

    @torch.no_grad()
    def _embed_batch(self, texts: Sequence[str]) -> NDArray[np.float32]:
        encoded = self._tokenizer.encode_batch(texts)
        mask = torch.tensor([one.attention_mask for one in encoded])
        tokens = self._text_model(torch.tensor([one.ids for one in encoded]), attention_mask=mask).last_hidden_state
        return F.normalize((tokens * mask[..., None]).sum(1), dim=1).numpy()

    @cached(LRUCache(4096), key=lambda _, crop: pixel_hash(crop), lock=Lock())
    @torch.no_grad()
    def name_icon(self, crop: Image.Image) -> str | None:
        """The words that the icon in the crop stands for, or None if it is not clearly one of the common icons."""
        model, prompts = self.icon_model
        pixels = np.array(crop.resize((_ICON_SIDE, _ICON_SIDE), Image.Resampling.BICUBIC))
        vector = model(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 127.5 - 1).pooler_output[0]
        probabilities = (_ICON_LOGIT_SCALE * prompts @ F.normalize(vector, dim=0)).softmax(0)
        if probabilities.max() < _MIN_ICON_PROBABILITY:
            return None
        return list(_ICONS)[int(probabilities.argmax())]

    @cached_property
    def icon_model(self) -> tuple[Any, torch.Tensor]:
        """Its half for pictures, and a unit vector for each icon. Those are cached, which spares its half for text."""
        _, revision = ICON_MODEL
        stored = cached_tensors(cache_folder("icons"), digest([revision, _ICON_PROMPTS])[:16], _embed_icon_prompts)
        with quietly():
            return transformers.SiglipVisionModel.from_pretrained(_download(*ICON_MODEL)).eval(), stored["prompts"]


load_encoders = cache(Encoders)


def _embed_icon_prompts() -> dict[str, torch.Tensor]:
    folder = _download(*ICON_MODEL)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(length=_ICON_PROMPT_TOKENS)
    tokens = torch.tensor([one.ids for one in tokenizer.encode_batch(_ICON_PROMPTS)])
    del tokenizer
    with quietly(), torch.no_grad():
        vectors = transformers.SiglipTextModel.from_pretrained(folder)(tokens).pooler_output
    return {"prompts": F.normalize(vectors, dim=1)}


def _download(repository: str, revision: str) -> Path:
    return download_model(repository, [CONFIG_FILE, TENSORS_FILE, "tokenizer.json"], revision)
