"""This module turns what a node was seen to touch into the reads that its record or stamp keeps.

Explained as `reads`: Which of a run's reads its record holds, and what counts without a trace.

Builds, runs, tmux with its panes, and servers of your own run under `strace`. A cache hit traces nothing. For
each thing that a command did, the record holds this:

- opened or executed a file of the repository or a worktree, ignored or not: its content, even if it wrote the
  file afterwards.
- stat'ed one, or looked for one in vain: its type and size. For git, go and pytest, which stat much that they
  never use, its type.
- stat'ed one in a build, or had make, ninja or Cargo do so: its content, since a warm build opens no source.
  Other artifacts' `runs` are excepted.
- listed a directory there: its names, without what the run and its set-up made, and without tools' own, such
  as `.venv` and `target`.
- imported a Python module: whether each directory on the import path has a module of that name.
- imported an installed Python package: its RECORD, or for an editable one the sources that it read.
- ran a program, or searched PATH for one: a toolchain's version, or any other program's content, as today's
  PATH finds it.
- opened any other file: its content. For a build, only if it is a source or a library.

System libraries, `/etc`, a toolchain's own files and its download caches do not count, so like machines share
a store. An incomplete trace stores no pass.

When only something that a build read has changed, the build runs again, and the example does so only if the
products that it reads came out otherwise. The same holds for a prepare step without `watches`, which may read
every file.

Without a trace, these count beside the key:

- strace is missing or forbidden, as on macOS, or the example does not work under it: the worktree's shared
  files, the ignored files that are not in an ignored directory, and the packages of `{{python}}`.
- `trace = false`: the shared files, and the packages of `{{python}}`.
- a build never looks at its example, as when a running daemon compiles it: for that build, as in the first
  case.

The shared files are all of a worktree's, in `{{here}}` too, except pages, BUILD files, declared outputs,
libraries and the `runs` of other artifacts. A worktree's files are an archive's own list, or else what git
tracks and what the `.gitignore` files leave, less caches and editor droppings. Your global excludes do not
count.

A machine that can trace does not accept a record that another could not trace. Where a target has no record,
`--changed-since`, `--watch`, `--dependents` and file selectors count all the shared files. `arena key` and
`--audit` always do.

A run that fails after it called `ptrace`, io_uring or a set-user-ID program is repeated untraced, with a
note. LeakSanitizer, debuggers and `sudo` do not work under a tracer, and io_uring is refused because it hides
reads. Each file call waits for the tracer, which counts against `deadline`.
"""

import os
import sys
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from arena.access import Access, Accesses, Program, is_within
from arena.engine.locations import is_below, is_in_project, search_path, worktree_of
from arena.engine.node import CachePolicy, Node
from arena.engine.reads import LOST_TRACE, UNKNOWN, Answers, Ask, Question, merge_reads
from arena.engine.state import Stamps
from arena.engine.tools import PYTHON
from arena.engine.workspace import Workspace
from arena.regex import Regex
from arena.workspace.files import NEVER_LISTED
from arena.workspace.packages import site_directory_of
from arena.workspace.tools import is_known_tool, is_native

# Reads in these system directories are not recorded, so that similar machines can share a store.
_SYSTEM = Regex(
    r"/(usr(?!/local/|/src/)|lib(32|64)?|s?bin|etc|proc|sys|dev|run|var/(cache|run|lib/(dpkg|sss))|nix/store)/"
)
# Tools look into these whether or not they exist, and a fresh clone has none of them.
_TOOL_DIRECTORIES = Regex(r"[:/](\.?venv|target|[^/]*\.egg-info)(/|$)")
_SHARED_CACHE = Regex(r"/shared/[^/]+/\.cache(/|$)")
_ASK_FOR = {
    Access.ABSENT: Ask.TYPE,
    Access.TYPE: Ask.TYPE,
    Access.SIZE: Ask.SIZE,
    Access.CONTENT: Ask.CONTENT,
}


class Captured(NamedTuple):
    reads: dict[str, str]
    products: dict[str, str] | None
    """These are the node's reads of what its set-up made. None means that they are not known."""


class ReadCapturer:
    """A capturer turns each node's traced file accesses into the reads that its record keeps.

    The accesses of a parent process are converted once, however many pages were forked from it.
    """

    def __init__(self, workspace: Workspace, stamps: Stamps) -> None:
        self._workspace = workspace
        self._stamps = stamps
        self._inherited: dict[Hashable, _Capture] = {}

    def capture(self, node: Node, accesses: Accesses | None, started: int) -> Captured:
        """Return the reads of a node that has just run. `started` is when it did, in nanoseconds."""
        workspace = self._workspace
        answers = Answers(workspace, self._stamps)
        if accesses is None:
            return Captured(_presume_reads(workspace, answers, node, started), None)
        if accesses.is_incomplete:
            return Captured({str(Question(Ask.CONTENT, LOST_TRACE)): UNKNOWN}, None)
        started = min(started, accesses.earliest or started)
        capture = _Capture(workspace, answers, node, accesses, started)
        if accesses.inherited:
            capture.inherit(self._capture_inherited(answers, node, accesses.inherited, started))
        captured = capture.run()
        if accesses.has_blind_spot:
            return Captured(captured.reads | _presume_reads(workspace, answers, node, started), None)
        return captured

    def _capture_inherited(
        self, answers: Answers, node: Node, accesses: Accesses, started: int
    ) -> "_Capture":
        """Return the finished capture of a parent's accesses. A later edit cannot change what it has read."""
        # The capture holds on to `accesses`, so no other object can get the same id.
        key = (id(accesses), node.worktree, node.cache, node.setup, node.inputs.keyed_files)
        if key not in self._inherited:
            capture = _Capture(self._workspace, answers, node, accesses, started)
            capture.run()
            self._inherited[key] = capture
        return self._inherited[key]


def _presume_reads(workspace: Workspace, answers: Answers, node: Node, started: int) -> dict[str, str]:
    """Return the reads of an untraced run, which may have read any file that its key leaves to the trace."""
    reads = {}
    for files in node.inputs.presumed:
        question = str(Question(Ask.UNTRACED, files.tree.name))
        reads[question] = answers.of(question)
        changed = files.tree.changed_file(files)
        for file in files.files:
            if _changed_since(files.tree.locate(file), started):
                changed = file
        if changed:
            reads[str(Question(Ask.CONTENT, f"{files.tree.name}:{changed}"))] = UNKNOWN
    if node.inputs.presumed and any(tool.word == PYTHON for tool in node.inputs.tools):
        question = str(Question(Ask.DISTRIBUTIONS, PYTHON))
        reads[question] = answers.of(question)
    return reads


class _Capture:
    """A capture sorts one run's accesses into the project's files, set-up products and outside files."""

    def __init__(
        self, workspace: Workspace, answers: Answers, node: Node, accesses: Accesses, started: int
    ) -> None:
        self._workspace = workspace
        self._answers = answers
        self._locations = answers.locations
        self._node = node
        self._accesses = accesses
        self._started = started
        self._reads: dict[str, str] = {}
        self._products: dict[str, str] = {}
        self._keyed: set[str] = set()
        for file_set in node.inputs.keyed_files:
            self._keyed.update(file_set.located)
        self._program_paths = set()
        for program in accesses.programs:
            self._program_paths.add(program.path)
            self._program_paths.add(program.real_path)
        self._program_names = {os.path.basename(program.path) for program in accesses.programs}
        self._environments: dict[str, str] = {}
        """Each program maps to its installation directory. Files in there are named after the program."""
        self._tool_roots: set[str] = set()
        """Known tools are installed in these directories. A tool's version stands for its files."""
        self._tool_prefixes: tuple[str, ...] = ()
        self._seen_packages: set[tuple[str, str]] = set()
        self._owned_directories: tuple[str, ...] = ()
        """The distributions that own these top-level package directories are already recorded."""
        self._wants_products = node.cache is CachePolicy.SHARED and bool(node.setup)
        self._programs_by_name: dict[str, Program] = {}
        self._parent: _Capture | None = None

    @cached_property
    def _search_path(self) -> set[str]:
        return set(search_path())

    def inherit(self, parent: "_Capture") -> None:
        """Start from the finished capture of the process that this run was forked from."""
        self._parent = parent
        self._program_paths |= parent._program_paths
        self._program_names |= parent._program_names
        self._programs_by_name |= parent._programs_by_name
        self._environments |= parent._environments
        self._tool_roots |= parent._tool_roots
        self._wants_products &= parent._wants_products

    def run(self) -> Captured:
        self._add_programs()
        self._tool_prefixes = tuple(f"{root}/" for root in self._tool_roots)
        for path, access in self._accesses.files.items():
            if not self._is_irrelevant(path) and not self._add_package(path, access):
                self._add_file(path, access)
        for directory in self._accesses.listings:
            self._add_listing(Ask.LISTING, directory)
        for directory, modules in self._accesses.imports.items():
            self._add_listing(Ask.MODULES, directory, modules)
        if self._parent:
            self._reads = merge_reads([self._parent._reads, self._reads])
            self._products = merge_reads([self._parent._products, self._products])
        self._add_places()
        return Captured(dict(sorted(self._reads.items())), self._products if self._wants_products else None)

    def _add_programs(self) -> None:
        by_name: dict[str, Program] = {}
        by_path = []
        for program in sorted(self._accesses.programs):
            name = os.path.basename(program.path)
            if program.path == sys.executable and not program.was_searched:
                name = PYTHON
            found = self._locations.find_program(name) if program.was_searched or name == PYTHON else None
            if found and os.path.realpath(found) == program.real_path:
                by_name[name] = program
            else:
                by_path.append(program)
            self._note_tool_root(program)
        for name, program in by_name.items():
            self._ask(self._reads, Question(Ask.PROGRAM, name, (self._node.worktree,)), program.real_path)
        self._programs_by_name |= by_name
        self._choose_environments(self._programs_by_name)
        # The version of a shim stands for the toolchain behind it.
        behind_shims = set()
        for program in by_path:
            if os.path.basename(program.path) in self._programs_by_name:
                behind_shims.add(os.path.dirname(program.path))
        for program in by_path:
            is_known = is_known_tool(os.path.basename(program.path))
            if not (is_known and os.path.dirname(program.path) in behind_shims):
                self._add_program_by_path(program)

    def _note_tool_root(self, program: Program) -> None:
        name = os.path.basename(program.path)
        if not is_known_tool(name) or not is_native(program.real_path):
            return
        directory = os.path.dirname(program.real_path)
        if os.path.basename(directory) == "bin":
            directory = os.path.dirname(directory)
        elif name not in os.path.basename(directory):
            return
        if directory != "/usr" and not self._holds_more_than_tools(directory):
            self._tool_roots.add(directory)

    def _holds_more_than_tools(self, directory: str) -> bool:
        """Return whether the home directory, the project or a worktree lies in `directory`."""
        roots = [str(tree.root) for tree in self._workspace.trees.values()]
        return any(
            is_below(path, directory) for path in (self._locations.home, self._locations.state, *roots)
        )

    def _choose_environments(self, programs: Iterable[str]) -> None:
        """Name each `site-packages` after an interpreter, so that it is looked up again in today's PATH."""
        sites = {site_directory_of(path) for path in self._accesses.files} - {None}
        if not sites:
            return
        interpreters = [name for name in programs if name == PYTHON or name.startswith("python")]
        scripts = [name for name in programs if not is_native(self._locations.find_program(name) or "")]
        for name in (*sorted(interpreters), *scripts, PYTHON):
            directory = self._locations.installation_of(name)
            if not directory or directory in self._environments.values():
                continue
            if self._holds_more_than_tools(directory):
                continue
            if any(site and is_below(site, directory) for site in sites):
                self._environments[name] = directory

    def _add_program_by_path(self, program: Program) -> None:
        is_ours = self._locations.is_project_path(program.path) or is_below(
            program.path, self._locations.state
        )
        # The project's own programs are reads like its other files, and a lend's links are gone by now.
        path = program.real_path if is_ours or not os.path.lexists(program.path) else program.path
        if self._locations.is_project_path(path) or is_below(path, self._locations.state):
            return
        if not os.path.lexists(path):
            return
        if self._is_installed(path) and not os.path.dirname(path).endswith("bin"):
            return
        name = self._locations.name_of(path, installations=self._environments)
        self._ask(self._reads, Question(Ask.PROGRAM, name, (self._node.worktree,)), path)

    def _add_package(self, path: str, access: Access) -> bool:
        """Return whether `path` is in an installed distribution. A read of it is recorded as the package."""
        if path.startswith(self._owned_directories):
            return True
        directory = site_directory_of(path)
        if not directory:
            return False
        if access is not Access.CONTENT:
            return True
        site = self._answers.site_directory(directory)
        owners = site.owners_of(path)
        for owner in owners:
            if (directory, owner) not in self._seen_packages:
                self._seen_packages.add((directory, owner))
                reads = self._products if self._is_product(path) else self._reads
                question = Question(Ask.PACKAGE, f"{self._name_of(directory)}/{owner}")
                self._ask(reads, question, *site.records_of(owner))
        if owners:
            top_level = path[len(directory) + 1 :].partition("/")[0]
            self._owned_directories += (f"{directory}/{top_level}/",)
        return bool(owners)

    def _add_file(self, path: str, access: Access) -> None:
        if path in self._keyed:
            return
        if self._is_product(path):
            if is_within(path, self._accesses.written):
                # The run overwrote this path, so what it first found there is no longer known.
                self._wants_products &= access is Access.ABSENT
            elif self._wants_products:
                self._ask(self._products, Question(_ASK_FOR[access], self._name_of(path)))
            if path in self._accesses.made_earlier and access is Access.CONTENT and os.path.isfile(path):
                # Someone may edit what the set-up left in a worktree.
                self._ask(self._reads, Question(Ask.PRODUCT, self._name_of(path)))
        elif self._is_project_path(path):
            self._add_project_file(path, access)
        elif not is_below(path, self._locations.state):
            self._add_outside_file(path, access)

    def _add_project_file(self, path: str, access: Access) -> None:
        name = self._name_of(path)
        if _is_never_listed(name) or (path in self._accesses.incidental and _TOOL_DIRECTORIES.search(name)):
            return
        if os.path.isdir(path) and not (access is Access.CONTENT and os.path.islink(path)):
            if is_below(str(self._workspace.trees[self._node.worktree].root), path):
                return  # Every checkout has the directories above its worktree.
            access = min(access, Access.TYPE)
        question = str(Question(_ASK_FOR[access], name))
        answer = self._answers.of(question)
        exists = os.path.lexists(path)
        is_as_seen = os.path.exists(path) == (access is not Access.ABSENT)
        if not is_within(path, self._accesses.written):
            has_changed = not is_as_seen and _changed_since(_nearest_existing(path), self._started)
        elif exists and not is_as_seen:
            return  # The run made it, and no sandbox undid that.
        elif self._node.cache is CachePolicy.LOCAL and exists:
            # If a build updates a file, such as a lock file, its stamp records the file as the build left it.
            self._reads[question] = answer
            return
        else:
            has_changed = not exists and self._is_listed(path)
        if access >= Access.SIZE and os.path.isfile(path) and _changed_since(path, self._started):
            has_changed = True
        self._reads[question] = UNKNOWN if has_changed else answer

    def _add_outside_file(self, path: str, access: Access) -> None:
        directory, base = os.path.split(path)
        is_on_path = directory in self._search_path
        is_program = path in self._program_paths
        # A missing name with a suffix is an interpreter looking for its settings, not a search for a program.
        if is_on_path and not is_program and ("." not in base or access is not Access.ABSENT):
            self._add_search(base)
        if access is Access.ABSENT and not is_on_path:
            # The recipe's own PATH has this directory, where a new program would hide the one that ran.
            if base in self._program_names and not self._is_installed(path) and os.path.isdir(directory):
                self._ask(self._reads, Question(Ask.TYPE, self._name_of(path)), path)
            return
        if access is not Access.CONTENT or path in self._accesses.incidental:
            return
        is_library = "/node_modules/" in path or site_directory_of(path)
        if not is_library and self._is_installed(path):
            return
        environments = {*self._environments.values(), *self._locations.own_directories} - {"/usr"}
        if not is_library and is_within(path, environments):
            return
        if is_program or os.path.isdir(path):
            return
        if os.path.isfile(path):
            self._ask(self._reads, Question(Ask.CONTENT, self._name_of(path)), path)

    def _add_search(self, program: str) -> None:
        if str(Question(Ask.PROGRAM, program, (self._node.worktree,))) in self._reads:
            return
        self._ask(self._reads, Question(Ask.ON_PATH, program))

    def _add_listing(self, kind: Ask, directory: str, modules: Iterable[str] = ()) -> None:
        if self._is_irrelevant(directory) or not os.path.isdir(directory):
            return
        arguments = self._made_in(directory) if kind is Ask.LISTING else modules
        name = self._name_of(directory)
        question = Question(kind, name, tuple(sorted(arguments)))
        site = site_directory_of(directory)
        if self._is_product(directory):
            if self._wants_products and site in (None, directory):
                self._ask(self._products, question)
            return
        if site and site != directory:
            return
        if not site and self._is_project_path(directory):
            is_incidental = directory in self._accesses.incidental and _TOOL_DIRECTORIES.search(name)
            if is_incidental or _is_never_listed(name):
                return
            was_there = self._accesses.files.get(directory, Access.ABSENT) is not Access.ABSENT
            if is_within(directory, self._accesses.written) and not was_there:
                return
        elif not site:
            is_ours = is_within(directory, [self._locations.state, *self._locations.own_directories])
            if kind is Ask.LISTING or is_ours or self._is_installed(directory):
                return
        self._ask(self._reads, question)
        if _changed_since(directory, self._started) and self._has_other_names(question, directory):
            self._reads[str(question)] = UNKNOWN

    def _has_other_names(self, question: Question, directory: str) -> bool:
        """Return whether a name that counts has come or gone since the node started."""
        names = self._answers.list_names(question, directory)
        for name in names:
            path = os.path.join(directory, name)
            is_new = not os.path.isdir(path) and _changed_since(path, self._started)
            if is_new and path not in self._accesses.written:
                return True
        tree = self._locations.tree_of(directory)
        if tree is None or question.kind == Ask.MODULES:
            return False
        listed = (tree.locate(file) for file in tree.files())
        return any(os.path.dirname(path) == directory and not os.path.lexists(path) for path in listed)

    def _made_in(self, directory: str) -> set[str]:
        """Return the names in `directory` that the node or its set-up made, and that a fresh clone lacks."""
        names = set()
        for name in os.listdir(directory):
            path = os.path.join(directory, name)
            if path in self._accesses.written:
                # Under a sandbox, what is still there was there before.
                is_made = _changed_since(path, self._started) and not self._is_listed(path)
            else:
                is_made = self._is_product(path) and not self._is_product(directory)
            if is_made:
                names.add(name)
        return names

    def _add_places(self) -> None:
        """Record where the worktrees are, if the node read beside its own: that decides what it finds."""
        holders = set()
        for question in self._reads:
            # The start of a subject says which worktree it is in, so the arguments need no parsing.
            kind, _, subject = question.partition(" ")
            if kind not in (Ask.PROGRAM, Ask.ON_PATH, Ask.PLACE) and is_in_project(subject):
                holders.add(worktree_of(subject))
        if holders - {self._node.worktree}:
            for worktree in (holders | {self._node.worktree}) - {""}:
                self._ask(self._reads, Question(Ask.PLACE, worktree))

    def _ask(self, reads: dict[str, str], question: Question, *sources: str) -> None:
        """Record today's answer, unless one of the files behind it has changed since the node started."""
        text = str(question)
        reads[text] = self._answers.of(text)
        if any(_changed_since(source, self._started) for source in sources):
            reads[text] = UNKNOWN

    def _name_of(self, path: str) -> str:
        return self._locations.name_of(path, self._node.worktree, self._environments)

    def _is_project_path(self, path: str) -> bool:
        """Return whether `path` is the project's. A virtual environment is not, even in the repository."""
        return self._locations.is_project_path(path) and not is_within(path, self._environments.values())

    def _is_product(self, path: str) -> bool:
        """Return whether the set-up made `path`. A file that a worktree lists is a source all the same."""
        state = self._locations.state
        if path.startswith((f"{state}/build/", f"{state}/shared/")):
            return not _SHARED_CACHE.match(path, len(state))
        if not self._locations.is_project_path(path):
            return False
        tree = self._locations.tree_of(path, self._node.worktree)
        if tree and tree.is_output(path[len(str(tree.root)) + 1 :]):
            return True
        if path in self._accesses.made_earlier and os.path.isfile(path):
            return True
        return is_within(path, self._accesses.made_earlier) and not self._is_listed(path)

    def _is_irrelevant(self, path: str) -> bool:
        """Return whether `path` belongs to the system or a tool. This quick test drops most of a trace."""
        if not (path.startswith(self._tool_prefixes) or _SYSTEM.match(path)):
            return False
        if "-packages" in path or "/node_modules/" in path or path.rpartition("/")[0] in self._search_path:
            return False
        return not (self._locations.is_project_path(path) or is_below(path, self._locations.state))

    def _is_installed(self, path: str) -> bool:
        """Return whether `path` belongs to the system, or to a tool for which its version stands."""
        return bool(_SYSTEM.match(path)) or is_within(path, self._tool_roots)

    def _is_listed(self, path: str) -> bool:
        tree = self._locations.tree_of(path, self._node.worktree)
        return tree is not None and tree.is_listed(path[len(str(tree.root)) + 1 :])


def _is_never_listed(name: str) -> bool:
    below = name.removeprefix("//") if name.startswith("//") else name.partition(":")[2]
    return any(map(NEVER_LISTED.fullmatch, below.split("/")))


def _nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def _changed_since(path: str, started: int) -> bool:
    try:
        return os.stat(path).st_ctime_ns >= started
    except OSError:
        return False
