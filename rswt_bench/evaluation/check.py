"""`check`: scoring one transition."""

from contextlib import closing, nullcontext

from ..data.action_input import AnyAction, as_action
from ..data.credentials import ScreenType
from ..data.images import AnyScreen, as_screen
from ..data.redaction import without_secrets
from ..detectors.base import RunContext, Score
from ..detectors.loading import AnyDetector
from ..utils.errors import RswtError
from ..utils.files import PathLike
from ..utils.reporting import log
from .scoring import load_and_fit, make_budget, to_item_result


def check(
    detector: AnyDetector,
    before: AnyScreen,
    action: AnyAction,
    after: AnyScreen,
    *,
    bench: PathLike | None = None,
    max_cost: float | None = None,
) -> Score:
    """Score one transition, or raise RswtError with the reason why that failed. The score is not cached.

    A detector that must be fitted, such as `lgwm-mini`, learns from the training split of `bench`.
    `max_cost` is the most that this call may spend, in US dollars.
    """
    screen = as_screen(before)
    taken, outcome = as_action(action, screen.size), as_screen(after)
    loaded = load_and_fit(detector, bench or None)
    if not loaded.detector.local:
        [redacted] = without_secrets([("", ScreenType.UNREAD, taken, ScreenType.UNREAD)])
        if redacted != taken:
            log.warning(f"The action's text may hold a secret, so {loaded.identity.name} gets it redacted.")
        taken = redacted
    context = RunContext(budget=make_budget(max_cost, [loaded]))
    close = closing(loaded.detector) if isinstance(detector, str) else nullcontext()
    with loaded.running(), close, loaded.in_context(context):
        answer = loaded.detector.score(screen, taken, outcome)
    result = to_item_result(answer, loaded.secrets)
    if result.score is None:
        raise RswtError(f"{loaded.identity.name} failed with {result.failure}. {result.detail}")
    artifacts = answer.artifacts if isinstance(answer, Score) else {}
    return Score(result.score, readouts=result.readouts, usage=result.usage, artifacts=artifacts)
