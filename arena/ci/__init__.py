"""What CI asks of the plan: a cache key, shards and their matrix, one report from many, what changed, whose
failure it is, and whether the keys hold every input.

The commands, their flags and the report's fields are the public interface; no name here is.
"""

__all__: list[str] = []
