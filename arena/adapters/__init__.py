"""These adapters run inside a worktree's own interpreter, which finds them through `{{adapters}}`.

The arena is not installed there, so the adapters import neither the arena nor its dependencies.
`arena_pytest` is the pytest plugin.
"""

__all__: list[str] = []
