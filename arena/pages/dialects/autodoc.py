"""The docstrings that Sphinx's autodoc and autosummary, or mkdocstrings, show: each is a part of the page."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import attrs

from arena.pages import generators
from arena.pages.dialects.embeds import mkdocs_of, place_of
from arena.pages.docstrings import Members, Object, Package, module_name, quoting_lines
from arena.pages.model import MARKDOWN_SUFFIXES, RST_SUFFIXES, Broken, Selector, Testing
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import Lines, dedent, indentation
from arena.text import digest

_SPHINX = re.compile(
    r"\s*+(?:\.\. |[`:]{3,}\{)(?:py:)?((?:current)?module|auto(?:module|modapi|summary|class|exception"
    r"|function|decorator|method|property|attribute|data))(?:::|\}) *+([\w.]*+)"
)
_OPTION = re.compile(r"\s*+:([\w-]++):(.*)")
_ENTRY = re.compile(r"\s*+~?([\w.]++)(?:\(.*)?\s*+")
_MKDOCSTRINGS = re.compile(r"\s*+(?:#{1,6} *+)?::: ?([\w.]++) *+")


class _Request(NamedTuple):
    """An object that a page asks for."""

    line: int
    names: tuple[str, ...]
    """The dotted names that it may have."""
    members: Callable[[], Members | None]
    """Asked only if the docstrings are read."""
    suffix: str = ".rst"
    """The markup of its docstrings."""
    is_module: bool = False
    stubs: str = ""
    """The folder of the page that autosummary writes for it, where the paths in its docstrings start."""


def _read(page: Page) -> None:
    # An `eval-rst` body has been searched with the rest of its page.
    if page.depth or page.path.suffix == ".py":
        return

    @functools.cache
    def package_of(name: str) -> Package | None:
        return Package(page.sources, path) if (path := _package(page, name)) else None

    for request in itertools.chain(_in_sphinx(page), _in_mkdocstrings(page)):
        page.document.used.add("autodoc")
        try:
            if not any(
                _follow(page, request, name, package_of(name.split(".")[0])) for name in request.names
            ):
                raise Broken("no Python file at or above this page, or in src or lib there, defines it")
        except (generators.Unreadable, Broken) as error:
            if "autodoc" in page.site.dialects:
                page.warn(request.line, f"the docstrings of {request.names[-1]} were not read: {error}")


def _follow(page: Page, request: _Request, name: str, package: Package | None) -> bool:
    """Read the docstrings of `name`. False if the package does not define it."""
    if package is None:
        return False
    # The scan warns of any quote in the package that no page leads to.
    page.document.packages.add(str(package.path))
    if "autodoc" not in page.document.listed:
        return True
    if page.document.quotes_only and not page.site.dialects and not quoting_lines(page.sources, package.path):
        return True
    if not (shown := package.find(name, is_module=request.is_module)):
        return False
    constructor = package.find(f"{name}.__init__") if shown.is_class else None
    objects = package.with_members(shown, request.members())
    for each in dict.fromkeys([*objects, *filter(None, [constructor])]):
        _read_docstring(page, request, each)
    return True


def _in_sphinx(page: Page) -> Iterator[_Request]:
    module = outer = ""
    for index, (line, text) in enumerate(page.lines) if "auto" in page.text else ():
        if not (found := _SPHINX.match(text)):
            continue
        directive, name = found.groups()
        body = _body(page, index)
        options = {it[1]: it[2] for _, text in body if (it := _OPTION.match(text))}
        members = functools.partial(_members, page, directive, options)
        if directive == "autosummary":
            # Without stubs it shows only first sentences.
            for number, entry in body if "toctree" in options else ():
                if it := _ENTRY.fullmatch(entry):
                    yield _Request(
                        number, _qualified(it[1], module), members, stubs=options["toctree"].strip()
                    )
        elif directive.startswith("automod") and name:
            yield _Request(line, (name,), members, is_module=True)
        elif directive.startswith("auto") and name:
            yield _Request(line, _qualified(name, module, outer), members)
        module = name if "mod" in directive else module
        if directive in ("autoclass", "autoexception"):
            outer = name if "." in name or not module else f"{module}.{name}"


def _qualified(name: str, *scopes: str) -> tuple[str, ...]:
    return (*(f"{scope}.{name}" for scope in scopes if scope), name)


def _body(page: Page, index: int) -> Lines:
    """The lines that are indented below a directive, up to the next one; in MyST, those in its fence."""
    opening, body = page.lines[index][1], []
    is_fence = opening.lstrip()[0] in "`:" and "{" in opening
    for line, text in (page.lines[at] for at in range(index + 1, len(page.lines))):
        is_outside = not is_fence and text.strip() and len(indentation(text)) <= len(indentation(opening))
        if is_outside or text.lstrip().startswith((".. ", "```", ":::")):
            break
        body.append((line, text))
    return body


def _defaults(page: Page) -> dict[str, str]:
    """The options that conf.py gives to every directive. One that it computes may be any."""
    try:
        config = generators.find(page.sources, page.folder_with("conf.py"), ["conf.py"])
    except generators.Unreadable:
        return {}
    given = config.get("autodoc_default_options") if config else None
    given = {"members": "", "inherited-members": ""} if isinstance(given, generators.Computed) else given
    options = given.items() if isinstance(given, dict) else ()
    return {name: it if isinstance(it, str) else "" for name, it in options if it is not False}


def _members(page: Page, directive: str, own: Mapping[str, str]) -> Members | None:
    options = {**page.derive(_defaults), **own}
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


def _handler(page: Page) -> generators.Config | None:
    """The settings of mkdocstrings for Python, if mkdocs.yml names the plugin."""
    config = mkdocs_of(page) if page.suffix in MARKDOWN_SUFFIXES else None
    if config is None or config.get("plugins", "mkdocstrings") is None:
        return None
    return config._replace(settings=config.get("plugins", "mkdocstrings", "handlers", "python") or {})


def _in_mkdocstrings(page: Page) -> Iterator[_Request]:
    for index, (line, text) in enumerate(page.lines) if ":::" in page.text else ():
        found = ":::" in text and _MKDOCSTRINGS.fullmatch(text)
        if found and (handler := _handler(page)) and place_of(page, index) == "prose":
            # As in MDX, indentation makes no code block: a section such as "Examples:" indents its fences.
            yield _Request(line, (found[1],), functools.partial(_configured, page, index, handler), ".mdx")


def _configured(page: Page, index: int, handler: generators.Config) -> Members | None:
    try:
        own = generators.yaml_table(dedent([text for _, text in _body(page, index)])).get("options")
    except ValueError:
        raise Broken("its options are not YAML") from None
    options = {k: v for it in (handler.get("options"), own) if isinstance(it, dict) for k, v in it.items()}
    if (names := options.get("members")) in (False, []):
        return None
    return Members(
        names=[*map(str, names)] if isinstance(names, list) else (),
        private="filters" in options or names is True,
        inherited=bool(options.get("inherited_members")),
        submodules=bool(options.get("show_submodules")),
    )


def _package(page: Page, name: str) -> Path | None:
    """Its folder or its file: in the `paths` of mkdocstrings, or at or above the page."""
    handler = _handler(page)
    paths = handler.get("paths") if handler else None
    starts = [f"{handler.path.parent}/{it}" for it in paths] if handler and isinstance(paths, list) else []
    starts += [f"{folder}{inner}" for folder in page.folders for inner in ("", "/src", "/lib", "/python")]
    for start in starts if name else ():
        # In src, a folder with no __init__.py is a namespace package.
        if page.sources.exists(
            f"{start}/{name}" if start.endswith("/src") else f"{start}/{name}/__init__.py"
        ):
            return Path(os.path.normpath(f"{start}/{name}"))
        if page.sources.exists(f"{start}/{name}.py"):
            return Path(os.path.normpath(f"{start}/{name}.py"))
    return None


def _read_docstring(page: Page, request: _Request, shown: Object) -> None:
    if not (lines := shown.lines):
        return
    part = page.enter(Directive(request.line, shown.path, Selector("autodoc")), lines)
    home = page.document.path
    document = attrs.evolve(page.document, path=home.parent / request.stubs / home.name)
    module = module_name(page.sources, shown.path)
    testing = Testing(
        namespace=f"{module}:{digest(str(shown.docstring and shown.docstring.value))[:8]}", module=module
    )
    part = attrs.evolve(part, document=document, suffix=request.suffix, editable=False, testing=testing)
    part.read()
    if request.suffix == ".mdx" and ">>>" in part.text:
        # mkdocstrings shows a session in "Examples:" as code, although it has no fence.
        prose = (it if place_of(part, index) == "prose" else (0, "") for index, it in enumerate(lines))
        for is_filled, group in itertools.groupby(prose, lambda it: bool(it[1])):
            session = list(itertools.dropwhile(lambda it: not it[1].lstrip().startswith(">>>"), group))
            if is_filled and session:
                numbers, texts = zip(*session, strict=True)
                part.code(numbers[0], "pycon", list(zip(numbers, dedent(texts), strict=True)))


DIALECT = Dialect(
    suffixes=(*RST_SUFFIXES, *MARKDOWN_SUFFIXES),
    signs=(r"\.\. (?:py:)?auto", r"\{(?:py:)?auto", ":::"),
    read=_read,
)
