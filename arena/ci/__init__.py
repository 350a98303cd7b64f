"""This package answers the questions that a CI job asks about the plan.

This package computes cache keys, splits a run into shards and merges their reports. It also finds what has
changed since a commit, whether that commit fails too, and whether the keys hold every input.

The commands, their flags and the report's fields are the public interface. No Python name here is public.
"""

__all__: list[str] = []
