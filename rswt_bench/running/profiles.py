"""A detector's profile is measured once on each kind of machine, so that a rerun writes the same result."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ..episode import Transition
from ..files import digest, write_text
from ..learned import LearnedDetector, Profile

FORMAT, FORMAT_VERSION = "rswt-profile", 1


def kept_profile(
    detector: LearnedDetector, transition: Transition, results: Path, cache_key: str, fresh: bool
) -> Profile | None:
    if not detector.hardware:
        return None
    path = results / ".cache" / f"{digest([cache_key, detector.hardware, FORMAT_VERSION])[:32]}.json"
    if not fresh:
        with suppress(FileNotFoundError, ValidationError):
            return Profile.model_validate_json(path.read_bytes())
    profile = detector.profile(transition)
    write_text(path, json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **profile.model_dump()}))
    return profile
