"""This module prepares an interpreter for a block: it enters the namespace and tests the skip conditions."""

from arena.judge.observations import RunFailed, Skipped
from arena.judge.runs import first_line
from arena.language import all_languages
from arena.run.page.planning import Job
from arena.run.page.protocol import support_of
from arena.run.page.session import PageInterpreters


def get_ready(interpreters: PageInterpreters, job: Job) -> Skipped | RunFailed | None:
    """Return why the block cannot run now, or None once it can. Raises PreambleFailed."""
    testing = job.block.testing
    enter_namespace = support_of(job.language).enter_namespace
    if testing.module_name and enter_namespace and job.steps:
        error = interpreters.enter_namespace(job, enter_namespace(testing))
        if error:
            what = f"importing {testing.module}" if testing.module else "the tester's global set-up"
            return RunFailed(f"{what} failed: {first_line(error.message)}", error.trace)

    for condition in testing.skip_if:
        language = _language_of_conditions()
        print_condition = support_of(language).print_condition
        assert print_condition
        reply = interpreters.ask(language, print_condition(condition.expression))
        if reply.error:
            return RunFailed(
                f"its condition, {condition.expression}, raised {first_line(reply.error.message)}"
            )
        if reply.stdout.split()[-1:] == ["True"]:
            return Skipped(condition.why)
    return None


def _language_of_conditions() -> str:
    return next(name for name in all_languages() if support_of(name).print_condition)
