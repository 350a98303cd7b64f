"""This package supports the shell."""

from arena.language import Language, Prompts

VIRTUALENV = r"(?:\([\w.-]+\) ?)?"
"""An active virtual environment puts this before the prompt."""
NAMED_PROMPT = (
    r"[\w.-]+@[\w.-]+(?:: ?[~/][^\s$#]* ?| [~/\w][^\s$#]* )?[$#]"  # Debian, Gentoo
    r"|\[[\w.-]+@[\w.-]+[ :][^\]]*\] ?[$#%]"  # Fedora
    r"|[\w.-]+@[\w.-]+ \S+ %|[\w.-]+:\S+ [a-z]\w*\$"  # macOS, with zsh and with bash
    r"|(?:ba)?sh-[\d.]+[$#]|~(?:/[^\s$]*)? ?\$"
)
"""These are the usual prompts that name a user, a host or a directory."""

LANGUAGE = Language(
    name="shell",
    title="shell",
    aliases=("sh", "bash", "zsh", "ksh", "dash", "shellscript"),
    suffixes=(".sh", ".bash", ".zsh", ".ksh", ".tmux"),
    interpreters="(a|ba|da|k|mk|z)?sh",
    comment="#(?![{(])",
    starts_programs=True,
    prompts=Prompts(
        labels=("console", "shell-session", "shellsession", "sh-session", "bash-session", "terminal"),
        start=rf"{VIRTUALENV}(?:\$|\u276f|{NAMED_PROMPT}) ",
        labelled_start=rf"{VIRTUALENV}[%>] ",
        kind="transcript",
    ),
    tools=("bash",),
    blocks="arena.languages.shell.blocks:BLOCKS",
    probe="arena.languages.shell.probe:PROBE",
    recipes="arena.languages.shell.recipe:RECIPES",
    environment="arena.languages.shell.environment:ENVIRONMENT",
)
