"""This module defines the `[[race]]` table of BUILD.toml."""

import attrs

from arena.config.model import Commands, Name, Paths, Seconds, key, table


@attrs.frozen(kw_only=True)
class Race:
    """`[[race]]`: a detector lane over some files."""

    name: Name = key("Its name, unique in this file.")
    lane: str = key("The detector lane.")
    files: Paths = key("Globs of the files that count as touched.")
    command: Commands = key("What exercises them, in place of the lane's own command.", ())
    lend: bool = key("Run the detector against a lent server.", False)
    prepare: tuple[str, ...] = key("The prepare steps that it needs.", ())
    env: dict[str, str] = table("Variables to set.")
    repetitions: int | None = key("How often to run. Default: the lane's own number.", None)
    deadline: Seconds = key("Seconds allowed.", 600.0)
