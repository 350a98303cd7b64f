from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from arena.adopt.registry.probe import RegistryCommand
from arena.adopt.registry.sharing import find_shared_steps
from arena.targets.artifacts import cycles


def command(text):
    return RegistryCommand(".", tuple(text.split()))


def shared(*prepares, runs=None):
    names = list(map(str, range(len(prepares))))
    runs = runs or [f"run {name}" for name in names]
    commands = [list(map(command, texts)) for texts in prepares]
    return find_shared_steps(
        dict(zip(names, commands, strict=True)), dict(zip(names, map(command, runs), strict=True))
    )


def leads(*prepares, **options):
    return list(shared(*prepares, **options).shared_counts.values())


def test_a_command_is_one_step_whatever_precedes_it():
    sharing = shared("xy", "zy", "x", "z")
    assert sharing.steps[command("y")] == [command("x"), command("z")]
    assert list(sharing.shared_counts.values()) == [2, 2, 1, 1]


def test_a_repeat_after_an_artifacts_own_command_stays_in_its_build():
    assert leads("ar", "br") == [0, 0]
    assert leads("ar", "r", "r") == [0, 1, 1]


def test_a_command_given_twice_runs_twice():
    assert leads("xyx", "xyx") == [2, 2]


def test_opposite_orders_are_not_shared():
    assert leads("xy", "xy", "yx") == [2, 2, 1]


def test_the_same_command_in_another_folder_is_another_command():
    prepares = {"a": [RegistryCommand("a", ("make",))], "b": [RegistryCommand("b", ("make",))]}
    assert find_shared_steps(prepares, dict.fromkeys(prepares, command("run"))).steps == {}


def test_artifacts_share_a_build_folder_only_if_their_outputs_differ():
    def building(*outputs):
        prepares = [["get", "init {{build}}", f"cc {n}.c -o {output}"] for n, output in enumerate(outputs)]
        return leads(*prepares, runs=[f"{output} {n}" for n, output in enumerate(outputs)])

    assert building("{{build}}/a", "{{build}}/b") == [2, 2]
    assert building("{{build}}/a", "{{build}}/a") == [1, 1]


@given(st.lists(st.text("abcde", max_size=5), min_size=1, max_size=6))
def test_every_artifact_keeps_its_order_and_every_step_is_repeated(prepares):
    sharing = shared(*prepares)
    taken = [
        list(map(command, texts[:lead]))
        for texts, lead in zip(prepares, sharing.shared_counts.values(), strict=True)
    ]
    assert all(earlier in sharing.steps[later] for steps in taken for earlier, later in pairwise(steps))
    assert {step for steps in taken for step in steps} == sharing.steps.keys()
    assert all(sum(step in steps for steps in taken) > 1 for step in sharing.steps)
    assert not list(
        cycles({step.argv[0]: [n.argv[0] for n in needs] for step, needs in sharing.steps.items()})
    )
