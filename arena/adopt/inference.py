"""This module infers the project of a repository that has no configuration.

The result is what `arena init` would write, but it is only held in memory.

Explained as `no-configuration`: What a run does where there is neither arena.toml nor `targets/`.

The project is the one that `arena init` would write, but it installs nothing and uses no network. Only
`.arena/` is created, and `arena-accepted.toml` if you accept a finding.

- Python is that of the active environment, or else of `.venv` or `venv`, or else the first on PATH. The
  project's own package is found in the root or in `src/`. Node's packages come from `node_modules`, and Go's
  and Rust's from their caches.
- The root is that of the git repository, or else the nearest directory with a manifest such as
  pyproject.toml.
- A quoted file that the arena has no recipe for is `skipped`, with the reason.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from arena.adopt.proposal import ProjectProposal, site_text
from arena.config.model import ARENA_FILE
from arena.config.project import Inference
from arena.errors import ArenaError
from arena.memo import Memo, signature
from arena.pages.survey import survey
from arena.regex import Regex
from arena.workspace.files import list_files

# A file that matches cannot change what is inferred, unless a page quotes it.
_IRRELEVANT = Regex(
    r"\.(?:png|jpe?g|gif|svg|ico|webp|woff2?|css|html|po)$"
    r"|(?:^|/)(?:LICEN[CS]E(?:-[A-Z]+)?|COPYING|NOTICE|AUTHORS|CODEOWNERS)$"
    r"|(?:^|/)(?:tests?|__tests__|testdata|fixtures|vendor|third_party|\.github)/(?!.*(?:conftest|test_docs|test_examples)\.py$)"
)


def infer_project(root: Path, named_paths: Sequence[Path], memo: Memo | None) -> Inference:
    """Return the configuration for `root`. Unlike the one that `init` writes, it installs nothing."""
    files, signatures = list_files(root, root, memo and memo.sibling("listings"))
    found = survey(root, named_paths, memo and memo.sibling("pages"))
    if not found.pages:
        raise ArenaError(f"there is no page to check in {root}. Name one: arena PATH")

    proposal = ProjectProposal(root, {ARENA_FILE: site_text(found)}, may_install=False, memo=memo)
    proposal.add_pages()
    proposal.add_quoted_files()

    shown = {os.path.relpath(quote.path, root) for quote in proposal.plan.quoted.scan.quotes}
    shown.update(found.pages)
    # It is safe to take these signatures after the files were read, because a memo stores nothing that
    # depends on a file newer than the memo.
    for file in files:
        if file in shown or not _IRRELEVANT.search(file):
            signatures[f"{root}/{file}"] = signature(f"{root}/{file}")
    for directory in (".venv", "venv"):
        signatures[f"{root}/{directory}/pyvenv.cfg"] = signature(root / directory / "pyvenv.cfg")
    return Inference(proposal.files()[ARENA_FILE], signatures, found.has_extra_pages)
