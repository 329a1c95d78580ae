"""Running a submitted result's detector again, which is how a row stops being self-reported."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path

from rswt_bench.benchmark.storage import local_folder, open_with_screens
from rswt_bench.detectors.loading import LoadedDetector, load_as_recorded
from rswt_bench.detectors.specs import is_installed_name
from rswt_bench.evaluation.evaluate import NamedDetector, evaluate_each
from rswt_bench.results.changes import change_between
from rswt_bench.results.saving import result_path
from rswt_bench.results.schema import PROBE, parse_result
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, file_digest, read_json

_CHECKSUM_LENGTH = 16
_NOT_RUN_BY_EVAL = {
    "imported": "its scores were imported, so it names no code. Make them again as its provenance says.",
    PROBE: "is a probe's. Make it again with: rswt audit --out FOLDER",
}
# How the weights of the published rows that know the apps are trained, by their detector.
_TOUR_OPTIONS = {"app-memory": "--model app-memory", "lgwm-mini": "--set held_out=0 --set epochs=50"}


class Submission:
    """The submitted result at `path`, and the folder with a maintainer's copy of its `code`."""

    def __init__(self, path: Path, code: Path) -> None:
        result = parse_result(read_json(path), path)
        if problem := _NOT_RUN_BY_EVAL.get(result.detector.kind):
            raise RswtError(f"{path}: {problem}")
        if result.trial:
            raise RswtError(f"{path}: is a trial, which no board ranks. Ask for a run without --limit.")
        if not code.is_dir():
            raise UsageError(f"{code}: is no folder. Give --code the folder with your copy of the detector's code.")
        if not result.detector.target.isprintable():
            raise RswtError(f"{path}: its target has characters that cannot be shown. Refuse it.")
        self.path, self.result, self.code = path, result, code.resolve()
        self.checksum = file_digest(path)[:_CHECKSUM_LENGTH]

    def plan(self) -> str:
        """What a rerun would load. It is shown as JSON in ASCII, so that no character can hide."""
        facts = self.result.detector.model_dump(include={"name", "target", "settings", "provenance"})
        return (
            f"{json.dumps(facts, indent=2)}\n\n"
            f"Nothing was run. A rerun loads this target from {self.code} with these settings, and gives it your "
            "rights and API keys.\nRead its code, and every path and address in its settings. "
            f"Then add: --approve {self.checksum}"
        )

    def rerun(
        self, approved: str, bench: PathLike, transport: Mapping[str, str], max_cost: float | None
    ) -> tuple[str, bool]:
        """Score the benchmark anew, if the file is still the one whose checksum was `approved`.

        `transport` has the maintainer's own settings that cannot change a score, such as a key's variable.
        It returns a report, and whether the scores agree.
        """
        if approved != self.checksum:
            raise UsageError(f"{self.path}: is not the file that you approved. Leave out --approve, and read it again.")
        # In any other folder, a submitter could have brought a cache of scores along.
        submitted, bench, out = self.result, local_folder(bench).resolve(), cache_folder("reruns").resolve()
        split = submitted.benchmark.split
        if (found := open_with_screens(bench, split).id) != submitted.benchmark.id:
            raise UsageError(f"{bench}: is the benchmark {found}, and {self.path} is for another. Give that one.")
        self._check_has_weights()
        with chdir(self.code):
            detector = NamedDetector(self._load(transport).detector, submitted.detector.name, submitted.tuned_on_test)
            [own] = evaluate_each([detector], bench, out, split=split, max_cost=max_cost)
        if own.stopped or not own.has_a_score:
            raise RswtError(f"The rerun did not finish. {own.stopped or 'Every item failed.'}")
        if not own.benchmark.has_labels_of(submitted.benchmark) or own.scores.keys() != submitted.scores.keys():
            raise RswtError(f"{self.path}: its labels are not those of {bench}. Refuse it.")
        change = change_between(submitted, own)
        agrees = change.is_negligible and own.is_ranked and own.knows_apps == submitted.knows_apps
        lines = [f"The rerun {'agrees' if agrees else 'does not agree'} with the submission. {change.text}"]
        if own.detector.fingerprint != submitted.detector.fingerprint:
            lines.append("Its fingerprint differs, so its weights or its prompt may be other ones.")
        if own.knows_apps != submitted.knows_apps:
            lines.append("Only one of the two knows the apps, so they are in different tracks.")
        if not own.is_ranked:
            lines.append("Its scores do not repeat, so it cannot be ranked.")
        lines.append(f"Your own run, which you can publish in its place: {shlex.quote(str(result_path(own, out)))}")
        return "\n".join(lines), agrees

    def _check_has_weights(self) -> None:
        record = self.result.detector
        weights, options = str(record.settings.get("weights") or ""), _TOUR_OPTIONS.get(record.target)
        # A name of two parts may be a repository on the hub.
        is_missing = re.fullmatch(r"[\w.-]+/?", weights) and not (self.code / weights).exists()
        if options and self.result.knows_apps and is_missing:
            raise RswtError(
                f"{self.code}: lacks the weights {weights} of {self.path}. Train them there. "
                f"For a published row, that is: rswt train data/tours {options} --out {weights}"
            )

    def _load(self, transport: Mapping[str, str]) -> LoadedDetector:
        """The detector, if its code is what the submission says that it ran."""
        record = self.result.detector
        file = Path(os.path.expanduser(record.target.rpartition(":")[0])).resolve()  # noqa: PTH111 (it never raises)
        if file.suffix == ".py" and not is_installed_name(record.target) and not file.is_relative_to(self.code):
            raise RswtError(f"{self.path}: its target is outside {self.code}. Ask for a run from its own folder.")
        loaded = LoadedDetector(load_as_recorded(record.target, record.settings, transport))
        if others := transport.keys() - set(loaded.detector.transport_settings):
            raise UsageError(f"The setting {min(others)!r} can change a score, so a rerun takes it from the result.")
        hashes = {"modules_sha256": loaded.modules_digest}
        if not loaded.is_installed:
            hashes["source_sha256"] = loaded.origin.code.source
        if any(record.provenance.get(key) != value for key, value in hashes.items()):
            raise RswtError(f"{self.code}: is not the code that {self.path} was made with. Get that version of it.")
        return loaded
