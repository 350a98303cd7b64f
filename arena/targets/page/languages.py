"""This module decides which languages a page's run takes, and which of them it compiles."""

import posixpath
from collections.abc import Collection, Iterator, Set
from fnmatch import fnmatchcase
from pathlib import Path

from arena.engine.files import WorktreeFiles
from arena.errors import did_you_mean
from arena.language import Language, all_languages, nearest_manifest
from arena.pages.code import file_name_of, language_of
from arena.pages.model import Block, BlockKind
from arena.targets.page.spec import PageSpec

DOCTEST = "doctest"
"""In `only`, this word stands for the blocks that doctest or Sphinx would run."""


def is_taken(block: Block, only: Collection[str]) -> bool:
    """Return whether `only` lets a page take `block`. Any language may read a data file."""
    if not only or language_of(block) in only:
        return True
    if DOCTEST in only and block.testing.by_doctest:
        return True
    return bool(file_name_of(block)) and block.kind is not BlockKind.PROGRAM


def find_manifests(
    tree: WorktreeFiles, directory: Path, languages: Set[str], only: Collection[str]
) -> dict[str, Path | None]:
    """Return the manifest of each of the languages of a page in `directory` that has one, or is in `only`."""
    manifests = {}
    for name in sorted(languages & all_languages().keys()):
        language = all_languages()[name]
        manifest = nearest_manifest(language, tree.root, directory / "page")
        if name in only:
            manifest = manifest or _shallowest_manifest(language, tree)
        if manifest or name in only:
            manifests[name] = manifest
    return manifests


def _shallowest_manifest(language: Language, tree: WorktreeFiles) -> Path | None:
    found = []
    for file in tree.files():
        if any(fnmatchcase(posixpath.basename(file), pattern) for pattern in language.manifests):
            found.append(file)
    return tree.root / min(found, key=lambda file: (file.count("/"), file)) if found else None


def languages_that_run() -> list[str]:
    """Return the names of the languages whose blocks a page can compile or run."""
    languages = all_languages().values()
    return [
        language.name
        for language in languages
        if (language.blocks or language.compiler) and not language.is_data
    ]


def check_language_names(spec: PageSpec) -> Iterator[str]:
    """Yield a message for each name in `only` and `preamble` that is not a language whose blocks can run."""
    if not (spec.only or spec.preamble):
        return
    known = languages_that_run()
    usual_names = {alias: name for name in known for alias in all_languages()[name].aliases}
    for key, names, valid in (("only", spec.only, [*known, DOCTEST]), ("preamble", spec.preamble, known)):
        for name in names:
            if name in usual_names:
                yield f'{key}: unknown language "{name}". Did you mean "{usual_names[name]}"?'
            elif name not in valid:
                hint = did_you_mean(name, valid) or f" Expected one of: {', '.join(valid)}."
                yield f'{key}: unknown language "{name}".{hint}'
