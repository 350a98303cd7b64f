"""This module warns of problems with commands typed into a pane, which kill no pane and reach no log."""

import re
import shlex
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from arena.regex import Regex
from arena.result import Code, Finding
from arena.run.services.lease import quoted
from arena.run.services.tmux import Expect
from arena.run.services.tmux.expectations import Scene, panes_meant
from arena.run.services.trouble import NOT_FOUND, warning

_STATUSES = "statuses"
_NOT_FOUND_STATUS = "127"
# Ctrl-C and Ctrl-Z are how an example ends a program on purpose.
_DELIBERATE_STATUSES = {str(128 + signal.SIGINT), str(128 + signal.SIGTSTP)}
_STATUS_LINE = Regex(r"^(\d+) (%\d+) (\d+) *(.*)$", re.MULTILINE)
_PROMPT = Regex(r"[$#%>] ?$")
_LINES_SHOWN = 10
# A line has the server's PID (from $TMUX: "socket,pid,session"), the pane, the status and the command.
_NOTE_STATUS = r"""_arena_note() {
    set -- $? "${TMUX#*,}"
    [ $1 = 0 ] || printf '%s\n' "${2%,*} $TMUX_PANE $1 $(_arena_last)" 2>/dev/null >>FILE
}
"""
_PROMPT_HOOKS = {
    ".bashrc": """_arena_last() { HISTTIMEFORMAT= history 1 | { read -r _ line; printf %s "$line"; }; }
PROMPT_COMMAND="_arena_note${PROMPT_COMMAND:+;$PROMPT_COMMAND}"
""",
    ".zshrc": "_arena_last() { fc -ln -1; }\nprecmd_functions+=(_arena_note)\n",
    # dash keeps no history, and has no hook but the prompt itself.
    ".shrc": """_arena_last() { :; }\nPS1='$(_arena_note 2>/dev/null)'"$PS1"\n""",
}


def shell_files(root: Path) -> dict[str, str]:
    """Return the private HOME's start-up files, which log each failed command to a file in `root`.

    Each must exist: without them zsh opens its new-user wizard, and every pane hangs.
    """
    script = _NOTE_STATUS.replace("FILE", shlex.quote(str(root / _STATUSES)))
    return {name: script + hook for name, hook in _PROMPT_HOOKS.items()} | {".zshenv": "", ".profile": ""}


def failed_commands(root: Path, server_pid: int, texts: Mapping[str, str]) -> Iterator[Finding]:
    """Warn of each typed command that failed. `texts` are the screens of the panes that are left."""
    missing = {pane: re.findall(NOT_FOUND, text) for pane, text in texts.items()}
    for pane, matches in missing.items():
        # The pattern has a group for each shell's wording, and one of them matches.
        for name in dict.fromkeys("".join(groups) for groups in matches):
            yield warning(
                Code.TYPED_COMMAND_FAILED, f"in pane {pane}, {name}: not found", _take_last_lines(texts[pane])
            )
    try:
        noted = (root / _STATUSES).read_text(errors="replace")
    except FileNotFoundError:
        return
    for pid, pane, status, command in dict.fromkeys(_STATUS_LINE.findall(noted)):
        if (
            int(pid) != server_pid
            or status in _DELIBERATE_STATUSES
            or (status == _NOT_FOUND_STATUS and missing.get(pane))
        ):
            continue
        message = f"in pane {pane}, {quoted(command) if command else 'a command'} exited with status {status}"
        yield warning(Code.TYPED_COMMAND_FAILED, message, _take_last_lines(texts.get(pane, "")))


def met_by_echo(expect: Sequence[Expect], scene: Scene, typed: Sequence[str]) -> Iterator[Finding]:
    """Warn of each `shows` that holds only because the terminal echoes what is typed."""
    for entry in expect:
        shows = entry.shows
        if not shows:
            continue
        sent = [text for text in typed if shows in text]
        if not sent:
            continue
        panes, _ = panes_meant(entry.pane, scene)
        lines = []
        for pane in panes:
            screen = scene.texts.get(pane.id, "")
            lines += [line for line in screen.split("\n") if shows in line]
        if lines and _are_all_echoes(lines, sent):
            advice = "expect text that only its result has"
            yield warning(Code.MET_BY_ECHO, f"{quoted(shows)} is only the echo of what was typed: {advice}")


def _are_all_echoes(lines: Sequence[str], sent: Sequence[str]) -> bool:
    unprompted = 0
    for line in lines:
        if not any(text in line for text in sent):
            return False
        if not any(_follows_prompt(line, text) for text in sent):
            unprompted += 1
    # What is typed ahead of the prompt is echoed once more. Any further copy is a program's output.
    return unprompted <= len(sent)


def _follows_prompt(line: str, text: str) -> bool:
    before, found, _ = line.partition(text)
    return bool(found and _PROMPT.search(before))


def _take_last_lines(screen: str) -> str:
    return "\n".join([line.rstrip() for line in screen.split("\n") if line.strip()][-_LINES_SHOWN:])
