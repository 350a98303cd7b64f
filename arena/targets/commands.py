"""This module fills in the placeholders of a recipe's commands, and runs them for a prepare step or build."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from arena.config.model import Argv
from arena.config.placeholders import fill
from arena.result import Code, Result, failed, passed


def fill_commands(commands: Sequence[Argv], values: Mapping[str, str]) -> tuple[Argv, ...]:
    return tuple(tuple(fill(word, values) for word in argv) for argv in commands)


def fill_env(env: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    return {name: fill(value, values) for name, value in env.items()}


def fill_folder(cwd: str, values: Mapping[str, str]) -> Path:
    """Return the directory in which a command starts. Create `{{shared}}`, in case no step has done so."""
    os.makedirs(values["shared"], exist_ok=True)
    return Path(values["worktree"], fill(cwd, values))


def run_in_turn(
    commands: Sequence[Argv],
    values: Mapping[str, str],
    *,
    cwd: str,
    env: Mapping[str, str],
    deadline: float,
    failure: Code,
    base_env: Mapping[str, str] = os.environ,
    edit: Callable[[list[str], dict[str, str]], None] = lambda argv, env: None,
    before_cleanup: Callable[[], None] = lambda: None,
) -> Result:
    """Run `commands` in order, and stop at the first that fails. Nothing that they start outlives the last.

    `edit` may change each command and its environment in place. `before_cleanup` is called after the last
    command that runs, while the processes that they started are still alive.
    """
    from arena.process import Keeper, run, scaled
    from arena.workspace.versions import away_from_tmux

    folder = fill_folder(cwd, values)
    output = ""
    allowed = scaled(deadline)
    with Keeper() as keeper:
        environment = away_from_tmux(keeper, {"PWD": str(folder), **fill_env(env, values)}, base_env)
        for argv, written in zip(fill_commands(commands, values), commands, strict=True):
            words = list(argv)
            variables = dict(environment)
            edit(words, variables)
            finished = run(words, cwd=folder, env=variables, keeper=keeper, deadline=allowed, keep_tail=True)
            output += f"$ {shlex.join(argv)}\n{finished.output}"
            if not finished.ok:
                before_cleanup()
                return failed(failure, f"{written[0]} {finished.problem}", output=output)
            allowed -= finished.seconds
        before_cleanup()
    return passed(output=output)
