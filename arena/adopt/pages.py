"""The `[[page]]` that runs a project's inline blocks: which pages, with what installed, on which service."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.adopt.example import Example
from arena.adopt.library import PythonProject, Step, library_services, services_in, step_name
from arena.adopt.recipes import TOUCH, imports_of, node_modules
from arena.blocks.model import Settings, Snippet
from arena.blocks.places import to_run
from arena.config import globs
from arena.config.project import Project
from arena.pages.dialects import page_suffixes
from arena.pages.model import Scan
from arena.run.page.planning import outcomes_if_idle
from arena.workspace.files import list_files

# The programs that a transcript uses to set the scene or to look at the result. None needs a network.
_UTILITIES = (
    "awk basename cat chmod cp cut diff dirname find grep gzip head ln ls mkdir mktemp mv rm sed seq "
    "sleep sort tail tar tee touch tr uniq wc xargs"
)
_BIN = "{{shared}}/bin"
_CLIENTS = {"tmux": ("tmux",), "postgres": ("psql", "createdb"), "redis": ("redis-cli",)}
_INTERPRETERS = {".py": ("python", "python3"), ".js": ("node",), ".mjs": ("node",), ".sh": ("sh", "bash")}
# Their blocks are of earlier releases, or for a developer with a clone of the repository.
_NOT_FOR_USERS = re.compile(
    r"(?i)(?:.*/)?(?:change(?:s|[-_]?logs?)|history|news|release[-_]?notes|releasing|migration|contributing)[./].*"
)
# What libtmux's pytest plugin gives to doctests, each made from the one before.
_LIBTMUX_FIXTURES = {
    "server": "libtmux.Server()",
    "session": "server.new_session()",
    "window": "session.active_window",
    "pane": "window.active_pane",
}


@attrs.frozen(kw_only=True)
class PageTarget:
    each: str
    exclude: Sequence[str]
    services: Mapping[str, Sequence[str]]
    """Those of each page that has something to run."""
    code: str
    """The text of all the blocks that could run."""
    steps: Sequence[Step]
    path: Sequence[str]
    programs: Sequence[str]
    files: Sequence[str]
    preamble: Mapping[str, str]
    undefined: Sequence[str]
    """Names that the project's own doctest runner provides, and that the preamble does not."""

    @property
    def usual_services(self) -> Sequence[str]:
        return Counter(self.services.values()).most_common(1)[0][0]


def page_target(project: Project, scan: Scan) -> PageTarget | None:
    """None if no block could run."""
    root, patterns = project.root, project.site.pages
    listed = globs.matcher(tuple(pattern for pattern in patterns if pattern[0] != "!"))
    placed = {
        name: found
        for page, blocks in scan.documents.items()
        if listed(name := project.show(page)) and name.lower().endswith(page_suffixes())
        if (found := to_run(blocks))
    }
    # The files that hold a page's blocks. It may only include the README or the change log.
    holders = {name: {project.show(each.block.page) for each in found} for name, found in placed.items()}
    left_out = [
        name
        for name, files in holders.items()
        if _NOT_FOR_USERS.fullmatch(name)
        or all(_NOT_FOR_USERS.fullmatch(file) for file in files)
        or any(files == {other} != {name} and other in holders.get(other, ()) for other in files)
    ]
    pages = {name: [it.snippet for it in found] for name, found in placed.items() if name not in left_out}
    snippets = [snippet for each in pages.values() for snippet in each]
    installed = _installed(root, snippets)
    programs = _programs(snippets, installed.commands)
    settings = Settings(worktree=root, python="", programs=programs, deadline=0)
    if not (working := [name for name in pages if _has_work(pages[name], settings)]):
        return None
    used = [pattern for pattern in patterns if pattern[0] != "!" and globs.matching((pattern,), working)]
    about = library_services(root, installed.manifest) if installed.manifest else []
    return PageTarget(
        each=used[0] if len(used) == 1 else f"{{{','.join(used)}}}",
        exclude=[
            *(pattern[1:] for pattern in patterns if pattern[0] == "!"),
            *globs.matching(tuple(used), left_out),
        ],
        # A page that does not reach its server still passes, so one server too many does no harm.
        services={name: tuple(dict.fromkeys([*about, *services_in(_text(pages[name]))])) for name in working},
        code=_text(snippets),
        steps=installed.steps,
        path=installed.path,
        programs=_programs([snippet for name in working for snippet in pages[name]], installed.commands),
        files=_named_files(root, _text(snippets)),
        preamble={language: code for language, code in installed.preamble.items() if code},
        undefined=installed.undefined,
    )


def _has_work(snippets: Sequence[Snippet], settings: Settings) -> bool:
    try:
        return outcomes_if_idle(snippets, settings) is None
    except FileNotFoundError:
        return True  # The run will say which parser is missing.


def _named_files(root: Path, code: str) -> list[str]:
    """The project's files that blocks name by a path with a folder, as in examples/people.csv.

    A bare name, such as setup.py, more often stands for a file of the reader's.
    """
    words = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", code)}
    return sorted(word for word in words.intersection(list_files(root, root)[0]) if "/" in word)


def _text(snippets: Sequence[Snippet], language: str = "") -> str:
    return "\n".join(snippet.text for snippet in snippets if language in ("", snippet.language))


@attrs.define
class _Installed:
    """The project, as its pages' readers have it."""

    manifest: str = ""
    steps: list[Step] = attrs.field(factory=list)
    path: list[str] = attrs.field(factory=list)
    commands: list[str] = attrs.field(factory=list)
    preamble: dict[str, str] = attrs.field(factory=dict)
    undefined: list[str] = attrs.field(factory=list)

    def add_command(self, manifest: str, name: str, step: Step) -> None:
        """`step`'s output is the program."""
        self.manifest = self.manifest or manifest
        self.steps.append(step)
        self.commands.append(name)
        if (folder := posixpath.dirname(step.output)) not in self.path:
            self.path.append(folder)


def _installed(root: Path, snippets: Sequence[Snippet]) -> _Installed:
    """Only what the blocks use: a step costs a download, and a tool that must be there."""
    installed, shell = _Installed(), _text(snippets, "shell")
    _install_python(installed, PythonProject(root, ""), _text(snippets, "python"), shell)
    _install_node(installed, Example(root, "package.json"), _text(snippets, "javascript"), shell)
    for manifest, name, step in (*_go_commands(root), *_rust_commands(root)):
        if _starts(shell, name):
            installed.add_command(manifest, name, step)
    return installed


def _install_python(installed: _Installed, project: PythonProject, code: str, shell: str) -> None:
    as_modules = [f"{python} -m {module}" for module in project.modules for python in _INTERPRETERS[".py"]]
    commands = [name for name in (*project.scripts, *as_modules) if _starts(shell, name)]
    if not project.is_installable or not (commands or code):
        return
    installed.manifest = project.manifest
    installed.steps.append(step := project.step(imports_of(code)))
    installed.path.append(f"{step.output}/bin")
    installed.commands += commands
    if project.is_package:
        installed.preamble["python"], installed.undefined = _python_preamble(project, code)


def _python_preamble(project: PythonProject, code: str) -> tuple[str, list[str]]:
    """What pages take for granted, as far as that can be told; and the names that are left to define.

    That is the package itself, and what conftest.py puts in pytest's `doctest_namespace`.
    """
    used = set(re.findall(r"\w+", code))
    conftests = "".join(Example(project.root, file).code for file in ("conftest.py", "docs/conftest.py"))
    given = [it for it in dict.fromkeys(re.findall(r"doctest_namespace\[\W(\w+)", conftests)) if it in used]
    lines = []
    for module in project.modules:
        init = Example(project.root, posixpath.join(project.home_of(module) or "", module, "__init__.py"))
        exported = [
            name for name in given if re.search(rf"""["']{name}["']""", init.code.partition("__all__")[2])
        ]
        if module in used:
            lines.append(f"import {module}")
        if exported:
            lines.append(f"from {module} import {', '.join(exported)}")
        given = [name for name in given if name not in (module, *exported)]
    if "libtmux" in used and _LIBTMUX_FIXTURES.keys() & given:
        lines += ["import libtmux", *(f"{name} = {value}" for name, value in _LIBTMUX_FIXTURES.items())]
        given = [name for name in given if name not in _LIBTMUX_FIXTURES]
    return "; ".join(dict.fromkeys(lines)), given


def _install_node(installed: _Installed, package: Example, code: str, shell: str) -> None:
    try:
        fields = dict(json.loads(package.text))
    except (ValueError, TypeError):
        return
    name, programs = str(fields.get("name")), fields.get("bin", {})
    programs = programs if isinstance(programs, dict) else {posixpath.basename(name): programs}
    used = {command: file for command, file in programs.items() if _starts(shell, command)}
    if code or used:
        installed.manifest = installed.manifest or package.file
        if fields.get("dependencies"):
            installed.steps.append(node_modules(package))
    for command, file in used.items():
        link = ("ln", "-sf", f"{{{{worktree}}}}/{file}", f"{_BIN}/{command}")
        step = Step(step_name("link", command), (("mkdir", "-p", _BIN), link), (package.file,), link[-1])
        installed.add_command(package.file, command, step)
    # A package that has yet to be built cannot be imported, and a preamble that fails stops its page.
    main = str(fields.get("main", "index.js"))
    is_built = any(Example(package.root, main + ending).exists for ending in ("", ".js", "/index.js"))
    variable = re.sub(r"[-.](\w)", lambda found: found[1].upper(), posixpath.basename(name))
    if is_built and variable.isidentifier() and re.search(rf"\b{variable}[.(]", code):
        installed.preamble["javascript"] = (
            f"var {variable} = await import('{name}').then((it) => it.default ?? it)"
        )


def _go_commands(root: Path) -> Iterator[tuple[str, str, Step]]:
    """Each program's manifest, its name, and what builds it."""
    if module := re.search(r"(?m)^module\s+(\S+?)(?:/v\d+)?\s*$", Example(root, "go.mod").text):
        for main in (*root.glob("main.go"), *sorted(root.glob("cmd/*/main.go"))):
            name = posixpath.basename(module[1]) if main.parent == root else main.parent.name
            build = ("go", "build", "-o", f"{_BIN}/{name}", f"./{main.parent.relative_to(root)}")
            yield "go.mod", name, Step(step_name("go", name), (build,), ("**/*.go", "go.*"), f"{_BIN}/{name}")


def _rust_commands(root: Path) -> Iterator[tuple[str, str, Step]]:
    crate, folder = Example(root, "Cargo.toml"), "{{shared}}/cargo"
    default = [crate.table("package")] if (root / "src/main.rs").exists() else []
    for table in crate.table("bin") or default:
        if isinstance(table, dict) and (name := str(table.get("name", ""))):
            build = ("cargo", "build", "--quiet", "--bin", name, "--target-dir", folder)
            watches = ("**/*.rs", "**/Cargo.*")
            yield (
                crate.file,
                name,
                Step(step_name("cargo", name), (TOUCH, build), watches, f"{folder}/debug/{name}"),
            )


def _starts(shell: str, command: str) -> bool:
    before = r"(?m)(?:^|[$|;&(]|\b(?:xargs|do|then))[ \t]*(?:\w+=\S* )*"
    return re.search(rf"{before}{re.escape(command)}(?![\w.-])", shell) is not None


def _programs(snippets: Sequence[Snippet], own: Sequence[str]) -> tuple[str, ...]:
    """Of the project's commands and the harmless ones, those that a shell block has."""
    files = [snippet.file for snippet in snippets if snippet.file]
    scripts = [
        f"{name} {file}" for file in files for name in _INTERPRETERS.get(posixpath.splitext(file)[1], ())
    ]
    clients = [client for clients in _CLIENTS.values() for client in clients]
    shell = _text([snippet for snippet in snippets if not snippet.file], "shell")
    choices = dict.fromkeys([*own, *scripts, *clients, *_UTILITIES.split()])
    return tuple(name for name in choices if _starts(shell, name))
