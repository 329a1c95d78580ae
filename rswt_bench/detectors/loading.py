"""Loading a detector from its name and settings, or from a user's own function or object."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from PIL import Image

from ..benchmark.storage import Benchmark, Split
from ..data.action import Action
from ..utils.errors import RswtError, UsageError, describe_exception
from ..utils.files import digest
from ..utils.reporting import log
from .base import Answer, Detector, Identity, RunContext, overrides
from .secrets import Secrets, possible_secrets, recordable
from .settings import resolve_settings, unwrap_partial, validating_settings
from .targets import ImportContext, definition_digest, find_target, is_installed_name, modules_digest, source_digest

ScoreFunction = Callable[[Image.Image, Action, Image.Image], Answer]
AnyDetector = str | Detector | ScoreFunction

# What is known of a detector is stored on it, because users pass the same object to one call after another.
_ORIGIN = "_rswt_origin"
_TRAINING = "_rswt_training"
# The target of a `functools.partial` that is passed as an object.
UNNAMED_PARTIAL = "partial"


def load_detector(name: str, /, **settings: Any) -> Detector:
    """A built-in or installed detector by its name, or your own as `file.py:name` or `module:name`."""
    return _load(name, settings, Path.cwd(), reload=False)


@dataclass(frozen=True)
class _Origin:
    """How a detector was made. `load_again` is None for an object that the user made."""

    given_settings: Mapping[str, Any]
    changed_settings: Mapping[str, Any] = field(compare=False)
    source_digest: str | None
    # Release 0.1 hashed only the file that defines the object's type, which for a partial is Python's own.
    legacy_source_digest: str | None
    modules_digest: str | None
    imports: ImportContext = field(compare=False)
    load_again: Callable[[], Detector] | None = field(compare=False)


class TrainingDigests(NamedTuple):
    """Two hashes of the split that a detector was fitted on. Stored cache keys hold one, and monitors the other."""

    of_rows: str
    of_inputs: str


class LoadedDetector:
    """A detector as the toolkit runs it: with its secrets, its import context and what it was fitted on."""

    def __init__(self, given: AnyDetector) -> None:
        self.detector = _as_detector(given)
        self.identity = self.detector.identity
        self._origin: _Origin = vars(self.detector)[_ORIGIN]
        self.secrets = Secrets(self._origin.given_settings)

    @property
    def can_reload(self) -> bool:
        """Whether it was loaded by name, so that a second instance can be made."""
        return self._origin.load_again is not None

    @property
    def is_installed(self) -> bool:
        return self.can_reload and is_installed_name(self.identity.target)

    @property
    def changed_settings(self) -> Mapping[str, Any]:
        """The recorded settings that are not at their defaults."""
        return self._origin.changed_settings

    @property
    def hidden_settings(self) -> dict[str, str]:
        """The given settings that could change a score, but that `identity` leaves out as possible secrets."""
        return possible_secrets(self._origin.given_settings, self.detector.transport_settings)

    @property
    def fingerprint(self) -> str | None:
        fingerprint = self.detector.fingerprint
        if not isinstance(fingerprint, str | None):
            raise RswtError("Its fingerprint is not text. Make it a string, or a property that gives one.")
        return fingerprint

    def entry_key(self, input_key: str, action: Action) -> str:
        """A transition's key in the score cache. It changes where a built-in detector was corrected for an action."""
        correction = self.detector._correction(action)
        return digest([input_key, correction]) if correction else input_key

    def source_digest(self, legacy: bool = False) -> str | None:
        """A hash of the detector's code, or with `legacy` the hash that release 0.1 took."""
        return self._origin.legacy_source_digest if legacy else self._origin.source_digest

    @property
    def modules_digest(self) -> str | None:
        """A hash of the modules that a user's detector imports from its own folder, if there are any."""
        return self._origin.modules_digest

    def is_same_as(self, other: "LoadedDetector") -> bool:
        return self.identity == other.identity and self._origin == other._origin

    def reloaded(self) -> "LoadedDetector":
        """A new instance from a new run of its module, or this one if it was not loaded by name."""
        return LoadedDetector(self._origin.load_again()) if self._origin.load_again else self

    def for_benchmark(self, benchmark: Benchmark) -> "LoadedDetector":
        """This detector, or the one that it names as its stand-in on the benchmark."""
        settings = self._origin.given_settings
        name = self.detector.stand_in_name(benchmark, settings)
        if not name:
            return self
        log.warning(f"Scoring {name} in place of {self.identity.target}. It is another detector, and its row says so.")
        return LoadedDetector(load_detector(name, **settings))

    @contextmanager
    def running(self) -> Iterator[None]:
        """A block that runs the detector's code. Whatever it raises becomes one message, with no secret in it."""
        with _running(self._origin.given_settings, self._origin.imports):
            yield

    @contextmanager
    def in_context(self, context: RunContext) -> Iterator[None]:
        self.detector.set_run_context(context)
        try:
            yield
        finally:
            self.detector.set_run_context(RunContext())

    @property
    def _learner(self) -> Any:
        """The object whose `fit` method learns, or None if there is no such method."""
        if isinstance(self.detector, FunctionDetector):
            return self.detector.owner if hasattr(self.detector.owner, "fit") else None
        return self.detector if overrides(self.detector, "fit") else None

    @property
    def _training_notes(self) -> dict[str, Any]:
        # An object with `__slots__` has no room for notes.
        return vars(self._learner if hasattr(self._learner, "__dict__") else self.detector)

    def fit(self, train: Split) -> None:
        """Fit the detector and record on what. All fitting goes through here, so that caches can tell models apart."""
        self._training_notes.pop(_TRAINING, None)
        self.detector.fit(train)
        if self._learner is not None:
            self._training_notes[_TRAINING] = training_digests(train)

    @property
    def training(self) -> TrainingDigests | None:
        """The split that the toolkit last fitted it on, or None if it learns nothing or has not been fitted."""
        return self._training_notes.get(_TRAINING)

    def signature(self, legacy: bool = False) -> dict[str, Any]:
        """All that is known to decide the scores, as a saved monitor and a cascade's fingerprint hold it.

        With `legacy`, the code is hashed as release 0.1 did.
        """
        fingerprint = self.fingerprint
        if legacy:
            fingerprint = getattr(self.detector, "legacy_fingerprint", fingerprint)
        if fingerprint and self.detector.fingerprint_namespace:
            return {"class": self.detector.fingerprint_namespace, "fingerprint": fingerprint}
        signature = {
            "target": self.identity.target,
            "settings": self.identity.settings,
            "train": self.training.of_inputs if self.training else None,
            "fingerprint": fingerprint,
            # An upgrade may rewrite an installed detector's file without changing a score.
            "source_sha256": None if self.is_installed else self.source_digest(legacy),
            "hidden": digest(self.hidden_settings),
        }
        if isinstance(self.detector, FunctionDetector) and not self.can_reload and not legacy:
            signature["function"] = _describe_function(self.detector.owner)
        return signature


def _describe_function(given: Any) -> dict[str, Any]:
    """What tells a function from the others in its file. Its target does not: all lambdas or partials share one."""
    function = unwrap_partial(given)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return {
        "name": name,
        "line": function.__code__.co_firstlineno if name.endswith("<lambda>") else None,
        # A hash, since an argument without a name could be a key.
        "arguments": digest(recordable({"bound": given.args})) if isinstance(given, partial) else None,
    }


def training_digests(train: Split) -> TrainingDigests:
    return TrainingDigests(
        of_rows=digest([item.to_dict() for item in train.items]),
        of_inputs=digest([[item.input_key, item.cls] for item in train.items]),
    )


class FunctionDetector(Detector):
    """A plain function, or an object with a `score` method that is not a Detector. `owner` is either of them."""

    def __init__(self, owner: Any, function: ScoreFunction) -> None:
        self.owner = owner
        self._function = function
        self.local = getattr(owner, "local", True)
        self.supervised = getattr(owner, "supervised", False)

    @property
    def fingerprint(self) -> str | None:
        return getattr(self.owner, "fingerprint", None)

    def fit(self, train: Split) -> None:
        if hasattr(self.owner, "fit"):
            self.owner.fit(train)

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> Answer:
        return self._function(before, action, after)


def _as_detector(given: AnyDetector) -> Detector:
    if isinstance(given, str):
        return load_detector(given)
    if isinstance(given, Detector):
        origin = vars(given).get(_ORIGIN)
        # The settings of an object that the user made are read each time, since they may have been changed.
        if isinstance(given, FunctionDetector) or (origin and origin.load_again):
            return given
    target = getattr(given, "__name__", type(given).__name__)
    return _create(target, given, module=None, settings={}, imports=ImportContext(), load_again=None)


@contextmanager
def _running(settings: Mapping[str, Any], imports: ImportContext) -> Iterator[None]:
    try:
        with imports.entered():
            yield
    except RswtError as error:
        kind = UsageError if isinstance(error, UsageError) else RswtError
        raise kind(Secrets(settings).hide(str(error))) from None
    except (Exception, SystemExit) as error:
        raise RswtError(Secrets(settings).hide(describe_exception(error))) from None


def _load(target: str, settings: Mapping[str, Any], start: Path, reload: bool) -> Detector:
    """Load a target whose path, if it has one, is relative to `start`."""
    with chdir(start):
        imports = ImportContext.for_target(target)
        load_again = partial(_load, target, settings, start, reload=True)
        try:
            with _running(settings, imports):
                found, module = find_target(target, reload)
                return _create(target, found, module, settings, imports, load_again)
        except UsageError:
            raise
        except RswtError as error:
            raise RswtError(f"{target} could not be loaded. {error}") from None


def _create(
    target: str,
    found: Any,
    module: ModuleType | None,
    settings: Mapping[str, Any],
    imports: ImportContext,
    load_again: Callable[[], Detector] | None,
) -> Detector:
    """The detector for what was found, with its identity and origin."""
    detector, typed, defaults = _instantiate(target, found, settings)
    recorded = recordable({**defaults, **typed}, detector.transport_settings)
    shown, usual = target, recordable(defaults, detector.transport_settings)
    if target == UNNAMED_PARTIAL and isinstance(found, partial):
        shown = getattr(unwrap_partial(found), "__name__", target)
        usual = {key: value for key, value in usual.items() if key not in found.keywords}
    changed = {key: value for key, value in recorded.items() if key not in usual or usual[key] != value}
    # Through `vars`, since a user's class may be a frozen dataclass.
    vars(detector)["identity"] = Identity(row_name(shown, changed), target, recorded)
    vars(detector)[_ORIGIN] = _Origin(
        given_settings=settings,
        changed_settings=changed,
        source_digest=source_digest(found, module),
        legacy_source_digest=definition_digest(found),
        modules_digest=modules_digest(found, module, imports.folder) if module or not load_again else None,
        imports=imports,
        load_again=load_again,
    )
    return detector


def row_name(name: str, settings: Mapping[str, Any]) -> str:
    """A name with these settings, as in `random[seed=3]`."""
    shown = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]
    return f"{name}[{','.join(shown)}]" if shown else name


def _instantiate(target: str, found: Any, given: Mapping[str, Any]) -> tuple[Detector, dict[str, Any], dict[str, Any]]:
    """The detector, its given settings in their types, and its defaults."""
    if inspect.isclass(unwrap_partial(found)):
        typed, defaults = resolve_settings(target, found, given, inputs=0)
        with validating_settings(target):
            instance = found(**typed)
        if not isinstance(instance, Detector):
            instance = FunctionDetector(instance, _score_function(target, instance))
        return instance, typed, defaults
    stored, stored_defaults = _stored_arguments(found)
    if isinstance(found, Detector):
        if given:
            raise UsageError(f"{target} is an instance, so it takes no settings. Name its class instead.")
        return found, stored, stored_defaults
    function = _score_function(target, found)
    typed, defaults = resolve_settings(target, function, given, inputs=3)
    return FunctionDetector(found, partial(function, **typed)), stored | typed, stored_defaults | defaults


def _stored_arguments(instance: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The constructor arguments that an object keeps as attributes of the same names, and their defaults."""
    if not inspect.isfunction(type(instance).__init__):
        return {}, {}
    parameters = inspect.signature(type(instance)).parameters
    attributes = {name.lstrip("_"): value for name, value in getattr(instance, "__dict__", {}).items()}
    stored = {name: attributes[name] for name in parameters if name in attributes}
    defaults = {name: p.default for name, p in parameters.items() if name in stored and p.default is not p.empty}
    return stored, defaults


def _score_function(target: str, owner: Any) -> Callable[..., Answer]:
    function: Callable[..., Answer] = getattr(owner, "score", owner)
    try:
        inspect.signature(function).bind_partial(None, None, None)
    except (TypeError, ValueError):
        raise UsageError(f"{target} is not a detector. It must take (before, action, after).") from None
    if inspect.iscoroutinefunction(function):
        raise UsageError(f"{target} is async. Wrap it in a plain function that calls asyncio.run.")
    return function
