"""One set of examples, good and bad, in the words of each service's client. The soak uses them too."""

import functools
import sys
from pathlib import Path

import attrs

from arena.config.model import ServiceSpec
from arena.result import Code
from arena.run.lend import save_template
from arena.run.services import Example, named, tcp
from tests.toolchains import missing, need

WEB_SERVER = str(Path(__file__).with_name("web_server.py"))


@attrs.frozen
class Client:
    """Shell commands that fail if they cannot connect."""

    good: str
    bad: str
    stop: str


def get(path, port=8000):
    return f"""bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port} && echo "GET {path}" >&3 && cat <&3' """.strip()


REDIS = Client("redis-cli set a 1", "redis-cli sett a 1", "redis-cli shutdown nosave")
CLIENTS = {
    "postgres": Client(
        "psql -c 'select 1'",
        "psql -c 'selectt 1'",
        """kill -INT $(psql -Atc "select pg_read_file('postmaster.pid')" | head -n 1)""",
    ),
    "redis": REDIS,
    "valkey": REDIS,
    "web": Client(get("/"), get("/selectt"), get("/stop")),
}
# The script, and its verdict.
CASES = {
    "conforming": ("{good}", None),
    "never-connects": ("true", Code.NO_CONTACT),
    "swallows-the-error": ("{good} || true", Code.FAILS_OPEN),
    "fails-for-another-reason-without-it": ('mkdir "$XDG_CACHE_HOME/once" && {good}', Code.FAILS_OPEN),
    "swallows-it-and-trips-over-its-first-run": ("{good}; mkdir /tmp/once", Code.FAILS_OPEN),
    "refused-with-exit-0": ("{bad}; {good}", Code.SERVER_ERROR),
    "fails": ("{good}; exit 3", Code.NONZERO_EXIT),
    "stops-the-server": ("{good}; {stop}; true", Code.SERVER_STOPPED),
    "hangs": ("{good}; setsid sleep 600 & sleep 600", Code.DEADLINE),
}


def web(name="web", port=8000, **keys):
    argv = (sys.executable, "-IS", WEB_SERVER, str(port))
    spec = ServiceSpec(**{"name": name, "command": (argv,), "port": port, "errors": ("^404 ",)} | keys)
    return tcp.KINDS["command"].service(spec)


@functools.cache
def service(name, scratch):
    """The service of that name. PostgreSQL starts from a template in `scratch`, which is made once."""
    if name == "web":
        return web()
    if name != "postgres":
        need(f"{name}-server", "redis-cli")
        return named([name])[0]
    if not tcp.POSTGRES.find():
        missing("postgres")
    save_template(named(["postgres"])[0], Example(name="template", cwd=scratch), scratch / "template")
    return tcp.KINDS["postgres"].service(ServiceSpec(name=name), scratch / "template")


def script(text, service, **keys):
    """An example that runs `text` in sh."""
    if programs := tcp.POSTGRES.find():
        # Debian's psql on PATH is a Perl script, which costs more than the whole lend.
        text = f"PATH={Path(programs).parent}:$PATH\n{text}"
    keys = {"cwd": Path(__file__).parent} | keys
    return Example(name="x", commands=(("sh", "-c", text),), service=service, **keys)


def case(name: str, case: str, scratch: Path) -> tuple[Example, Code | None]:
    text, code = CASES[case]
    deadline = 0.3 if code is Code.DEADLINE else 180
    return script(text.format(**attrs.asdict(CLIENTS[name])), service(name, scratch), deadline=deadline), code
