"""This module detects whether the arena runs in a CI job, where some defaults are stricter."""

import os


def is_ci() -> bool:
    """Return whether the environment variable `CI` is set, as CI services set it, and not "0" or "false"."""
    return os.environ.get("CI", "").lower() not in ("", "0", "false")
