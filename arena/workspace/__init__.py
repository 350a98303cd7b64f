"""This package finds, pins and checks out worktrees, lists their files, and finds their tools' versions.

`arena lock`, `arena sync` and worktrees.lock are the public interface. No Python name here is public.
"""

__all__: list[str] = []
