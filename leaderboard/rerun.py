"""Running a submitted result's detector again, which is how a row stops being self-reported."""

import json
import shlex
from collections.abc import Mapping
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from rswt_bench.benchmark.storage import local_folder, open_with_screens
from rswt_bench.detectors.loading import LoadedDetector, load_detector
from rswt_bench.detectors.specs import is_installed_name
from rswt_bench.evaluation.evaluate import NamedDetector, evaluate_each
from rswt_bench.results.changes import change_between
from rswt_bench.results.saving import result_path
from rswt_bench.results.schema import PROBE, Result, parse_result
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, file_digest, read_json

_CHECKSUM_LENGTH = 16
_NOT_RUN_BY_EVAL = {
    "imported": "its scores were imported, so it names no code. Make them again as its provenance says.",
    PROBE: "is a probe's. Make it again with: rswt audit --out FOLDER",
}


class Rerun(NamedTuple):
    """A rerun's `report`, and whether it `agrees` with the submitted scores."""

    report: str
    agrees: bool


@dataclass(frozen=True)
class Submission:
    """A submitted result in its file, and the folder with a maintainer's copy of its `code`."""

    path: Path
    result: Result
    checksum: str
    code: Path

    @classmethod
    def read(cls, path: Path, code: Path) -> Self:
        result = parse_result(read_json(path), path)
        if problem := _NOT_RUN_BY_EVAL.get(result.detector.kind):
            raise RswtError(f"{path}: {problem}")
        if result.trial:
            raise RswtError(f"{path}: is a trial, which no board ranks. Ask for a run without --limit.")
        if not code.is_dir():
            raise UsageError(f"{code}: is no folder. Give --code the folder with your copy of the detector's code.")
        return cls(path, result, file_digest(path)[:_CHECKSUM_LENGTH], code.resolve())

    def plan(self) -> str:
        """All that a rerun takes from the file. It is shown as JSON in ASCII, so that no character can hide."""
        facts = self.result.detector.model_dump(include={"name", "target", "settings", "provenance"})
        return (
            f"{json.dumps(facts, indent=2)}\n\n"
            f"Nothing was run. A rerun loads this target from {self.code} with these settings, and gives it your "
            "rights and API keys.\nRead its code, and every path and address in its settings. "
            f"Then add: --approve {self.checksum}"
        )

    def rerun(self, approved: str, bench: PathLike, out: Path, max_cost: float | None) -> Rerun:
        """Score the benchmark anew, if the file is still the one whose checksum was `approved`."""
        if approved != self.checksum:
            raise UsageError(f"{self.path}: is not the file that you approved. Leave out --approve, and read it again.")
        submitted, bench, out = self.result, local_folder(bench).resolve(), out.resolve()
        split = submitted.benchmark.split
        if (found := open_with_screens(bench, split).id) != submitted.benchmark.id:
            raise UsageError(f"{bench}: is the benchmark {found}, and {self.path} is for another. Give that one.")
        self._check_folders(out)
        with chdir(self.code):
            detector = NamedDetector(self._load().detector, submitted.detector.name, submitted.tuned_on_test)
            [own] = evaluate_each([detector], bench, out, split=split, max_cost=max_cost)
        if own.stopped or not own.has_a_score:
            raise RswtError(f"The rerun did not finish. {own.stopped or 'Every item failed.'}")
        if not own.benchmark.has_labels_of(submitted.benchmark) or own.scores.keys() != submitted.scores.keys():
            raise RswtError(f"{self.path}: its labels are not those of {bench}. Refuse it.")
        change = change_between(submitted, own)
        agrees = change.is_negligible and own.is_ranked
        lines = [f"The rerun {'agrees' if agrees else 'does not agree'} with the submission. {change.text}"]
        if own.detector.fingerprint != submitted.detector.fingerprint:
            lines.append("Its fingerprint differs, so its weights or its prompt may be other ones.")
        saved = shlex.quote(str(result_path(own, out)))
        lines.append(f"To publish your run, put {saved} in the submission's place, and list it in reproduced.txt.")
        return Rerun("\n".join(lines), agrees)

    def _check_folders(self, out: Path) -> None:
        """A submitter could bring a cache of scores along, or name a file that the maintainer has not read."""
        if out == self.path.parent.resolve():
            raise UsageError(f"{out}: holds the submission, and may hold a cache from its author. Give another --out.")
        target = self.result.detector.target
        file = (self.code / target.rpartition(":")[0]).resolve()
        if file.suffix == ".py" and not is_installed_name(target) and not file.is_relative_to(self.code):
            raise RswtError(f"{self.path}: its target is outside {self.code}. Ask for a run from its own folder.")

    def _load(self) -> LoadedDetector:
        """The detector, if its code is what the submission says that it ran."""
        record = self.result.detector
        # A default is recorded as JSON too, which may not give its value back, so only the others are set.
        defaults: Mapping[str, object] = {}
        with suppress(UsageError):
            defaults = load_detector(record.target).identity.settings
        settings = {
            key: json.dumps(value) if isinstance(value, list | dict) else value
            for key, value in record.settings.items()
            if key not in defaults or defaults[key] != value
        }
        loaded = LoadedDetector(load_detector(record.target, **settings))
        hashes = {"source_sha256": loaded.origin.code.source, "modules_sha256": loaded.modules_digest}
        if not loaded.is_installed and any(record.provenance.get(key) != value for key, value in hashes.items()):
            raise RswtError(f"{self.code}: is not the code that {self.path} was made with. Get that version of it.")
        return loaded
