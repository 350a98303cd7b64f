"""This module takes over the `doit` command that is loading dodo.py.

It imports little, since a replay needs no more.
"""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from doit import doit_cmd
from doit.cmd_base import DoitCmdBase
from doit.task import Task

from arena.errors import ArenaError, describe, reader_gone
from arena.interrupts import interruptible
from arena.replay import DOIT_RECORDING, identify_run, replay
from arena.workspace.shims import versions_hold

T = TypeVar("T")


def load_tasks() -> list[Task]:
    """Return the tasks for a query. A run adds its own once it knows which of them have work to do."""
    command, params = _invocation()
    if command.get_name() == "run":
        _wrap_execute(command, functools.partial(_replay_or_run, command, params))
        return []
    from arena.graph.command import list_tasks, open_session, query

    session = _exiting_on_errors(open_session)(command, params)
    _wrap_execute(command, functools.partial(query, session, command))
    return _exiting_on_errors(list_tasks)(session)


def _replay_or_run(
    command: Any, params: dict[str, Any], execute: Callable[..., int], options: dict[str, Any]
) -> int:
    # For a creator that yields no task, doit makes an empty group under the creator's name.
    command.task_list = [task for task in command.task_list if task.name != "arena" or task.actions]
    # doit has read dodo.py and its settings by now, and this is all that it has made of them.
    request = (command.sel_tasks, command.sel_default_tasks, doit_cmd._CMDLINE_VARS, sorted(params.items()))
    identity = identify_run([ascii(request)])
    is_replayable = not command.task_list and options["outfile"] is sys.stdout
    if is_replayable and replay(identity, versions_hold, DOIT_RECORDING):
        return 0

    from arena.recorder import recording, stop_recording

    with recording(identity, DOIT_RECORDING):
        if is_replayable:
            os.path.exists(params.get("dodoFile", ""))  # This stat puts dodo.py into the recording.
            options = options | {"outfile": sys.stdout}  # The recorder has put its own stream there.
        else:
            stop_recording()
        from arena.graph.command import open_session, run

        return run(open_session(command, params), command, execute, options)


def _invocation() -> tuple[Any, dict[str, Any]]:
    """Return the doit command and its options, from its stack frame. doit gives a task creator neither."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not DoitCmdBase.execute.__code__:
        frame = frame.f_back
    if frame is None:
        raise RuntimeError("task_arena is for dodo.py. From a program, run the `arena` command.")
    return frame.f_locals["self"], frame.f_locals["params"]


def _exiting_on_errors(function: Callable[..., T]) -> Callable[..., T]:
    """Wrap `function` so that errors give the arena's exit codes, in place of doit's traceback and code 3."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> T:
        try:
            with interruptible():
                return function(*args, **kwargs)
        except ArenaError as error:
            message, status = str(error), 2
        except BrokenPipeError:
            raise SystemExit(reader_gone()) from None
        except OSError as error:
            message, status = f"arena: {describe(error)}", 2
        except KeyboardInterrupt:
            message, status = "arena: interrupted", 130
        print(message, file=sys.stderr)
        raise SystemExit(status)

    return guarded


def _wrap_execute(command: Any, around: Callable[[Callable[..., Any], dict[str, Any]], Any]) -> None:
    """Make the doit command call `around(execute, options)` in place of its own `_execute`.

    `wraps` keeps the signature, from which doit decides what to pass.
    """
    execute = command._execute
    command._execute = _exiting_on_errors(
        functools.wraps(execute)(lambda **options: around(execute, options))
    )
