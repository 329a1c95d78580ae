"""The frozen models that give meaning to text, and names to icons."""

from collections.abc import Sequence
from functools import cache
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
from rswt_bench.utils.cache import FileCache, cache_folder
from rswt_bench.utils.files import digest
from rswt_bench.utils.hub import download_model

from ..lgwm.model.checkpoint import read_cached_tensors, write_tensors
from ..lgwm.model.files import CONFIG_FILE, TENSORS_FILE
from ..lgwm.model.pretrained import quietly
from .revisions import ICON_MODEL, REVISIONS, TEXT_MODEL

Vectors = NDArray[np.float32]

TEXT_WIDTH = 384
_MAX_TOKENS = 20
# Texts of a like length go together, so that little is spent on padding.
_TEXTS_PER_BATCH = 12
_ICON_SIDE, _ICON_PROMPT_TOKENS = 224, 64
_ICON_LOGIT_SCALE = 100
_MIN_ICON_PROBABILITY = 0.5
# What a control would say in words, and how its icon looks.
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

# Most of a screen's phrases were on an earlier screen too.
_recent_texts: LRUCache[str, Vectors] = LRUCache(20_000)
_recent_lock = Lock()


def load_encoders(icons: bool) -> None:
    """Download and load the models now, so that no step waits for that and no two threads do it."""
    _text_model()
    if icons:
        _icon_prompts()
        _icon_model()


def embed_texts(texts: Sequence[str]) -> Vectors:
    """A unit vector for each text, (texts, TEXT_WIDTH). Texts that mean the same, in any language, have close ones."""
    with _recent_lock:
        vectors = {text: _recent_texts[text] for text in texts if text in _recent_texts}
    new = sorted(set(texts) - vectors.keys(), key=lambda text: (len(text), text))
    for start in range(0, len(new), _TEXTS_PER_BATCH):
        batch = new[start : start + _TEXTS_PER_BATCH]
        vectors.update(zip(batch, _embed_batch(batch), strict=True))
    with _recent_lock:
        _recent_texts.update(vectors)
    return np.array([vectors[text] for text in texts], np.float32).reshape(-1, TEXT_WIDTH)


@torch.no_grad()
def _embed_batch(texts: Sequence[str]) -> Vectors:
    tokenizer, model = _text_model()
    encoded = tokenizer.encode_batch(texts)
    mask = torch.tensor([one.attention_mask for one in encoded])
    tokens = model(torch.tensor([one.ids for one in encoded]), attention_mask=mask).last_hidden_state
    return F.normalize((tokens * mask[..., None]).sum(1), dim=1).numpy()


@cached(LRUCache(4096), key=pixel_hash, lock=Lock())
@torch.no_grad()
def name_icon(crop: Image.Image) -> str | None:
    """The words that the icon in the crop stands for, or None if it is not clearly one of the common icons."""
    pixels = np.array(crop.resize((_ICON_SIDE, _ICON_SIDE), Image.Resampling.BICUBIC))
    vector = _icon_model()(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 127.5 - 1).pooler_output[0]
    probabilities = (_ICON_LOGIT_SCALE * _icon_prompts() @ F.normalize(vector, dim=0)).softmax(0)
    if probabilities.max() < _MIN_ICON_PROBABILITY:
        return None
    return list(_ICONS)[int(probabilities.argmax())]


def _download(model: str) -> Path:
    return download_model(model, [CONFIG_FILE, TENSORS_FILE, "tokenizer.json"], REVISIONS[model])


@cache
def _text_model() -> tuple[Any, Any]:
    folder = _download(TEXT_MODEL)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(_MAX_TOKENS)
    tokenizer.enable_padding()
    with quietly():
        return tokenizer, transformers.AutoModel.from_pretrained(folder).eval()


@cache
def _icon_model() -> Any:
    with quietly():
        return transformers.SiglipVisionModel.from_pretrained(_download(ICON_MODEL)).eval()


@cache
def _icon_prompts() -> torch.Tensor:
    """A unit vector for each icon. They are cached, since the text half of the model is needed for nothing else."""
    prompts = [f"{look} icon" for look in _ICONS.values()]
    files, key = FileCache(cache_folder("icons"), ".safetensors"), digest([REVISIONS[ICON_MODEL], prompts])[:16]
    if stored := files.get(key, read_cached_tensors):
        return stored["prompts"]
    folder = _download(ICON_MODEL)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(length=_ICON_PROMPT_TOKENS)
    tokens = torch.tensor([one.ids for one in tokenizer.encode_batch(prompts)])
    del tokenizer
    with quietly(), torch.no_grad():
        vectors = F.normalize(transformers.SiglipTextModel.from_pretrained(folder)(tokens).pooler_output, dim=1)
    write_tensors(files.path(key), {"prompts": vectors})
    return vectors
