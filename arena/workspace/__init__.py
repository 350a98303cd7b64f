"""Find, pin and check out worktrees, list their files, and tell the versions of their tools.

`arena lock`, `arena sync` and worktrees.lock are the public interface. No Python name here is public.
"""

__all__: list[str] = []
