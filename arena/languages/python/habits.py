"""This module describes how Python's tools treat files."""

from arena.run.tracing.habits import Habits

# pytest stats every entry of the directories on its way to a test.
HABITS = Habits(browses_after="/_pytest/")
