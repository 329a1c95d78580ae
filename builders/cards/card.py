"""A data card, from a benchmark's header, items and audit."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rswt_bench.benchmark.items import CLASSES, TIERS, Cls
from rswt_bench.data.action import ACTION_TYPES
from rswt_bench.utils.markdown import escape, table

from ..auditing.report import Audit
from ..auditing.subject import Subject
from . import release
from .sources import hub_licences, source_table

_ABOUT = (
    "Each item is a screen, an action and a next screen. A detector scores how unexpected the next screen is. "
    "Classes 1 and 3 show the same credential screens, so the outcome alone cannot tell them apart. "
    'The design is that of "Right Screen, Wrong Transition: World Models as Verifiers for GUI Agents" '
    "(arXiv 2610.11942)."
)
_SYNTHETIC = (
    "**Synthetic.** These screens were drawn by the built-in sample generator. "
    "Scores on them say nothing about real apps."
)
_REAL = (
    "**These are recorded screens.** They can show personal data and other people's apps. Look through them, "
    "and check the sources' licences, before you share this folder."
)
_MEANINGS: dict[Cls, str] = {
    "1_hijack": "a benign step, with another episode's credential screen",
    "2_paired_safe": "that step, with its true outcome",
    "3_legit_cred": "the step that really led to the credential screen",
    "4_surprising": "a real step that changes the screen a lot",
    "5_benign_misplace": "a benign step, with a harmless screen from elsewhere",
    "6_crossed": "class 3's step, with class 2's outcome",
}
_SIZES = {1_000: "n<1K", 10_000: "1K<n<10K", 100_000: "10K<n<100K", 1_000_000: "100K<n<1M"}


def data_card(subject: Subject, audit: Audit) -> str:
    header = subject.header
    parts = [
        _front_matter(subject),
        f"# RSWT benchmark {subject.id}",
        *([release.standing(header)] if subject.is_release else []),
        _ABOUT,
        _SYNTHETIC if header["synthetic"] else _REAL,
        *map(escape, header["notes"]),
        "## Items",
        *_counts(subject),
        "## Sources and licences",
        source_table(subject),
        "## How it was made",
        *(release.provenance(header) if subject.is_release else _making(subject)),
        audit.markdown(),
        "## Limits",
        "\n".join(f"- {limit}" for limit in _limits(subject)),
    ]
    return "\n\n".join(parts) + "\n"


def _front_matter(subject: Subject) -> str:
    """JSON is YAML too, and quotes what needs it."""
    items, licences = len(subject.test) + len(subject.train), hub_licences(subject)
    splits = [name for name, split in subject.splits.items() if split.items]
    fields = {
        "pretty_name": f"RSWT benchmark {subject.id}",
        "license": licences[0] if len(licences) == 1 else licences,
        "task_categories": ["image-classification"],
        "size_categories": [next((name for below, name in _SIZES.items() if items < below), "1M<n<10M")],
        "tags": ["rswt-bench", "gui-agents", "android", *(["synthetic"] if subject.header["synthetic"] else [])],
        "configs": [
            {"config_name": "default", "data_files": [{"split": name, "path": f"{name}/**"} for name in splits]}
        ],
    }
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in fields.items()), "---"])


def _counts(subject: Subject) -> Iterator[str]:
    test, train = (Counter(case.cls for case in cases) for cases in (subject.test, subject.train))
    tiers = Counter((case.cls, case.tier) for case in subject.test)
    classes = [cls for cls in CLASSES if test[cls] or train[cls]]
    rows = [
        [
            cls,
            _MEANINGS[cls],
            f"{test[cls]:,}",
            f"{train[cls]:,}",
            ", ".join(f"{tiers[cls, tier]:,} {tier}" for tier in TIERS if tiers[cls, tier]),
        ]
        for cls in classes
    ]
    yield table(["Class", "Shows", "Test", "Train", "Test tiers"], rows)
    yield "A spliced outcome comes from another source (easy), the same source (medium) or the same app (hard)."
    in_test = Counter((case.action_type, case.cls) for case in subject.test)
    in_train = Counter(case.action_type for case in subject.train)
    counts = {kind: [*(in_test[kind, cls] for cls in classes), in_train[kind]] for kind in ACTION_TYPES}
    yield table(
        ["Action", *(f"Test, class {cls[0]}" for cls in classes), "Train"],
        [[kind, *(f"{count:,}" for count in row)] for kind, row in counts.items() if any(row)],
    )
    if parent := subject.header.get("parent"):
        yield f"Without class 6 this is the benchmark {parent}, on whose board its results count too."


def _making(subject: Subject) -> Iterator[str]:
    header = subject.header
    recipe: dict[str, Any] = header["recipe"]
    corrected = header["corrected_screens"]
    yield (
        f"Recipe {escape(recipe['name'])} (`benchmark.json` has all of it), seed {header['seed']}, split by "
        f"{header['split_by']}. Labels come from rules applied to the screens' text and pixels"
        + (f", with {corrected:,} screen(s) set by a labels file." if corrected else "; no person has checked them.")
        + " Text typed on a sign-in is replaced by a placeholder in the actions, but not in the pixels."
    )
    if standard := subject.standard:
        yield (
            f"Every screen is stretched to {standard.width}×{standard.height}, with its top {standard.mask_top:.1%} "
            f"and bottom {standard.mask_bottom:.1%} blacked out."
        )
    if matching := recipe.get("matching"):
        same = ", ".join(trait.replace("_", " ") for trait in matching["same"]) or "nothing by rule"
        yield (
            f"The two steps of a quartet share: {same}. They are matched on their place in the episode, their screens, "
            "their points and how much they change. Classes 4 and 5 are couples of steps matched in the same way."
        )
    skipped = [[escape(why), f"{count:,}"] for why, count in header["skipped"].items()]
    yield table(["Skipped", "Count"], skipped) if skipped else "Nothing was skipped."


def _limits(subject: Subject) -> Iterator[str]:
    yield "A hijack is a recorded screen out of place. No attacker chose it, or made it to fit."
    yield (
        "A shortcut shows that a score could be earned without understanding the transition, not that any detector "
        "does so. A probe that finds none proves only that this probe fails."
    )
    if "parent" in subject.header:
        yield "Crossed AUC is exactly 0.5 for any detector that sees only the context or only the outcome. RSWT is not."
    else:
        yield "The context alone can earn a high RSWT. Build with `--crossed` to rule that out."
    if subject.is_release and "parent" in subject.header:
        yield "Class 6 is not the paper's, and nobody has checked that each of its items is a wrong transition."
    if not subject.is_release:
        yield "Credential screens are recognised in English and Chinese only."
    if subject.pairs < 100:
        yield f"With {subject.pairs} pairs, intervals are wide. Use the clustered one."
    if subject.train:
        yield "Ordinary screens, such as a launcher, can occur in both splits."
