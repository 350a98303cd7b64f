"""Write several files, all or none."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from arena.errors import ArenaError


def read(path: Path) -> str:
    """With its BOM and line ends."""
    return path.read_bytes().decode()


@contextlib.contextmanager
def written(root: Path, files: Mapping[str, str]) -> Iterator[None]:
    """The files hold their new text inside this, and get their old back if it is left by an exception."""
    with contextlib.ExitStack() as undo:
        for name, text in files.items():
            # Through a link, so that it stays one.
            path = Path(os.path.realpath(root / name))
            try:
                _write(path, text.encode(), undo)
            except OSError as error:
                raise ArenaError(f"{name}: cannot write it: {error.strerror}. Nothing was changed.") from None
        yield
        undo.pop_all()


def _write(path: Path, content: bytes, undo: contextlib.ExitStack) -> None:
    for folder in reversed([parent for parent in path.parents if not os.path.lexists(parent)]):
        folder.mkdir()
        undo.callback(folder.rmdir)
    before = path.read_bytes() if path.exists() else None
    _replace(path, content)
    undo.callback(path.unlink if before is None else lambda: _replace(path, before))


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}~")
    try:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
