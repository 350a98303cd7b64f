"""This module holds what a language knows about supplying a name or a module that a block lacks."""

from collections.abc import Callable
from typing import NamedTuple

from arena.language import all_languages, load


class Advice(NamedTuple):
    """This is what a language's `advice` refers to. `{name}` stands for what is missing."""

    import_line: str = "(?!)"
    """A regular expression for the start of a line that imports something."""
    usual_import: Callable[[str], str] = lambda name: ""
    """Return the line that usually provides a name, or "" if there is none."""
    placeholder: str = "{name} = ..."
    """A definition for the reader to complete."""
    install: str = ""
    """The command that installs a package."""


def advice_for(name: str) -> Advice:
    language = all_languages().get(name)
    advice: Advice = load(language.advice) if language and language.advice else Advice()
    return advice
