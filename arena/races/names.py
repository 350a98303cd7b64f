"""The lanes that exist. The planner reads this on every run, so it loads none of them."""

import os
import shutil
from collections.abc import Mapping

C_COMPILERS = ("gcc", "clang", "cc")

# For each lane, the programs that it needs: any one of each tuple will do.
LANES: Mapping[str, tuple[tuple[str, ...], ...]] = {
    "go-race": (("go",), C_COMPILERS),
    "cpp-tsan": (("g++", "clang++"), ("gcov", "llvm-cov")),
    "py-async": (("python3", "python"),),
}


def find_program(env: Mapping[str, str], *choices: str) -> str | None:
    """The path of the first of `choices` on `env`'s PATH."""
    found = (shutil.which(name, path=env.get("PATH", os.defpath)) for name in choices if name)
    return next(filter(None, found), None)


def missing_programs(lane: str, env: Mapping[str, str] = os.environ) -> list[str]:
    """What `lane` needs and PATH lacks, such as `["g++ or clang++"]`."""
    return [" or ".join(choices) for choices in LANES[lane] if not find_program(env, *choices)]
