"""This module holds what a language knows about supplying a name or a module that a block lacks."""

from collections.abc import Callable
from typing import NamedTuple

from arena.language import all_languages, load


class Advice(NamedTuple):
    """Advice tells a reader how to supply what a block lacks. `{name}` stands for the missing name.

    A language's `advice` refers to an instance of this class.
    """

    import_line: str = "(?!)"
    """This regular expression matches the start of a line that imports something."""
    usual_import: Callable[[str], str] = lambda name: ""
    """This function returns the line that usually provides a name, or "" if there is none."""
    placeholder: str = "{name} = ..."
    """The placeholder is a definition for the reader to complete."""
    install: str = ""
    """This command installs a package."""


def advice_for(name: str) -> Advice:
    language = all_languages().get(name)
    advice: Advice = load(language.advice) if language and language.advice else Advice()
    return advice
