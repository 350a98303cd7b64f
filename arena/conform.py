"""This module is the conformance gate's Python interface, which docs/conformance.md describes."""

from arena.gates.conform.suites import run_suite

__all__ = ["run_suite"]
