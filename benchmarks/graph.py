"""What the graph costs when there is little or nothing to do."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DOIT, Row, call, command, compared, medians, timed, write

WORKTREES = ("py", "ts", "rs", "go", "java", "dotnet", "cxx", "swift")
TARGETS = """
[prepare.setup]
command = "cp manifest.txt {{shared}}"
watches = ["manifest.txt"]

[[artifact]]
each = "examples/*.sh"
name = "%s-{{stem}}"
prepare = ["setup"]
build = "cp {{file}} {{build}}/example"
run = "sh {{build}}/example"
proof = "witness"
"""
BARE_DOIT = """
DOIT_CONFIG = {"backend": "sqlite3", "dep_file": ":memory:"}
def task_empty():
    for number in range(%d):
        yield {"name": str(number), "actions": [], "uptodate": [True]}
"""
# Runs doit, and lists the files that it opened.
TRACED_DOIT = """
import atexit, sys
from doit.__main__ import main
opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
atexit.register(lambda: open("opened.txt", "w").write("\\n".join(opened)))
main()
"""


def make_site(root: Path, artifacts: int, files: int) -> Path:
    """Each artifact has a build, a lend, a quote on a page of its own, and a verdict.

    All are run for real.
    """
    shutil.copy(Path(__file__).parents[1] / "dodo.py", write(root / "dodo.py", ""))
    write(root / "targets/site.toml", 'pages = ["docs/*.md"]\n')
    write(root / ".gitignore", "*.o\nnode_modules/\n")
    for name in WORKTREES:
        write(root / f"targets/{name}/BUILD.toml", TARGETS % name)
        write(root / f"targets/{name}/manifest.txt", name)
    for number in range(files - len(WORKTREES)):
        worktree = f"targets/{WORKTREES[number % len(WORKTREES)]}"
        if number < artifacts:
            write(root / f"{worktree}/examples/{number}.sh", f"tmux new-session -d -s s{number} cat\n")
            write(
                root / f"docs/{number}.md",
                f'# Example\n\n```sh file="{worktree}/examples/{number}.sh"\n```\n',
            )
        else:
            write(root / f"{worktree}/src/{number // 160}/{number}.txt", f"line {number}\n" * 400)
    time.sleep(0.1)  # Files this young are not yet remembered by stat.
    call(root, *DOIT)
    return root


def nothing_changed(scratch: Path) -> Iterator[Row]:
    site = make_site(scratch / "site", 37, 2000)
    tasks = 37 * 4 + len(WORKTREES) + 1
    bare = write(scratch / "bare/dodo.py", BARE_DOIT % tasks).parent
    others = dict(_other_tools(site, scratch / "others"))
    rivals = {name: command(scratch / "others", *argv) for name, argv in others.items()}
    times = medians(21, arena=command(site, *DOIT), bare=command(bare, *DOIT), **rivals)
    work = "nothing changed: 37 artifacts, 8 worktrees, 2,000 files"
    yield compared(work, times["arena"], times["bare"], f"bare doit, {tasks} empty tasks,", 2)
    for name in others:
        yield compared(f"the same, beside {name}", times["arena"], times[name], name)
    yield _one_edit(site)
    yield _one_worktree(site)


def _other_tools(site: Path, folder: Path) -> Iterator[tuple[str, list[str]]]:
    """The same artifacts over the same files, with empty actions. make and ninja compare mtimes only."""
    inputs: dict[str, list[str]] = {}
    for name in WORKTREES:
        shared = sorted(map(str, (site / "targets" / name / "src").rglob("*.txt")))
        inputs |= {path.stem: [str(path), *shared] for path in site.glob(f"targets/{name}/examples/*")}
    rules = {name: " ".join(files) for name, files in inputs.items()}
    makefile = "".join(f"{name}: {files}\n\ttouch $@\n" for name, files in rules.items())
    write(folder / "Makefile", f"all: {' '.join(rules)}\n{makefile}")
    edges = "".join(f"build {name}.done: touch {files}\n" for name, files in rules.items())
    write(folder / "build.ninja", f"rule touch\n  command = touch $out\n{edges}")
    tasks = {name: {"sources": files, "cmds": ["true"]} for name, files in inputs.items()}
    write(
        folder / "Taskfile.yml",
        json.dumps({"version": "3", "tasks": {"default": {"deps": [*tasks]}, **tasks}}),
    )
    for name, program in (("make", "make"), ("ninja", "ninja"), ("go-task", "task")):
        if shutil.which(program):
            call(folder, program)
            yield name, [program]
        else:
            print(f"{program} is not installed, so it is not compared", file=sys.stderr)


def _one_edit(site: Path) -> Row:
    example, spent = site / "targets/go/examples/3.sh", []

    def edited() -> float:
        write(example, f"{example.read_text()}# edited\n")
        time.sleep(0.1)
        seconds = command(site, *DOIT)()
        nodes = {
            node["name"]: node for node in json.loads((site / ".arena/report.json").read_text())["nodes"]
        }
        spent.append(nodes["build:go-3"]["seconds"] + nodes["lend:go-3"]["seconds"])
        return seconds

    def importing() -> float:
        python = (site, sys.executable, "-c")
        return command(*python, "import doit, libtmux")() - command(*python, "import doit")()

    times = medians(21, edit=edited, own=spent.pop, noop=command(site, *DOIT), libtmux=importing)
    allowed = times["noop"] + times["own"] + times["libtmux"]
    return compared(
        "one example edited", times["edit"], allowed, "no-op, its build and lend, and libtmux's import", 1
    )


def _one_worktree(site: Path) -> Row:
    """Each worktree gets a tool that is probed whenever it is keyed, and leaves a mark."""
    for name in WORKTREES:
        write(site / f"bin/{name}", f"#!/bin/sh\ntouch {site}/probed.{name}\necho 1.0\n").chmod(0o755)
        build = site / f"targets/{name}/BUILD.toml"
        write(build, f'[worktree]\ntools = ["{site}/bin/{name}"]\n{build.read_text()}')
    call(site, *DOIT)
    for stale in (*site.glob("probed.*"), *site.glob(".arena/memo/files-*")):
        stale.unlink()
    call(site, sys.executable, "-c", TRACED_DOIT, "arena:go-*")
    opened = [
        path for path in (site / "opened.txt").read_text().splitlines() if path.endswith((".txt", ".sh"))
    ]
    counts = {name: sum(f"/targets/{name}/" in path for path in opened) for name in WORKTREES}
    counts = {name: count + (site / f"probed.{name}").exists() for name, count in counts.items()}
    own = counts.pop("go")
    measured = (
        f"read or probed {sum(counts.values())} of other worktrees; {own} of its own, digests forgotten"
    )
    return Row("`doit 'arena:go-*'`, cached", measured, sum(counts.values()) / own, 0)


def scale(scratch: Path) -> Iterator[Row]:
    small, large = (make_site(scratch / str(count), count, count + 2000) for count in (370, 3700))
    times = medians(7, small=command(small, *DOIT), large=command(large, *DOIT))
    yield compared("nothing changed: 3,700 artifacts", times["large"], times["small"], "370 artifacts", 8)
    few, many = (call(site, *DOIT) / 2**20 for site in (small, large))
    yield Row("the same, peak memory", f"{many:.0f} MiB; 370 artifacts {few:.0f} MiB", many / few, 8)
    yield Row("the same, against 300 MiB", f"{many:.0f} MiB", many / 300, 1)


def quotes(scratch: Path) -> Iterator[Row]:
    page = "# Page {0}\n\n" + "Some *prose* with a [link](x.md) and `code`.\n\n" * 20
    page += '```sh file="targets/sh/examples/{1}.sh" region="body"\n```\n'
    sites = {count: scratch / str(count) for count in (1000, 10_000)}
    for count, root in sites.items():
        write(root / "targets/site.toml", 'pages = ["docs/**/*.md"]\n')
        write(root / "targets/sh/BUILD.toml", "")
        for number in range(count):
            write(root / f"targets/sh/examples/{number // 10}.sh", "# region: body\ntmux ls\n# endregion\n")
            write(root / f"docs/{number // 100}/{number}.md", page.format(number, number // 10))

    def scan(root: Path, *, cold: bool) -> float:
        if cold:
            shutil.rmtree(root / ".arena", ignore_errors=True)
        else:
            write(root / "docs/0/0.md", page.format(time.time(), 0))
        time.sleep(0.1)
        return timed(lambda: call(root, sys.executable, "-m", "arena", "quotes", "--json"))

    few, many = sites.values()
    times = medians(
        3,
        few=lambda: scan(few, cold=True),
        many=lambda: scan(many, cold=True),
        warm=lambda: scan(many, cold=False),
    )
    yield compared("quotes of 10,000 pages, cold", times["many"], times["few"], "1,000 pages", 10)
    yield compared("the same, one page changed", times["warm"], times["many"], "cold", 0.2)
