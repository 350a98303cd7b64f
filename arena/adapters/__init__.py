"""These adapters run inside a worktree's own interpreter, which finds them through `{{adapters}}`.

The arena is not installed there, so they import nothing of it and none of its dependencies.
`arena_pytest` is the pytest plugin.
"""

__all__: list[str] = []
