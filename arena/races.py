"""The race gate's Python interface, as docs/races.md describes it."""

from arena.gates.races import LANES, missing_programs, run_target

__all__ = ["LANES", "missing_programs", "run_target"]
