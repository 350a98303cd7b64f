"""What a lend of a database costs, against the bare server."""

import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from arena.config.model import Name, ServiceSpec
from arena.process import Keeper, run
from arena.run.lend import lend, save_template
from arena.run.sandbox import Policy
from arena.run.sandbox.choice import confine
from arena.run.services import Example, Service, named, tcp
from benchmarks.measure import Row, compared, medians, timed

_BARE = "start the server, one command, stop"


def databases(scratch: Path) -> Iterator[Row]:
    # The bare servers run isolated too, where their ports are free; that is not counted against them.
    with Keeper() as keeper:
        confine(keeper, Policy(), scratch)
        folder = keeper.make_folder(scratch)
        yield from _redis(keeper, folder)
        yield from _postgres(keeper, folder)


def _redis(keeper: Keeper, folder: Path) -> Iterator[Row]:
    client = ["redis-cli", "set", "a", "1"]
    server = [tcp.REDIS.require(), "--save", ""]
    times = medians(
        51,
        bare=lambda: _bare(keeper, folder, server, client, b"Ready to accept", signal.SIGKILL),
        lent=_lent(named(["redis"])[0], client, folder),
    )
    yield compared("one lend of Redis with its control", times["lent"], times["bare"], _BARE, 2.5)


def _postgres(keeper: Keeper, folder: Path) -> Iterator[Row]:
    programs = Path(tcp.POSTGRES.require()).parent
    client = [str(programs / "psql"), "-h", "localhost", "-U", "postgres", "-Xc", "select 1"]
    server = [str(programs / "postgres"), "-D", "data", "-k", "/tmp", "--fsync=off"]

    def initdb() -> float:
        shutil.rmtree(folder / "data", ignore_errors=True)
        argv = [str(programs / "initdb"), "-A", "trust", "-U", "postgres", "--no-sync", "data"]
        done = run(argv, cwd=folder, deadline=600, keeper=keeper, not_root=True)
        if not done.ok:
            raise SystemExit(f"initdb {done.problem}:\n{done.output}")
        return done.seconds

    save_template(named(["postgres"])[0], Example(name="x", cwd=folder), folder / "template")
    times = medians(
        11,
        initdb=initdb,
        bare=lambda: _bare(keeper, folder, server, client, b"ready to accept", signal.SIGQUIT),
        lent=_lent(
            tcp.KINDS["postgres"].service(ServiceSpec(name=Name("postgres")), folder / "template"),
            client,
            folder,
        ),
    )
    yield compared("one lend of PostgreSQL with its control", times["lent"], times["bare"], _BARE, 2.5)
    yield compared("the same", times["lent"], times["initdb"] + times["bare"], "`initdb` and that", 0.33)


def _bare(keeper: Keeper, cwd: Path, server: list[str], client: list[str], ready: bytes, stop: int) -> float:
    started = time.perf_counter()
    reader, writer = os.pipe()
    env = os.environ | {"LC_ALL": "C"}
    child = keeper.spawn(server, cwd=cwd, env=env, stdout=writer, stderr=writer, not_root=True)
    os.close(writer)
    with open(reader, "rb") as log:
        if not any(ready in line for line in log) or not run(client, cwd=cwd, deadline=60, keeper=keeper).ok:
            raise SystemExit(f"the bare {server[0]} did not answer")
        child.kill(stop)
        child.wait()
    return time.perf_counter() - started


def _lent(service: Service, client: list[str], cwd: Path) -> Callable[[], float]:
    def work() -> None:
        result = lend(Example(name="x", commands=(tuple(client),), cwd=cwd, service=service))
        if not result.passed:
            raise SystemExit(f"the benchmark's lend failed: {result.reason}")

    return lambda: timed(work)
