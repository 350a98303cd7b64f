"""This module says what to suggest when a JavaScript block lacks a name or a module."""

from arena.run.page.advice import Advice

_NODE_MODULES = ("assert", "fs", "http", "https", "net", "os", "path", "stream", "url", "util", "zlib")


def _usual_import(name: str) -> str:
    return f"import {name} from 'node:{name}'" if name in _NODE_MODULES else ""


ADVICE = Advice(
    import_line=r"import |.*\brequire\(",
    usual_import=_usual_import,
    placeholder="const {name} = ...",
    install="npm install --save-dev {name}",
)
