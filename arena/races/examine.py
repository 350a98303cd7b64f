"""Put touched files through a lane's parts, and gather what they find. The lane is taken on trust here."""

import tempfile
from pathlib import Path

import attrs

from arena.errors import describe
from arena.process import Keeper
from arena.races import verdict
from arena.races.job import Job, Request
from arena.races.lanes import AnyLane
from arena.races.model import Execution, LaneError, Outcome
from arena.races.names import missing_programs


def examine(lane: AnyLane, request: Request) -> Outcome:
    try:
        if missing := missing_programs(lane.NAME, request.env):
            raise LaneError(f"not found on PATH: {', '.join(missing)}")
        with Keeper() as keeper:
            scratch = keeper.make_folder(Path(tempfile.gettempdir()).resolve(), "arena-races-")
            return _examine(lane, Job(**attrs.asdict(request, recurse=False), scratch=scratch))
    except (LaneError, OSError) as error:
        cause = error if isinstance(error, LaneError) else LaneError(describe(error))
        return Outcome(lane=lane.NAME, files=request.files, execution=Execution(error=cause))


def _examine(lane: AnyLane, job: Job) -> Outcome:
    sources = lane.lint(job)
    found = [
        (finding, verdict.is_excused(sources[touched.path], finding.accesses[0].line))
        for touched in job.touched
        for finding in verdict.touched_findings(touched, sources[touched.path])
    ]
    plan = lane.plan(job, sources)
    execution = lane.detect(job, sources, plan)
    execution += Execution(defects=tuple(finding for finding, excused in found if not excused))
    gaps = [
        gap
        for touched in job.touched
        for gap in verdict.gaps(
            touched, sources[touched.path], execution, plan.unreached.get(touched.path, "")
        )
    ]
    return Outcome(
        lane=lane.NAME,
        files=job.files,
        execution=execution,
        gaps=() if execution.error else tuple(gaps),
        lent=job.lend is not None,
        excused=sum(excused for _, excused in found),
    )
