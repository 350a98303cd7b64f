"""This module runs the graph under the `doit` command, and fails wherever doit's defaults would pass."""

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
        return Session(load_plan(), _parse_options(params))
    with refusals_reported():
        _refuse_unsafe_options(params)
        return Session(load_plan(), _parse_options(params))


def list_tasks(session: Session) -> list[Task]:
    return [*tasks_to_query(session), *group_tasks(session, session.nodes)]


def _parse_options(params: dict[str, Any]) -> Options:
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
    refused = []
    if params["num_process"] and params["par_type"] != "thread":
        refused.append("-P process: a lend must see whether its set-up passed, so tasks run in threads")
    if params["single"]:
        refused.append("--single: a verdict without its lend proves nothing")
    if params["reporter"] != "console":
        refused.append("another --reporter: only its own knows not-run. Read .arena/report.json")
    if params["backend"] != "sqlite3" or params["dep_file"] != NO_DATABASE:
        refused.append(
            "a doit database: it keeps its own store. Import DOIT_CONFIG from arena.graph in dodo.py"
        )
    if refused:
        raise ArenaError(*[f"the arena cannot run with {option}." for option in refused])


def run(session: Session, command: Any, execute: Callable[..., int], options: dict[str, Any]) -> int:
    """Run the selection of `doit run`, and return its exit code."""
    if session.options.force or session.options.no_isolate:
        stop_recording()
    foreign = {task.name: task for task in command.task_list}
    with refusals_reported():
        for name in foreign:
            if name in session.nodes or name in session.plan.kinds:
                raise ArenaError(f'dodo.py: the arena has a task "{name}" too. Rename yours.')
        words = _expand_words(session, foreign, command.sel_tasks, default=command.sel_default_tasks)
        selected = _find_selected_nodes(session, foreign, words)
    others = [word for word in words if word not in session.nodes]

    def execute_with(pending: list[NodeId], **changes: Any) -> int:
        # Any other task of dodo.py may name any of the arena's, and doit checks that it exists.
        ids = list(session.nodes) if foreign else closure(session.nodes, pending, setup=True)
        for node_id in ids:
            command.task_list.append(task_to_run(session, session.nodes[node_id]))
        command.task_list += group_tasks(session, ids)
        command.sel_tasks = [*others, *pending]
        threads = min(options["num_process"], len(command.task_list))
        arguments = {**options, "num_process": threads, **changes}
        with refused_threads_explained():
            return execute(**arguments)

    if others and not selected:
        return execute_with([])
    with contextlib.ExitStack() as files:
        stream = options["outfile"]
        if isinstance(stream, str):
            stream = files.enter_context(open(stream, "w"))
        console = Console(stream, shared=bool(others))
        with reported(session, selected, console) as outcome:
            announcer = Announcer(session, selected, console)
            pending = resolve_cached(session, selected, announcer)
            reporter = Reporter(session, announcer)
            if pending or others:
                # `-a` was turned into the `force` option. doit's own `always` would start the set-up of nodes
                # that cannot run.
                execute_with(
                    pending, reporter=reporter, outfile=sys.stdout, always=False, force_verbosity=False
                )
        publish(outcome.report, console)
    if not outcome.report.ok or reporter.failures or reporter.runtime_errors:
        return 1
    offer_next_report(session, outcome.report, lambda: Console(sys.stdout))
    return 0


def query(session: Session, command: Any, execute: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Run doit's `list`, `info`, `forget` or `clean`.

    doit has no database here, so `forget` removes the session's records and stamps instead.
    """
    tasks = {task.name: task for task in command.task_list}
    name = command.get_name()
    if name == "info":
        for word in options["pos_args"]:
            if word not in tasks:
                raise ArenaError(matches_nothing(word, tasks))
    if name == "forget" and command.sel_default_tasks:
        command.sel_tasks = list(session.nodes)
    elif name == "forget":
        command.sel_tasks = _expand_words(session, tasks, command.sel_tasks)
    elif name == "clean" and command.sel_default_tasks:
        command.sel_tasks = [node.id for node in session.nodes.values() if node.folder]
    command.dep_manager.remove = lambda task: session.forget(task) if task in session.nodes else None
    command.dep_manager.remove_all = lambda: list(map(session.forget, session.nodes))
    return execute(**options)


def _expand_words(
    session: Session, foreign: Mapping[str, Task], words: Sequence[str] | None, default: bool = False
) -> list[str]:
    """Return the exact task names that `words` stand for.

    A word that matches nothing is an error here, although doit would exit 0.
    """
    if default and (words is None or set(words) >= set(DEFAULT_TASKS)):
        further = [word for word in words or () if word not in DEFAULT_TASKS]
        return [*default_selection(session.plan), *_expand_words(session, foreign, further)]
    found: list[str] = []
    problems = []
    for word in words or ():
        # A plain word after another task of dodo.py may be an argument of that task.
        is_argument = "*" not in word and ":" not in word and not all(name in session.nodes for name in found)
        names = _match_word(session, foreign, word)
        if not names and is_argument:
            names = [word]
        if not names:
            hint = " doit's own flags go before task names." if word.startswith("-") else ""
            problems.append(matches_nothing(word, [*session.nodes, *session.plan.kinds, *foreign]) + hint)
        found += names
    if problems:
        raise ArenaError(*problems)
    return found


def _match_word(session: Session, foreign: Mapping[str, Task], word: str) -> list[str]:
    """Return the tasks that one kind, name or wildcard stands for. `foreign` holds dodo.py's other tasks."""
    if word in session.plan.kinds:
        return [node_id for node_id in session.nodes if node_id.kind == word]
    if word in session.nodes or word in foreign:
        return [word]
    foreign_names = [name for name in foreign if name not in session.plan.kinds]
    names = dict.fromkeys([*session.nodes, *foreign_names])
    found = [name for name in names if fnmatchcase(name, word)]
    if found:
        return found
    pattern = NodeId(word)
    for node in stand_ins(session.plan, pattern.name):
        node_id = NodeId(pattern.kind, node.target)
        if node_id in session.nodes:
            found.append(node_id)
    return found


def _find_selected_nodes(session: Session, foreign: Mapping[str, Task], words: Sequence[str]) -> list[NodeId]:
    """Return the nodes among `words`, and those that dodo.py's other tasks among them depend on."""
    reached = _follow_dependencies(session, foreign, words)
    for name in reached:
        if name in foreign and session.nodes.keys() & _follow_dependencies(
            session, foreign, foreign[name].setup_tasks
        ):
            raise ArenaError(
                f'task "{name}": doit would run it although its `setup` failed. Put the arena in `task_dep`.'
            )
    return [NodeId(name) for name in reached if name in session.nodes]


def _follow_dependencies(session: Session, foreign: Mapping[str, Task], words: Sequence[str]) -> list[str]:
    """Return `words`, with the members of each kind among them and all that dodo.py's other tasks need."""
    reached = list(dict.fromkeys(words))
    seen = set(reached)
    for name in reached:  # The list grows while the loop runs.
        if name in foreign:
            task = foreign[name]
            needs = [*task.task_dep, *task.setup_tasks, *_expand_words(session, foreign, task.wild_dep)]
        elif name in session.plan.kinds:
            needs = _match_word(session, foreign, name)
        else:
            continue
        for need in needs:
            if need not in seen:
                seen.add(need)
                reached.append(need)
    return reached
