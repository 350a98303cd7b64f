"""Write a page from a table of cases, run it, and compare what became of each block."""

import textwrap
from typing import NamedTuple


class Case(NamedTuple):
    status: str
    code: str
    reason: str = ""
    """A part of the block's reason."""
    output: str | None = None
    options: str = ""
    line: int | None = None
    """The line of the block, from 1, that its finding points at."""


def write_page(site, path, language, cases):
    """Return the line of each case's fence."""
    text, fences = "", []
    for case in cases:
        fences.append(text.count("\n") + 1)
        text += f"```{language}{case.options}\n{textwrap.dedent(case.code).strip()}\n```\n\n"
        if case.output is not None:
            text += f"Output:\n\n```text\n{case.output}\n```\n\n"
    site.write(path, text.encode())
    return fences


def check_page(site, language, cases, path="README.md"):
    fences = write_page(site, path, language, cases)
    done = site.arena("run")
    assert done.returncode == any(case.status == "failed" for case in cases), done.stdout + done.stderr
    blocks = {block["line"]: block for block in site.report["blocks"] if block["page"] == path}
    findings = site.report["findings"]
    wrong = []
    for case, fence in zip(cases, fences, strict=True):
        block = blocks[fence]
        if block["status"] != case.status or case.reason not in block.get("reason", ""):
            wrong.append(f"{case.code}\n  is {block['status']}: {block.get('reason')}")
        if case.line and fence + case.line not in [finding.get("line") for finding in findings]:
            wrong.append(f"{case.code}\n  has no finding at its line {case.line}")
    assert not wrong, "\n".join([*wrong, done.stdout])


def configure(site, table=""):
    site.write("targets/site.toml", 'pages = ["**/*.md"]\n')
    site.write(
        "targets/docs/BUILD.toml", f'[worktree]\npath = "//"\n[[page]]\neach = "**/*.md"\n{table}\n'.encode()
    )
