"""A Python project as its manifests describe it, and the step that installs it."""

import posixpath
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import attrs

from arena.config.model import Argv
from arena.languages.common.recipe import PrepareStep, step_name
from arena.languages.common.source import NOT_THE_LIBRARY, SourceFile

_REQUIREMENTS = ("requirements.txt", "requirements-docs.txt", "docs/requirements.txt")
# pip cannot install the dependencies of a project alone, and one with no [build-system] may not build.
_INSTALL_DEPENDENCIES = (
    "import subprocess, sys, tomllib; "
    "needs = tomllib.load(open(sys.argv[1], 'rb'))['project']['dependencies']; "
    "subprocess.check_call([sys.executable, '-m', 'pip', 'install', '--quiet', *needs])"
)


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def venv_step(name: str, *installs: Argv, watches: Iterable[str] = ()) -> PrepareStep:
    """Each of `installs` is given to the Python of a new virtual environment."""
    venv = "{{shared}}/" + name
    commands = [(f"{venv}/bin/python", *arguments) for arguments in installs]
    return PrepareStep(name, (("{{python}}", "-m", "venv", "--clear", venv), *commands), tuple(watches), venv)


def pip_install(*words: str) -> Argv:
    return ("-m", "pip", "install", "--quiet", *words)


@attrs.frozen
class PythonProject:
    """A folder with a pyproject.toml, a setup.py or a requirements file."""

    root: Path
    folder: str

    @classmethod
    def around(cls, example: SourceFile) -> "PythonProject":
        """The nearest, or else the worktree's root."""
        for names in (("pyproject.toml", "setup.py"), _REQUIREMENTS[:1]):
            if found := [file for file in map(example.nearest, names) if file]:
                return cls(example.root, max((file.folder for file in found), key=len))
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
        return self._file(
            "setup.py" if self._file("setup.py").exists and not self.name else "pyproject.toml"
        ).file

    @property
    def name(self) -> str:
        return str((self._table("project") or self._table("tool", "poetry")).get("name", ""))

    @property
    def is_package(self) -> bool:
        """Whether pip can be trusted to build it."""
        return bool(self._table("build-system") or self.scripts) or self._file("setup.py").exists

    @property
    def scripts(self) -> list[str]:
        """The commands that it installs."""
        older = self._file("setup.py").text + self._file("setup.cfg").text
        entries = re.findall(r"([\w.-]+)\s*=\s*[\w.]+:\w", older.partition("console_scripts")[2])
        return [
            *dict.fromkeys(
                [*self._table("project", "scripts"), *self._table("tool", "poetry", "scripts"), *entries]
            )
        ]

    @property
    def _requirements(self) -> list[SourceFile]:
        """A package's docs have requirements only for their renderer."""
        return [
            file
            for file in map(self._file, _REQUIREMENTS[:1] if self.is_package else _REQUIREMENTS)
            if file.exists
        ]

    @property
    def has_dependencies(self) -> bool:
        project = self._table("project")
        return bool(
            project.get("dependencies")
            or "dependencies" in _list(project.get("dynamic"))
            or self._table("tool", "poetry", "dependencies").keys() - {"python"}
            or self._file("setup.py").exists
            or self._requirements
        )

    @property
    def is_installable(self) -> bool:
        return self.is_package or self.has_dependencies

    @property
    def modules(self) -> list[str]:
        """The top-level module of its own name, or else each package that is not for tests or docs."""
        if self.home_of(name := re.sub(r"\W", "_", self.name.lower())) is not None:
            return [name]
        top = self.root / self.folder
        found = (
            path.parent.name for pattern in ("*", "src/*") for path in top.glob(f"{pattern}/__init__.py")
        )
        return sorted(
            name for name in found if name.isidentifier() and not NOT_THE_LIBRARY.search(f"{name}/")
        )

    def explicit_packages(self) -> dict[str, Any]:
        """The keys of `[tool.setuptools]` for what it now finds by itself in a flat layout, if it does.

        It takes any new folder for a package. It then refuses to build, or ships that in place of a module.
        """
        backend = str(self._table("build-system").get("build-backend", "setuptools"))
        older = self._file("setup.py").text + self._file("setup.cfg").text
        is_told = self._table("tool", "setuptools").keys() & {"packages", "py-modules", "package-dir"}
        top = self.root / self.folder
        if not (self.is_package and self._table("project") and backend.startswith("setuptools")):
            return {}
        if is_told or re.search(r"\b(?:packages|py_modules|ext_modules)\b", older) or (top / "src").is_dir():
            return {}
        if packages := [name for name in self.modules if (top / name).is_dir()]:
            return {"packages": {"find": {"include": [it + end for it in packages for end in ("", ".*")]}}}
        return {"py-modules": self.modules} if self.modules else {}

    def home_of(self, module: str) -> str | None:
        """The folder of the worktree that holds this top-level module."""
        for home in (self.folder, posixpath.join(self.folder, "src")):
            if any((self.root / home / name).is_file() for name in (f"{module}.py", f"{module}/__init__.py")):
                return home
        return None

    def step(self, imported: Collection[str] = ()) -> PrepareStep:
        """Installs it as editable, so that an edit to its source is what the examples run.

        It gets the extras that provide `imported` modules, and the versions in uv.lock if uv can read them.
        """
        extras = self.extras(imported)
        name, source = step_name("venv", self.folder, *extras), f"./{self.folder}".rstrip("/")
        words = [word for file in self._requirements for word in ("--requirement", file.file)]
        watches = [
            file.file for file in map(self._file, ("pyproject.toml", "setup.py", "setup.cfg")) if file.exists
        ]
        watches += [file.file for file in self._requirements]
        export: tuple[Argv, ...] = ()
        if (lock := self._file("uv.lock")).exists and shutil.which("uv"):
            pins = f"{{{{shared}}}}/{name}.txt"
            options = ["--quiet", "--frozen", "--no-default-groups", "--no-hashes", "--no-emit-workspace"]
            options += [f"--extra={extra}" for extra in extras]
            export = (("uv", "export", *options, "--project", source, "--output-file", pins),)
            words, watches = [*words, "--requirement", pins], [*watches, lock.file]
        if self.is_package:
            words += ["--editable", source + (f"[{','.join(extras)}]" if extras else "")]
        installs = [pip_install(*words)] if words else []
        if not self.is_package and self._table("project").get("dependencies"):
            installs.append(("-c", _INSTALL_DEPENDENCIES, self.manifest))
        step = venv_step(name, *installs, watches=watches)
        return attrs.evolve(step, commands=export + step.commands)

    def extras(self, imported: Collection[str]) -> list[str]:
        """For each module that the dependencies lack, the smallest extra with a package of its name."""

        def names(requirements: Any) -> set[str]:
            found = (re.split(r"[^\w.-]|-binary", str(each))[0] for each in _list(requirements))
            return {name.lower().replace("-", "_") for name in found}

        required = names(self._table("project").get("dependencies", ())) | names([self.name])
        extras = {name: names(each) for name, each in self._table("project", "optional-dependencies").items()}
        by_size = sorted(extras, key=lambda name: len(extras[name]))
        chosen = (
            next((name for name in by_size if module in extras[name]), "")
            for module in {*imported} - required
        )
        return sorted(set(filter(None, chosen))) if self.is_package else []
