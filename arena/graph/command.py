"""The graph under the `doit` command, made to fail wherever doit's defaults would pass."""

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from doit import doit_cmd
from doit.task import Task

from arena.config.ci import is_ci
from arena.engine.node import NodeId, Options, closure
from arena.errors import ArenaError, did_you_mean
from arena.graph.drive import refused_threads_explained, reported, resolve_cached
from arena.graph.rehearsal import offer_next_report
from arena.graph.reporting import Announcer
from arena.graph.settings import DEFAULT_TASKS, NO_DATABASE
from arena.graph.tasks import Reporter, group_tasks, task_to_run, tasks_to_query
from arena.recorder import stop_recording
from arena.report.console import Console
from arena.report.document import refusals_reported
from arena.report.publish import publish
from arena.targets.plan import load_plan
from arena.targets.selection import default_selection, matches_nothing, stand_ins
from arena.targets.session import Session

_VARIABLES = ("force", "require", "strict", "isolate")
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def open_session(command: Any, params: dict[str, Any]) -> Session:
    """Load the project for a doit command. Raises ArenaError if the command or its options are unsafe."""
    name = command.get_name()
    if name == "ignore":
        raise ArenaError(
            "the arena has no `doit ignore`: a verdict needs evidence. Use: arena run --exclude NAME"
        )
    if name != "run":
        return Session(load_plan(), _options(params))
    with refusals_reported():
        _refuse_unsafe_options(params)
        return Session(load_plan(), _options(params))


def list_tasks(session: Session) -> list[Task]:
    return [*tasks_to_query(session), *group_tasks(session, session.nodes)]


def _options(params: dict[str, Any]) -> Options:
    switches = {}
    for name, value in (doit_cmd._CMDLINE_VARS or {}).items():
        # doit takes any word with "=" for a variable, and would then run the default tasks.
        if name not in _VARIABLES:
            raise ArenaError(f'unknown variable "{name}={value}".{did_you_mean(name, _VARIABLES)}')
        if value.lower() not in _SWITCH:
            raise ArenaError(f'{name}: expected 1 or 0, found "{value}".')
        switches[name] = _SWITCH[value.lower()]
    return Options(
        force=switches.get("force", False) or params.get("always", False),
        require=switches.get("require", is_ci()),
        no_isolate=not switches.get("isolate", True),
        strict=switches.get("strict", False),
    )


def _refuse_unsafe_options(params: dict[str, Any]) -> None:
    refused = {
        "-P process: a lend must see whether its set-up passed, so tasks run in threads": (
            params["num_process"] and params["par_type"] != "thread"
        ),
        "--single: a verdict without its lend proves nothing": params["single"],
        "another --reporter: only its own knows not-run. Read .arena/report.json": params["reporter"]
        != "console",
        "a doit database: it keeps its own store. Import DOIT_CONFIG from arena.graph in dodo.py": (
            (params["backend"], params["dep_file"]) != ("sqlite3", NO_DATABASE)
        ),
    }
    if found := [f"the arena cannot run with {option}." for option, used in refused.items() if used]:
        raise ArenaError(*found)


def run(session: Session, command: Any, execute: Callable[..., int], options: dict[str, Any]) -> int:
    """Run the selection of `doit run`, and return its exit status."""
    if session.options.force or session.options.no_isolate:
        stop_recording()
    foreign = {task.name: task for task in command.task_list}
    with refusals_reported():
        if clash := next(
            (name for name in foreign if name in session.nodes or name in session.plan.kinds), None
        ):
            raise ArenaError(f'dodo.py: the arena has a task "{clash}" too. Rename yours.')
        words = _expanded(session, foreign, command.sel_tasks, default=command.sel_default_tasks)
        selected = _nodes_reached(session, foreign, words)
    others = [word for word in words if word not in session.nodes]

    def execute_with(pending: list[NodeId], **changes: Any) -> int:
        # Any other task of dodo.py may name any of the arena's, and doit checks that it exists.
        ids = list(session.nodes) if foreign else closure(session.nodes, pending, setup=True)
        command.task_list += [
            *(task_to_run(session, session.nodes[each]) for each in ids),
            *group_tasks(session, ids),
        ]
        command.sel_tasks = [*others, *pending]
        with refused_threads_explained():
            return execute(
                **options | {"num_process": min(options["num_process"], len(command.task_list))} | changes
            )

    if others and not selected:
        return execute_with([])
    with contextlib.ExitStack() as files:
        stream = options["outfile"]
        stream = files.enter_context(open(stream, "w")) if isinstance(stream, str) else stream
        console = Console(stream, shared=bool(others))
        with reported(session, selected, console) as outcome:
            announcer = Announcer(session, selected, console)
            pending = resolve_cached(session, selected, announcer)
            reporter = Reporter(session, announcer)
            if pending or others:
                # `-a` became `force`: doit's own would start the set-up of nodes that cannot run.
                execute_with(
                    pending, reporter=reporter, outfile=sys.stdout, always=False, force_verbosity=False
                )
        publish(outcome.report, console)
    if not outcome.report.ok or reporter.failures or reporter.runtime_errors:
        return 1
    offer_next_report(session, outcome.report, lambda: Console(sys.stdout))
    return 0


def query(session: Session, command: Any, execute: Callable[..., Any], options: dict[str, Any]) -> Any:
    """`list`, `info`, `forget` and `clean`. With no database, forgetting is ours to do."""
    tasks = {task.name: task for task in command.task_list}
    name = command.get_name()
    if name == "info" and (unknown := [word for word in options["pos_args"] if word not in tasks]):
        raise ArenaError(matches_nothing(unknown[0], tasks))
    if name == "forget" and command.sel_default_tasks:
        command.sel_tasks = list(session.nodes)
    elif name == "forget":
        command.sel_tasks = _expanded(session, tasks, command.sel_tasks)
    elif name == "clean" and command.sel_default_tasks:
        command.sel_tasks = [node.id for node in session.nodes.values() if node.folder]
    command.dep_manager.remove = lambda task: session.forget(task) if task in session.nodes else None
    command.dep_manager.remove_all = lambda: list(map(session.forget, session.nodes))
    return execute(**options)


def _expanded(
    session: Session, foreign: Mapping[str, Task], words: Sequence[str] | None, default: bool = False
) -> list[str]:
    """Task names and wildcards as exact names. One that matches nothing is an error, where doit exits 0."""
    if default and (words is None or set(words) >= set(DEFAULT_TASKS)):
        further = [word for word in words or () if word not in DEFAULT_TASKS]
        return [*default_selection(session.plan), *_expanded(session, foreign, further)]
    found: list[str] = []
    problems = []
    for word in words or ():
        # A plain word after another task of dodo.py may be an argument of that task.
        is_argument = "*" not in word and ":" not in word and not all(name in session.nodes for name in found)
        if not (names := _matches(session, foreign, word) or ([word] if is_argument else [])):
            hint = " doit's own flags go before task names." if word.startswith("-") else ""
            problems.append(matches_nothing(word, [*session.nodes, *session.plan.kinds, *foreign]) + hint)
        found += names
    if problems:
        raise ArenaError(*problems)
    return found


def _matches(session: Session, foreign: Mapping[str, Task], word: str) -> list[str]:
    if word in session.plan.kinds:
        return [node_id for node_id in session.nodes if node_id.kind == word]
    if word in session.nodes or word in foreign:
        return [word]
    names = dict.fromkeys([*session.nodes, *(name for name in foreign if name not in session.plan.kinds)])
    pattern = NodeId(word)
    generated = (NodeId(pattern.kind, node.target) for node in stand_ins(session.plan, pattern.name))
    return [name for name in names if fnmatchcase(name, word)] or [
        it for it in generated if it in session.nodes
    ]


def _nodes_reached(session: Session, foreign: Mapping[str, Task], words: Sequence[str]) -> list[NodeId]:
    """The nodes among `words`, and those that the other tasks of dodo.py among them depend on."""
    reached = _reached(session, foreign, words)
    for name in reached:
        if name in foreign and session.nodes.keys() & _reached(session, foreign, foreign[name].setup_tasks):
            raise ArenaError(
                f'task "{name}": doit would run it although its `setup` failed. Put the arena in `task_dep`.'
            )
    return [NodeId(name) for name in reached if name in session.nodes]


def _reached(session: Session, foreign: Mapping[str, Task], words: Sequence[str]) -> list[str]:
    reached = list(dict.fromkeys(words))
    for name in reached:
        if task := foreign.get(name):
            needs = [*task.task_dep, *task.setup_tasks, *_expanded(session, foreign, task.wild_dep)]
        else:
            needs = _matches(session, foreign, name) if name in session.plan.kinds else []
        known = set(reached) if needs else ()
        reached += [need for need in dict.fromkeys(needs) if need not in known]
    return reached
