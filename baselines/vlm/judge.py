"""The VLM judge: a detector that shows a model both screens and the action, and reads a score from the reply.

`names`, `find` and `availability` make this module the entry point of a family of detectors.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, replace
from functools import cache, partial
from pathlib import Path
from threading import Event
from typing import Annotated, Any, Literal

from PIL import Image, ImageOps
from pydantic import Field, NonNegativeFloat, PositiveInt
from pydantic.dataclasses import dataclass

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import Answer, DetectorNotes, Failure, Revisable, RunContext, Score
from rswt_bench.detectors.cost import CostEstimate, CostEstimator
from rswt_bench.migrations import earlier_model_ids
from rswt_bench.results.schema import is_same_model
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import log

from .batches import Answers, BatchJournal, BatchRun, requests_in
from .client import ChatClient
from .concurrent import answer_all
from .first_contact import check_first_contact
from .messages import Part, Reply, Request, TokenLogprobs
from .prompt import PROMPT_VERSION, RATING_TOKENS, fill_template, load_prompt
from .providers import PRESETS, PROVIDERS
from .readouts import RATING_SCHEMA, as_answer, follows_schema, parse_rating, read_logprobs, read_rating
from .settings import CONFIG, ModelSettings

_TOP_LOGPROBS = 20
# OpenAI's reasoning models refuse more alternatives or fewer tokens. GLM may open with a token that boxes its answer.
_REASONER_TOP_LOGPROBS, _REASONER_LOGPROB_TOKENS, _GLM_LOGPROB_TOKENS = 5, 16, 4
# The failures that come from reading a whole reply, which another reading may undo.
_READING_FAILURES = ("unreadable", "out_of_range", "no_answer")


@dataclass(config=CONFIG, repr=False, eq=False)
class Judge(ModelSettings, Revisable):
    """A prompted VLM as a detector, and its own cost estimator. docs/judges.md describes the settings.

    Another detector can put its own question to it, through `begin`, `make_request` and the two `answer` methods.
    """

    _: KW_ONLY
    readout: Literal["rating", "logprob"] = "rating"
    prompt: Path | None = None
    marker: bool = False
    schema: bool = True
    max_tokens: PositiveInt | None = None
    top_logprobs: Annotated[int, Field(ge=2, le=100)] = _TOP_LOGPROBS
    max_side: Annotated[int, Field(ge=32)] | None = None
    batch: bool = False
    batch_wait: NonNegativeFloat | None = None
    first_contact: bool | None = None

    local = False
    score_upper_bound = 1
    fingerprint_namespace = "Judge"
    transport_settings = (*ModelSettings.transport_settings, "batch", "batch_wait", "first_contact")  # type: ignore[misc]

    def __post_init__(self) -> None:
        # A model gives no log probabilities while it reasons.
        if not self.effort:
            self.effort = "none" if self.is_reasoner and self.readout == "logprob" else None
        super().__post_init__()
        if self.readout == "logprob" and self.provider.sdk == "anthropic":
            raise UsageError("Anthropic's API gives no logprobs. Use readout=rating.")
        if self.batch and not self.provider.has_batches:
            raise UsageError("batch=true is for openai/, anthropic/ and google/ models. Leave it out.")
        if self.batch and (self.service_tier or (self.extra_body and self.provider.sdk == "google")):
            raise UsageError("A batch takes no service_tier and, at Google, no extra_body. Leave that out.")
        if self.provider.self_hosted:
            self.kind = "open VLM"
        else:
            self.kind = "API VLM" if self.endpoint.owner else "VLM"
        self.client = ChatClient(self)
        self._prompt = load_prompt(self.prompt, self.readout)
        self._token_limit = self.max_tokens or self._default_token_limit()
        self._read = read_logprobs if self.readout == "logprob" else read_rating
        self._warn_once = cache(log.warning)
        self.set_run_context(RunContext())

    def _default_token_limit(self) -> int:
        if self.readout == "rating":
            return RATING_TOKENS
        if self.is_reasoner:
            return _REASONER_LOGPROB_TOKENS
        return _GLM_LOGPROB_TOKENS if "glm" in self.model.lower() else 1

    @property
    def fingerprint(self) -> str:
        return self._fingerprint_for(self.model)

    def earlier_fingerprints(self) -> list[str]:
        models = earlier_model_ids(self.provider.name, self.model) if self.endpoint.official else []
        return [self._fingerprint_for(model) for model in models]

    def _fingerprint_for(self, model: str) -> str:
        prompt = [PROMPT_VERSION, self._prompt.template, self._prompt.instruction]
        question = {"model": model, "prompt": prompt, "max_tokens": self._token_limit}
        return digest(self.fingerprinted_settings() | question)

    @property
    def provenance(self) -> Mapping[str, Any]:
        facts = self.used_settings()
        # A server that was running already has flags that we cannot see.
        if (flags := facts.pop("serve_flags", None)) and not self.endpoint.url:
            facts["serve_flags_if_started"] = flags
        if replaced_by := self.notes.replaced_by:
            facts["replaced_by"] = replaced_by
        return facts | {
            "sdk": self.sdk_version,
            **self._prompt.provenance,
            "max_tokens": self._token_limit,
            "prices": self.client.prices.source,
        }

    @property
    def notes(self) -> DetectorNotes:
        replaced_by = self.ended_preset.replaced_by if self.ended_preset else None
        return DetectorNotes(model=self.model, replaced_by=replaced_by)

    @property
    def cost_estimator(self) -> CostEstimator:
        return self

    def check_price(self) -> None:
        self.client.prices.check_known()

    def estimate_cost(self, transition: Transition) -> CostEstimate:
        return self.estimate_request(self._transition_request(transition))

    def estimate_request(self, request: Request) -> CostEstimate:
        if self._is_in_batch(request):
            return replace(self.client.prices.estimate(request, in_batch=True), requests=0, in_flight=1)
        return self.client.prices.estimate(request, self.batch)

    def set_run_context(self, context: RunContext) -> None:
        self._run = context
        self._ids_in_batches: set[str] | None = None
        if context.fresh:
            self._journal(context.cache_dir).archive_leftovers()

    def has_fresh_batches(self, cache_dir: Path | None) -> bool:
        return any(batch.is_fresh for batch in self._journal(cache_dir))

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> Answer:
        return self.answer(self._transition_request(Transition(before, action, after)), Event())

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        def score_one(transition: Transition, stop: Event) -> Score | Failure:
            return self.answer(self._transition_request(transition), stop)

        self.begin(self._transition_request)
        if self.batch:
            return self.answer_in_batches(enumerate(map(self._transition_request, transitions)))
        return answer_all(score_one, transitions, self.concurrency, self._run.history)

    def begin(self, request_for: Callable[[Transition], Request]) -> None:
        """Connect, on a thread where an interrupt can end the wait for a server, and check a paid set-up."""
        self.client.connect()
        is_paid = not (self.provider.self_hosted or self.endpoint.is_on_this_machine)
        should_check = is_paid if self.first_contact is None else self.first_contact
        if should_check:
            check_first_contact(self.client, request_for, self._read, self.marker, self._run.budget)

    def close(self) -> None:
        self.client.close()

    def make_request(self, template: str, values: Mapping[str, Part]) -> Request:
        """The request for a filled template, with the options that the readout needs."""
        parts = fill_template(template, values)
        parts = tuple(part if isinstance(part, str) else self.shrink(part) for part in parts)
        if self.readout == "rating":
            return Request(parts, self._token_limit, schema=RATING_SCHEMA if self.schema else None)
        has_fewer = self.is_reasoner and self.top_logprobs == _TOP_LOGPROBS
        top_logprobs = _REASONER_TOP_LOGPROBS if has_fewer else self.top_logprobs
        return Request(parts, self._token_limit, top_logprobs=top_logprobs)

    def shrink(self, screen: Image.Image) -> Image.Image:
        if not self.max_side or max(screen.size) <= self.max_side:
            return screen
        return ImageOps.contain(screen, (self.max_side, self.max_side), Image.Resampling.LANCZOS)

    def answer(self, request: Request, stop: Event) -> Score | Failure:
        """Send a request, and read the score from its reply."""
        if self._is_in_batch(request):
            raise RswtError("Some of these requests are in a batch, and paid for. Collect it with --set batch=true.")
        reply = self.client.ask(request, self._run.budget, stop)
        return reply if isinstance(reply, Failure) else self._answer_from(reply)

    def answer_in_batches(self, requests: Iterable[tuple[int, Request]]) -> Answers:
        """Yield each request's index and answer, through the provider's batch API."""
        run = BatchRun(self.client, self._batch_answer_from, self._journal(self._run.cache_dir), self._run)
        return run.ask(requests, self.batch_wait, needs_trial=self.first_contact is not False)

    def reread(self, answer: Score | Failure) -> Score | Failure:
        """A score stands even if its reply is unreadable, so it is not paid for again. One on another scale falls."""
        answer = replace(answer, usage=self.client.prices.repriced(answer.usage))
        texts = {name: text for name, text in answer.artifacts.items() if isinstance(text, str)}
        if "reply" not in texts or (isinstance(answer, Failure) and answer.reason not in _READING_FAILURES):
            return answer
        logprobs = [TokenLogprobs(*position) for position in json.loads(texts.get("logprobs", "[]"))]
        value = self._read(Reply(texts["reply"], logprobs=logprobs))
        if not isinstance(value, Failure):
            return Score(value, usage=answer.usage, artifacts=texts)
        return replace(value, usage=answer.usage, artifacts=texts) if value.reason == "out_of_range" else answer

    def _transition_request(self, transition: Transition) -> Request:
        # The mark is drawn after shrinking, so that it keeps its size.
        shown = transition._replace(before=self.shrink(transition.before))
        return self.make_request(*self._prompt.for_transition(shown, self.marker))

    def _answer_from(self, reply: Reply) -> Score | Failure:
        usage, host = dict(reply.usage), self.endpoint.host
        has_schema = self.readout == "rating" and self.schema
        if has_schema and reply.text and not reply.failure and not follows_schema(reply.text):
            usage["off_schema"] = 1
            self._warn_once(f"{host} did not hold {self.model} to the JSON schema. Replies are checked.")
        if reply.model and not is_same_model(self.model, reply.model):
            self._warn_once(f"{host} answers for {self.model} with {reply.model[:80]!r}. The row says so.")
        return as_answer(self._read(reply), replace(reply, usage=usage))

    def _batch_answer_from(self, reply: Reply) -> Score | Failure:
        answer = self._answer_from(reply)
        rating = parse_rating(reply.text)
        # A batch that mishandles the schema can return its bare form, whose number is no judgement.
        if isinstance(answer, Score) and rating and not rating.reason.strip():
            detail = "The reply is a blank form, with no reason."
            return Failure("empty", detail, usage=answer.usage, artifacts=answer.artifacts)
        return answer

    def _journal(self, cache_dir: Path | None) -> BatchJournal:
        folder = cache_dir / "batches" if cache_dir else cache_folder("batches")
        return BatchJournal(folder / self.fingerprint[:16])

    def _is_in_batch(self, request: Request) -> bool:
        if self._ids_in_batches is None:
            self._ids_in_batches = requests_in(self._journal(self._run.cache_dir))
        return bool(self._ids_in_batches) and request.digest in self._ids_in_batches


def names() -> list[str]:
    prefixes = dict.fromkeys(provider.prefix or provider.name for provider in PROVIDERS.values())
    return [*PRESETS, *(f"{prefix}/MODEL" for prefix in prefixes)]


def find(name: str) -> "partial[Judge] | None":
    """The judge of a preset's name or of PROVIDER/MODEL, with its settings bound."""
    if preset := PRESETS.get(name):
        return partial(Judge, PROVIDERS[preset.provider], **PROVIDERS[preset.provider].settings | preset.settings)
    prefix, _, model = name.partition("/")
    for provider in PROVIDERS.values():
        if model and prefix == (provider.prefix or provider.name) and re.search(provider.models, model):
            return partial(Judge, provider, **provider.settings, model=model)
    return None


def availability(name: str) -> str | None:
    return PRESETS[name].availability if name in PRESETS else None
