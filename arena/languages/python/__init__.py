"""This package supports Python."""

from arena.language import Language, Prompts

LANGUAGE = Language(
    name="python",
    title="Python",
    aliases=("py", "python3", "py3", "pyi"),
    suffixes=(".py",),
    interpreters=r"python[\d.]*",
    prints_sets=True,
    prompts=Prompts(labels=("pycon", "python-console", "python-repl", "doctest"), start=r">>>(?: |$)"),
    manifests=("pyproject.toml", "setup.py"),
    tools=("{{python}}",),
    blocks="arena.languages.python.blocks:BLOCKS",
    advice="arena.languages.python.advice:ADVICE",
    probe="arena.languages.python.probe:PROBE",
    habits="arena.languages.python.habits:HABITS",
    recipes="arena.languages.python.recipe:RECIPES",
    environment="arena.languages.python.environment:ENVIRONMENT",
)
