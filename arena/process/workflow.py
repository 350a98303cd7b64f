"""Keep a GitHub runner from obeying what a program printed, when the arena repeats it."""

import os
import re


def inert(text: str) -> str:
    """A runner obeys `::command` at the start of a line, and `##[command]` anywhere in one."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return text
    return re.sub(r"(?m)^([^\S\n]*:):", r"\1\\:", text.replace("##[", "##\\["))
