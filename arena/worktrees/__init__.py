"""Where each worktree is, how it is pinned and checked out, which files it holds, and which tools it has."""
