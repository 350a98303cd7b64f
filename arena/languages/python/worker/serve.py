"""This module answers the arena's requests: it runs each step, and reports what is known of every block."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import importlib
import os
import re
import signal
import sys
from json import dumps, loads
from time import monotonic

from . import namespaces  # noqa: F401  The code that the arena sends finds it in sys.modules.
from .background import Background
from .coroutines import Coroutines
from .library import LibraryCheck, assigned_attributes, known_in, rebound_names
from .marks import LineProbe, bodies_of, key_of, pair_twins, remove_marks, with_constants
from .page import PageBlock, RunningPage, WorkOrigin
from .patching import ImportWatcher, wrap
from .testers import watch_test_runners

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import Any

    from .claims import ClaimRecorder, WriteLog
    from .page import Fields

_COROUTINE = 0x80  # This is inspect.CO_COROUTINE, and inspect is slow to import.
# Such code reads the bytecode of functions, and would be misled by marks.
_READS_BYTECODE = re.compile(r"\b(?:numba|dis|marshal|__code__|torch\.compile)\b")


class _Watched:
    """This class holds what the worker tracks about one block that the page shows."""

    def __init__(self, block: PageBlock) -> None:
        self.block = block
        self.probe = LineProbe(block.lines)
        self.recorders: list[ClaimRecorder] = []
        self.known: dict[str, object] = {}
        """This has each name that was bound when the block ended. Only modules and classes keep a value."""


class Worker:
    def __init__(self) -> None:
        self._page = RunningPage()
        self.pid = os.getpid()
        """Only the process with this id answers requests. Any other is a fork that a block has made."""
        self._imports = imports = ImportWatcher()
        self._background = Background(self._page, imports)
        self._coroutines = Coroutines(self._page, imports)
        watch_test_runners(self._page, imports)
        imports.on_import("multiprocessing.spawn", self._watch_spawning)
        self._watched: dict[str, _Watched] = {}
        self._write_log: WriteLog | None = None
        self._marks_functions = True
        self._marked: list[tuple[CodeType, Callable[[], CodeType]]] = []
        """Each entry is a step's marked code, and a function that compiles the same step without marks."""

    def answer(self, request: Fields) -> Fields:
        """Do what a request asks, and return the reply."""
        if "fork" in request:
            return self._answer_fork(request["fork"])
        reply: Fields = {}
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            reply = self._finish(request) if "finish" in request else self._run(request)
        except BaseException as error:
            reply = self._page.describe(error)
        finally:
            signal.signal(signal.SIGINT, lambda *_: None)
        reply["late"] = [*reply.get("late", ()), *self._page.take_late_errors(), *self._take_news()]
        return reply

    def _answer_fork(self, stage: str) -> Fields:
        from .forking import Forker

        if stage == "prepare":
            self._forker = Forker(self._imports, self._page.directory)
            return {}
        if stage == "check":
            return self._forker.check()
        if stage == "end":
            self._forker.dismiss()
        self._forker.fork()
        self.pid = os.getpid()
        return {}

    def _run(self, request: Fields) -> Fields:
        block = self._enter(request)
        source, is_session = request["code"], request["echo"]
        block.add_source(source)
        # An earlier block may have been written to a file that this block imports.
        importlib.invalidate_caches()
        statements = _parse(source, block.filename).body
        block.statements += statements
        code = self._compile(block, source, statements, is_session, request.get("has_claims", False))
        try:
            with self._as_script(block, request.get("file", "")):
                result = eval(code, vars(self._page.module))
                if code.co_flags & _COROUTINE:
                    self._coroutines.run(result)
        except BaseException as error:
            line = self._note_raise(block, error)
            if isinstance(error, SystemExit) and not request.get("shows_exit"):
                return self._describe_exit(error, is_early=0 < line < statements[-1].lineno)
            return self._page.describe(error)
        finally:
            if is_session:
                self._coroutines.excuse(getattr(builtins, "_", None))
            if block.is_shown:
                namespace = vars(self._page.module)
                self._watched[block.name].known = {**dict.fromkeys(namespace), **known_in(namespace)}
        return {}

    def _enter(self, request: Fields) -> PageBlock:
        if request["name"] != self._page.current.name:
            for watched in self._watched.values():
                for recorder in watched.recorders:
                    recorder.close_if_reached()
            if self._write_log:
                self._write_log.clear()
        block = self._page.enter(request["name"], is_program=not request["echo"])
        if block.is_shown and block.name not in self._watched:
            self._watched[block.name] = _Watched(block)
        return block

    @contextlib.contextmanager
    def _as_script(self, block: PageBlock, titled_file: str) -> Iterator[None]:
        """Give a program a real file while it runs. A session has none, as at a prompt."""
        # The preamble, or an earlier block, may have named the program on purpose.
        may_rename = sys.argv[:1] in ([""], [getattr(self._page.module, "__file__", "")])
        if block.filename == block.name:
            if may_rename:
                sys.argv[0] = ""
            if getattr(self._page.module, "__file__", "") in self._page.by_filename:
                self._page.module.__file__ = os.path.join(self._page.directory, "page.py")
            yield
            return
        with contextlib.suppress(OSError):
            _write_file(block.filename, "".join(block.lines))
        path = os.path.join(self._page.directory, titled_file) if titled_file else block.filename
        if may_rename:
            sys.argv[0] = path
        self._page.module.__file__ = path
        if os.path.dirname(titled_file):
            sys.path.insert(0, os.path.dirname(path))
        pid = os.getpid()
        try:
            yield
        finally:
            if os.getpid() == pid:
                with contextlib.suppress(OSError):
                    os.unlink(block.filename)

    def _compile(
        self, block: PageBlock, source: str, statements: list[ast.stmt], is_session: bool, has_claims: bool
    ) -> CodeType:
        # An earlier block's `from __future__ import annotations` still holds, as at a prompt.
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        if vars(self._page.module).get("annotations") is __future__.annotations:
            flags |= __future__.annotations.compiler_flag

        def compile_tree(tree: ast.Module) -> CodeType:
            root = ast.Interactive(tree.body) if is_session and tree.body else tree
            mode = "exec" if root is tree else "single"
            return compile(root, block.filename, mode, flags, dont_inherit=True)  # type: ignore[no-any-return]

        if self._marks_functions and _READS_BYTECODE.search(source):
            self._stop_marking_functions()
        tree = ast.Module(list(statements), [])
        if has_claims or any(any(bodies_of(statement)) for statement in statements):
            # Marks and recorders go inside these statements, and the block must keep its own unchanged.
            tree = _parse(source, block.filename)
        if not block.is_shown:
            return compile_tree(tree)
        watched = self._watched[block.name]
        watched.probe.mark(tree.body, self._marks_functions)
        constants = dict(watched.probe.constants)
        if has_claims:
            constants.update(self._add_recorders(watched, tree))
        code = with_constants(compile_tree(tree), constants)
        self._marked.append((code, lambda: compile_tree(_parse(source, block.filename))))
        return code

    def _stop_marking_functions(self) -> None:
        self._marks_functions = False
        twins: dict[int, CodeType] = {}
        for marked, compile_plain in self._marked:
            twins.update(pair_twins(marked, compile_plain()))
        remove_marks(twins)

    def _add_recorders(self, watched: _Watched, tree: ast.Module) -> dict[str, Callable[..., Any]]:
        """Add the calls that follow a program's claims, and return the functions that they need."""
        from .claims import ClaimRecorder, WriteLog, add_recorders, prefix_of
        from .comments import find_claims

        recorders = {}
        constants = {}
        for comment in find_claims(watched.block.statements, watched.block.lines):
            self._write_log = self._write_log or WriteLog()
            key = key_of(comment.statement)
            recorders[key] = ClaimRecorder(comment, self._write_log)
            constants.update(recorders[key].constants(prefix_of(key)))
        add_recorders(tree.body, recorders)
        watched.recorders += recorders.values()
        return constants

    def _note_raise(self, block: PageBlock, error: BaseException) -> int:
        """Record that a step ended with `error`, and return the top-level line that raised, or else 0."""
        frames = self._page.first_frame(error)
        block.has_raised = block.has_raised or not (isinstance(error, SystemExit) and not error.code)
        if not (frames and block.is_shown and frames.tb_frame.f_code.co_filename == block.filename):
            return 0
        self._watched[block.name].probe.note_raise(frames.tb_lineno)
        return frames.tb_lineno

    def _describe_exit(self, error: SystemExit, is_early: bool) -> Fields:
        if error.code in (0, None):
            return {"ended_early": is_early}
        trace = self._page.describe(error)["trace"]
        if isinstance(error.code, int):
            return {"status": int(error.code), "trace": trace}
        print(error.code, file=sys.stderr)
        return {"status": 1, "trace": trace}

    def _watch_spawning(self, module: Any) -> None:
        def prepare(get_data: Callable[[str], Fields], name: str) -> Fields:
            from .spawning import write_main_script

            return {**get_data(name), "init_main_from_path": write_main_script(self._page)}

        wrap(module, "get_preparation_data", prepare)

    def _finish(self, request: Fields) -> Fields:
        only = self._page.blocks.get(request["finish"])
        until = monotonic() + request["seconds"]
        self._coroutines.wait(only, until)
        self._background.wait(only, until)
        if only:
            return {}
        self._background.report_unasked()
        self._coroutines.report_unasked()
        return {"late": [self._check_library(watched) for watched in self._watched.values()]}

    def _check_library(self, watched: _Watched) -> Fields:
        """Check a block's code that never ran. This comes last, so that its imports change no block's run."""
        block = watched.block
        if block.has_raised:
            return {"block": block.name}
        if watched.probe.has_executed and not watched.probe.has_missed and not _may_hide_code(block):
            return {"block": block.name}
        check = LibraryCheck(watched.probe.was_missed)
        known = known_in({**vars(self._page.module), **watched.known})
        for name in rebound_names(block.statements):
            known.pop(name, None)
        check.check(block.statements, known)
        assigned: set[str] = set()
        if check.errors:
            for other in self._page.blocks.values():
                assigned |= assigned_attributes(other.statements)
        for line, error in check.errors:
            if getattr(error, "name", "") not in assigned:
                message = f"{type(error).__name__}: {error}"
                self._page.charge_message(
                    WorkOrigin(block, line), message, "This line did not run, and cannot."
                )
        if watched.probe.has_executed:
            return {"block": block.name}
        return {"block": block.name, "compiled": True, "unchecked": check.doubt}

    def _take_news(self) -> Iterator[Fields]:
        for name, watched in self._watched.items():
            news: Fields = watched.probe.take_news()
            claims = list(filter(None, [recorder.take_news() for recorder in watched.recorders]))
            if news or claims:
                yield {"block": name, "claims": claims, **news}


def _may_hide_code(block: PageBlock) -> bool:
    """Return whether a block may define a function or class, whose body may not have run."""
    text = "".join(block.lines)
    return any(keyword in text for keyword in ("def", "class", "lambda"))


def _parse(source: str, filename: str) -> ast.Module:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | ast.PyCF_ONLY_AST
    tree: ast.Module = compile(source, filename, "exec", flags, dont_inherit=True)
    return tree


def _write_file(path: str, text: str) -> None:
    """Write a file with as few system calls as possible, since the tracer slows each one."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def serve(token: str) -> None:
    """Answer requests until the arena closes the pipe. Blocks find their standard input empty."""
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    worker = Worker()
    sys.argv = [""]
    sys.path.insert(0, "")
    for line in requests:
        reply = worker.answer(loads(line))
        if os.getpid() != worker.pid:
            # The block forked, and this is its child.
            os._exit(reply.get("status") or "error" in reply)
        replies.write(f"\n{token} {dumps(reply)}\n".encode())
        replies.flush()
    os._exit(0)
