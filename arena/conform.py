"""The conformance gate's Python interface, as docs/conformance.md describes it."""

from arena.gates.conform.suites import run_suite

__all__ = ["run_suite"]
