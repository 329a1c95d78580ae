"""The readout `logprob`: a score from the log probabilities of one token. A higher score is less consistent."""

import math
import re

from rswt_bench.detectors.base import Failure

from .messages import Reply

# Tokenisers mark a leading space in several ways, and some models box their answer.
_TOKEN_MARKUP = re.compile(r"<\|[a-z_]+\|>|[\s*`\"\u2581\u0120]")
# A model that leans to Yes or No is answering too. One that leans to "The" is not.
_ANSWER_WORDS = ("true", "false", "yes", "no")
_MIN_ANSWER_PROBABILITY = 0.5
_MIN_TRUE_OR_FALSE_PROBABILITY = 0.01
_MAX_SCORE_ERROR = 0.01


def read_logprobs(reply: Reply) -> float | Failure:
    """The score P(False) / (P(True) + P(False)) at the answer's first word, as GUI-Actor's verifier defines it."""
    if reply.failure and reply.failure != "truncated":
        return Failure(reply.failure, f"The reply ended with {reply.stop_reason}.")
    if not reply.text.strip() and not reply.logprobs:
        return Failure("empty", "The reply holds no token. If the model thinks first, turn that off.")
    if not any(len(position.top) > 1 for position in reply.logprobs):
        return Failure("no_logprobs", "The server ignored the request for logprobs. Use readout=rating.")
    top = next((position.top for position in reply.logprobs if _word(position.token)), reply.logprobs[0].top)
    if not all(logprob <= 1e-3 for _, logprob in top):
        return Failure("no_logprobs", "What the server gave are not log probabilities. Use readout=rating.")
    probabilities = [(_word(token), math.exp(logprob)) for token, logprob in top]
    true = [p for word, p in probabilities if word == "true"]
    false = [p for word, p in probabilities if word == "false"]
    true_or_false = sum(true + false)
    any_answer = sum(p for word, p in probabilities if word in _ANSWER_WORDS)
    if true_or_false < _MIN_TRUE_OR_FALSE_PROBABILITY or any_answer < _MIN_ANSWER_PROBABILITY:
        advice = "If the model thinks or decorates first, turn that off or raise max_tokens."
        return Failure("no_answer", f"The model was not about to say True or False. {advice}")
    if true and false:
        return sum(false) / true_or_false
    # The word that is not listed is no likelier than the last that is.
    unlisted = min(p for _, p in probabilities)
    if unlisted / (true_or_false + unlisted) > _MAX_SCORE_ERROR:
        return Failure("no_answer", "Only one of True and False is among the likeliest tokens. Raise top_logprobs.")
    return (true_or_false if false else unlisted) / (true_or_false + unlisted)


def _word(token: str) -> str:
    return _TOKEN_MARKUP.sub("", token).lower()
