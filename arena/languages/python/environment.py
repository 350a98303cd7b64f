"""This module declares what Python and its installers need from the environment, and finds stale bytecode."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from arena.toolchain import Toolchain

_HEADER = struct.Struct("<4xIII")
_UNCHECKED_HASH = 1


def _find_stale_bytecode(top: Path) -> Iterator[Path]:
    """Yield each cached module below `top` that Python would trust, though its source has changed since.

    Python trusts a source's size and mtime, which a checkout or an archive can leave as they were. So this
    looks at the source's ctime, which no program can set. Installed packages are left alone.
    """
    for folder, folders, files in os.walk(top):
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
        folders[:] = [name for name in folders if name not in (".git", ".arena", "node_modules")]
        if folder.endswith("/__pycache__"):
            yield from filter(_is_stale, (Path(folder, name) for name in files))


def _is_stale(bytecode: Path) -> bool:
    try:
        source = (bytecode.parents[1] / f"{bytecode.name.partition('.')[0]}.py").stat()
        if source.st_ctime_ns < bytecode.stat().st_mtime_ns:
            return False
        with bytecode.open("rb") as file:
            flags, mtime, size = _HEADER.unpack(file.read(_HEADER.size))
    except (OSError, struct.error):
        return False
    return flags == _UNCHECKED_HASH or (mtime, size) == (int(source.st_mtime) % 2**32, source.st_size % 2**32)


ENVIRONMENT = Toolchain(
    locations=("VIRTUAL_ENV", "PYTHONHOME", "PYENV_VERSION", "UV_PYTHON", "UV_PROJECT_ENVIRONMENT"),
    defaults={
        "PYENV_ROOT": "~/.pyenv",
        "PYTHONUSERBASE": "~/.local",
        "UV_PYTHON_INSTALL_DIR": "{data}/uv/python",
        "POETRY_VIRTUALENVS_PATH": "{cache}/pypoetry/virtualenvs",
        "WORKON_HOME": "{data}/virtualenvs",
    },
    # By default, the idle threads of NumPy's OpenBLAS spin for so long that they slow the other examples.
    fixed={"PYTHONHASHSEED": "0", "OPENBLAS_THREAD_TIMEOUT": "20"},
    caches={"ARENA_BYTECODE": "bytecode"},
    startup={"PYTHONPATH": str(Path(__file__).with_name("startup"))},
    build_settings=("PIP_*", "UV_*", "POETRY_*"),
    build_inputs=("PYTHONPATH", "PYTHONOPTIMIZE"),
    find_stale_files=_find_stale_bytecode,
    ignore_stale_files={"PYTHONPYCACHEPREFIX": os.devnull},
)
