"""The project of a repository that has no configuration: what `arena init` would write, held in memory."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from arena.adopt.proposal import Proposal, site_text
from arena.config.model import ARENA_FILE
from arena.config.project import Inference
from arena.errors import ArenaError
from arena.memo import Memo, signature
from arena.pages.survey import survey
from arena.workspace.files import list_files

# Nothing in such a file can change what is inferred, unless a page quotes it.
_IRRELEVANT = re.compile(
    r"\.(?:png|jpe?g|gif|svg|ico|webp|woff2?|css|html|po)$"
    r"|(?:^|/)(?:tests?|__tests__|testdata|fixtures|vendor|third_party|\.github)/(?!.*(?:conftest|test_docs|test_examples)\.py$)"
)


def infer_project(root: Path, named_paths: Sequence[Path], memo: Memo | None) -> Inference:
    """Return the configuration for `root`. Unlike that of `init`, it installs nothing."""
    files, signatures = list_files(root, root)
    file_signatures = {file: signature(root / file) for file in files}
    found = survey(root, named_paths, memo)
    if not found.pages:
        raise ArenaError(f"there is no page to check in {root}. Name one: arena PATH")

    proposal = Proposal(root, {ARENA_FILE: site_text(found)}, may_install=False)
    proposal.add_pages()
    proposal.add_quoted_files()

    quoted = {os.path.relpath(quote.path, root) for quote in proposal.plan.quoted.scan.quotes}
    for file, signed in file_signatures.items():
        if file in quoted or not _IRRELEVANT.search(file):
            signatures[f"{root}/{file}"] = signed
    for directory in (".venv", "venv"):
        signatures[f"{root}/{directory}/pyvenv.cfg"] = signature(root / directory / "pyvenv.cfg")
    return Inference(proposal.files()[ARENA_FILE], signatures, found.has_extra_pages)
