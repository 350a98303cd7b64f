"""This module is the race gate's Python interface, which docs/races.md describes."""

from arena.gates.races import LANES, missing_programs, run_target

__all__ = ["LANES", "missing_programs", "run_target"]
