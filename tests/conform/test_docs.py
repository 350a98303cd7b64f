"""The manual names everything that the kit can say, and its harness does what it claims."""

import re
import sys
from pathlib import Path
from typing import get_args

from arena.gates.conform.fake import Mode
from arena.gates.conform.kit import Violation
from arena.gates.conform.suites import cases_of, run_suite

DOCS = Path(__file__).parents[2] / "docs"


def test_every_case_violation_and_mode_is_documented():
    cases = [case.__name__ for case in (*cases_of("harness"), *cases_of("adapter"))]
    page = (DOCS / "conformance.md").read_text()
    assert [name for name in (*cases, *Violation, *get_args(Mode)) if f"`{name}`" not in page] == []


def test_the_documented_harness_conforms(tmp_path, monkeypatch):
    monkeypatch.setenv("ARENA_DEADLINE_SCALE", "10")
    [source] = re.findall(r"```python\n(.*?)```", (DOCS / "harness-protocol.md").read_text(), re.DOTALL)
    result = run_suite("harness", [sys.executable, "-c", source], cwd=tmp_path, env={})
    assert result.reason == "2 passed, 4 skipped, 0 failed"
