"""This module orders a page's jobs as Sphinx does: group by group, each with its set-up first."""

from collections.abc import Sequence

import attrs

from arena.run.page.planning import Job

_ALL_GROUPS = "*"
_PHASES = ("setup", "test", "cleanup")


def in_run_order(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs in the order in which they run. A block of several groups gets a job in each."""
    named = [group for job in jobs for group in _groups_of(job) if group != _ALL_GROUPS]
    ordered = []
    for group in dict.fromkeys(named or [""]):
        members = [job for job in jobs if group in _groups_of(job)]
        shared = [job for job in jobs if _ALL_GROUPS in _groups_of(job) and job not in members]
        in_page_order = sorted([*members, *shared], key=lambda job: job.index)
        for job in sorted(in_page_order, key=lambda job: _PHASES.index(job.block.testing.phase)):
            ordered.append(_in_group(job, group))
    return ordered


def _groups_of(job: Job) -> Sequence[str]:
    return job.block.testing.groups or ("",)


def _in_group(job: Job, group: str) -> Job:
    testing = job.block.testing
    if len(_groups_of(job)) == 1 and _ALL_GROUPS not in testing.groups:
        return job
    return attrs.evolve(job, block=job.block._replace(testing=testing._replace(groups=(group,))))
