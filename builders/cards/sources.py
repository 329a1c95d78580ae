"""Where a benchmark's screens come from, and under what licence."""

import tomllib
from collections import Counter
from importlib.resources import files
from typing import NamedTuple

from rswt_bench.utils.markdown import escape, table

from ..auditing.subject import Subject


class Source(NamedTuple):
    title: str
    licence: str
    hub_licence: str = "unknown"


_SYNTHETIC = Source("the built-in sample", "drawn by the toolkit: no third party's content")
_UNKNOWN = Source("-", "not known to the builder")


def _sources_in(subject: Subject) -> dict[str, Source]:
    listed = tomllib.loads((files(__package__) / "sources.toml").read_text("utf-8"))["source"]
    known = {name: Source(**entry) for entry in listed for name in entry.pop("names")}
    names = {name for case in (*subject.test, *subject.train) for name in (case.base_source, case.outcome_source)}
    return {name: _SYNTHETIC if subject.header["synthetic"] else known.get(name, _UNKNOWN) for name in sorted(names)}


def hub_licences(subject: Subject) -> list[str]:
    return sorted({source.hub_licence for source in _sources_in(subject).values()})


def source_table(subject: Subject) -> str:
    """Items are counted by where their screen and action come from."""
    test, train = (Counter(case.base_source for case in cases) for cases in (subject.test, subject.train))
    header, used = subject.header, _sources_in(subject)
    read = header.get("sources", {})
    rows = [
        [
            escape(name),
            *(used[name][:2] if name in used else ("none of it is in an item", "-")),
            f"{read[name]:,}" if name in read else "-",
            "the paper's" if subject.is_release else escape(" + ".join(header["official_splits"].get(name, ["none"]))),
            f"{test[name]:,}",
            f"{train[name]:,}",
        ]
        for name in sorted({*used, *read})
    ]
    return table(
        ["Source", "Data set", "Licence", "Episodes read", "Official split", "Test items", "Train items"], rows
    )
