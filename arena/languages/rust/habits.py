"""This module describes how Cargo and rustup treat files."""

from arena.run.tracing.habits import Habits

HABITS = Habits(trusts_times="cargo", caches=r"/registry/(src|index|cache)/|/git/checkouts/|/\.?rustup/")
