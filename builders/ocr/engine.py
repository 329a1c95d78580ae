"""RapidOCR, whose models for English and Chinese come with the package."""

from functools import cache
from importlib.metadata import version
from typing import Any

from PIL import Image

from rswt_bench.data.episode import Screenshot
from rswt_bench.data.image_features import STATUS_BAR
from rswt_bench.utils.errors import require_extra

# A phone's text is still legible at this width, and the time goes with the number of pixels.
_SHORT_SIDE, _LANDSCAPE_SHORT_SIDE = 540, 900
# Screens are upright and sharp, and their lines short: these settings save more than half of the time.
_SETTINGS = {
    "Global.use_cls": False,
    "Global.log_level": "error",
    "Det.limit_side_len": 352,
    "Rec.rec_batch_num": 1,
    "Rec.rec_img_shape": [3, 48, 64],
    "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
    # Each worker process has one core.
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
}


def engine_identity() -> list[object]:
    """All that can change a screen's text."""
    require_extra("ocr", "rapidocr", "onnxruntime")
    return [version("rapidocr"), _SETTINGS, _SHORT_SIDE, _LANDSCAPE_SHORT_SIDE]


def read_screen(screenshot: Screenshot) -> str:
    """The lines below the status bar, from the top."""
    image = screenshot.load()
    scale = (_LANDSCAPE_SHORT_SIDE if image.width > image.height else _SHORT_SIDE) / min(image.size)
    if scale < 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
    found = _engine()(image)
    if not getattr(found, "txts", None):
        return ""
    lines = zip(found.txts, found.boxes, strict=True)
    return "\n".join(line for line, box in lines if box[:, 1].mean() > STATUS_BAR * image.height)


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(params=_SETTINGS)
