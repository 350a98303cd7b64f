"""This module writes the script that a witnessed example runs as `tmux`, to note what no log can tell."""

import fcntl
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from arena.result import Code, Finding
from arena.run.services import CannotLend
from arena.run.services.lease import ELSEWHERE
from arena.run.services.tmux import TmuxOptions
from arena.run.services.trouble import warning

# The script uses these files in the root.
SENT_LINES = "sent-lines"
"""This file holds a copy of what control clients were sent."""
OWN_CONFIG = "own.conf"
"""Each server that the example starts reads this configuration file first."""
DENIED = "denied"
"""While this file exists, an example with `own_servers` gets no tmux, and each attempt adds a line."""
_CONFIGS = "configs"

_FOR_OWN_SERVERS = """\
if [ -e {denied} ] && [ "$1" != -V ]; then
    echo $$ >>{denied}
    echo "tmux is withheld" >&2
    exit 1
fi
set -- -f {own_config} "$@"
"""
# Only stdin goes through tee, so a control client keeps the PID and the stdout that its caller gave it.
_FOR_ALL = """\
while getopts :2c:CDdf:hlL:NqS:T:uUvV arena_flag; do
    case $arena_flag in
    f) [ ! -s "$OPTARG" ] || printf '%s\\n' "$OPTARG" >>{configs} ;;
    C) if [ ! -t 0 ] && command -p mkfifo {root}/stdin-$$ 2>/dev/null; then
        {{ command -p tee {root}/stdin-$$ <&9 9<&- >>{sent} 2>/dev/null & }} 9<&0
        exec <{root}/stdin-$$
    fi ;;
    esac
done
exec {tmux} "$@"
"""


def write_wrapper(tmux: str, root: Path, options: TmuxOptions) -> str:
    """Write the script and return its path. Return `tmux` if the root's file system cannot run scripts."""
    files = {"sent": SENT_LINES, "own_config": OWN_CONFIG, "denied": DENIED, "configs": _CONFIGS, "root": ""}
    words = {name: shlex.quote(str(root / file)) for name, file in files.items()}
    text = "#!/bin/sh\n"
    if options.own_servers:
        text += _FOR_OWN_SERVERS
    text += _FOR_ALL
    script = root / "wrapper" / "tmux"
    script.parent.mkdir()
    with script.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(os.fsencode(text.format(tmux=shlex.quote(tmux), **words)))
    # The script cannot run while another thread's child holds a copy of the descriptor that wrote it. The
    # lock waits until every copy is closed.
    with script.open("rb") as again:
        fcntl.flock(again, fcntl.LOCK_SH)
    script.chmod(0o700)
    if os.access(script, os.X_OK):
        return str(script)
    if options.own_servers:
        raise CannotLend(f"{root.parent}: no script can be run from it; {ELSEWHERE}")
    return tmux


def configs_given(root: Path) -> list[str]:
    """Return each file that the example named with `tmux -f`, unless it was empty."""
    noted = root / _CONFIGS
    if not noted.exists():
        return []
    names = dict.fromkeys(os.fsdecode(noted.read_bytes()).splitlines())
    return [name for name in names if name != str(root / OWN_CONFIG)]


def unread_configs(root: Path) -> Iterator[Finding]:
    for name in configs_given(root):
        why = "the lent server was already running; use source-file"
        yield warning(Code.IGNORED_CONFIG, f"tmux -f {name} was never read: {why}")
