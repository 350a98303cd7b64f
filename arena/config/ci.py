"""Tell whether the arena runs in a CI job, where some defaults are stricter."""

import os


def is_ci() -> bool:
    """Return whether the variable `CI` is set, as every CI service sets it."""
    return os.environ.get("CI", "").lower() not in ("", "0", "false")
