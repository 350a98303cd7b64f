"""This module wraps Landlock's rulesets, as landlock(7) describes them."""

import os
import struct

from arena.process.syscalls import call

WRITE_FILE = 1 << 1
CHANGE_FOLDER = 0x1FF << 4
"""These rights allow removing a file or a directory, and making each kind of file."""
MOVE = 1 << 13
TRUNCATE = 1 << 14
SCOPE_SIGNALS = 2

ABI_WITH_MOVE = 2
ABI_WITH_TRUNCATE = 3
ABI_WITH_SCOPES = 6

_ASK_FOR_VERSION = 1
_PATH_BENEATH = 1


def abi_version() -> int:
    """Return the version of this kernel's Landlock. Raises OSError if it has none."""
    return call("landlock_create_ruleset", None, 0, _ASK_FOR_VERSION)


class Ruleset:
    """A ruleset denies `rights` everywhere except where `allow` grants them."""

    def __init__(self, rights: int = 0, scopes: int = 0) -> None:
        self._rights = rights
        attributes = struct.pack("3Q", rights, 0, scopes)
        self._fd = call("landlock_create_ruleset", attributes, len(attributes), 0)

    def allow(self, path: str) -> None:
        rights = self._rights
        if not os.path.isdir(path):
            rights &= WRITE_FILE | TRUNCATE
        fd = os.open(path, os.O_PATH)
        try:
            call("landlock_add_rule", self._fd, _PATH_BENEATH, struct.pack("=Qi", rights, fd), 0)
        finally:
            os.close(fd)

    def enforce(self) -> None:
        """Restrict this process and all that it starts, for good."""
        call("landlock_restrict_self", self._fd, 0)
