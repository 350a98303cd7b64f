"""This module chooses which of the commands that a registry's artifacts repeat become prepare steps."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

from arena.adopt.registry.commands import BUILD
from arena.adopt.registry.probe import RegistryCommand
from arena.regex import Regex
from arena.targets.artifacts import cycles

_BUILD_PATH = Regex(re.escape(BUILD) + r"[^\s:;,\"']*")


@attrs.frozen
class Sharing:
    """A sharing says which commands become prepare steps."""

    shared_counts: dict[str, int]
    """This says, for each artifact, how many of its leading commands are steps."""
    steps: dict[RegistryCommand, list[RegistryCommand]]
    """This maps each step to the steps that must precede it."""


def find_shared_steps(
    prepares: Mapping[str, Sequence[RegistryCommand]], runs: Mapping[str, RegistryCommand]
) -> Sharing:
    """Return the steps that artifacts can share, given the prepare commands and the run command of each.

    Steps run before builds, so only an artifact's leading commands can become steps. When one artifact gives
    up a step, another may be left as that step's only user, so the search repeats until nothing changes.
    """
    shared_counts = {name: _count_until_repeat(commands) for name, commands in prepares.items()}
    while True:
        before = dict(shared_counts)
        uses: Counter[RegistryCommand] = Counter()
        for name, commands in prepares.items():
            uses.update(commands[: shared_counts[name]])
        steps: dict[RegistryCommand, list[RegistryCommand]] = {}
        for name, commands in prepares.items():
            shared_counts[name] = _add_steps(commands[: shared_counts[name]], uses, steps)
        if shared_counts == before:
            for name in _find_overwriting(prepares, runs, shared_counts):
                first_to_use_build = [uses_build(command) for command in prepares[name]].index(True)
                shared_counts[name] = min(shared_counts[name], first_to_use_build)
        if shared_counts == before:
            return Sharing(shared_counts, steps)


def uses_build(command: RegistryCommand) -> bool:
    return any(BUILD in word for word in (command.cwd, *command.argv))


def _count_until_repeat(commands: Sequence[RegistryCommand]) -> int:
    """Count the commands before the first repeat. A command that is listed twice is meant to run twice."""
    for index, command in enumerate(commands):
        if command in commands[:index]:
            return index
    return len(commands)


def _add_steps(
    commands: Sequence[RegistryCommand],
    uses: Counter[RegistryCommand],
    steps: dict[RegistryCommand, list[RegistryCommand]],
) -> int:
    """Add one artifact's commands to `steps`, and return how many were added.

    This stops at a command that no other artifact uses, or that another wants in the opposite order.
    """
    for index, command in enumerate(commands):
        needs = list(steps.get(command, ()))
        if index > 0 and commands[index - 1] not in needs:
            needs.append(commands[index - 1])
        proposed = steps | {command: needs}
        edges = {repr(step): map(repr, step_needs) for step, step_needs in proposed.items()}
        if uses[command] < 2 or any(cycles(edges)):
            return index
        steps[command] = needs
    return len(commands)


def _find_overwriting(
    prepares: Mapping[str, Sequence[RegistryCommand]],
    runs: Mapping[str, RegistryCommand],
    shared_counts: Mapping[str, int],
) -> list[str]:
    """Return the artifacts that would build different things at one path of a directory that they share.

    The registry's own runner ran artifacts one at a time. The arena may build one while another runs.
    """
    # These are the unshared commands of each artifact whose steps use the build directory.
    own = {}
    for name, count in shared_counts.items():
        if any(map(uses_build, prepares[name][:count])):
            own[name] = prepares[name][count:]

    def clash(one: str, other: str) -> bool:
        if own[one] == own[other]:
            return False
        if runs[one] == runs[other] and uses_build(runs[one]):
            return True
        run_by_both = find_build_paths([runs[one]]) & find_build_paths([runs[other]])
        built_by_either = find_build_paths([*own[one], *own[other]])
        return bool(run_by_both & built_by_either)

    overwriting = []
    for name in own:
        if any(clash(name, other) for other in own):
            overwriting.append(name)
    return overwriting


def find_build_paths(commands: Sequence[RegistryCommand]) -> set[str]:
    """Return the paths in the build directory that these commands mention."""
    paths: set[str] = set()
    for command in commands:
        for word in (command.cwd, *command.argv):
            paths.update(_BUILD_PATH.findall(word))
    return paths
