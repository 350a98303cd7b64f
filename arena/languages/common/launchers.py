"""A launcher is a prefix such as `uv run` or `npx`, which a page's commands run without."""

import re

from arena.regex import Regex

# These launchers only put the project's own environment on PATH, where a page has it already. An option or a
# version may ask for other packages, so a command that has one is left as it is.
LAUNCHER = Regex(
    r"(?:(?:uv|poetry|pdm|pipenv|hatch) +run|pnpm +exec|npx(?: +(?:-y|--yes|--no-install))?)(?: +--)? +"
    r"(?=(?P<program>[\w./][\w./-]*)(?:\s|$))"
)


def replace_launcher(found: re.Match[str]) -> str:
    """Return the text that replaces a launcher.

    That is `python` before a .py file, since `uv run` also starts a script that is not executable.
    """
    return "python " if found["program"].endswith(".py") else ""
