"""These settings configure doit, whether `doit` or `arena run` starts it."""

JOBS = 8  # Lends mostly wait.
DEFAULT_TASKS = ("arena", "drift", "conform", "coverage")
# Each of doit's backends loses records or locks when two runs overlap.
NO_DATABASE = ":memory:"

DOIT_CONFIG = {
    # Without this, bare `doit` would run every prepare step, build and race lane.
    "default_tasks": list(DEFAULT_TASKS),
    "continue": True,
    "num_process": JOBS,
    "par_type": "thread",
    "backend": "sqlite3",
    "dep_file": NO_DATABASE,
}
