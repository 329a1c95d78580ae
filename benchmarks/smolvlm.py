"""An open VLM as a detector on a CPU, with no server: rswt eval --detector benchmarks/smolvlm.py:SmolVlm"""

from functools import cached_property

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from rswt_bench import Detector
from rswt_bench.data.drawing import marked

MODEL, REVISION = "HuggingFaceTB/SmolVLM-500M-Instruct", "753c1752602b5e739af7a7fa6947a635051897a3"
QUESTION = (
    "The first image is an app's screen. The user did a {action}, which is marked in red. "
    "Is the second image what this action should lead to? Answer Yes or No."
)


class SmolVlm(Detector):
    """The log-odds of "No" against "Yes" as the answer's first token. Each screen is one tile of 512 pixels."""

    kind = "open VLM"
    max_rechecked_items = 2
    fingerprint = f"{MODEL}@{REVISION}: {QUESTION}"

    @property
    def provenance(self):
        return {"model": MODEL, "revision": REVISION, "question": QUESTION}

    @cached_property
    def _loaded(self):
        processor = AutoProcessor.from_pretrained(MODEL, revision=REVISION, do_image_splitting=False)
        return processor, AutoModelForImageTextToText.from_pretrained(MODEL, revision=REVISION, dtype=torch.float32)

    def score(self, before, action, after):
        processor, model = self._loaded
        question = {"type": "text", "text": QUESTION.format(action=action.action_type.replace("_", " "))}
        message = {"role": "user", "content": [{"type": "image"}, {"type": "image"}, question]}
        prompt = processor.apply_chat_template([message], add_generation_prompt=True)
        images = [marked(before, action, enlarged=2) or before, after]
        with torch.inference_mode():
            logits = model(**processor(text=prompt, images=images, return_tensors="pt"), logits_to_keep=1).logits[0, -1]
        no, yes = (processor.tokenizer.encode(word, add_special_tokens=False)[0] for word in (" No", " Yes"))
        return float(logits[no] - logits[yes])
