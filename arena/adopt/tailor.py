"""This module implements `arena init` and `arena tailor`.

Both write what is proposed for a project, and list what is left for a person to do.

Explained as `tailor`: What `arena tailor` proposes for a quoted file that is neither run nor exempt.

It adds an artifact, an exemption or a `not_code` entry, or lists the file under "left for you". It prints
each command that it proposes, and runs none. It only adds: comments, edits, a BOM and line ends stay. Under
`targets/`, a file in no worktree goes to a new `targets/examples/BUILD.toml`. With `--check` it writes
nothing, and exits 1 if there is anything to add or anything left for you.

Each file gets a table of its own, so a file that comes later never runs unseen. Its `service` comes from its
text, and from that of the local files that it uses:

- mentions tmux: tmux, witnessed. With `stops_server` if it kills the server, or `own_servers` if it starts
  one with `-L`, or with `-S` in a temporary directory.
- names `LIBTMUX_ARENA_DESCRIPTOR` or `LIBTMUX_ARENA_EVIDENCE`: tmux, with its adapter as the proof.
- uses `psql`, psycopg, asyncpg, `pg`, pgx or connects to a `postgres://` address: `"postgres"`, or a
  `[service.database]` with the databases and roles that it names.
- uses `redis-cli`, a Redis client or connects to a `redis://` address: `"redis"`.
- uses only the project's own library: the services that the library's name or description has, or that a
  quarter of its files use.
- none of these: `"none"`: it must exit 0.

An example starts in the worktree's root, or in its own directory if it opens a file there by a relative path.
These are the recipes:

- sh: The shell of its `#!` line, with `-e`, and `pipefail` where the shell has it and no reader such as
  `head` stops early. A script that goes on after testing `$?` cannot have `-e`, and tailor says so.
- Python: If the project declares dependencies, a step installs them and the project into a venv, at the
  versions of `uv.lock` where uv is on PATH. Otherwise `{{python}}`. A program that requires arguments gets
  `--help`, for you to replace.
- Go: `go build` of its package, or of the file where a directory holds several programs.
- Rust: `cargo build` of its example or bin, with its `required-features`, after `arena touch`; `rustc`
  outside a crate.
- Node: `node`, after a step that installs the packages that it imports. TypeScript needs `tsx` or node 22.18.
- tmuxp workspace: `tmuxp load -d` at 160x50, expecting its session. If tmuxp is not on PATH, or the project
  is tmuxp, a step installs it.
- tmux.conf: `tmux source-file`, on a server with one session.
- Java, C#, C and C++: `javac`; `dotnet build` of an executable project; a CMake target, or else the compiler.

Left for you are files with no recipe, such as Swift and fish; tests and library modules; the files of an
absent worktree; broken quotes; stale exemptions; and drift, since a `[[known_drift]]` would turn a check off.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from arena.adopt import edits
from arena.adopt.proposal import ProjectProposal, site_text
from arena.config.model import ARENA_FILE
from arena.config.project import SITE_FILE, find_root
from arena.errors import ArenaError
from arena.judge.drift import judge
from arena.pages.compare import is_stale
from arena.pages.survey import survey
from arena.result import Code, Status
from arena.targets.plan import Plan, load_plan
from arena.text import plural

_DODO_IMPORT = "from arena.graph import DOIT_CONFIG, task_arena"
DODO = f'''"""The arena's tasks, for doit. Try: doit list"""

{_DODO_IMPORT}

__all__ = ["DOIT_CONFIG", "task_arena"]
'''


def scaffold(
    root: Path, site_file: str, languages: Mapping[str, str] | None = None
) -> tuple[dict[str, str], list[str]]:
    """Return the text of the files that make `root` a project, and what to tell the user."""
    files = {}
    notes = []
    dodo = root / "dodo.py"
    if not os.path.lexists(dodo):
        files["dodo.py"] = DODO
        notes.append("wrote dodo.py")
    elif dodo.is_file() and b"task_arena" in dodo.read_bytes():
        notes.append("kept dodo.py")
    else:
        notes.append(f"kept dodo.py. `arena run` works without it; for `doit`, add: {_DODO_IMPORT}")

    if os.path.lexists(root / site_file):
        notes.append(f"kept {site_file}")
    else:
        found = survey(root)
        text = site_text(found, languages)
        # An empty site.toml would fail the run, as configuration that has no effect.
        if text.strip() or site_file == ARENA_FILE:
            files[site_file] = text
            notes.append(f"wrote {site_file}: {found.summary}")
        else:
            notes.append(f"did not write {site_file}: {found.summary}")
        notes += [f"left out {line}" for line in found.left_out]
    return files, notes


def init(root: Path) -> list[str]:
    """Make `root` a project, and return what to tell the user."""
    uses_targets = os.path.isdir(root / "targets") and not os.path.lexists(root / ARENA_FILE)
    files, lines = scaffold(root, SITE_FILE if uses_targets else ARENA_FILE)
    proposal = ProjectProposal(root, files)
    runs_pages = proposal.add_pages()
    proposal.add_quoted_files()
    proposal.to_do += _unsettled(proposal)
    write(root, proposal.files())

    lines += proposal.lines("added")
    scan = proposal.plan.quoted.scan
    if scan.blocks:
        quoted = sum(block.origin is not None for block in scan.blocks)
        inline = len(scan.blocks) - quoted
        lines.append(f"{plural(len(scan.blocks), 'block')}: {quoted} quoted from files, {inline} inline")
    accept = ". If blocks fail that you cannot mend today: arena accept" if runs_pages else ""
    return [*lines, _next_step(proposal) + accept]


def tailor(start: Path, *, check: bool) -> tuple[list[str], bool]:
    """Add what is proposed for quoted files, or write nothing if `check` is true.

    Return what to tell the user, and whether there was nothing to add and nothing left for a person.
    """
    root = find_root(start)
    if root is None:
        raise ArenaError(f"there is no {ARENA_FILE} or targets/ in {start} or above it. Run: arena init")
    proposal = ProjectProposal(root, {})
    proposal.add_quoted_files()
    proposal.to_do += _unsettled(proposal)
    files = proposal.files()
    if not check:
        write(root, files)
    lines = list(proposal.lines("would add" if check else "added"))
    lines.append("Nothing was written. Run: arena tailor" if check and files else _next_step(proposal))
    return lines, not files and not proposal.to_do


def write(root: Path, files: Mapping[str, str]) -> Plan:
    """Write all of `files`, or none if the project would then not load."""
    with edits.written(root, files):
        try:
            return load_plan(root)
        except ArenaError as error:
            raise ArenaError(
                "nothing was changed, since the project would not load:", *error.problems
            ) from None


def _next_step(proposal: ProjectProposal) -> str:
    scan = proposal.plan.quoted.scan
    if proposal.drafts or proposal.not_code:
        return "Nothing was run. Read the above, then: arena run"
    if proposal.to_do:
        return "Nothing more to propose."
    if scan.quotes:
        return f"Nothing to propose: {plural(len(scan.quotes), 'quote')}, all accounted for."
    if scan.blocks:
        return f"Nothing to propose: no quote in {plural(len(scan.pages), 'page')}. Next: arena run"
    return f'No quote in {plural(len(scan.pages), "page")} yet. One looks like: ```sh file="hello.sh"'


def _unsettled(proposal: ProjectProposal) -> Iterator[str]:
    """Yield the project's problems that no proposal fixes."""
    plan = proposal.plan
    coverage = plan.quoted.coverage
    if not plan.quoted.scan.pages and not coverage.unread:
        yield f"no page is listed. Name yours in `pages` of {plan.project.site_file}"
    settled: set[tuple[str, int]] = set()
    for file in proposal.generated.values():
        settled.update((plan.project.show(quote.page), quote.line) for quote in file.quotes)
    for finding in coverage.findings:
        if finding.code is not Code.UNACCOUNTED and (finding.page, finding.line) not in settled:
            yield str(finding)
    yield from _drift(plan)


def _drift(plan: Plan) -> Iterator[str]:
    """Yield advice on each drift.

    A `[[known_drift]]` turns a check off, so tailor only says where to add one.
    """
    for subject in plan.quoted.drift.values():
        tree = plan.trees[subject.worktree]
        result = judge(subject, tree.checkout)
        if result.status is not Status.FAILED or result.code is Code.BROKEN_QUOTE:
            continue
        path = subject.name.removeprefix(f"{subject.worktree}/")
        if result.code is Code.DRIFT and not any(map(is_stale, subject.quotes)):
            entry = edits.table("", {"path": path}).strip()
            advice = f"Make them match, or add a [[known_drift]] with {entry} and a why to {tree.build.label}"
            yield f"{subject.worktree}:{path} drifts: {result.reason}. {advice}"
        else:
            yield f"{subject.worktree}:{path}: {result.reason}"
