"""This module reads a Python project's manifests, and proposes the step that installs it."""

import posixpath
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.config.model import Argv
from arena.languages.common.recipe import PrepareStep, step_name
from arena.languages.common.source import NOT_THE_LIBRARY, SourceFile
from arena.regex import Regex

_REQUIREMENTS = ("requirements.txt", "requirements-docs.txt", "docs/requirements.txt")
_TOOL_MODULES = {"__init__", "__main__", "conf", "conftest", "dodo", "manage", "noxfile", "setup", "tasks"}
_DOCS_OR_TESTS = Regex(r"docs?|documentation|doctests?|tests?|testing")
# pip cannot install the dependencies of a project alone, and one with no [build-system] may not build.
_INSTALL_DEPENDENCIES = (
    "import subprocess, sys, tomllib; "
    "needs = tomllib.load(open(sys.argv[1], 'rb'))['project']['dependencies']; "
    "subprocess.check_call([sys.executable, '-m', 'pip', 'install', '--quiet', *needs])"
)


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def venv_step(name: str, *installs: Argv, watches: Iterable[str] = ()) -> PrepareStep:
    """Return a step that makes a new virtual environment, and runs its Python with each of `installs`."""
    venv = "{{shared}}/" + name
    commands = [(f"{venv}/bin/python", *arguments) for arguments in installs]
    return PrepareStep(
        name, (("{{python}}", "-m", "venv", "--clear", venv), *commands), tuple(watches), venv, installs=True
    )


def pip_install(*words: str) -> Argv:
    return ("-m", "pip", "install", "--quiet", *words)


@attrs.frozen
class PythonProject:
    """A Python project is a directory with a pyproject.toml, a setup.py or a requirements file."""

    root: Path
    folder: str

    @classmethod
    def around(cls, example: SourceFile) -> "PythonProject":
        """Return the project that is nearest to `example`, or else the worktree's root."""
        for names in (("pyproject.toml", "setup.py"), _REQUIREMENTS[:1]):
            folders = [file.folder for file in map(example.nearest, names) if file]
            if folders:
                return cls(example.root, max(folders, key=len))
        return cls(example.root, "")

    def _file(self, name: str) -> SourceFile:
        return SourceFile(self.root, posixpath.join(self.folder, name))

    def _table(self, *path: str) -> dict[str, Any]:
        table = self._file("pyproject.toml").table(path[0])
        for name in path[1:]:
            table = table.get(name) if isinstance(table, dict) else None
        return table if isinstance(table, dict) else {}

    @property
    def manifest(self) -> str:
        if self._file("setup.py").exists and not self.name:
            return self._file("setup.py").file
        return self._file("pyproject.toml").file

    @property
    def name(self) -> str:
        return str((self._table("project") or self._table("tool", "poetry")).get("name", ""))

    @property
    def is_package(self) -> bool:
        """A project counts as a package if pip can be trusted to build it."""
        return bool(self._table("build-system") or self.scripts) or self._file("setup.py").exists

    @property
    def scripts(self) -> list[str]:
        """The scripts are the commands that the project installs."""
        names = [*self._table("project", "scripts"), *self._table("tool", "poetry", "scripts")]
        setup_text = self._file("setup.py").text + self._file("setup.cfg").text
        names += re.findall(r"([\w.-]+)\s*=\s*[\w.]+:\w", setup_text.partition("console_scripts")[2])
        return list(dict.fromkeys(names))

    @property
    def _requirements(self) -> list[SourceFile]:
        """These are the project's requirements files.

        For a package, those of its docs are left out, since they serve only the renderer.
        """
        names = _REQUIREMENTS[:1] if self.is_package else _REQUIREMENTS
        return [file for file in map(self._file, names) if file.exists]

    @property
    def has_dependencies(self) -> bool:
        project = self._table("project")
        return bool(
            project.get("dependencies")
            or "dependencies" in _as_list(project.get("dynamic"))
            or self._table("tool", "poetry", "dependencies").keys() - {"python"}
            or self._file("setup.py").exists
            or self._requirements
        )

    @property
    def is_installable(self) -> bool:
        return self.is_package or self.has_dependencies or bool(self._for_docs_and_tests("dependency-groups"))

    @property
    def modules(self) -> list[str]:
        """These are the project's top-level modules.

        If a module has the project's name, they are that module and the packages in src. Otherwise they are
        the project's packages, or its lone modules if it has no package.
        """
        own_name = re.sub(r"\W", "_", self.name.lower())
        if self.home_of(own_name) is not None:
            others = sorted(path.parent.name for path in self._top.glob("src/*/__init__.py"))
            return list(dict.fromkeys([own_name, *filter(str.isidentifier, others)]))
        top = self._top
        found = {path.parent.name for path in top.glob("*/__init__.py")}
        found.update(path.parent.name for path in top.glob("src/*/__init__.py"))
        if not found:
            found.update(path.stem for path in (*top.glob("*.py"), *top.glob("src/*.py")))
            found -= _TOOL_MODULES
        return sorted(
            name for name in found if name.isidentifier() and not NOT_THE_LIBRARY.search(f"{name}/")
        )

    def home_of(self, module: str) -> str | None:
        """Return the directory of the worktree that holds this top-level module."""
        for home in (self.folder, posixpath.join(self.folder, "src")):
            if any((self.root / home / name).is_file() for name in (f"{module}.py", f"{module}/__init__.py")):
                return home
        return None

    def step(
        self,
        imported: Collection[str] = (),
        *,
        with_groups: bool = False,
        others: Sequence["PythonProject"] = (),
    ) -> PrepareStep:
        """Return the step that installs the project as editable, so that pages run today's source.

        The step installs the extras that provide `imported` modules, and the versions in uv.lock if uv can
        read them. `with_groups` adds what the project's docs and tests need. `others` are further packages of
        the repository.
        """
        extras = self.extras(imported)
        groups = []
        if with_groups:
            groups = self._for_docs_and_tests("dependency-groups")
            extras = sorted({*extras, *self._for_docs_and_tests("project", "optional-dependencies")})
        name = step_name("venv", self.folder, *extras)
        manifests = [self._file(name) for name in ("pyproject.toml", "setup.py", "setup.cfg")]
        watches = [file.file for file in (*manifests, *self._requirements) if file.exists]
        words = []
        for file in self._requirements:
            words += ["--requirement", file.file]

        export: list[Argv] = []
        installs = []
        lock = self._file("uv.lock")
        if lock.exists and shutil.which("uv"):
            pins = f"{{{{shared}}}}/{name}.txt"
            options = ["--quiet", "--frozen", "--no-default-groups", "--no-hashes", "--no-emit-workspace"]
            options += [f"--extra={extra}" for extra in extras]
            options += [f"--group={group}" for group in groups]
            export.append(("uv", "export", *options, "--project", self._source, "--output-file", pins))
            words += ["--requirement", pins]
            watches.append(lock.file)
        elif groups:
            installs.append(pip_install("pip>=25.1"))  # The first release with --group.
            words += [f"--group={self._file('pyproject.toml').file}:{group}" for group in groups]
        if self.is_package:
            requirement = self._source
            if extras:
                requirement += f"[{','.join(extras)}]"
            words += ["--editable", requirement]
        for other in others:
            words += ["--editable", other._source]
            watches.append(other.manifest)
        if words:
            installs.append(pip_install(*words))
        if not self.is_package and self._table("project").get("dependencies"):
            installs.append(("-c", _INSTALL_DEPENDENCIES, self.manifest))
        step = venv_step(name, *installs, watches=watches)
        return attrs.evolve(step, commands=(*export, *step.commands))

    @property
    def _top(self) -> Path:
        return self.root / self.folder

    @property
    def _source(self) -> str:
        return f"./{self.folder}".rstrip("/")

    def _for_docs_and_tests(self, *table: str) -> list[str]:
        """Return the names of the dependency groups or extras in `table` that docs and tests need."""
        return [name for name in self._table(*table) if _DOCS_OR_TESTS.fullmatch(name)]

    def extras(self, imported: Collection[str]) -> list[str]:
        """Return, for each module that the dependencies lack, the smallest extra that provides it."""
        if not self.is_package:
            return []
        required = _likely_modules(self._table("project").get("dependencies")) | _likely_modules([self.name])
        optional = self._table("project", "optional-dependencies")
        by_size = sorted(optional, key=lambda extra: len(_as_list(optional[extra])))
        chosen = set()
        for module in set(imported) - required:
            providers = [extra for extra in by_size if module in _likely_modules(optional[extra])]
            chosen.update(providers[:1])
        return sorted(chosen)


def _likely_modules(requirements: object) -> set[str]:
    """Return the modules that these requirements may install: azure-identity gives azure, and PyYAML yaml."""
    modules = set()
    for requirement in _as_list(requirements):
        name = re.split(r"[^\w.-]", str(requirement))[0].lower().replace("-", "_")
        modules.update([name, name.partition("_")[0], re.sub(r"^py(?:thon_)?", "", name)])
    return modules


def documented_projects(root: Path, code: str) -> list[PythonProject]:
    """Return the projects that the pages are about: the root's, or in a monorepo those that `code` names."""
    top = PythonProject(root, "")
    manifests = [*sorted(root.glob("*/pyproject.toml")), *sorted(root.glob("*/*/pyproject.toml"))]
    words = set(re.findall(r"[\w-]+", code)) if manifests else set()
    members = []
    for manifest in manifests:
        directory = manifest.parent.relative_to(root).as_posix()
        member = PythonProject(root, directory)
        if NOT_THE_LIBRARY.search(f"{directory}/") or not member.is_package:
            continue
        if words.intersection([*member.modules, *member.scripts]):
            members.append(member)
    if top.is_package or not members:
        return [top, *members]
    return members
