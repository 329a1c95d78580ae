"""Every key, name and format that only an earlier release wrote. No other module knows any.

Release 0.1 and release 0.2 are the ones whose files must still open, and whose paid answers must still be found.
The functions take and give plain data and paths.
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .utils.files import digest, file_digest

# Score caches and saved monitors

# In a monitor, release 0.1 described every function or plain object as its own wrapper class.
_WRAPPER = {"target": "_Wrapped", "source_sha256": "15fdd5c62cab931c5112445cf53c7360fe6a99898ccd8793899e18dba9b5f4bc"}
# The `identity_version` of the monitors of each release.
_FIRST_IDENTITY_VERSIONS = (None, 1)
_SECOND_IDENTITY_VERSION = 2
LOOSE_CACHE = (
    "using the scores that an earlier release cached, which could miss a change to the detector's code. If the code "
    "has changed since then, change the detector's fingerprint or use --fresh."
)


class DetectorFacts(NamedTuple):
    """All that a release ever identified a detector by."""

    name: str
    signature: dict[str, Any]  # the fields of its `Signature`
    stored: dict[str, Any]  # that, as a monitor holds it
    code: dict[str, Any]  # the fields of its `Code`
    hidden_settings: dict[str, str]
    has_spec: bool
    is_function: bool  # whether it is a function or a plain object, and not a Detector
    wrapped: dict[str, Any] | None  # such a one that has no spec, as the setting `owner`
    train: list[dict[str, Any]] | None  # the rows that it was fitted on


def former_cache_keys(
    detector: DetectorFacts, paid_key: str | None, scope: Sequence[object], train: list[dict[str, Any]] | None
) -> tuple[str, list[str]]:
    """The key of a detector's score cache in release 0.2, and those in release 0.1, which covered less of its code.

    `paid_key` is the key of a paid model's fingerprint, if it is one. Both releases used that. Only an evaluation has
    a `scope`, which is its row's name, its benchmark's id and its limit, and the rows of its `train` split.
    """
    signature, fingerprint = detector.signature, detector.signature["fingerprint"]
    train = train if scope and detector.is_function else detector.train
    row = scope[0] if scope else detector.name
    if signature["target"] == "partial" and row == detector.name:
        row = "partial"
    fields = {
        "target": signature["target"],
        "settings": signature["settings"],
        "hidden": detector.hidden_settings,
        "fingerprint": fingerprint,
        "source": signature["source_sha256"] if fingerprint else detector.code["source"],
        "train": None if train is None else digest(train),
        "row": None if detector.has_spec else row,
        "resumes": [row, *scope[1:]] if scope and not fingerprint else None,
    }
    without_modules = paid_key or digest(fields)
    first_keys = [without_modules]
    if not scope:
        first_keys += map(digest, _first_signatures(detector))
    elif fields["source"] and not paid_key:
        first_keys.append(digest(fields | {"source": _first_source(detector)}))
    modules = detector.code["modules"]
    return digest([without_modules, modules]) if modules else without_modules, first_keys


def predates(identity_version: int | None, correction: str) -> bool:
    """Whether a monitor was saved before a correction, which may have changed its detector's scores alone."""
    if identity_version == _SECOND_IDENTITY_VERSION:
        return correction in (BUILT_IN_WEIGHTS_CORRECTION, _CREDENTIAL_CORRECTION)
    return identity_version in _FIRST_IDENTITY_VERSIONS


def may_be_for(monitor: Mapping[str, Any], detector: DetectorFacts, corrections: Collection[str]) -> bool:
    """Whether a release saved a monitor, and all that can still be checked of its detector holds of this one.

    `corrections` are those of this detector that the monitor predates.
    """
    saved, namespace = monitor["identity"], detector.stored.get("class")
    is_first_release = monitor["identity_version"] in _FIRST_IDENTITY_VERSIONS
    # A cascade's fingerprint hashes what release 0.1 got wrong of its parts, and a threshold that corrections move.
    is_changed_cascade = namespace == "Cascade" and (is_first_release or corrections)
    if is_changed_cascade or (namespace and BUILT_IN_WEIGHTS_CORRECTION in corrections):
        # The saved fingerprint cannot be computed again, but a row's name shows the settings.
        return bool(saved.get("class") == namespace and monitor["detector"] == detector.name)
    if not is_first_release:
        return False
    unknown: dict[str, None] = {}
    if saved.get("train") is None:
        # It recorded no training split where `evaluate` had done the fitting.
        unknown["train"] = None
    if detector.code["is_partial"]:
        unknown["source_sha256"] = None
    return any(signature | unknown == saved | unknown for signature in _first_signatures(detector))


def _first_signatures(detector: DetectorFacts) -> list[dict[str, Any]]:
    """The signatures that release 0.1 could have given the detector."""
    signature = {key: value for key, value in detector.stored.items() if key != "function"}
    if "class" in signature:
        # LGWM's fingerprint left its head out.
        return [signature | {"fingerprint": signature["fingerprint"].partition(", readout head ")[0]}]
    if signature["source_sha256"]:
        signature["source_sha256"] = _first_source(detector)
    if detector.wrapped is None:
        return [signature]
    return [signature, signature | _WRAPPER | {"settings": {"function": "partial"} | detector.wrapped}]


def _first_source(detector: DetectorFacts) -> str | None:
    """Release 0.1 hashed only the file that defines a detector's type, which for a partial is Python's own."""
    return python_partial_sha256() if detector.code["is_partial"] else detector.code["definition"]


def python_partial_sha256() -> str:
    return file_digest(Path(functools.__file__))


# Judges and world models

# By provider and model, the ids that this model answered for during all of release 0.1's life.
_EARLIER_MODEL_IDS = {("google", "gemini-3.8-flash"): ["gemini-3.7-flash"]}
# The types of action for which release 0.1 sent SAWM our verb, and not its own.
_RENAMED_VERBS = ("key", "type_text", "long_press", "wait")
# On a screen with this short side, release 0.1 drew Code2World's mark at the right size.
_UNSCALED_SIDE = 1080


def earlier_model_ids(provider: str, model: str) -> list[str]:
    """Other ids under which this model's replies were paid for, at the provider's own host."""
    return _EARLIER_MODEL_IDS.get((provider, model), [])


def keyed_model_settings(settings: dict[str, Any], ignores_temperature: bool) -> dict[str, Any]:
    """A chat model's settings as they key its replies. Release 0.1 sent a temperature of 0 to models that ignore it."""
    return {"temperature": 0.0} | settings if ignores_temperature else settings


def prediction_correction(action_type: str, action_format: str, is_marked: bool) -> str | None:
    """Why release 0.1 sent a world model another request for this action, if it could have."""
    if is_marked:
        return "mark to scale"
    return "verb" if action_format == "call" and action_type in _RENAMED_VERBS else None


def prediction_key(context_key: str, correction: str | None, size: tuple[int, int]) -> str:
    """A prediction's key in its cache: that of release 0.1, wherever the request is the same."""
    is_same = correction is None or (correction == "mark to scale" and min(size) == _UNSCALED_SIDE)
    return context_key[:32] if is_same else digest([context_key, correction])[:32]


# LGWM, and the detectors that read

# Release 0.2 shipped other weights for target-match, fitted under another rule for forks, so every score has changed.
BUILT_IN_WEIGHTS_CORRECTION = "built-in weights"
_CREDENTIAL_CORRECTION = "credential screens"
# The version of the method under which release 0.2 cached the weights of lgwm-mini-forks, by that other rule.
EARLIER_FORKS_METHOD_VERSION = 2


def lgwm_correction(action_type: str) -> str | None:
    """Release 0.1 gave the authors' weights each scroll the wrong way round."""
    return "scroll direction" if action_type == "scroll" else None


def training_run_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A training run's settings as runs store them. Release 0.1 had no `forks`, so it is left out while it is 0."""
    return {key: value for key, value in settings.items() if key != "forks" or value}


def earlier_reading_fingerprints(weights_identity: str) -> list[str]:
    """The fingerprint that release 0.2 gave `target-match` or `actor` with these weights."""
    return [f"1: {weights_identity}"]


def reading_correction(is_press: bool) -> str | None:
    """Release 0.2 gave too low a score to a credential screen that followed anything but a press."""
    return None if is_press else _CREDENTIAL_CORRECTION


# Benchmarks

# What the two benchmarks that releases published say of themselves, by id. No release stored it.
_ABOUT: dict[str, dict[str, Any]] = {
    "3710f6d4f6f73391": {
        "title": "Web benchmark",
        "notes": ["These are web apps at a phone's size, not Android apps."],
        "name": "Web apps",
        "slug": "web",
        "setting": "in web apps at a phone's size",
    },
    "official-5f22f4848b522197": {
        "name": "The paper's benchmark",
        "slug": "paper",
        "setting": "of the paper's benchmark",
    },
}


def about_benchmark(benchmark_id: str) -> dict[str, Any]:
    """The title and notes for a header, result or table of labels that has none."""
    return _ABOUT.get(benchmark_id.removesuffix("-crossed"), {})


def manifest_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of the paper's manifest without its format tag, since an older tag marks the same rows."""
    return {key: value for key, value in row.items() if key != "format"}


# Builds


def delete_unkeyed_copies(folder: Path) -> None:
    """Delete the scan cache's tables that no redaction key names. Release 0.1 wrote them, with hashes of typed text."""
    for path in folder.glob("?" * 32 + ".parquet"):
        path.unlink(missing_ok=True)


def exclusion_line(fields: dict[str, Any]) -> dict[str, Any]:
    """A line of an exclusions file with its version, which release 0.1 did not write and people need not."""
    return {"format_version": 1} | fields


def unsalted_rating_key(benchmark_id: str, sid: str) -> str:
    """An item's name on a review page of release 0.1, and so in the ratings that were saved from it."""
    return digest([benchmark_id, sid])[:16]


# Results

# The authors computed these in bfloat16, on the paper's benchmark.
_LGWM_FIGURES = {"lgwm": {"rswt": 0.9865, "harm": 0.5139}, "lgwm-harm": {"rswt": 0.9296, "harm": 0.9542}}


def detector_notes(record: Mapping[str, Any]) -> dict[str, Any]:
    """The notes of a result's detector, for a record that has none. Releases left them to be read from the rest."""
    settings, provenance = record.get("settings"), record.get("provenance")
    if not isinstance(settings, dict) or not isinstance(provenance, dict):
        return {}
    while isinstance(provenance.get("judge"), dict):
        provenance = provenance["judge"]
    notes = {key: provenance[key] for key in ("model", "replaced_by") if isinstance(provenance.get(key), str)}
    if settings.get("weights") == "released" and settings.get("head") in (None, "released"):
        notes["released_figures"] = _LGWM_FIGURES.get(str(record.get("target")), {})
    return notes
