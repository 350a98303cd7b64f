"""This dialect reads the native fence of Markdown and MDX: ```go file="path" region="name".

A fence may select with from="text" to="text" in place of `region`. With excerpt="title" in place of `file`,
it repeats lines of the page's own block with that title.

Explained as `excerpts`: How the native fence selects lines by their text.

- `from` is text on the first line, and must match exactly one.
- `to` is text on the last line: the first match after `from`. Without it, one line is shown.
- A leading `=` matches a whole line, with its indentation. `\\t` then stands for a tab.
- `excerpt` selects from the page's own block with that `title`. It needs no artifact, and has that block's
  status.

The lines are shown dedented. Marker lines, also other tools' such as `// docs:begin`, are neither matched nor
shown. A dead or ambiguous anchor is a `broken-quote`.
"""

import difflib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from arena.pages.dialects import code_import, markdown
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import (
    Lines,
    Markers,
    NoMarkers,
    RegionMarker,
    Source,
    dedent,
    slice_region,
    texts_of,
)
from arena.regex import Regex
from arena.result import Code
from arena.text import listed

# A fence's language names the worktree in which its path starts.
LANGUAGES = {
    **dict.fromkeys(("python", "py"), "py"),
    **dict.fromkeys(("typescript", "ts", "javascript", "js"), "ts"),
    **dict.fromkeys(("rust", "rs"), "rs"),
    **dict.fromkeys(("go", "golang"), "go"),
    "java": "java",
    **dict.fromkeys(("csharp", "cs", "c#"), "dotnet"),
    **dict.fromkeys(("cpp", "c++", "cxx"), "cxx"),
    "swift": "swift",
}

_NATIVE_ATTRIBUTES = ("file", "region", "excerpt", "from", "to")
# Other tools select lines with these attributes. Any other attribute, such as a title, is left to the site.
_SELECTING = Regex(r"lines?|range|start.*|end.*|tags?|anchor|section|snippet|regions", re.I)
_PAGE_RELATIVE = Regex(r"^\.\.?/|^<rootDir>|#L\d")
_NUMBERING = Regex(r"start(?:ing)?[-_]?line[-_]?(?:number|no)|start[-_]?from", re.I)

# Any run of punctuation opens a comment in some language. So this pattern lists the exceptions: the starts of
# a string, a list item or a literal.
_NOT_A_COMMENT = r"""[-+.,(\[{|&$]\s*\w|[^\w#/;%]*[({,]\s*\w|[(\[{]*(?P<quote>["'`]).*(?P=quote)"""
_LEADER = rf"(?!{_NOT_A_COMMENT})(?:[^\w\s]++\s*+){{1,3}}+|@?(?i:rem|dnl)\s+|[Cc]\s+"
_MARKER = Regex(rf"\s*+(?:{_LEADER})(?:pragma\s+)?(?P<end>end)?region\b(?P<colon>\s*:)?(?P<rest>.*)")
# This matches other extractors' markers, such as `// docs:begin main`. An excerpt hides these lines too.
_FOREIGN_MARKER = Regex(
    r"\s*+(?:(?://++|#++|--++|;++|%++|/\*|\(\*)\s*+"
    r"(?:docs:[\w-]|fsharp-snippet:|endfsharp-snippet\b|example:\s*+(?:begin|end)\b|endregion\b)|#region\b)"
)
_CLOSER = Regex(r"(?:-->|--\}\}|--%>|\*/\}?|\*\)|-\}|#[}>]|\*@|%>|\|#|\]\]|=#)$")
_NAME = Regex(r"(?:[^\s(]*\w[^\s(]*(?: \w\S*)*)?")


def _find_markers(lines: Sequence[str]) -> list[RegionMarker]:
    markers = []
    folds = set()
    for number, line in enumerate(lines):
        if "region" not in line:
            continue
        found = _MARKER.match(line[:400])
        if not found:
            continue
        rest = _CLOSER.sub("", found["rest"].strip()).strip()
        named = _NAME.match(rest)
        name = named[0] if named else ""
        opens = not found["end"]
        markers.append(RegionMarker(number, name, opens=opens))
        if opens and not (found["colon"] and name):
            folds.add(number)
    if folds:
        return _drop_folds(markers, folds)
    return markers


def _drop_folds(markers: list[RegionMarker], folds: set[int]) -> list[RegionMarker]:
    """Drop the markers of editor folds, `#region Name` and `#endregion`. Keep an end that a region needs."""
    # Only the end markers that our own regions do not need can close folds.
    spare_ends = 0
    for marker in markers:
        if marker.line not in folds:
            spare_ends += -1 if marker.opens else 1
    kept = []
    open_kinds = []
    for marker in markers:
        if marker.line in folds:
            if spare_ends > 0:
                open_kinds.append("fold")
        elif marker.opens:
            open_kinds.append("region")
            kept.append(marker)
        elif open_kinds and open_kinds.pop() == "fold":
            spare_ends -= 1
        else:
            kept.append(marker)
    return kept


MARKERS = Markers(_find_markers, "error", "region: {}", loose=True)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    if "region" in options:
        return source.take(slice_region(source, options["region"], MARKERS))
    title = options.get("excerpt")
    if title is None:
        return _select_between(source, options, 0)
    blocks = source.derive(_find_titled_blocks, "mdx" in options).get(title, [])
    if len(blocks) != 1:
        raise Broken(f'has {len(blocks) or "no"} code blocks titled "{title}": an excerpt needs exactly one')
    line, block = blocks[0]
    return _select_between(block, options, line)


def _select_between(source: Source, options: Mapping[str, str], offset: int) -> Lines:
    """Select from the one line that matches `from` to the next that matches `to`, without marker lines."""
    hidden = source.derive(_find_marker_lines)

    def find_matches(anchor: str, start: int = 0) -> Iterator[int]:
        is_whole_line = anchor.startswith("=")
        if is_whole_line:
            anchor = anchor[1:].replace("\\t", "\t")
        for number in source.containing(anchor, start):
            if number not in hidden and (not is_whole_line or source.lines[number] == anchor):
                yield number

    starts = list(find_matches(options["from"]))
    if not starts:
        raise NoMarkers(f'has no line that matches from="{options["from"]}"')
    if len(starts) > 1:
        numbers = listed([str(offset + number + 1) for number in starts], 5)
        raise Broken(f'has more than one line that matches from="{options["from"]}": lines {numbers}')
    end = next(find_matches(options["to"], starts[0] + 1), None) if "to" in options else starts[0]
    if end is None:
        raise Broken(f'has no line after line {offset + starts[0] + 1} that matches to="{options["to"]}"')
    lines: Lines = []
    for number in range(starts[0], end + 1):
        text = source.lines[number]
        # Where a hidden marker lies between two blank lines, only one of them is shown.
        is_spare = number - 1 in hidden and not text.strip() and lines and not lines[-1][1].strip()
        if number not in hidden and not is_spare:
            lines.append((offset + number + 1, text))
    return lines


def _find_marker_lines(lines: Sequence[str]) -> set[int]:
    numbers = {number for number, line in enumerate(lines) if _FOREIGN_MARKER.match(line)}
    for marker in _find_markers(lines):
        is_comment = lines[marker.line].lstrip()[0] in "/#-;%(<"
        if is_comment:
            numbers.add(marker.line)
    return numbers


def _find_titled_blocks(lines: Sequence[str], mdx: bool) -> dict[str, list[tuple[int, Source]]]:
    """Return a page's own blocks by title, each with the line of its fence."""
    blocks = defaultdict(list)
    for element in markdown.parse(lines, mdx=mdx):
        attributes = dict(markdown.attributes_of(element.info))
        if element.kind == "fence" and "title" in attributes and not attributes.keys() & {"file", "excerpt"}:
            blocks[attributes["title"]].append((element.start + 1, Source(element.body)))
    return blocks


def show(selector: Selector, lines: Lines) -> list[str]:
    texts = texts_of(lines)
    if selector.by == "file":
        return texts
    return dedent(texts)


def _read(page: Page) -> None:
    for line, fence in markdown.fences(page):
        pairs = markdown.attributes_of(fence.info)
        names = {name for name, _ in pairs} & {"file", "region", "excerpt"}
        # A site that lists neither dialect may use `file` as the title of a block.
        is_listed = page.reads_dialect("native") or page.reads_dialect("code_import")
        if not names or (names == {"file"} and fence.text.strip() and not is_listed):
            continue
        directive = _make_directive(page, line, markdown.language_of(fence.info), pairs)
        file = dict(pairs).get("file")
        if file:
            directive = _choose_directive(
                page, file, directive, code_import.directive_of(page, line, fence.info)
            )
        if directive.selector.dialect == "native":
            pasted = fence.text if fence.text.strip() else None
            page.quote(directive, functools.partial(show, directive.selector), pasted)
        else:
            page.quote(directive)


def _make_directive(page: Page, line: int, language: str, pairs: list[tuple[str, str]]) -> Directive:
    attributes = dict(pairs)
    fault = _check_attributes(pairs)
    options = [(name, attributes[name]) for name in _NATIVE_ATTRIBUTES[1:] if name in attributes]
    if "excerpt" in attributes and page.suffix == ".mdx":
        options.append(("mdx", ""))
    selector = Selector("native", "markers", tuple(options)) if options else Selector("native")
    region = attributes.get("region") or " ".join(attributes.get("from", "").split()) or None
    if "file" not in attributes:
        return Directive(line, page.path, selector, region if "excerpt" in attributes else None, fault)
    path, worktree = _resolve(page, language, attributes["file"])
    hint = ""
    if page.sources.folders and language and not worktree and not page.sources.locate(path).worktree:
        hint = (
            f'The language "{language}" has no worktree, so the path starts at the project root. '
            "To name one, add the language to [languages] in arena.toml or site.toml"
        )
    return Directive(line, path, selector, region, fault, worktree, hint=hint)


def _choose_directive(page: Page, file: str, native: Directive, imported: Directive | None) -> Directive:
    """Decide whether a fence with `file=` is a native one or remark-code-import's, and warn if it is unclear.

    A native path starts at the root or at a worktree, while remark-code-import's starts at the page.
    """
    sources = page.sources
    may_import = imported is not None and page.reads_dialect("code_import") and native.selector.by == "file"
    if imported and may_import and not page.reads_dialect("native"):
        return imported
    beside_page = imported.path if imported else page.path.parent / file
    if beside_page == native.path:
        return native
    native_exists = sources.exists(native.path)
    beside_exists = sources.exists(beside_page)
    looks_page_relative = bool(_PAGE_RELATIVE.search(file))
    prefers_import = looks_page_relative if native_exists == beside_exists else beside_exists
    chosen = native
    other_path = beside_page
    if imported and may_import and prefers_import:
        chosen = imported
        other_path = native.path
    if not native_exists:
        if imported and beside_exists and chosen is native:
            hint = 'If the path starts at the page, add "code_import" to dialects in arena.toml or site.toml'
            return native._replace(hint=hint)
        return chosen
    # To remark-code-import, a file that only the root has is missing.
    if beside_exists or (may_import and looks_page_relative):
        read = os.path.relpath(sources.locate(chosen.path).path, sources.root)
        other = os.path.relpath(sources.locate(other_path).path, sources.root)
        if read != other:
            page.warn(native.line, f"{file} is read as {read}, but could mean {other}", Code.AMBIGUOUS_PATH)
    return chosen


def _check_attributes(pairs: list[tuple[str, str]]) -> str:
    """Return what is wrong with the attributes of a fence, or an empty string."""
    names = [name for name, _ in pairs]
    if "file" not in names and "excerpt" not in names:
        return "region= needs a file= beside it"
    for name, value in pairs:
        if name not in _NATIVE_ATTRIBUTES:
            selects = _SELECTING.fullmatch(name) and not _NUMBERING.fullmatch(name)
            if selects or difflib.get_close_matches(name.lower(), ["region"], cutoff=0.8):
                return f'the attribute "{name}" is not supported: select with region, or from and to'
        elif not value or (value[0] in "\"'{" and name not in ("from", "to")):
            return f'{name}= needs a value in matching quote marks, as in {name}="…"'
        elif names.count(name) > 1:
            return f"{name}= is given twice"
    for one, other in (("file", "excerpt"), ("region", "from"), ("region", "excerpt")):
        if one in names and other in names:
            return f"a fence cannot take both {one}= and {other}="
    for name in ("to", "excerpt"):
        if name in names and "from" not in names:
            return f"{name}= needs a from= beside it"
    return ""


def _resolve(page: Page, language: str, file: str) -> tuple[Path, str | None]:
    """Return the path that `file` names, and its worktree if the fence's language chose one."""
    sources = page.sources
    worktrees = LANGUAGES | {name.lower(): worktree for name, worktree in page.site.languages.items()}
    worktree = worktrees.get(language)
    if worktree:
        side = sources.quoted_side(worktree)
        if side:
            return side / file, worktree
    # Failing that, try a worktree with the language's name, the page's own checkout, and the root, in turn.
    choices: list[tuple[Path, str | None]] = []
    side = sources.quoted_side(language)
    if side:
        choices.append((side / file, language))
    choices.append((page.document.top / file, None))
    choices.append((sources.root / file, None))
    if page.site.source_root is not None:
        choices.append((sources.root / page.site.source_root / file, None))
    for path, worktree in choices:
        if sources.exists(path):
            return path, worktree
    return choices[0]


_SIGNS = tuple(rf"{name}[ \t]*+=" for name in ("file", "region", "excerpt"))
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES, signs=_SIGNS, read=_read, select=select, markers=MARKERS, default=True
)
