"""This module checks, before a run is replayed, the versions of the tools that may be shims.

No file says which version a shim would pick, so each such tool has to be asked again.
"""

import os

from arena.replay import ToolAnswer


def versions_hold(answers: list[ToolAnswer]) -> bool:
    """Return whether each tool still gives its recorded answer. With no answers, this imports nothing."""
    if not answers:
        return True
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(answers)) as pool:
        return all(pool.map(_is_unchanged, answers))


def _is_unchanged(answer: ToolAnswer) -> bool:
    from pathlib import Path

    from arena.workspace.versions import ask_version

    program, cwd, env, inherited, said = answer
    # The recorded run hid its stores' credentials from the program, so pass only the environment variables
    # that the run passed.
    base = {name: os.environ[name] for name in inherited if name in os.environ}
    return ask_version(program, Path(cwd), env, base) == said
