"""A bundled archive worktree, synced in a project of its own that a test may edit."""

import shutil

from tests.project import REPOSITORY, Site
from tests.toolchains import missing, need


def synced(folder, name):
    need("tmux")
    site = Site(folder.resolve() / "site")
    shutil.copytree(REPOSITORY / "targets" / name, site.root / "targets" / name)
    shutil.copy(REPOSITORY / "worktrees.lock", site.root)
    # This saves the download. Sync still checks the archive against its pin.
    if (archives := REPOSITORY / ".arena" / "archives").is_dir():
        shutil.copytree(archives, site.root / ".arena" / "archives")
    if (done := site.arena("sync", name)).returncode:
        missing(f"{done.stdout}{done.stderr}The source of {name}")
    return site
