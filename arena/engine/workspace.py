"""A workspace holds a project's files and tools, as one run sees them."""

import os
from collections.abc import Mapping
from pathlib import Path

from arena.config.project import STATE, Project
from arena.engine.files import WorktreeFiles
from arena.engine.keys import Keys, LoadedCode
from arena.engine.stores.settings import cache_folder
from arena.engine.tools import Toolbox
from arena.memo import Memo
from arena.workspace.checkout import Worktree
from arena.workspace.files import Digests
from arena.workspace.tools import Tools


def open_memo(root: Path) -> Memo:
    """Open the project's cache of derived values. What another version of the arena saved is ignored."""
    return Memo(root / STATE / "memo/project.json", LoadedCode.of_this_process(root).edition)


class Workspace:
    """A workspace lists and hashes each file once, and probes each tool once. Only `save` writes."""

    def __init__(
        self,
        project: Project,
        checkouts: Mapping[str, Worktree],
        page_suffixes: tuple[str, ...],
        memo: Memo | None = None,
    ) -> None:
        """Open a workspace. `memo` is the one that loaded the project, and new memos are its siblings."""
        self.project = project
        self.code = LoadedCode.of_this_process(project.root)
        self.cache_folder = Path(os.path.realpath(cache_folder(project)))
        self._memo = memo or open_memo(project.root)
        self.trees = {name: self._open_tree(checkout, page_suffixes) for name, checkout in checkouts.items()}
        self.keys = self._new_keys()

    def forget_contents(self) -> None:
        """Hash files and probe tools again from now on. The lists of files stay as they are."""
        for tree in self.trees.values():
            tree.digests = tree.digests.afresh()
        self.keys = self._new_keys()

    def memo(self, name: str) -> Memo:
        """Return the memo of this name. It holds nothing that another version of the arena worked out."""
        return self._memo.sibling(name)

    def save(self) -> None:
        """Save the memos for the next run."""
        memos = [memo for memo in (self.code.memo, self._memo) if memo.is_changed]
        if memos and not self.code.is_replaced():
            for memo in memos:
                memo.save()

    def _new_keys(self) -> Keys:
        tools = Tools(self.memo("tools"), Digests(lambda: self.memo("tool-files")))
        return Keys(self.trees, Toolbox(tools), self.code)

    def _open_tree(self, checkout: Worktree, page_suffixes: tuple[str, ...]) -> WorktreeFiles:
        foreign_folders = [self.cache_folder / "v1"]
        if checkout.quoted.path != checkout.run.path:
            # The quoted checkout is no input, even where it lies inside the one that runs.
            foreign_folders.append(checkout.quoted.path)
        digests = Digests(lambda: self.memo(f"files-{checkout.name}"))
        return WorktreeFiles(
            self.project, checkout, self.memo("listings"), digests, foreign_folders, page_suffixes
        )
