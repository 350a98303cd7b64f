"""A launcher is a prefix such as `uv run` or `npx`, which a page's commands run without."""

import re

from arena.regex import Regex

# These only put the project's own environment on PATH, where a page has it already. An option or a version
# may ask for other packages, so a command that has one is left as it is.
LAUNCHER = Regex(
    r"(?:(?:uv|poetry|pdm|pipenv|hatch) +run|pnpm +exec|npx(?: +(?:-y|--yes|--no-install))?)(?: +--)? +"
    r"(?=(?P<program>[\w./][\w./-]*)(?:\s|$))"
)


def replace_launcher(found: re.Match[str]) -> str:
    """Return what takes the place of a launcher. `uv run` also starts a script that is not executable."""
    return "python " if found["program"].endswith(".py") else ""
