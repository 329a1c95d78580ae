"""The `logprob` readout: P(False) / (P(True) + P(False)) for the answer's token, as GUI-Actor's verifier scores."""

import math
import re

from rswt_bench.detectors.base import Failure

from .exchange import Reply

INSTRUCTION = "Answer with one word: True if the screen after is consistent with the action, or False if it is not."
MAX_TOKENS = 1

# Tokenisers mark a leading space in several ways, and some models box their answer.
_DECORATION = re.compile(r"<\|[a-z_]+\|>|[\s*`\"\u2581\u0120]")
# A model that leans to Yes or No is answering too. One that leans to "The" is not.
_ANSWERS = ("true", "false", "yes", "no")
_LEAST_ANSWERING, _LEAST_MASS = 0.5, 0.01
_MOST_DOUBT = 0.01


def read(reply: Reply) -> float | Failure:
    if reply.fault not in (None, "truncated"):
        return Failure(str(reply.fault), f"The reply ended with {reply.why}.")
    if not reply.text.strip() and not reply.positions:
        return Failure("empty", "The reply holds no token. If the model thinks first, turn that off.")
    if not any(len(position.likeliest) > 1 for position in reply.positions):
        return Failure("no_logprobs", "The server ignored the request for logprobs. Use readout=rating.")
    position = next((position for position in reply.positions if _word(position.token)), reply.positions[0])
    if not all(logprob <= 1e-3 for _, logprob in position.likeliest):
        return Failure("no_logprobs", "What the server gave are not log probabilities. Use readout=rating.")
    chances = [(_word(token), math.exp(logprob)) for token, logprob in position.likeliest]
    true, false = ([chance for word, chance in chances if word == wanted] for wanted in ("true", "false"))
    answering = sum(chance for word, chance in chances if word in _ANSWERS)
    if (mass := sum(true + false)) < _LEAST_MASS or answering < _LEAST_ANSWERING:
        advice = "If the model thinks or decorates first, turn that off or raise max_tokens."
        return Failure("no_answer", f"The model was not about to say True or False. {advice}")
    if true and false:
        return sum(false) / mass
    # The word that is not listed is no likelier than the last that is.
    bound = min(chance for _, chance in chances)
    if bound / (mass + bound) > _MOST_DOUBT:
        return Failure("no_answer", "Only one of True and False is among the likeliest tokens. Raise top_logprobs.")
    return (mass if false else bound) / (mass + bound)


def _word(token: str) -> str:
    return _DECORATION.sub("", token).lower()
