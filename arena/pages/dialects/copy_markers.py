"""This dialect reads the comments with which libtmux's ports tie a block to the source it was copied from.

Such a block stays an inline block. Its source need not be run by an artifact, but the copy must be fresh.

- Go: `<!-- docs:NAME -->` names the lines between `// docs:NAME` and `// docs:end` in some Go file.
- .NET: `<!-- snippet: NAME -->` names a `#region NAME` in some C# file. `usings: A, B` puts those above it.
- TypeScript: after `<!-- runs: PATH -->`, each line of code must occur in that file, in the same order.

Explained as `copy-markers`: How the copy markers of libtmux's ports are checked.

These comments of libtmux's ports mark a block as a copy. The block stays inline and its source need not run,
but `coverage` fails once the two differ. `arena run --update` refreshes the first two kinds.

After each comment, the block must be the following:

- `<!-- docs:NAME -->`, closed by `<!-- docs:end -->`: the lines between `// docs:NAME` and `// docs:end` in a
  Go file.
- `<!-- snippet: NAME usings: A -->`, closed by `<!-- endsnippet -->`: `using A;`, and the `#region NAME` of a
  C# file.
- `<!-- runs: PATH -->`: lines of that file, in its order, apart from comments.

`<!-- snippet: skip: why -->` and `<!-- snippet: does-not-compile -->` skip the next block.
"""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from arena.pages.dialects import markdown
from arena.pages.dialects.markdown import Element
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import Lines, Markers, RegionMarker, Source, dedent, slice_region, texts_of, trimmed
from arena.pages.sources import Sources, read_bytes
from arena.regex import Regex
from arena.workspace.files import list_files

_RUNS = Regex(r"<!--\s*runs:\s*(\S+\.\w+)\s*-->")
_DOCS = Regex(r"<!-- docs:(?!end )([a-z0-9-]+) -->")
_SNIPPET = Regex(r"<!-- snippet: ([\w.-]+)(?: +usings:([\w., ]+))? *-->")
_CLOSERS = {".go": "<!-- docs:end -->", ".cs": "<!-- endsnippet -->"}
_REGION_EDGES = {
    ".go": Regex(r"\s*// docs:(?:end|([a-z0-9-]+))\s*"),
    ".cs": Regex(r"\s*#(?:endregion\b.*|region[ \t]+(.*?)\s*)"),
}


def _find_markers(suffix: str, lines: Sequence[str]) -> list[RegionMarker]:
    markers = []
    for number, line in enumerate(lines):
        edge = _REGION_EDGES[suffix].fullmatch(line)
        if edge:
            markers.append(RegionMarker(number, edge[1] or "", opens=bool(edge[1])))
    return markers


_MARKERS = {
    ".go": Markers(functools.partial(_find_markers, ".go"), "error", "// docs:{}"),
    ".cs": Markers(functools.partial(_find_markers, ".cs"), "error", "#region {}"),
}


def _read(page: Page) -> None:
    elements = markdown.elements(page)
    for index, comment in enumerate(elements[:-1]):
        fence = elements[index + 1]
        is_adjacent = not any(text.strip() for _, text in page.lines[comment.end : fence.start])
        if comment.kind not in ("html", "comment") or fence.kind != "fence" or not is_adjacent:
            continue
        after = elements[index + 2].text.strip() if index + 2 < len(elements) else ""
        if _read_copy(page, comment.text.strip(), fence, after):
            page.document.directives.add((page.path, page.lines[comment.start][0]))


def _read_copy(page: Page, comment: str, fence: Element, after: str) -> bool:
    """Report the copy that a fence holds, and return whether `comment` marks it as one."""
    line = page.lines[fence.start][0]
    runs = _RUNS.fullmatch(comment)
    if runs:
        selector = Selector("copy_markers", "markers", (("shown", fence.text),))
        page.copy(Directive(line, page.document.top / runs[1], selector), lambda _: fence.body, fence.text)
        return True

    docs = _DOCS.fullmatch(comment)
    snippet = _SNIPPET.fullmatch(comment)
    if docs and after.startswith(_CLOSERS[".go"]):
        _copy_region(page, line, fence, ".go", docs[1], [])
        return True
    if snippet and after.startswith(_CLOSERS[".cs"]):
        usings = [f"using {name};" for name in re.findall(r"[\w.]+", snippet[2] or "")]
        _copy_region(page, line, fence, ".cs", snippet[1], [*usings, ""] if usings else [])
        return True
    return False


def _copy_region(page: Page, line: int, fence: Element, suffix: str, name: str, head: list[str]) -> None:
    regions, signatures = _index_regions(page.sources, page.document.top, suffix)
    page.sources.seen.update(signatures)
    paths = regions.get(name, [])
    fault = ""
    if len(paths) != 1:
        marker = _MARKERS[suffix].form.format(name)
        fault = f'expected one {suffix} file with "{marker}", found {len(paths)}'
    selector = Selector("copy_markers", "markers", (("region", name), ("suffix", suffix)))
    directive = Directive(line, paths[0] if paths else page.path, selector, name, fault)
    page.copy(directive, lambda lines: head + dedent(texts_of(lines)), fence.text)


@functools.lru_cache(maxsize=4)
def _index_regions(sources: Sources, top: Path, suffix: str) -> tuple[dict[str, list[Path]], dict[str, str]]:
    """Return the files that mark each region, and the signatures of all that was read to find them."""
    files, signatures = list_files(top, top)
    regions: dict[str, list[Path]] = {}
    sign = _MARKERS[suffix].form.format("").encode()
    for file in files:
        path = top / file
        if not file.endswith(suffix) or "/testdata/" in f"/{file}" or not sources.exists(path):
            continue
        signatures[str(path)] = sources.seen[str(path)]
        with contextlib.suppress(Broken):
            data = read_bytes(path)
            lines = data.decode(errors="replace").splitlines() if sign in data else []
            for marker in _find_markers(suffix, lines):
                if marker.opens:
                    regions.setdefault(marker.name, []).append(path)
    return regions, signatures


def _select(source: Source, options: Mapping[str, str]) -> Lines:
    if "region" in options:
        return trimmed(source.take(slice_region(source, options["region"], _MARKERS[options["suffix"]])))
    remaining = iter(source.whole())
    taken = []
    for shown in _lines_of_code(options["shown"]):
        match = next((line for line in remaining if line[1].strip() == shown), None)
        if match is None:
            raise Broken(f"does not have this line of the block, after those before it: {shown}")
        taken.append(match)
    return taken


def _lines_of_code(text: str) -> Iterator[str]:
    """Yield each line of `text` without its indentation, unless it is blank or holds only comments."""
    is_in_comment = False
    for line in map(str.strip, text.split("\n")):
        code = line
        if is_in_comment or line.startswith("/*"):
            _, closing, code = line.partition("*/")
            is_in_comment = not closing
        if code and not code.lstrip().startswith("//"):
            yield line


_SIGNS = (r"<!--\s*(?:docs|runs|snippet):",)
DIALECT = Dialect(suffixes=MARKDOWN_SUFFIXES, signs=_SIGNS, read=_read, select=_select, quotes=False)
