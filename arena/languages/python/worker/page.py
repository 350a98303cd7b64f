"""This module holds what the worker knows of a page: its blocks, and the errors that are charged to them."""

from __future__ import annotations

import linecache
import os
import sys
import threading
import traceback
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from typing import Any

    Fields = dict[str, Any]


class PageBlock:
    """A page block is the code sent under one name: a program, the steps of a session, or the preamble."""

    def __init__(self, name: str, filename: str) -> None:
        self.name = name
        self.filename = filename
        """The block's code is compiled with this file name."""
        self.lines: list[str] = []
        self.statements: list[ast.stmt] = []
        """These are the top-level statements of all the block's steps so far, as the page has them."""
        self.has_raised = False

    @property
    def is_shown(self) -> bool:
        """A block is shown if its code comes from the page. The arena also sends code of its own."""
        return self.name.startswith("<block ")

    def add_source(self, source: str) -> None:
        """Make a step's text known to tracebacks. `source` starts with a blank line for each earlier line."""
        if not self.is_shown:
            self.lines = []
        self.lines += [f"{line}\n" for line in source.split("\n")[len(self.lines) :]]
        linecache.cache[self.filename] = (len(source), None, self.lines, self.filename)


class WorkOrigin:
    """An origin is the place on the page where some work began. Its line counts from 1."""

    def __init__(self, block: PageBlock, line: int) -> None:
        self.block = block
        self.line = line


class RunningPage:
    """A running page holds the blocks that the worker has been sent. They share one namespace."""

    def __init__(self) -> None:
        self.directory = os.getcwd()
        # The namespace is a real module, where pickle and dataclasses can find the page's classes.
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.module.__file__ = os.path.join(self.directory, "page.py")
        self.blocks: dict[str, PageBlock] = {}
        self.by_filename: dict[str, PageBlock] = {}
        self.current = PageBlock("", "")
        self.origins_of_threads: dict[int, WorkOrigin] = {}
        """This maps the `id` of each running `Thread` to the place where the page started it."""
        self._late_errors: list[Fields] = []

    def enter(self, name: str, is_program: bool) -> PageBlock:
        """Make the named block the current one. A program gets a file, hidden from `ls` and `glob`."""
        if name not in self.blocks:
            block = PageBlock(name, name)
            if is_program and block.is_shown:
                block.filename = os.path.join(self.directory, f".{name.strip('<>').replace(' ', '-')}.py")
            self.blocks[name] = self.by_filename[block.filename] = block
        self.current = self.blocks[name]
        return self.current

    def find_origin(self) -> WorkOrigin:
        """Return the statement of the page that has led to the code that is running now."""
        inherited = self.origins_of_threads.get(id(threading.current_thread()))
        if inherited:
            return inherited
        origin = WorkOrigin(self.current, 1)
        frame: types.FrameType | None = sys._getframe()
        while frame:
            if frame.f_code.co_filename == self.current.filename:
                origin = WorkOrigin(self.current, frame.f_lineno)
            frame = frame.f_back
        return origin

    def is_caller(self, *packages: str) -> bool:
        """Return whether the page's own code made the current call, directly or through `packages`."""
        frame: types.FrameType | None = sys._getframe()
        while frame:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package != __package__ and package not in packages:
                return frame.f_code.co_filename in self.by_filename
            frame = frame.f_back
        return False

    def first_frame(self, error: BaseException) -> types.TracebackType | None:
        """Return an error's traceback from the page's first frame on."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename not in self.by_filename:
            frames = frames.tb_next
        return frames

    def describe(self, error: BaseException) -> Fields:
        """Return the reply fields that describe an exception."""
        parts = traceback.format_exception_only(type(error), error)
        if isinstance(error, SyntaxError):
            parts = [part for part in parts if not part.startswith(" ")]
        stack = traceback.format_exception(type(error), error, self.first_frame(error))
        return {
            "error": self._with_block_names("".join(parts).strip()),
            "exception": type(error).__name__,
            "trace": self._with_block_names("".join(stack)),
        }

    def charge(self, origin: WorkOrigin, error: BaseException, circumstance: str) -> None:
        """Report an exception that no statement of the page has raised or caught."""
        fields = self.describe(error)
        if f'"{origin.block.name}", line' in fields["trace"]:
            self._late_errors.append(
                {"block": origin.block.name, **fields, "trace": f"{circumstance}\n{fields['trace']}"}
            )
        else:
            self.charge_message(origin, fields["error"], f"{circumstance}\n{fields['trace']}")

    def charge_message(self, origin: WorkOrigin, message: str, detail: str) -> None:
        """Report a failure at `origin`."""
        name = origin.block.name
        code = "".join(origin.block.lines[origin.line - 1 : origin.line]).strip()
        trace = f'  File "{name}", line {origin.line}\n    {code}\n{self._with_block_names(detail)}'
        exception = message.partition(":")[0].rpartition(".")[2]
        self._late_errors.append({"block": name, "error": message, "exception": exception, "trace": trace})

    def take_late_errors(self) -> list[Fields]:
        taken = []
        while self._late_errors:
            taken.append(self._late_errors.pop(0))
        return taken

    def _with_block_names(self, text: str) -> str:
        for filename, block in list(self.by_filename.items()):
            text = text.replace(filename, block.name)
        return text
