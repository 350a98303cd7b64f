"""This module declares the keys of a `[[page]]` table."""

from typing import Literal

import attrs

from arena.config.model import LendSpec, Names, Paths, Seconds, key, table, takes_added_keys


@attrs.frozen(kw_only=True)
class Skip:
    """One entry of `skip`: a section whose blocks do not run."""

    heading: str = key("The section's heading, or the name of an MDX tab. Subsections are left out too.")
    why: str = key("The reason, for a person.")


@takes_added_keys
@attrs.frozen(kw_only=True)
class PageSpec(LendSpec):
    """`[[page]]`: run the blocks of some pages.

    It takes these keys, and those of `[[artifact]]` but `run`, `cwd`, `proof`, `sources` and `lines`.
    """

    TAKES_SITE_FILES = True

    each: str = key(
        'A glob of pages, each of which becomes an artifact. "//x" is relative to the project root.'
        " It can be left out where `pages` lists them."
    )
    name: str = key(
        'Unique in the project. With "//" in `each`, the default starts with "<worktree>-".', "{{slug}}"
    )
    service: Names = key("The service that it is lent, or a list of them.", ("none",))
    deadline: Seconds = key("Seconds allowed for each block.", 30.0)
    session: Literal["page", "block"] = key(
        "Whether blocks share state down the page, or each starts afresh, with a fresh server.", "page"
    )
    only: tuple[str, ...] = key('The languages whose blocks it takes, or "doctest". Default: all.', ())
    preamble: dict[str, str] = table(
        "By language, code that runs first. For a compiled one, its imports and typed declarations."
    )
    programs: tuple[str, ...] = key("What shell blocks may start: the first words of commands, as globs.", ())
    path: Paths = key("Folders to put first on PATH. A `python3` there runs the Python blocks.", ())
    files: Paths = key("Globs of the files to copy into the private working folder.", ())
    replace: tuple[tuple[str, ...], ...] = key("Pairs of an old and a new text, applied to code.", ())
    skip: tuple[Skip, ...] = key("The sections whose blocks do not run.", ())

    @property
    def label(self) -> str:
        return f'page "{self.each}"'
