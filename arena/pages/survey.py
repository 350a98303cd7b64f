"""This module finds the pages that a repository's sites render, their dialects, and what is left out."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from arena.config import globs
from arena.config.project import Project
from arena.config.site import Site
from arena.language import all_languages
from arena.memo import Memo, signature
from arena.pages.content import (
    GENERATORS,
    ContentDirectory,
)
from arena.pages.dialects import dialects, page_suffixes
from arena.pages.docstrings import quoting_lines
from arena.pages.generators import Unreadable
from arena.pages.listing import SKIPPED_FOLDERS, PageListing
from arena.pages.model import MODULE_SUFFIX, Broken, Scan
from arena.pages.scan import scan_pages
from arena.pages.sources import MISSING, Sources, read_bytes
from arena.pages.testers import find_tester
from arena.regex import Regex
from arena.text import listed, plural
from arena.workspace.files import list_files

_USUAL_FOLDERS = ("docs", "doc", "documentation")
_NEVER = r"\.[^/]+|node_modules|site-packages|_build"
_HIDDEN = Regex(rf"(?:^|/)(?:{_NEVER})/")
# Outside a site, files in these directories belong to someone else or to a test. They may be broken on
# purpose.
_FOREIGN = Regex(rf"(?:^|/)(?:{_NEVER}|vendor|third_party|tests?|__tests__|testdata|fixtures)/")
_SAMPLES = Regex(r"(?:^|/)(?:examples?|samples?|templates?|bench\w*|playground|integration)/")
_NOT_A_MODULE = Regex(
    r"(?:^|/)(?:(?:__main__|setup|conftest|noxfile|test_\w+)\.py$|(?:docs?|examples?|scripts|_vendor)/)"
)
_PROMPT = re.compile(rb"""(?m)^[ \t]*(?:r?["']{3})?>>> """)
_CODE_BLOCK = re.compile(_PROMPT.pattern + rb"|^[ \t]*(?:```|\.\. code-block:: )py")
NOT_FOR_USERS = Regex(
    r"(?i)(?:.*/)?(?:change(?:s|[-_]?logs?)|history|news|versions|whats[-_]?new"
    r"|release[-_]?(?:notes|process)|releasing|migration|contributing)[./].*"
)
"""This matches the pages about earlier releases, and those for a developer with a clone of the repository."""
_FENCES = {"native", "code_import"}


class Survey(NamedTuple):
    """A site survey says which pages a repository has, and which settings it takes to read them."""

    keys: dict[str, Any]
    """site.toml needs these keys: `pages`, and perhaps `dialects`, `source_root` and `quoted_snapshot`."""
    pages: tuple[str, ...]
    """The globs of `pages` match these files, whose paths are relative to the root."""
    generators: tuple[str, ...]
    left_out: tuple[str, ...]
    """Each of these lines tells the user what is not read, and why."""
    has_extra_pages: bool = False
    """True means that some page is listed only because the command line names it."""

    @property
    def summary(self) -> str:
        if not self.pages:
            return "found no page; list yours in its `pages`"
        patterns = [pattern for pattern in self.keys["pages"] if pattern[0] != "!"]
        names = f" ({', '.join(self.generators)})" if self.generators else ""
        return f"{plural(len(self.pages), 'page')}{names} in {', '.join(patterns)}"


Sites = list[tuple[str, ContentDirectory]]  # Each directory is paired with its generator's name.


def survey(root: Path, named_paths: Sequence[Path] = (), memo: Memo | None = None) -> Survey:
    """Find the pages of a repository. The pages at `named_paths` are taken in any case."""
    files = list_files(root, root)[0]
    sites, notes = _find_sites(root, files)
    folders, left_out = _pages_of_sites(root, files, sites)
    site_folders = set(folders.values())
    names = sorted({name for name, site in sites if os.path.relpath(site.folder, root) in site_folders})
    for _, site in sites:
        notes += [f"the pages that {maker} writes during the build" for maker in site.makers]

    others = []
    for file in files:
        if not file.lower().endswith(page_suffixes()) or file in folders or file in left_out:
            continue
        if _FOREIGN.search(file):
            left_out[file] = "in a hidden, vendored or test folder"
        else:
            left_out[file] = "outside the sites, with no quote"
            others.append(file)
    candidates = {str(root / page): root for page in (*folders, *others)}
    scan = scan_pages(Project(root, Site(), {}), {}, memo, candidates, all_dialects=True)
    folders |= _pick_other_pages(scan, others, site_folders, _find_package_folders(files))
    if not folders:
        folders = {page: "" for page in others if "/" not in page}
    folders |= _modules_with_doctests(root, files, memo)
    for page in list(folders):
        why = _why_left_out(scan, page, folders)
        if why:
            left_out[page] = why
            del folders[page]

    extra_pages = [page for page in _expand_named_pages(root, named_paths, folders) if page not in folders]
    if extra_pages:
        folders |= dict.fromkeys(extra_pages, "")
        candidates |= {str(root / page): root for page in extra_pages}
        scan = scan_pages(Project(root, Site(), {}), {}, memo, candidates, all_dialects=True)

    read = {*folders, *(os.path.relpath(part, root) for part in scan.parts)}
    notes += _summarize_left_out({file: why for file, why in left_out.items() if file not in read})
    keys = {
        "pages": _make_patterns(root, folders),
        "dialects": _choose_dialects(scan, folders, names, notes),
        "source_root": _choose_source_root(root, sites),
        "quoted_snapshot": next(filter(_is_snapshot, files), None),
    }
    keys = {name: value for name, value in keys.items() if value is not None}
    return Survey(keys, tuple(sorted(folders)), tuple(names), tuple(notes), bool(extra_pages))


def _modules_with_doctests(root: Path, files: Sequence[str], memo: Memo | None) -> dict[str, str]:
    """Return the modules of the project's packages that hold doc tests, each with its package's folder."""
    present = set(files)
    projects = {"", *_find_package_folders(files)}
    homes = set()
    for project in projects:
        for home in ("", "src", "lib"):
            homes.add(posixpath.join(project, home).rstrip("/"))
    tester = find_tester(Sources(root, (), None), [root], is_module=True)
    sign = _CODE_BLOCK if tester.reads_docstrings else _PROMPT
    modules = {}
    for file in files:
        if not file.endswith(MODULE_SUFFIX) or _is_no_module(file):
            continue
        folder = posixpath.dirname(file)
        package = ""
        while folder not in homes and f"{folder}/__init__.py" in present:
            package = folder
            folder = posixpath.dirname(folder)
        if folder in homes and _contains(root / file, sign, memo):
            modules[file] = package
    return modules


def _contains(path: Path, sign: re.Pattern[bytes], memo: Memo | None) -> bool:
    signed = signature(path)
    name = f"{sign.pattern!r} in {path}"
    found = memo.get_signed(name, signed) if memo else None
    if found is None:
        try:
            found = bool(sign.search(read_bytes(path)))
        except Broken:
            found = False
        if memo:
            memo.put_signed(name, signed, found)
    return bool(found)


def _why_left_out(scan: Scan, page: str, pages: Collection[str]) -> str:
    """Return why a page that was found should not be checked, or an empty string if it should be."""
    path = scan.root / page
    blocks = scan.documents.get(path)
    if blocks is None:
        return ""
    if NOT_FOR_USERS.fullmatch(page) and not any(block.origin for block in blocks):
        has_own_blocks = any(block.page == path for block in blocks)
        if has_own_blocks:
            return "about earlier releases, or for contributors"
    if path.is_symlink() and os.path.relpath(path.resolve(), scan.root) in pages:
        return "a link to another page"
    return ""


def _expand_named_pages(root: Path, paths: Sequence[Path], found: Collection[str]) -> Iterator[str]:
    """Yield the pages that `paths` name. A directory in which pages were found names no further ones."""
    for path in paths:
        name = os.path.relpath(path, root)
        if not path.is_relative_to(root) or path == root:
            continue
        if path.is_file():
            if name.lower().endswith(page_suffixes()):
                yield name
        elif not any(page.startswith(f"{name}/") for page in found):
            for file in globs.expand(path, "**", skip=SKIPPED_FOLDERS):
                if file.lower().endswith(page_suffixes()):
                    yield f"{name}/{file}"


def _find_package_folders(files: Sequence[str]) -> set[str]:
    """Return the folders that hold the manifest of a package."""
    manifests = []
    for language in all_languages().values():
        manifests += [f"**/{name}" for name in language.manifests]
    return {posixpath.dirname(file) for file in globs.matching(tuple(manifests), files, folders=False)}


def _pages_of_sites(root: Path, files: Sequence[str], sites: Sites) -> tuple[dict[str, str], dict[str, str]]:
    """Return two maps of the pages in the sites' directories.

    The first maps each rendered page to its site's directory. The second maps each other page to the reason
    why it is left out.
    """
    folders = {}
    left_out = {}
    suffixes = page_suffixes()
    for generator, content in sites:
        folder = os.path.relpath(content.folder, root)
        prefix = "" if folder == "." else f"{folder}/"
        for file in files:
            if not file.startswith(prefix):
                continue
            inside = file.removeprefix(prefix)
            if file.endswith(content.suffixes) and not _HIDDEN.search(inside) and content.renders(inside):
                folders[file] = folder
            elif file.endswith(".ipynb") and not _HIDDEN.search(inside):
                left_out[file] = "a notebook, which the arena cannot read"
            elif file.lower().endswith(suffixes) and prefix:
                left_out[file] = f"not a page of the {generator} site"
    return folders, left_out


def _choose_dialects(
    scan: Scan, pages: Collection[str], sites: Sequence[str], notes: list[str]
) -> list[str] | None:
    """Return the dialects to list, or None if the default ones will do. Add what stays unread to `notes`."""
    used: set[str] = set()
    for path, names in scan.dialects.items():
        if os.path.relpath(path, scan.root) in pages:
            used.update(names)
    defaults = {name for name, dialect in dialects().items() if dialect.default}
    sources = Sources(scan.root, (), None)
    if "autodoc" in used and not any(quoting_lines(sources, package) for package in scan.packages):
        used.remove("autodoc")
        count = sum(block.page.suffix == ".py" and not block.has_prompts for block in scan.blocks)
        if count:
            found = plural(count, "code block")
            notes.append(f'{found} in docstrings, with no >>>: to read them, add "autodoc" to dialects')
        elif not any(page.endswith(MODULE_SUFFIX) for page in pages):
            notes.append('the docstrings that pages show: to read them, add "autodoc" to dialects')
    if "Hugo" in sites and _file_is_a_title(scan):
        notes.append('fences with file=, which seems to be a title: if it is not, add "native" to dialects')
        return sorted((used | defaults) - _FENCES)
    if used <= defaults:
        return None
    return sorted(used | {"native"})


def _choose_source_root(root: Path, sites: Sites) -> str | None:
    """Return VitePress's `srcDir` if `source_root` must name it, and otherwise None.

    A page looks for .vitepress in the directories above it, so it cannot find one that lies elsewhere.
    """
    folders = [content.folder for generator, content in sites if generator == "VitePress"]
    if len(folders) != 1:
        return None
    source_dir = folders[0]
    for folder in (source_dir, *source_dir.parents):
        if (folder / ".vitepress").exists():
            return None
    return os.path.relpath(source_dir, root)


def _is_snapshot(file: str) -> bool:
    return posixpath.basename(file) == "example-sources.json" and not _FOREIGN.search(file)


def _find_sites(root: Path, files: Sequence[str]) -> tuple[Sites, list[str]]:
    """Return each generator's content directories, and a message for each unreadable configuration."""
    sources = Sources(root, (), None)
    sites = []
    unreadable = []
    for generator, (names, contents) in GENERATORS.items():
        sign = re.compile(rf"(|.*?/)(?:{'|'.join(map(re.escape, names))})(?:/|$)")
        for folder in sorted({match[1] for match in map(sign.match, files) if match}):
            if _FOREIGN.search(folder):
                continue
            try:
                found = list(contents(sources, root / folder))
            except Unreadable as error:
                # A config.toml that cannot be read is most likely not Hugo's.
                if error.path.stem != "config" or generator != "Hugo":
                    where = os.path.relpath(error.path, root)
                    unreadable.append(f"{where}: {error}. Check that `pages` has the pages of that site")
                continue
            sites += [(generator, content) for content in found if content.folder.is_relative_to(root)]
    return sites, unreadable


def _file_is_a_title(scan: Scan) -> bool:
    """Return whether most fences with `file=` have their own text and name no file."""
    fences = [quote for quote in scan.quotes if quote.selector.dialect in _FENCES]
    labels = sum(bool(quote.pasted) and MISSING in (quote.error or "") for quote in fences)
    is_ours = any(quote.region or (quote.pasted is None and quote.text) for quote in fences)
    return not is_ours and labels >= 5 and 2 * labels > len(fences)


def _pick_other_pages(
    scan: Scan, pages: Sequence[str], site_folders: set[str], package_folders: set[str]
) -> dict[str, str]:
    """Return the pages to read beside the sites, each with the folder whose glob should take it in.

    They are the READMEs of the repository and its packages, their docs folders, and pages that quote a file.
    """
    taken = {}
    with_copies = {quote.page for quote in scan.quotes if quote.is_copy}
    for page in pages:
        folder, name = posixpath.split(page)
        docs_folder = _find_docs_folder(page, site_folders, package_folders)
        is_quoting = not docs_folder and _is_quoting(scan, page, bool(site_folders))
        is_package = not folder or (folder in package_folders and not _SAMPLES.search(page))
        if docs_folder:
            taken[page] = docs_folder
        elif is_quoting and not site_folders and folder:
            named = re.match(rf"(?:.*?/)??(?:{'|'.join(_USUAL_FOLDERS)}|content|pages)(?=/)", page)
            taken[page] = named[0] if named else folder
        elif (
            is_quoting
            or scan.root / page in with_copies
            or (is_package and re.fullmatch(r"readme\.\w+", name, re.IGNORECASE))
        ):
            taken[page] = ""
    # A glob for the folder of a page that quotes takes in its neighbours.
    for folder in sorted(filter(None, set(taken.values())), key=len, reverse=True):
        taken |= {page: folder for page in pages if page.startswith(f"{folder}/")}
    return taken


def _find_docs_folder(page: str, site_folders: set[str], package_folders: set[str]) -> str:
    """Return the folder of documentation that holds `page` and no site, if it belongs to a package."""
    folder = ""
    for name in page.split("/")[:-1]:
        parent = folder
        folder = posixpath.join(parent, name)
        if name not in _USUAL_FOLDERS or _SAMPLES.search(folder):
            continue
        holds_site = any(f"{site}/".startswith(f"{folder}/") for site in site_folders)
        if not holds_site and (not parent or parent in package_folders or folder in package_folders):
            return folder
    return ""


def _is_quoting(scan: Scan, page: str, has_sites: bool) -> bool:
    """Return whether a page outside the sites quotes a file."""
    quotes = [block.origin for block in scan.documents[scan.root / page] if block.origin]
    if not has_sites:
        return bool(quotes)
    if scan.root / page in scan.parts:
        return False  # It is read with the page that includes it.
    # Where the generators are known, another page with a dead directive of theirs only mentions it.
    return any(not quote.error or quote.selector.dialect == "native" for quote in quotes)


def _make_patterns(root: Path, folders: dict[str, str]) -> list[str]:
    """Return globs that match the pages, and a `!` pattern for everything else that those globs reach.

    Globs are used in place of names so that pages which are added later count too.
    """
    single_pages = set()
    folder_globs = set()
    for page, folder in folders.items():
        if not folder or globs.is_glob(folder):
            single_pages.add(page)
        else:
            folder_globs.add(posixpath.normpath(f"{folder}/**/*{posixpath.splitext(page)[1]}"))
    patterns = []
    for pattern in single_pages | folder_globs:
        is_covered = globs.matcher(tuple(sorted(folder_globs - {pattern})), folders=False)
        if not is_covered(pattern):
            patterns.append(pattern)
    patterns.sort(key=lambda pattern: (pattern.count("/"), pattern))
    return [*patterns, *(f"!{path}" for path in _paths_to_negate(root, patterns, folders))]


def _paths_to_negate(root: Path, patterns: Sequence[str], pages: Collection[str]) -> list[str]:
    """Return what `patterns` reach besides `pages`, each as the outermost path that holds no page."""
    listing = PageListing()
    listing.add(root, patterns, "", None)
    neighbours = [path for path in listing.neighbours if path.lower().endswith(page_suffixes())]
    wanted = set(pages)
    unwanted = []
    for path in (*listing.pages, *neighbours):
        file = path.removeprefix(os.path.join(root, ""))
        if file.endswith(MODULE_SUFFIX) and not _is_no_module(file):
            wanted.add(file)  # A module with no doctest may get one later.
        elif file not in wanted:
            unwanted.append(Path(file))

    needed_folders: set[Path] = set()
    for folder in map(Path, set(map(posixpath.dirname, wanted))):
        needed_folders.update([folder, *folder.parents])
    outermost = set()
    for other in unwanted:
        steps = [*reversed(other.parents), other]
        outermost.add(str(next(step for step in steps if step not in needed_folders)))
    return sorted(outermost)


def _is_no_module(file: str) -> bool:
    return bool(_FOREIGN.search(file) or _NOT_A_MODULE.search(file))


def _summarize_left_out(left_out: dict[str, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for page, why in sorted(left_out.items(), key=lambda item: (item[0].count("/"), item[0])):
        by_reason[why].append(page)
    for why, pages in by_reason.items():
        yield f"{listed(pages, 4)}: {why}"
