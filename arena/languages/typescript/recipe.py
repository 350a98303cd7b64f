"""This module tells `init` how to run a TypeScript file."""

import posixpath

import attrs

from arena.languages.common.recipe import Installation, Recipe, as_operand
from arena.languages.common.source import SourceFile
from arena.languages.javascript import recipe as javascript


def _recipe(source: SourceFile) -> Recipe:
    recipe = javascript.node_recipe(source)
    package = source.nearest("package.json")
    if not package or not package.has(r'"tsx"\s*:'):
        return attrs.evolve(recipe, comment="node runs TypeScript from 22.18 on.")
    step = javascript.node_modules(package)
    program = posixpath.join("{{worktree}}", step.output, ".bin/tsx")
    return attrs.evolve(
        recipe,
        run=((program, as_operand(source.file)),),
        steps=(step, *recipe.steps[1:]),
        library=package.file,
    )


def _install(installation: Installation) -> None:
    package = SourceFile(installation.root, "package.json")
    code = installation.code.get("typescript")
    if not code or not package.exists:
        return
    javascript.install_for_blocks(installation, package, code)
    if package.has(r'"typescript"\s*:'):
        installation.add_step(javascript.node_modules(package))


RECIPES = attrs.evolve(javascript.RECIPES, for_file=_recipe, install=_install, launchers=())
