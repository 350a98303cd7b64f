"""Go's syntax, as the toolchain's own parser reads it. The program in inspect/ does the work."""

import json
from pathlib import Path
from typing import Any

import attrs

from arena.races.job import Job
from arena.races.model import Access, Defect, Function, LaneError, Source, Step

_INSPECT = Path(__file__).with_name("inspect")
# The inspector is built for this machine, whatever the project asks of its own builds.
_PLAIN_BUILD = {"GOFLAGS": "-race=false", "GO111MODULE": "off", "GOOS": "", "GOARCH": "", "CGO_ENABLED": "0"}


@attrs.frozen
class GoSource(Source):
    """`clause` is the offset at which the package clause ends; `bodies`, those just inside each function."""

    clause: int = 0
    bodies: tuple[int, ...] = ()


def inspect(job: Job) -> dict[Path, GoSource]:
    """The touched files, and the others of their folders that parse."""
    exchange = job.scratch / "inspect.json"
    exchange.write_text(json.dumps([str(file) for file in job.files]))
    argv = ("go", "run", "main.go", "lint.go", str(exchange))
    job.check(Step("the Go inspector", argv, _INSPECT), _PLAIN_BUILD)
    try:
        reports = {Path(name): report for name, report in json.loads(exchange.read_bytes()).items()}
    except (ValueError, AttributeError):
        raise LaneError("the Go inspector gave no answer") from None
    for file in job.files:
        if error := reports.get(file, {"error": f"{file}: could not be read"})["error"]:
            raise LaneError(f"does not parse: {error.removeprefix(f'{job.root}/')}")
    return {file: _source(file, report) for file, report in reports.items() if not report["error"]}


def _source(file: Path, report: dict[str, Any]) -> GoSource:
    functions = report["functions"]
    return GoSource(
        functions=tuple(Function(f["name"], f["first"], f["last"], f["spawns"]) for f in functions),
        findings=tuple(
            Defect(
                f["kind"], f["message"], tuple(Access(s["what"], file, s["line"]) for s in f["sites"]), True
            )
            for f in report["findings"]
        ),
        comments={int(line): text for line, text in report["comments"].items()},
        clause=report["clause"],
        bodies=tuple(function["body"] for function in functions),
    )
