"""What a model's requests cost."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version

from rswt_bench.detectors.cost import CostEstimate
from rswt_bench.utils.errors import UsageError

from .messages import Reply, Request, TokenCounts
from .settings import ModelSettings, Tier, tier_named

_BYTES_PER_TOKEN = 3.5
# What a request reserves for its input, as a multiple of what replies have shown, or at first of the estimate.
_MARGIN = 1.25
_FIRST_MARGIN = 4
# How usage records a tier. A batch counts as flex: the makers document half the price for both.
_TIER_MARKS: dict[Tier, str] = {"flex": "half_price", "priority": "priority"}


class Prices:
    """The cost of a model's requests in US dollars: at the user's prices, or else at those of genai-prices."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._max_input_tokens = 0
        self._max_ratio_to_estimate = 0.0
        # A request for flex may be served, and billed, as a standard one.
        self._dearest_tier: Tier = "priority" if settings.sent_tier == "priority" else "standard"

    @property
    def source(self) -> str | None:
        """Where the prices come from, or None if they are unknown."""
        if self._settings.input_price is not None:
            return "settings"
        is_listed = self._cost(TokenCounts(1, 1), self._dearest_tier) is not None
        return f"genai-prices {version('genai-prices')}" if is_listed else None

    def check_known(self) -> None:
        if not self.source and not self._settings.provider.self_hosted:
            tier = " in the priority tier" if self._dearest_tier == "priority" else ""
            raise UsageError(
                f"The price of {self._settings.model} at {self._settings.endpoint.host}{tier} is unknown, so no budget "
                "can be kept. Give it in US dollars for a million tokens: --set input_price=N --set output_price=N."
            )

    def estimate(self, request: Request, in_batch: bool = False) -> CostEstimate:
        input_tokens, tier = self._estimate_input(request), self._tier(None, in_batch)
        return CostEstimate(
            host=self._settings.endpoint.host,
            text=str(request),
            input_tokens=input_tokens,
            max_output_tokens=request.max_tokens,
            input_cost=self._cost(TokenCounts(input_tokens, 0), tier),
            max_cost=self._cost(TokenCounts(input_tokens, request.max_tokens), tier),
        )

    def reservation(self, request: Request, in_batch: bool = False) -> float:
        """The most that a request should cost. Models count images differently, so replies correct the estimate."""
        estimate = self._estimate_input(request)
        observed = max(self._max_input_tokens, self._max_ratio_to_estimate * estimate)
        input_tokens = round(_MARGIN * observed) if observed else _FIRST_MARGIN * estimate
        tokens = TokenCounts(input_tokens, request.max_tokens)
        return self._cost(tokens, "flex" if in_batch else self._dearest_tier) or 0

    def record(self, request: Request, reply: Reply) -> None:
        """Note how many input tokens a request really had, and its tier, for later reservations."""
        if self._tier(reply.tier) == "priority":
            self._dearest_tier = "priority"
        if reply.tokens:
            count = reply.tokens.input
            self._max_input_tokens = max(self._max_input_tokens, count)
            self._max_ratio_to_estimate = max(self._max_ratio_to_estimate, count / self._estimate_input(request))

    def usage_of(self, reply: Reply, in_batch: bool = False) -> dict[str, float]:
        """A reply's usage as a result records it: any seconds, its tokens and their cost."""
        usage, tier = dict(reply.usage), self._tier(reply.tier, in_batch)
        if reply.tokens:
            usage |= {"input_tokens": reply.tokens.input, "output_tokens": reply.tokens.output}
            if tier in _TIER_MARKS:
                usage[_TIER_MARKS[tier]] = 1
            if (cost := self._cost(reply.tokens, tier)) is not None:
                usage["cost"] = cost
        return usage

    def repriced(self, usage: Mapping[str, float], prefix: str = "") -> dict[str, float]:
        """Stored usage at the user's present prices. A list price stays that of its day, since lists change."""
        input_tokens, output_tokens = usage.get(f"{prefix}input_tokens"), usage.get(f"{prefix}output_tokens")
        is_settled = f"{prefix}cost" in usage and self._settings.input_price is None
        if input_tokens is None or output_tokens is None or is_settled:
            return dict(usage)
        tier: Tier = next((tier for tier, mark in _TIER_MARKS.items() if usage.get(prefix + mark)), "standard")
        cost = self._cost(TokenCounts(int(input_tokens), int(output_tokens)), tier)
        return dict(usage) if cost is None else {**usage, f"{prefix}cost": cost}

    def _tier(self, named: str | None, in_batch: bool = False) -> Tier:
        """The tier that is billed: the one that a reply has `named`, or else the one asked for, if the host has it."""
        if in_batch:
            return "flex"
        if named:
            return tier_named(named)
        asked, host = self._settings.sent_tier, self._settings.endpoint.official
        return "standard" if asked == "flex" and not (host and host.has_flex) else asked

    def _cost(self, tokens: TokenCounts, tier: Tier) -> float | None:
        settings = self._settings
        share = 0.5 if tier == "flex" else 1
        if settings.input_price is not None and settings.output_price is not None:
            return share * (tokens.input * settings.input_price + tokens.output * settings.output_price) / 1e6
        standard_cost = self._list_cost(tokens)
        if tier == "priority":
            # For a tier that it has no price for, the library gives the standard one.
            priority_cost = self._list_cost(tokens, {"service_tier": tier})
            return None if priority_cost == standard_cost else priority_cost
        return None if standard_cost is None else share * standard_cost

    def _list_cost(self, tokens: TokenCounts, context: dict[str, str] | None = None) -> float | None:
        settings, host = self._settings, self._settings.endpoint.official
        if not (host and host.price_list):
            return None
        from genai_prices import Usage, calc_price

        with suppress(LookupError, ValueError):
            usage = Usage(
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                cache_read_tokens=tokens.cached,
                cache_write_tokens=tokens.cache_written,
            )
            model = settings.provider.priced_as.get(settings.model, settings.model)
            price = calc_price(usage, model, provider_id=host.price_list, price_context=context)
            # A model that the library lists without a price comes out at 0.
            return float(price.total_price) or None
        return None

    def _estimate_input(self, request: Request) -> int:
        texts = [part for part in (*request.parts, request.system, str(request.schema or "")) if isinstance(part, str)]
        sizes = [part.size for part in request.parts if not isinstance(part, str)]
        image_tokens = sum(self._settings.provider.estimate_image_tokens(*size) for size in sizes)
        return round(len("".join(texts).encode()) / _BYTES_PER_TOKEN) + image_tokens
