"""No sandbox of its own: the example is not isolated, or the whole arena already is."""

from arena.run.sandbox import Sandbox


class NoSandbox(Sandbox):
    is_worktree_writable = True

    def __init__(self, name: str = "none") -> None:
        """`name` is that of the sandbox around the arena, if there is one."""
        self.name = name
