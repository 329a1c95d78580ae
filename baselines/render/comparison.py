"""The third stage: a judge is shown the prediction and the outcome, and neither the screen before nor the action."""

import json
import threading
from pathlib import Path
from typing import Any

from PIL import Image

from rswt_bench.detectors.base import Failure, Score
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import digest

from ..vlm.exchange import Request
from ..vlm.judge import Judge
from ..vlm.prompt import filled, read_prompt, slot_pattern, without_tags
from .world_models import packaged

_ENDINGS = {
    "rating": (
        'Answer with one JSON object and nothing else. Its "reason" is one short sentence. Its "consistency" is a '
        "whole number from 0 (surely another state) to 100 (surely the same state)."
    ),
    "logprob": "Answer with one word: True if they show the same state, or False if they do not.",
}


class Comparison:
    def __init__(self, judge: Judge, prompt: Path | None) -> None:
        if judge.marker:
            raise UsageError("This judge is shown no action to mark. Leave out judge_marker.")
        text = read_prompt(prompt) if prompt else packaged("prompts/judge.txt")
        if sorted(map(str.lower, slot_pattern(["predicted", "observed"]).findall(text))) != ["observed", "predicted"]:
            raise RswtError(f"{prompt}: must have each of {{predicted}} and {{observed}} once. Correct it.")
        self.judge, self._template = judge, f"{text}\n\n{_ENDINGS[judge.readout]}"
        self._name, self._turns = "custom" if prompt else "judge", threading.Semaphore(judge.concurrency)

    @property
    def fingerprint(self) -> str:
        return digest([self.judge.fingerprint, self._template])

    @property
    def provenance(self) -> dict[str, Any]:
        return {**self.judge.provenance, "prompt": self._name, "prompt_text": self._template}

    def request(self, predicted: Image.Image | str, observed: Image.Image) -> Request:
        judge = self.judge
        shown = (
            without_tags(json.dumps(predicted, ensure_ascii=False))
            if isinstance(predicted, str)
            else judge.sized(predicted)
        )
        return judge.request(filled(self._template, {"predicted": shown, "observed": judge.sized(observed)}))

    def compare(self, predicted: Image.Image | str, observed: Image.Image, stop: threading.Event) -> Score | Failure:
        with self._turns:
            return self.judge.answer(self.request(predicted, observed), stop)
