"""The detector: it shows a VLM both screens and the action, and reads a score from the reply."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from PIL import Image, ImageOps
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass

from rswt_bench.data.action import Action
from rswt_bench.data.drawing import marked
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import Answer, Detector, Failure, RunContext, Score
from rswt_bench.detectors.cost import CostEstimate, CostEstimator
from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import log

from . import logprob, rating
from .batch import answer_all
from .catalog import UNCONFIRMED
from .exchange import Part, Reply, Request
from .prices import Prices
from .prompt import VERSION, load_prompt
from .settings import CONFIG, TRANSPORT, ModelSettings

if TYPE_CHECKING:
    from .client import Client

_READOUTS = {"rating": rating, "logprob": logprob}


@dataclass(config=CONFIG, repr=False, eq=False)
class Judge(ModelSettings, Detector):
    _: KW_ONLY
    readout: Literal["rating", "logprob"] = "rating"
    prompt: Path | None = None
    marker: bool = False
    schema: bool = True
    max_tokens: PositiveInt | None = None
    top_logprobs: Annotated[int, Field(ge=2, le=100)] = 20
    max_side: Annotated[int, Field(ge=32)] | None = None

    local = False
    fingerprint_namespace = "Judge"
    transport_settings = TRANSPORT

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.readout == "logprob" and self.provider.sdk == "anthropic":
            raise UsageError("Anthropic's API gives no logprobs. Use readout=rating.")
        self.kind = "open VLM" if self.provider.self_hosted else "API VLM" if self.endpoint.owner else "VLM"
        self._readout, self._prompt, self.prices = _READOUTS[self.readout], load_prompt(self.prompt), Prices(self)
        self._once = threading.Lock()
        self._context = RunContext()

    @property
    def fingerprint(self) -> str:
        words = [VERSION, self._prompt.template, self._readout.INSTRUCTION]
        return digest(self.all_that_counts() | {"prompt": words, "max_tokens": self._max_tokens})

    @property
    def provenance(self) -> Mapping[str, Any]:
        facts = self.all_that_counts()
        # A server that was running already has flags that we cannot see.
        if (flags := facts.pop("serve_flags", None)) and not self.endpoint.url:
            facts["serve_flags_if_started"] = flags
        return facts | {
            "unconfirmed_model_id": self._is_unconfirmed,
            "sdk": self.sdk_version,
            "prompt": self._prompt.name,
            "prompt_text": f"{self._prompt.template}\n\n{self._readout.INSTRUCTION}",
            "max_tokens": self._max_tokens,
            "prices": self.prices.source,
        }

    @property
    def score_upper_bound(self) -> float:
        return 1

    @property
    def cost_estimator(self) -> CostEstimator:
        return self

    def set_run_context(self, context: RunContext) -> None:
        self._context = context

    def check_price(self) -> None:
        self.prices.check_known()

    def estimate_cost(self, transition: Transition) -> CostEstimate:
        return self.prices.quote(self._request(transition))

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> Answer:
        return self._ask(Transition(before, action, after), threading.Event())

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        # Connected here, where an interrupt can end the wait for a server.
        _ = self.client
        return answer_all(self._ask, transitions, self.concurrency, self._context.history)

    def close(self) -> None:
        if client := vars(self).pop("client", None):
            client.close()

    @property
    def _max_tokens(self) -> int:
        return int(self.max_tokens or self._readout.MAX_TOKENS)

    @property
    def _is_unconfirmed(self) -> bool:
        return (self.provider.name, self.model) in UNCONFIRMED

    @cached_property
    def client(self) -> "Client":
        from .client import Client

        if self._is_unconfirmed:
            log.warning(
                f"The id {self.model} is not confirmed by its maker's documents. Change it with --set model=ID."
            )
        return Client(self, self.prices)

    def _request(self, transition: Transition) -> Request:
        before, after = self.sized(transition.before), self.sized(transition.after)
        drawn = marked(before, transition.action) if self.marker else None
        parts = self._prompt.fill(drawn or before, transition.action, after, bool(drawn), self._readout.INSTRUCTION)
        return self.request(parts)

    def request(self, parts: tuple[Part, ...]) -> Request:
        if self.readout == "logprob":
            return Request(parts, self._max_tokens, top_logprobs=self.top_logprobs)
        return Request(parts, self._max_tokens, rating.SCHEMA if self.schema else None)

    def sized(self, screen: Image.Image) -> Image.Image:
        if not self.max_side or max(screen.size) <= self.max_side:
            return screen
        return ImageOps.contain(screen, (self.max_side, self.max_side), Image.Resampling.LANCZOS)

    def _ask(self, transition: Transition, stop: threading.Event) -> Score | Failure:
        return self.answer(self._request(transition), stop)

    def answer(self, request: Request, stop: threading.Event) -> Score | Failure:
        answered = self.client.ask(request, self._context.budget, stop)
        if isinstance(answered, Failure):
            return answered
        reply, usage = answered.reply, answered.usage
        artifacts = {name: self.client.secrets.hide(text) for name, text in _kept(reply).items()}
        value = self._readout.read(reply)
        if request.schema and reply.text and not reply.fault and not rating.follows_schema(reply):
            usage = usage | {"off_schema": 1}
            if self._once.acquire(blocking=False):
                log.warning(
                    f"{self.endpoint.host} did not hold {self.model} to the JSON schema. Each reply is checked."
                )
        if isinstance(value, Failure):
            began = f" It began: {artifacts['reply'][:80]!r}" if reply.text else ""
            return Failure(
                value.reason, self.client.secrets.hide(value.detail) + began, usage=usage, artifacts=artifacts
            )
        return Score(value, usage=usage, artifacts=artifacts)


def _kept(reply: Reply) -> dict[str, str]:
    logprobs = json.dumps(reply.positions, ensure_ascii=False) if reply.positions else None
    optional = {"thoughts": reply.thoughts, "logprobs": logprobs, "model": reply.model}
    return {"reply": reply.text} | {name: text for name, text in optional.items() if text}
