"""The conformance gate: one small kit, and two suites on it that name the rule a program broke.

`run_suite` checks a harness (JSON-RPC over stdio) or an arena adapter, and answers with a `Result`.
"""

from arena.conform.suites import run_suite

__all__ = ["run_suite"]
