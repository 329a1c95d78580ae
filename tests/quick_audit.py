"""Quicker builds, for tests that do not look at the audit's probes."""

from unittest import mock


def without_probes():
    """A context in which a build's audit checks the invariants but fits no probe. Probes take most of a small build."""
    return mock.patch("rswt_bench.builders.auditing.shortcuts.PROBES", {})
