"""What the graph costs when there is little or nothing to do."""

import functools
import http.server
import json
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from arena.replay import DOIT_RECORDING
from benchmarks.measure import ARENA, DOIT, Row, call, command, compared, medians, timed, watching, write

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
%s
"""
_BARE_LEND = 'service = "none"'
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


def make_site(root: Path, artifacts: int, files: int, *, tmux: bool = True) -> Path:
    """Each artifact has a build, a lend, a quote on a page of its own, and a verdict.

    All are run for real. Thousands get no server, which saves minutes and changes nothing in a no-op.
    """
    service, example = ('proof = "witness"', "tmux new-session -d cat") if tmux else (_BARE_LEND, "true")
    shutil.copy(Path(__file__).parents[1] / "dodo.py", write(root / "dodo.py", ""))
    write(root / "targets/site.toml", 'pages = ["docs/*.md"]\n')
    write(root / ".gitignore", "*.o\nnode_modules/\n")
    for name in WORKTREES:
        write(root / f"targets/{name}/BUILD.toml", TARGETS % (name, service))
        write(root / f"targets/{name}/manifest.txt", name)
    for number in range(files - len(WORKTREES)):
        worktree = f"targets/{WORKTREES[number % len(WORKTREES)]}"
        if number < artifacts:
            write(root / f"{worktree}/examples/{number}.sh", f"{example} # {number}\n")
            write(
                root / f"docs/{number}.md",
                f'# Example\n\n```sh file="{worktree}/examples/{number}.sh"\n```\n',
            )
        else:
            write(root / f"{worktree}/src/{number // 160}/{number}.txt", f"line {number}\n" * 400)
    time.sleep(0.1)  # Files this young are not yet remembered by stat.
    call(root, *DOIT)
    return root


def small_graph(scratch: Path) -> Iterator[Row]:
    site = make_site(scratch / "site", 37, 2000)
    tasks = 37 * 4 + len(WORKTREES) + 1
    bare = write(scratch / "bare/dodo.py", BARE_DOIT % tasks).parent
    times = medians(21, doit=command(site, *DOIT), bare=command(bare, *DOIT))
    work = "nothing changed, 37 artifacts in 8 worktrees, `doit`"
    yield compared(work, times["doit"], times["bare"], f"bare doit, {tasks} empty tasks,", 1.4)
    yield _one_edit(site)
    yield _watched(site, write(scratch / "start/dodo.py", BARE_DOIT % 1).parent, "37", 0.4)
    yield _one_worktree(site)


def _unreplayed(site: Path) -> float:
    """Time a run of `doit` that has nothing to do, and has to load the project to find that out."""
    (site / DOIT_RECORDING).unlink(missing_ok=True)
    return command(site, *DOIT)()


def _own_seconds(site: Path) -> float:
    """What the edited example's build and lend took in the last run."""
    nodes = json.loads((site / ".arena/report.json").read_text())["nodes"]
    return float(sum(node["seconds"] for node in nodes if node["name"] in ("build:go-3", "lend:go-3")))


def _edit(site: Path) -> None:
    with (site / "targets/go/examples/3.sh").open("a") as example:
        example.write("# edited\n")


def _one_edit(site: Path) -> Row:
    def edited() -> float:
        _edit(site)
        time.sleep(0.1)
        return command(site, *DOIT)()

    def own() -> float:
        """After another example's, since the time of a run's first lend includes imports."""
        call(site, *ARENA, "run", "--force", "--jobs=1", "go-11", "go-3")
        return _own_seconds(site)

    times = medians(21, edit=edited, own=own, noop=functools.partial(_unreplayed, site))
    allowed = times["noop"] + times["own"]
    return compared(
        "one example edited", times["edit"], allowed, "an unreplayed no-op plus its own build and lend", 1.2
    )


def _watched(site: Path, bare: Path, artifacts: str, limit: float) -> Row:
    """`bare` is a dodo.py with few tasks, whose run is doit's start."""
    with watching(site) as time_save:

        def saved() -> float:
            return time_save(lambda: _edit(site), "PASS go-3 ") - _own_seconds(site)

        times = medians(7, saved=saved, bare=command(bare, *DOIT))
    work = f"`--watch`, {artifacts} artifacts: from save to verdict, less the example's own run"
    return compared(work, times["saved"], times["bare"], "bare doit's start", limit)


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


def large_graph(scratch: Path) -> Iterator[Row]:
    site = make_site(scratch / "site", 3700, 5700, tmux=False)
    tasks = 3700 * 4 + len(WORKTREES) + 1
    bare = write(scratch / "bare/dodo.py", BARE_DOIT % tasks).parent
    peak = call(site, *ARENA, "run") / 2**20
    times = medians(
        3,
        arena=command(site, *ARENA, "run"),
        unreplayed=functools.partial(_unreplayed, site),
        doit=command(site, *DOIT),
        bare=command(bare, *DOIT),
    )
    against = f"bare doit, {tasks:,} empty tasks,"
    work = "nothing changed, 3,700 artifacts, `arena run`"
    yield compared(work, times["arena"], times["bare"], against, 0.5)
    yield compared("the same, `doit`", times["doit"], times["bare"], "bare doit", 2)
    yield compared("the same, unreplayed", times["unreplayed"], times["bare"], "bare doit")
    yield Row("the same, peak memory of an unreplayed run against 200 MiB", f"{peak:.0f} MiB", peak / 200, 1)
    yield _watched(site, write(scratch / "start/dodo.py", BARE_DOIT % 1).parent, "3,700", 1)


class _DistantStore(http.server.SimpleHTTPRequestHandler):
    """Serves a folder of records, 30 ms away."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(0.03)
        super().do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


def fresh_clone(scratch: Path) -> Iterator[Row]:
    """Both clones start with no state but the store, so both hash every file and read every page."""
    site = make_site(scratch / "site", 370, 2370, tmux=False)
    records = shutil.copytree(site / ".arena/cache", site.with_name("records"))

    def fresh(store: str) -> float:
        shutil.rmtree(site / ".arena")
        seconds = timed(lambda: call(site, *DOIT, env={"ARENA_CACHE": store}))
        if (site / ".arena/build").exists():
            raise SystemExit(f"the store {store} lacked a pass")
        return seconds

    with _Server(("127.0.0.1", 0), functools.partial(_DistantStore, directory=records)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            times = medians(7, remote=lambda: fresh(url), local=lambda: fresh(str(records)))
        finally:
            server.shutdown()
    work = "a fresh clone of 370 artifacts, on a warm store 30 ms away"
    yield compared(work, times["remote"], times["local"], "on a warm folder", 3)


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
    times = medians(
        3,
        few=functools.partial(_drift_of_regions, scratch / "few", 200),
        many=functools.partial(_drift_of_regions, scratch / "many", 2000),
    )
    yield compared("drift of 2,000 regions of one file", times["many"], times["few"], "200 regions", 12)


def _drift_of_regions(root: Path, count: int) -> float:
    shutil.rmtree(root / ".arena", ignore_errors=True)
    write(root / "targets/site.toml", 'pages = ["page.md"]\n')
    write(root / "targets/sh/BUILD.toml", '[[artifact]]\nname = "a"\nrun = "sh a.sh"\nservice = "none"\n')
    write(root / "targets/sh/a.sh", "".join(f"# region: r{n}\n: {n}\n# endregion\n" for n in range(count)))
    write(root / "page.md", "".join(f'```sh file="a.sh" region="r{n}"\n```\n' for n in range(count)))
    return timed(lambda: call(root, sys.executable, "-m", "arena", "run", "drift"))
