"""This module gives recipes a view of a project's file: its kind, its code and the files around it."""

import os
import posixpath
import re
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Any

from arena.language import all_languages, language_of_file, load
from arena.regex import Regex

_PROSE_SUFFIXES = (
    ".md .mdx .markdown .myst .rst .rest .adoc .asciidoc .asc .txt .text .html .out .output .log"
    " .stdout .stderr .csv .tsv .diff .patch .svg .png .jpg .jpeg .gif .webp .cast .mmd .dot .puml .snap"
)
_PROSE_NAME = Regex(
    r"(AUTHORS|CHANGE|CONTRIBUT|COPYING|HISTORY|LICEN[CS]E|MIGRATION|NEWS|NOTICE|README)[\w-]*"
)
_CONFIG_SUFFIXES = (
    ".json .jsonc .yaml .yml .toml .ini .cfg .conf .xml .env .properties .lock .mod .csproj .css"
)
_CONFIG_NAME = Regex(r"CMakeLists\.txt|requirements.*\.txt|Makefile|Dockerfile|[Jj]ustfile")
# This matches the paths of directories and files that hold something other than the library's own code.
NOT_THE_LIBRARY = Regex(
    r"(?:^|/)(?:\.|(?:docs?(?:_\w+|\d+|src|site)?|documentation|doctests?|docusaurus"
    r"|examples?|tests?|scripts|bench\w*|vendor)/)"
    r"|[._]test\."
)


class SourceFile:
    """A source file is a path that may not exist. `file` is relative to `root`, its worktree's run side."""

    def __init__(self, root: Path, file: str) -> None:
        self.root = root
        self.file = file
        self.folder, self.name = posixpath.split(file)
        self.stem, self.suffix = posixpath.splitext(self.name)

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.root / self.file)

    @cached_property
    def text(self) -> str:
        """The text is empty if the file cannot be read."""
        if not self.exists:
            return ""
        try:
            return (self.root / self.file).read_text("utf-8-sig", "replace")
        except OSError:
            return ""

    @cached_property
    def interpreter(self) -> str:
        """The interpreter is the program that the file's `#!` line names. Without that line it is empty."""
        if not self.text.startswith("#!"):
            return ""
        for word in self.text.partition("\n")[0][2:].split():
            name = posixpath.basename(word)
            if "=" not in word and name != "env" and not name.startswith("-"):
                return name
        return ""

    @cached_property
    def kind(self) -> str:
        """The kind is the name of the file's language, or else "prose", "config" or "other"."""
        by_interpreter = language_of_file("", self.interpreter)
        if by_interpreter:
            return by_interpreter.name
        for language in all_languages().values():
            if language.recipes and load(language.recipes).recognizes(self):
                return language.name
        suffix = self.suffix.lower()
        if _PROSE_NAME.fullmatch(self.name):
            return "prose"
        if _CONFIG_NAME.fullmatch(self.name) or suffix in _CONFIG_SUFFIXES.split():
            return "config"
        if suffix in _PROSE_SUFFIXES.split():
            return "prose"
        by_suffix = language_of_file(suffix)
        return by_suffix.name if by_suffix else "other"

    @property
    def is_program(self) -> bool:
        language = all_languages().get(self.kind)
        return language is not None and not language.is_data

    @cached_property
    def code(self) -> str:
        """The code is the text without what is surely a comment. Every line keeps its number."""
        language = all_languages().get(self.kind)
        leader = language.comment if language else "#(?![{(])"
        comment = re.compile(rf"""^((?:[^'"`\n]|'[^'\n]*'|"[^"\n]*")*?)(?<!\S){leader}.*""", re.MULTILINE)
        return comment.sub(r"\1", self.text)

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.MULTILINE) is not None

    def sibling(self, name: str) -> "SourceFile":
        """Return the file at a path that is relative to this file's directory."""
        return SourceFile(self.root, posixpath.join(self.folder, name))

    def nearest(self, name: str) -> "SourceFile | None":
        """Return the closest file called `name` in this file's directory or above, within the worktree."""
        for directory in Path(self.file).parents:
            candidate = SourceFile(self.root, (directory / name).as_posix())
            if candidate.exists:
                return candidate
        return None

    def table(self, name: str) -> Any:
        """Return a top-level table or list of this TOML file, or else an empty table.

        A fault in the file is left for the file's own tool to report.
        """
        try:
            value = tomllib.loads(self.text).get(name)
        except tomllib.TOMLDecodeError:
            return {}
        return value if isinstance(value, dict | list) else {}
