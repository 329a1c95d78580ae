"""Scoring one transition."""

from pathlib import Path

from PIL import Image
from pydantic import TypeAdapter, ValidationError

from ..action import Action
from ..detector import Detector, Score
from ..errors import RswtError, first_problem
from ..files import PathLike, parse_json, read_json
from ..screens import ScreenFile
from .answers import to_outcome
from .evaluation import fitted
from .registry import ScoreFunction, as_detector, detectors_code
from .settings import Secrets


def check(
    detector: str | Detector | ScoreFunction,
    before: Image.Image | PathLike,
    action: Action | PathLike,
    after: Image.Image | PathLike,
    *,
    bench: PathLike | None = None,
) -> Score:
    """Score one transition, or raise RswtError with the reason why that failed.

    A detector that must be fitted, such as `lgwm-mini`, learns from the training split of `bench`.
    """
    transition = as_screen(before), as_action(action), as_screen(after)
    loaded = fitted(as_detector(detector), bench or None)
    given = loaded.identity._given
    with detectors_code(given, loaded.identity._home):
        try:
            answer = loaded.score(*transition)
        finally:
            if isinstance(detector, str):
                loaded.close()
    outcome = to_outcome(answer, Secrets(given))
    if outcome.score is None:
        raise RswtError(f"{loaded.identity.name} failed with {outcome.failure}. {outcome.detail}")
    artifacts = answer.artifacts if isinstance(answer, Score) else {}
    return Score(outcome.score, readouts=outcome.readouts, usage=outcome.usage, artifacts=artifacts)


def as_screen(screen: Image.Image | PathLike) -> Image.Image:
    return screen.convert("RGB") if isinstance(screen, Image.Image) else ScreenFile(Path(screen)).load()


def as_action(action: Action | PathLike) -> Action:
    if isinstance(action, Action):
        return action
    inline = isinstance(action, str) and action.lstrip().startswith("{")
    place = "The action" if inline else str(action)
    fields = parse_json(str(action), place) if inline else read_json(Path(action))
    try:
        return TypeAdapter(Action).validate_python(fields)
    except ValidationError as error:
        example = '{"action_type": "tap", "x": 0.5, "y": 0.9}'
        raise RswtError(f"{place}: {first_problem(error)}. An action looks like {example}.") from None
