"""What to do about one quoted file."""

import re

import attrs

from arena.adopt.tailor.example import Example
from arena.adopt.tailor.hazards import Hazard, has_adapter, hazard_of, sets_up_a_machine
from arena.adopt.tailor.recipes import RECIPES, NoRecipe, Recipe

_TEST = re.compile(r"test_.*\.py|.*_test\.(py|go)|conftest\.py|.*\.(test|spec)\.[cm]?[jt]s")
_STOPS_SERVER = re.compile(r"kill[-_]server|[Kk]illServer|\bserver\.[Kk]ill\(|\bwith\s+(libtmux\.)?Server\(")


@attrs.frozen
class Target:
    """`inputs` are the local files that it uses, which another artifact may run."""

    recipe: Recipe
    has_adapter: bool
    stops_server: bool
    inputs: tuple[str, ...]


@attrs.frozen
class NotCode:
    pass


@attrs.frozen
class ByHand:
    why: str


Decision = Target | Hazard | NotCode | ByHand


def decide(example: Example) -> Decision:
    if example.kind == "prose":
        return NotCode()
    if hazard := sets_up_a_machine(example):
        return hazard
    if example.kind == "config":
        return Hazard("config", "it is configuration, not a program")
    if not example.exists:
        return ByHand("the checkout that runs does not have it")
    if hazard := hazard_of(example):
        return hazard
    if example.kind not in RECIPES:
        return ByHand(f"tailor has no recipe for {example.suffix or 'such'} files")
    if _TEST.fullmatch(example.name):
        return ByHand("it needs its test runner")
    if "{{" in example.file or not example.file.isprintable():
        return ByHand("its name cannot stand in a command")
    try:
        return _target(example, RECIPES[example.kind](example))
    except NoRecipe as error:
        return ByHand(str(error))


def _target(example: Example, recipe: Recipe) -> Target | Hazard:
    files = (example, *example.companions)
    adapter = has_adapter(example)
    speaks_of_tmux = example.kind in ("tmuxp", "tmux.conf") or any(
        "tmux" in each.code.lower() for each in files
    )
    if not speaks_of_tmux and not _uses_own_library(example, recipe):
        return Hazard("no-tmux", "it does not mention tmux")
    stops = not adapter and example.kind != "tmux.conf" and _STOPS_SERVER.search(example.code) is not None
    return Target(recipe, adapter, stops, tuple(each.file for each in example.companions))


def _uses_own_library(example: Example, recipe: Recipe) -> bool:
    """The project's own library may be what talks to tmux."""
    if example.kind == "go" and (module := example.nearest("go.mod")):
        names = re.findall(r"^module\s+(\S+)", module.text, re.MULTILINE)
        return any(f'"{name}' in example.code for name in names)
    if example.kind == "rust" and (manifest := example.nearest("Cargo.toml")):
        names = re.findall(r'^name\s*=\s*"(.+)"', manifest.text, re.MULTILINE)
        return any(f"{name.replace('-', '_')}::" in example.code for name in names)
    return bool(recipe.env or recipe.step)
