"""This package supports the shell."""

from arena.language import Language, Prompts

LANGUAGE = Language(
    name="shell",
    title="shell",
    aliases=("sh", "bash", "zsh", "ksh", "dash", "shellscript"),
    suffixes=(".sh", ".bash", ".zsh", ".ksh", ".tmux"),
    interpreters="(a|ba|da|k|mk|z)?sh",
    comment="#(?![{(])",
    prompts=Prompts(
        labels=("console", "shell-session", "shellsession", "sh-session", "bash-session", "terminal"),
        start=r"(?:\([\w.-]+\) )?\$ ",
        kind="transcript",
    ),
    tools=("bash",),
    blocks="arena.languages.shell.blocks:BLOCKS",
    probe="arena.languages.shell.probe:PROBE",
    recipes="arena.languages.shell.recipe:RECIPES",
)
