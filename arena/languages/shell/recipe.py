"""This module tells `init` how to run a shell script."""

import re

from arena.languages.common.recipe import HazardRule, LanguageRecipes, NoRecipe, Recipe, as_operand
from arena.languages.common.source import SourceFile
from arena.languages.shell import LANGUAGE
from arena.regex import Regex

# `-e` does not affect these uses of `$?`: one that follows `||`, or one that only leads to the script's end.
_HARMLESS_STATUS = Regex(
    r"\|\|.*\$\?|\b(?:trap|exit|return)\b.*\$\?"
    r"""|\bif\s+\[+\s*"?\$\?"?\s*(?:-ne|!=|-gt)\s*"?0"?\s*\]+[;\s]+then\s+(?:(?:echo|printf)\b[^;\n]*[;\s]+)*exit\s+[1-9]"""
)
_PIPE = Regex(r"(?<!\|)\|(?!\|)")
_EARLY_READER = Regex(r"\|\s*(?:head\b|grep\s+-\w*[qm]|(?:sed|awk)\b.*\b(?:\d*q|exit)\b)")
_BASH_SYNTAX = r"\[\[|\bsource\s|\bpipefail\b|=\(|<<<|^function\s"


def _recipe(script: SourceFile) -> Recipe:
    # With pipefail, a reader that stops early, as head does, would fail a sound script.
    wants_pipefail = bool(_PIPE.search(script.code)) and not _EARLY_READER.search(script.code)
    shell = _shell(script, wants_pipefail)
    # Without -e a script goes on past a failed command, and exits 0 if its last one succeeds.
    options = ["-e"]
    if wants_pipefail and shell in ("bash", "zsh", "ksh"):
        options += ["-o", "pipefail"]
    reads_status = "$?" in _HARMLESS_STATUS.sub("", script.code)
    if reads_status or script.has("LIBTMUX_ARENA_"):
        options = []
    comment = ""
    if reads_status and not script.has(r"^\s*set\s+(-\w*e|-o\s+errexit)"):
        comment = "It reads $?, so it runs without -e, and a failure that it does not check goes unseen."
    return Recipe(prefix="sh", run=((shell, *options, as_operand(script.file)),), comment=comment)


def _shell(script: SourceFile, wants_pipefail: bool) -> str:
    if script.interpreter:
        if not re.fullmatch(LANGUAGE.interpreters, script.interpreter):
            raise NoRecipe(f"its #! line names {script.interpreter}, which is no shell that tailor knows")
        return script.interpreter
    if script.suffix in (".bash", ".zsh", ".ksh"):
        return script.suffix[1:]
    return "bash" if wants_pipefail or script.has(_BASH_SYNTAX) else "sh"


RECIPES = LanguageRecipes(
    for_file=_recipe,
    launchers=("sh", "bash"),
    obstacles=(HazardRule("needs-terminal", "asks a person with", r"\bread\s+-\w*p\b"),),
)
