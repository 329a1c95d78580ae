"""What requests cost, in US dollars."""

from contextlib import suppress
from functools import cached_property
from importlib.metadata import version

from rswt_bench.detectors.cost import CostEstimate
from rswt_bench.utils.errors import UsageError

from .exchange import Request, Tokens
from .settings import ModelSettings

_CHARACTERS_A_TOKEN = 3.5
_MARGIN, _MARGIN_UNSEEN = 1.25, 4


class Prices:
    """The user's prices, or else the list prices of genai-prices where the provider itself answers."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._most_input, self._most_over_estimate = 0, 0.0

    @cached_property
    def source(self) -> str | None:
        if self._settings.input_price is not None:
            return "settings"
        return None if self.cost(Tokens(1, 1)) is None else f"genai-prices {version('genai-prices')}"

    def check_known(self) -> None:
        settings = self._settings
        if not self.source and not settings.provider.self_hosted:
            raise UsageError(
                f"The price of {settings.model} at {settings.endpoint.host} is unknown, so no budget can be kept. Give "
                "it in US dollars for a million tokens: --set input_price=N --set output_price=N."
            )

    def quote(self, request: Request) -> CostEstimate:
        tokens = self.estimated_input(request)
        costs = self.cost(Tokens(tokens, 0)), self.cost(Tokens(tokens, request.max_tokens))
        return CostEstimate(self._settings.endpoint.host, str(request), tokens, request.max_tokens, *costs)

    def cost(self, tokens: Tokens) -> float | None:
        settings, owner = self._settings, self._settings.endpoint.owner
        if settings.input_price is not None and settings.output_price is not None:
            return (tokens.input * settings.input_price + tokens.output * settings.output_price) / 1e6
        if owner is None or owner.name != owner.sdk:
            return None
        from genai_prices import Usage, calc_price

        with suppress(LookupError, ValueError):
            usage = Usage(input_tokens=tokens.input, output_tokens=tokens.output, cache_read_tokens=tokens.cached)
            # A model that the library lists without a price comes out at 0.
            return float(calc_price(usage, settings.model, provider_id=owner.name).total_price) or None
        return None

    def estimated_input(self, request: Request) -> int:
        provider = self._settings.provider
        words = (*request.parts, request.system, str(request.schema or ""))
        text = sum(len(part.encode()) for part in words if isinstance(part, str))
        images = sum(provider.tokens_of(part.size) for part in request.parts if not isinstance(part, str))
        return round(text / _CHARACTERS_A_TOKEN) + images

    def ceiling(self, request: Request) -> float | None:
        """The most that a request should cost. Models count images differently, so replies correct the estimate."""
        estimate = self.estimated_input(request)
        seen = max(self._most_input, self._most_over_estimate * estimate)
        return self.cost(Tokens(round(_MARGIN * seen or _MARGIN_UNSEEN * estimate), request.max_tokens))

    def learn(self, request: Request, tokens: Tokens) -> None:
        self._most_input = max(self._most_input, tokens.input)
        self._most_over_estimate = max(self._most_over_estimate, tokens.input / self.estimated_input(request))
