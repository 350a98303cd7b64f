"""Run a page's Python blocks in one namespace. See `arena.run.page.protocol` for the protocol.

This runs in the project's own interpreter, so it needs only the standard library of Python 3.8.
"""

from __future__ import annotations
import __future__

import _ast
import importlib
import json
import linecache
import os
import signal
import sys
import traceback
import types

_AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_COROUTINE = 0x80  # inspect.CO_COROUTINE; inspect is slow to import.


class Session:
    def __init__(self) -> None:
        # A real module, where pickle and dataclasses can find the page's classes.
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.module.__file__ = os.path.abspath("page.py")

    def run(self, name: str, source: str, echo: bool) -> dict[str, object]:
        """`source` has as many blank lines in front as its block has lines before it."""
        known = linecache.getlines(name)
        lines = known + (source + "\n").splitlines(keepends=True)[len(known) :]
        linecache.cache[name] = (len(source), None, lines, name)
        # An earlier block may have become a module.
        importlib.invalidate_caches()
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            tree = compile(source, name, "exec", _AWAIT | _ast.PyCF_ONLY_AST, dont_inherit=True)
            self.execute(name, tree, echo)
        except SystemExit as error:
            if error.code in (0, None):
                frame = first_frame(error)
                return {"ended_early": bool(frame and frame.tb_lineno < tree.body[-1].lineno)}
            if not isinstance(error.code, int):
                print(error.code, file=sys.stderr)
            return {"status": int(error.code) if isinstance(error.code, int) else 1, "trace": stack_of(error)}
        except BaseException as error:
            said = traceback.format_exception_only(type(error), error)
            message = "".join(line for line in said if not line.startswith(" "))
            return {"error": message.strip(), "exception": type(error).__name__, "trace": stack_of(error)}
        finally:
            signal.signal(signal.SIGINT, lambda *_: None)
        return {}

    def execute(self, name: str, tree: _ast.Module, echo: bool) -> None:
        # An earlier block's `from __future__ import annotations` still holds, as at a prompt.
        future = vars(self.module).get("annotations")
        flags = _AWAIT | (__future__.annotations.compiler_flag if future is __future__.annotations else 0)
        if echo and tree.body:
            code = compile(_ast.Interactive(tree.body), name, "single", flags, dont_inherit=True)
        else:
            code = compile(tree, name, "exec", flags, dont_inherit=True)
        result = eval(code, vars(self.module))
        if code.co_flags & _COROUTINE:
            self.wait_for(result)

    def wait_for(self, coroutine: types.CoroutineType[object, object, object]) -> None:
        """One loop serves the whole page, so that a connection outlives the block that opened it."""
        import asyncio

        if not hasattr(self, "loop"):
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            self.loop.run_until_complete(task)
        finally:
            task.cancel()


def first_frame(error: BaseException) -> types.TracebackType | None:
    """The traceback from the page's first frame on."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith("<"):
        frames = frames.tb_next
    return frames


def stack_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(type(error), error, first_frame(error)))


def main() -> None:
    token = sys.argv[1]
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # As at the interactive prompt.
    sys.argv, sys.path[0] = [""], ""
    session, pid = Session(), os.getpid()
    for line in requests:
        request = json.loads(line)
        reply = session.run(request["name"], request["code"], request["echo"])
        if os.getpid() != pid:
            os._exit(bool(reply))  # The block forked.
        replies.write(f"\n{token} {json.dumps(reply)}\n".encode())
        replies.flush()


if __name__ == "__main__":
    main()
