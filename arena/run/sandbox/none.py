"""`NoSandbox` is used when the example is not isolated, or when the whole arena already is."""

from arena.run.sandbox import Sandbox


class NoSandbox(Sandbox):
    is_worktree_writable = True

    def __init__(self, name: str = "none") -> None:
        """Take the name of the sandbox around the arena, if there is one."""
        self.name = name
