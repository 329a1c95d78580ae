"""What a model's requests cost."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version

from rswt_bench.detectors.cost import CostEstimate
from rswt_bench.utils.errors import UsageError

from .messages import Reply, Request, TokenCounts
from .settings import ModelSettings

_BYTES_PER_TOKEN = 3.5
# What a request reserves for its input, as a multiple of what replies have shown, or at first of the estimate.
_MARGIN = 1.25
_FIRST_MARGIN = 4
# All three makers document half the price for batches and for the flex tier. genai-prices lacks some of those.
_HALF_PRICE = "half_price"


class Prices:
    """The cost of a model's requests in US dollars: at the user's prices, or else at those of genai-prices."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._max_input_tokens = 0
        self._max_ratio_to_estimate = 0.0

    @cached_property
    def source(self) -> str | None:
        """Where the prices come from, or None if they are unknown."""
        if self._settings.input_price is not None:
            return "settings"
        return None if self._full_cost(TokenCounts(1, 1)) is None else f"genai-prices {version('genai-prices')}"

    def check_known(self) -> None:
        if not self.source and not self._settings.provider.self_hosted:
            raise UsageError(
                f"The price of {self._settings.model} at {self._settings.endpoint.host} is unknown, so no budget can "
                "be kept. Give it in US dollars for a million tokens: --set input_price=N --set output_price=N."
            )

    def estimate(self, request: Request, in_batch: bool = False) -> CostEstimate:
        input_tokens = self._estimate_input(request)
        return CostEstimate(
            host=self._settings.endpoint.host,
            text=str(request),
            input_tokens=input_tokens,
            max_output_tokens=request.max_tokens,
            input_cost=self._cost(TokenCounts(input_tokens, 0), in_batch),
            max_cost=self._cost(TokenCounts(input_tokens, request.max_tokens), in_batch),
        )

    def reservation(self, request: Request, in_batch: bool = False) -> float | None:
        """The most that a request should cost. Models count images differently, so replies correct the estimate."""
        estimate = self._estimate_input(request)
        observed = max(self._max_input_tokens, self._max_ratio_to_estimate * estimate)
        input_tokens = round(_MARGIN * observed) if observed else _FIRST_MARGIN * estimate
        return self._cost(TokenCounts(input_tokens, request.max_tokens), in_batch)

    def record(self, request: Request, tokens: TokenCounts) -> None:
        """Note how many input tokens a request really had, for later reservations."""
        self._max_input_tokens = max(self._max_input_tokens, tokens.input)
        self._max_ratio_to_estimate = max(self._max_ratio_to_estimate, tokens.input / self._estimate_input(request))

    def usage_of(self, reply: Reply, in_batch: bool = False) -> dict[str, float]:
        """A reply's usage as a result records it: any seconds, its tokens and their cost."""
        usage = dict(reply.usage)
        if reply.tokens:
            usage |= {"input_tokens": reply.tokens.input, "output_tokens": reply.tokens.output}
            if self._is_half_price(in_batch):
                usage[_HALF_PRICE] = 1
            if (cost := self._cost(reply.tokens, in_batch)) is not None:
                usage["cost"] = cost
        return usage

    def repriced(self, usage: Mapping[str, float], prefix: str = "") -> dict[str, float]:
        """Stored usage at the user's present prices. A list price stays that of its day, since lists change."""
        input_tokens, output_tokens = usage.get(f"{prefix}input_tokens"), usage.get(f"{prefix}output_tokens")
        if input_tokens is None or output_tokens is None or (f"{prefix}cost" in usage and self.source != "settings"):
            return dict(usage)
        cost = self._full_cost(TokenCounts(int(input_tokens), int(output_tokens)))
        if cost is None:
            return dict(usage)
        return {**usage, f"{prefix}cost": cost / 2 if usage.get(prefix + _HALF_PRICE) else cost}

    def _is_half_price(self, in_batch: bool) -> bool:
        return in_batch or self._settings.sent_tier == "flex"

    def _cost(self, tokens: TokenCounts, in_batch: bool) -> float | None:
        cost = self._full_cost(tokens)
        return cost / 2 if cost and self._is_half_price(in_batch) else cost

    def _full_cost(self, tokens: TokenCounts) -> float | None:
        settings = self._settings
        if settings.input_price is not None and settings.output_price is not None:
            return (tokens.input * settings.input_price + tokens.output * settings.output_price) / 1e6
        if not settings.endpoint.price_list:
            return None
        from genai_prices import Usage, calc_price

        with suppress(LookupError, ValueError):
            usage = Usage(
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                cache_read_tokens=tokens.cached,
                cache_write_tokens=tokens.cache_written,
            )
            tier = {"service_tier": "priority"} if settings.sent_tier == "priority" else None
            price = calc_price(usage, settings.model, provider_id=settings.endpoint.price_list, price_context=tier)
            # A model that the library lists without a price comes out at 0.
            return float(price.total_price) or None
        return None

    def _estimate_input(self, request: Request) -> int:
        texts = [part for part in (*request.parts, request.system, str(request.schema or "")) if isinstance(part, str)]
        sizes = [part.size for part in request.parts if not isinstance(part, str)]
        image_tokens = sum(self._settings.provider.estimate_image_tokens(*size) for size in sizes)
        return round(len("".join(texts).encode()) / _BYTES_PER_TOKEN) + image_tokens
