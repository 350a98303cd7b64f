"""This dialect reads each docstring that autodoc, autosummary or mkdocstrings shows as a part of the page.

Explained as `autodoc`: Which docstrings count as part of a page.

With `autodoc` in `dialects`, each docstring that a page shows is a part of that page. Its quotes are checked,
and its blocks count and can be run. The Python files are parsed, and never imported.

These directives and options are followed:

- autodoc's `automodule`, `autoclass` and their kind, and `automodapi`, with `members`, `inherited-members`,
  `private-members`, `special-members` and `imported-members`, also from `autodoc_default_options`.
- Each entry of an autosummary that has `:toctree:`, with `recursive`. All public members count, since a
  template may show any.
- mkdocstrings' `::: name`, if mkdocs.yml names the plugin, with `members`, `inherited_members`,
  `show_submodules` and `paths`. With `filters`, private members count.

A package is looked for in each directory at or above the page, and in `src`, `lib` and `python` there.
Imports, aliases and base classes are followed within it, so a member that is inherited from another package
is not read. An object that is not found, such as one that is compiled or made at import, is a warning.

Listed or not, a quote in any docstring of such a package is either read or a warning, when the whole site is
scanned. `arena init` lists the dialect if there is one, and otherwise says how many blocks it would add.
"""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import attrs

from arena.pages import generators
from arena.pages.dialects._mkdocs import mkdocs_of
from arena.pages.dialects.embeds import place_of
from arena.pages.docstrings import Members, Object, PythonPackage, module_name, quoting_lines
from arena.pages.model import MARKDOWN_SUFFIXES, MODULE_SUFFIX, RST_SUFFIXES, Broken, Selector, Testing
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import Lines, dedent, indentation
from arena.regex import Regex
from arena.text import digest

_SPHINX = Regex(
    r"\s*+(?:\.\. |[`:]{3,}\{)(?:py:)?((?:current)?module|auto(?:module|modapi|summary|class|exception"
    r"|function|decorator|method|property|attribute|data))(?:::|\}) *+([\w.]*+)"
)
_OPTION = Regex(r"\s*+:([\w-]++):(.*)")
_ENTRY = Regex(r"\s*+~?([\w.]++)(?:\(.*)?\s*+")
_MKDOCSTRINGS = Regex(r"\s*+(?:#{1,6} *+)?::: ?([\w.]++) *+")


class _ObjectRequest(NamedTuple):
    """An object request is a directive's demand for the documentation of one Python object."""

    line: int
    names: tuple[str, ...]
    """The object may have any of these dotted names."""
    members: Callable[[], Members | None]
    """This function returns the members to show with the object. It is called only if docstrings are read."""
    suffix: str = ".rst"
    """The object's docstrings are in the markup that this suffix stands for."""
    is_module: bool = False
    stubs: str = ""
    """autosummary writes the object's page in this directory, so the paths in its docstrings start there."""


def _read(page: Page) -> None:
    # An `eval-rst` body has been searched with the rest of its page.
    if page.depth or page.path.suffix == MODULE_SUFFIX:
        return
    find_package = functools.cache(functools.partial(_find_package, page))
    for request in itertools.chain(_find_sphinx_requests(page), _find_mkdocstrings_requests(page)):
        page.document.used.add("autodoc")
        try:
            for name in request.names:
                package = find_package(name.partition(".")[0])
                if package and _read_object(page, request, name, package):
                    break
            else:
                raise Broken("no Python file at or above this page, or in src or lib there, defines it")
        except (generators.Unreadable, Broken) as error:
            if "autodoc" in page.site.dialects:
                page.warn(request.line, f"the docstrings of {request.names[-1]} were not read: {error}")


def _read_object(page: Page, request: _ObjectRequest, name: str, package: PythonPackage) -> bool:
    """Read the docstrings of `name`. Return False if the package does not define it."""
    # The scan warns of any quote in the package that no page leads to.
    page.document.packages.add(str(package.path))
    if "autodoc" not in page.document.listed:
        return True
    if page.document.quotes_only and not page.site.dialects and not quoting_lines(page.sources, package.path):
        return True
    shown = package.find(name, is_module=request.is_module)
    if not shown:
        return False
    objects = list(package.with_members(shown, request.members()))
    constructor = package.find(f"{name}.__init__") if shown.is_class else None
    if constructor:
        objects.append(constructor)
    for documented in dict.fromkeys(objects):
        _read_docstring(page, request, documented)
    return True


def _find_sphinx_requests(page: Page) -> Iterator[_ObjectRequest]:
    if "auto" not in page.text:
        return
    current_module = ""
    current_class = ""
    for index, (line, text) in enumerate(page.lines):
        found = _SPHINX.match(text)
        if not found:
            continue
        directive, name = found.groups()
        body = _take_body(page, index)
        options = _parse_options(body)
        members = functools.partial(_sphinx_members, page, directive, options)
        # Without stubs, a summary shows only first sentences.
        if directive == "autosummary" and "toctree" in options:
            for entry_line, entry_text in body:
                entry = _ENTRY.fullmatch(entry_text)
                if entry:
                    names = _qualify(entry[1], current_module)
                    yield _ObjectRequest(entry_line, names, members, stubs=options["toctree"].strip())
        elif directive.startswith("automod") and name:
            yield _ObjectRequest(line, (name,), members, is_module=True)
        elif directive.startswith("auto") and directive != "autosummary" and name:
            yield _ObjectRequest(line, _qualify(name, current_module, current_class), members)

        if "mod" in directive:
            current_module = name
        elif directive in ("autoclass", "autoexception"):
            current_class = name if "." in name else _qualify(name, current_module)[0]


def _parse_options(body: Lines) -> dict[str, str]:
    options = {}
    for _, text in body:
        option = _OPTION.match(text)
        if option:
            options[option[1]] = option[2]
    return options


def _qualify(name: str, *scopes: str) -> tuple[str, ...]:
    """Return the dotted names that `name` may stand for in these scopes, and last `name` itself."""
    return (*(f"{scope}.{name}" for scope in scopes if scope), name)


def _take_body(page: Page, index: int) -> Lines:
    """Return the lines that are indented below a directive, up to the next directive.

    For a MyST directive, return the lines of its fence, up to the next directive or fence.
    """
    opening = page.lines[index][1]
    is_fence = opening.lstrip()[0] in "`:" and "{" in opening
    body = []
    for position in range(index + 1, len(page.lines)):
        line, text = page.lines[position]
        is_outside = not is_fence and text.strip() and len(indentation(text)) <= len(indentation(opening))
        if is_outside or text.lstrip().startswith((".. ", "```", ":::")):
            break
        body.append((line, text))
    return body


def _read_default_options(page: Page) -> dict[str, str]:
    """Return the options that conf.py gives to every directive."""
    try:
        config = generators.find(page.sources, page.folder_with("conf.py"), ["conf.py"])
    except generators.Unreadable:
        return {}
    given = config.get("autodoc_default_options") if config else None
    if isinstance(given, generators.Computed):
        return {"members": "", "inherited-members": ""}  # Computed options may show any member.
    if not isinstance(given, dict):
        return {}
    options = {}
    for name, value in given.items():
        if value is not False:
            options[name] = value if isinstance(value, str) else ""
    return options


def _sphinx_members(page: Page, directive: str, own_options: Mapping[str, str]) -> Members | None:
    options = {**page.derive(_read_default_options), **own_options}
    if directive == "autosummary":  # The template of a stub may show any member.
        return Members(inherited=True, submodules="recursive" in options)
    if directive == "automodapi":
        return Members(imported=True)
    if "no-members" in options or not {"members", "inherited-members"} & options.keys():
        return None
    return Members(
        names=re.findall(r"\w+", options.get("members", "")),
        private="private-members" in options or "special-members" in options,
        inherited="inherited-members" in options and "no-inherited-members" not in options,
        imported="imported-members" in options,
    )


def _python_handler(page: Page) -> generators.Config | None:
    """Return the settings of mkdocstrings for Python, if mkdocs.yml names the plugin."""
    config = mkdocs_of(page) if page.suffix in MARKDOWN_SUFFIXES else None
    if config is None or config.get("plugins", "mkdocstrings") is None:
        return None
    return config._replace(settings=config.get("plugins", "mkdocstrings", "handlers", "python") or {})


def _find_mkdocstrings_requests(page: Page) -> Iterator[_ObjectRequest]:
    if ":::" not in page.text:
        return
    for index, (line, text) in enumerate(page.lines):
        found = ":::" in text and _MKDOCSTRINGS.fullmatch(text)
        if not found:
            continue
        handler = _python_handler(page)
        if handler and place_of(page, index) == "prose":
            members = functools.partial(_mkdocstrings_members, page, index, handler)
            # As in MDX, indentation makes no code block: a section such as "Examples:" indents its fences.
            yield _ObjectRequest(line, (found[1],), members, ".mdx")


def _mkdocstrings_members(page: Page, index: int, handler: generators.Config) -> Members | None:
    body = dedent([text for _, text in _take_body(page, index)])
    try:
        own_options = generators.yaml_table(body).get("options")
    except ValueError:
        raise Broken("its options are not YAML") from None
    options = {}
    for table in (handler.get("options"), own_options):
        if isinstance(table, dict):
            options.update(table)
    names = options.get("members")
    if names in (False, []):
        return None
    return Members(
        names=list(map(str, names)) if isinstance(names, list) else (),
        private="filters" in options or names is True,
        inherited=bool(options.get("inherited_members")),
        submodules=bool(options.get("show_submodules")),
    )


def _find_package(page: Page, name: str) -> PythonPackage | None:
    """Return the top-level package or module `name`, from mkdocstrings' `paths`, or at or above the page."""
    if not name:
        return None
    for directory in _import_roots(page):
        # In src, a directory with no __init__.py is a namespace package.
        sign = f"{directory}/{name}" if directory.endswith("/src") else f"{directory}/{name}/__init__.py"
        if page.sources.exists(sign):
            return PythonPackage(page.sources, Path(os.path.normpath(f"{directory}/{name}")))
        if page.sources.exists(f"{directory}/{name}.py"):
            return PythonPackage(page.sources, Path(os.path.normpath(f"{directory}/{name}.py")))
    return None


def _import_roots(page: Page) -> Iterator[str]:
    handler = _python_handler(page)
    if handler and isinstance(handler.get("paths"), list):
        for path in handler.get("paths"):
            yield f"{handler.path.parent}/{path}"
    for folder in page.folders:
        for inner in ("", "/src", "/lib", "/python"):
            yield f"{folder}{inner}"


def _read_docstring(page: Page, request: _ObjectRequest, shown: Object) -> None:
    lines = shown.lines
    if not lines:
        return
    part = page.enter(Directive(request.line, shown.path, Selector("autodoc")), lines)
    home = page.document.path
    document = attrs.evolve(page.document, path=home.parent / request.stubs / home.name)
    module = module_name(page.sources, shown.path)
    testing = Testing(namespace=f"{module}:{digest(part.text)[:8]}", module=module)
    part = attrs.evolve(part, document=document, suffix=request.suffix, editable=False, testing=testing)
    part.read()
    if request.suffix == ".mdx" and ">>>" in part.text:
        # mkdocstrings shows a session in "Examples:" as code, although it has no fence.
        prose = []
        for index, (line, text) in enumerate(lines):
            prose.append((line, text if place_of(part, index) == "prose" else ""))
        part.sessions(prose)


DIALECT = Dialect(
    suffixes=(*RST_SUFFIXES, *MARKDOWN_SUFFIXES),
    signs=(r"\.\. (?:py:)?auto", r"\{(?:py:)?auto", ":::"),
    read=_read,
)
