"""Loading a detector from its spec and settings, or from a user's own function or object, and running it."""

import copy
import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

from PIL import Image

from ..benchmark.items import Item
from ..benchmark.storage import Benchmark, Split
from ..data.action import Action
from ..data.episode import Episode
from ..migrations import DetectorFacts
from ..utils.errors import RswtError, UsageError, describe_exception
from ..utils.files import digest
from ..utils.reporting import log
from .base import Answer, Detector, Identity, Revisable, RunContext, overrides
from .contamination import TrainingRecord
from .identity import Code, Signature, describe_function, hash_code
from .settings import (
    Parameters,
    Secrets,
    changed_from,
    possible_secrets,
    recordable,
    unwrap_partial,
    validating_settings,
)
from .specs import ImportContext, find_code, is_installed_name

ScoreFunction = Callable[[Image.Image, Action, Image.Image], Answer]
AnyDetector = str | Detector | ScoreFunction

# What is known of a detector is stored on it, because users pass the same object to one call after another.
_ORIGIN = "_rswt_origin"
_TRAINING = "_rswt_training"


def load_detector(name: str, /, **settings: Any) -> Detector:
    """A built-in or installed detector by its name, or your own as `file.py:name` or `module:name`."""
    return _load(name, settings, reload=False)


def load_as_recorded(spec: str, recorded: Mapping[str, Any], more: Mapping[str, Any]) -> Detector:
    """A detector with the settings that a result has `recorded` for it, and `more`."""
    with _running(more, ImportContext(spec)):
        found, _ = find_code(spec, reload=False)
        factory = found if inspect.isclass(unwrap_partial(found)) else _score_function(spec, found)
        settings = Parameters(factory, inputs=0).to_repeat(recorded)
    return load_detector(spec, **settings | dict(more))


@dataclass(frozen=True)
class _Origin:
    """How a detector was made."""

    given_settings: Mapping[str, Any]
    changed_settings: Mapping[str, Any] = field(compare=False)  # the recorded ones that are not at their defaults
    code: Code
    function: Mapping[str, Any] | None  # which one it is, for a function or plain object with no spec
    imports: ImportContext = field(compare=False)


class LoadedDetector:
    """A detector as the toolkit runs it: with its signature, its secrets and its import context."""

    def __init__(self, given: AnyDetector) -> None:
        self.detector = _as_detector(given)
        self.identity = self.detector.identity
        self.origin: _Origin = vars(self.detector)[_ORIGIN]
        self.secrets = Secrets(self.origin.given_settings)
        self._hidden_settings = possible_secrets(self.origin.given_settings, self.detector.transport_settings)
        self.revisions = self.detector if isinstance(self.detector, Revisable) else Revisable()
        # Only of a detector that was loaded by its spec can a second instance be made.
        self.can_reload = self.origin.imports.spec is not None
        self.is_installed = self.can_reload and is_installed_name(self.identity.target)
        # The user's own function or object, if that is no Detector.
        self._wrapped = self.detector.owner if isinstance(self.detector, FunctionDetector) else None
        self._forgotten: list[tuple[str, str]] = []

    @property
    def fingerprint(self) -> str | None:
        fingerprint = self.detector.fingerprint
        if not isinstance(fingerprint, str | None):
            raise RswtError("Its fingerprint is not text. Make it a string, or a property that gives one.")
        if fingerprint and self._forgotten:
            # A copy may keep the whole detector's fingerprint, but must not share its cache.
            return digest([fingerprint, self._forgotten])
        return fingerprint

    @property
    def modules_digest(self) -> str | None:
        """A hash of the user's modules that it imports, if any. One that is made of others answers for theirs."""
        return getattr(self.detector, "modules_of_parts", self.origin.code.modules)

    def signature(self) -> Signature:
        train = self.training
        return Signature(
            target=self.identity.target,
            settings=self.identity.settings,
            hidden=digest(self._hidden_settings),
            fingerprint=self.fingerprint,
            namespace=self.detector.fingerprint_namespace,
            train=None if train is None else digest([[item.input_key, item.cls] for item in train]),
            # An upgrade may rewrite an installed detector's file without changing a score.
            source_sha256=None if self.is_installed else self.origin.code.source,
            modules_sha256=self.modules_digest,
            function=self.origin.function,
        )

    def earlier_signatures(self) -> list[dict[str, Any]]:
        """The stored signatures that a built-in detector had before a correction."""
        return [self.signature().stored() | {"fingerprint": one} for one in self.revisions.earlier_fingerprints()]

    def facts(self) -> DetectorFacts:
        """What `migrations` needs to tell which stored caches and monitors are this detector's."""
        signature = self.signature()
        return DetectorFacts(
            name=self.identity.name,
            signature=asdict(signature),
            stored=signature.stored(),
            code=self.origin.code._asdict(),
            hidden_settings=self._hidden_settings,
            has_spec=self.can_reload,
            is_function=self._wrapped is not None,
            wrapped=recordable({"owner": self._wrapped}) if signature.function else None,
            train=None if self.training is None else [item.to_dict() for item in self.training],
        )

    def entry_key(self, input_key: str, action: Action) -> str:
        """A transition's key in the score cache. It changes where a built-in detector was corrected for an action."""
        correction = self.revisions.correction(action)
        return digest([input_key, correction]) if correction else input_key

    def is_same_as(self, other: "LoadedDetector") -> bool:
        """Whether both were made alike. Unlike their signatures, that is known without loading any weights."""
        return self.identity == other.identity and self.origin == other.origin

    def reloaded(self) -> "LoadedDetector":
        """A new instance from a new run of its module, or this one if it has no spec."""
        if not self.can_reload:
            return self
        with chdir(self.origin.imports.start):
            return LoadedDetector(_load(self.identity.target, self.origin.given_settings, reload=True))

    def for_benchmark(self, benchmark: Benchmark) -> "LoadedDetector":
        """This detector, or the one that it names as its stand-in on the benchmark."""
        settings = self.origin.given_settings
        name = self.detector.stand_in_name(benchmark, settings)
        if not name:
            return self
        log.warning(f"Scoring {name} in place of {self.identity.target}. It is another detector, and its row says so.")
        return LoadedDetector(load_detector(name, **settings))

    def without_episodes(self, episodes: Sequence[Episode]) -> "LoadedDetector | None":
        """The same, with the copy of its detector that lacks these episodes, if it can make one."""
        with self.running():
            detector = self.detector.without_episodes(episodes)
        if detector is None:
            return None
        other = copy.copy(self)
        other.detector = detector
        other._forgotten = sorted((one.source, one.episode_id) for one in episodes)
        return other

    def running(self) -> AbstractContextManager[None]:
        """A block that runs the detector's code. Whatever it raises becomes one message, with no secret in it."""
        return _running(self.origin.given_settings, self.origin.imports)

    @contextmanager
    def in_context(self, context: RunContext) -> Iterator[None]:
        self.detector.set_run_context(context)
        try:
            yield
        finally:
            self.detector.set_run_context(RunContext())

    def fit(self, train: Split) -> None:
        """Fit the detector and record on what. All fitting goes through here, so that caches can tell models apart."""
        self._attributes.pop(_TRAINING, None)
        self.detector.fit(train)
        learns = overrides(self.detector, "fit") if self._wrapped is None else hasattr(self._wrapped, "fit")
        if learns:
            self._attributes[_TRAINING] = train.items

    @property
    def training(self) -> Sequence[Item] | None:
        """The items that the toolkit last fitted it on, or None if it learns nothing or has not been fitted."""
        return self._attributes.get(_TRAINING)

    @property
    def _attributes(self) -> dict[str, Any]:
        """Those of the user's own object, which outlives its wrapper. An object with `__slots__` has none."""
        attributes = getattr(self._wrapped, "__dict__", None)
        return attributes if isinstance(attributes, dict) else vars(self.detector)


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

    @property
    def training_record(self) -> TrainingRecord | None:
        record = getattr(self.owner, "training_record", None)
        return record if isinstance(record, TrainingRecord) else None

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
        if isinstance(given, FunctionDetector) or (origin and origin.imports.spec):
            return given
    name = getattr(given, "__name__", type(given).__name__)
    return _create(name, given, module=None, settings={}, imports=ImportContext(None))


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


def _load(spec: str, settings: Mapping[str, Any], reload: bool) -> Detector:
    imports = ImportContext(spec)
    try:
        with _running(settings, imports):
            found, module = find_code(spec, reload)
            return _create(spec, found, module, settings, imports)
    except UsageError:
        raise
    except RswtError as error:
        raise RswtError(f"{spec} could not be loaded. {error}") from None


def _create(
    target: str, found: Any, module: ModuleType | None, settings: Mapping[str, Any], imports: ImportContext
) -> Detector:
    """The detector for what was found, with its identity and origin."""
    detector, typed, defaults = _instantiate(target, found, settings)
    recorded = recordable(defaults | typed, detector.transport_settings)
    shown, usual = target, recordable(defaults, detector.transport_settings)
    if target == "partial" and isinstance(found, partial):
        # A partial has no name, so its row has its function's, with what it binds.
        shown = getattr(unwrap_partial(found), "__name__", target)
        usual = {key: value for key, value in usual.items() if key not in found.keywords}
    changed = changed_from(usual, recorded)
    code = hash_code(found, module, imports.folder, is_installed=bool(imports.spec and not module))
    function = None
    if isinstance(detector, FunctionDetector) and not imports.spec:
        function = describe_function(detector.owner)
    # Through `vars`, since a user's class may be a frozen dataclass.
    vars(detector)["identity"] = Identity(row_name(shown, changed), target, recorded)
    vars(detector)[_ORIGIN] = _Origin(settings, changed, code, function, imports)
    return detector


def row_name(name: str, settings: Mapping[str, Any]) -> str:
    """A name with these settings, as in `random[seed=3]`."""
    shown = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]
    return f"{name}[{','.join(shown)}]" if shown else name


def _instantiate(spec: str, found: Any, given: Mapping[str, Any]) -> tuple[Detector, dict[str, Any], dict[str, Any]]:
    """The detector, its given settings in their types, and its defaults."""
    if inspect.isclass(unwrap_partial(found)):
        parameters = Parameters(found, inputs=0)
        typed = parameters.typed(spec, given)
        with validating_settings(spec):
            instance = found(**typed)
        if not isinstance(instance, Detector):
            instance = FunctionDetector(instance, _score_function(spec, instance))
        return instance, typed, parameters.defaults
    stored, stored_defaults = _stored_arguments(found)
    if isinstance(found, Detector):
        if given:
            raise UsageError(f"{spec} is an instance, so it takes no settings. Name its class instead.")
        return found, stored, stored_defaults
    function = _score_function(spec, found)
    parameters = Parameters(function, inputs=3)
    typed = parameters.typed(spec, given)
    return FunctionDetector(found, partial(function, **typed)), stored | typed, stored_defaults | parameters.defaults


def _stored_arguments(instance: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The constructor arguments that an object keeps as attributes of the same names, and their defaults."""
    if not inspect.isfunction(type(instance).__init__):
        return {}, {}
    parameters = inspect.signature(type(instance)).parameters
    attributes = {name.lstrip("_"): value for name, value in getattr(instance, "__dict__", {}).items()}
    stored = {name: attributes[name] for name in parameters if name in attributes}
    defaults = {name: p.default for name, p in parameters.items() if name in stored and p.default is not p.empty}
    return stored, defaults


def _score_function(spec: str, owner: Any) -> Callable[..., Answer]:
    function: Callable[..., Answer] = getattr(owner, "score", owner)
    try:
        inspect.signature(function).bind_partial(None, None, None)
    except (TypeError, ValueError):
        raise UsageError(f"{spec} is not a detector. It must take (before, action, after).") from None
    if inspect.iscoroutinefunction(function):
        raise UsageError(f"{spec} is async. Wrap it in a plain function that calls asyncio.run.")
    return function
