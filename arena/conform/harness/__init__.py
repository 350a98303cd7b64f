"""The harness suite: the kit plays the control plane, and each case starts a fresh harness."""

from arena.conform.harness.cases import CASES

__all__ = ["CASES"]
