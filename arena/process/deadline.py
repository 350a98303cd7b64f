"""Deadlines: the one scale that applies to all of them, and how a missed one is told."""

import math
import os

from arena.errors import ArenaError


def scaled(seconds: float) -> float:
    """`seconds` times ARENA_DEADLINE_SCALE. Nothing else, load included, stretches a deadline."""
    text = os.environ.get("ARENA_DEADLINE_SCALE") or "1"
    try:
        scale = float(text)
    except ValueError:
        scale = math.nan
    if not 0 < scale < math.inf:
        raise ArenaError(f'ARENA_DEADLINE_SCALE: expected a positive number, found "{text}".')
    return seconds * scale


def missed_deadline(elapsed: float, allowed: float) -> str:
    load = f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    return f"ran {elapsed:.1f} s of {allowed:g} s allowed ({load})"
