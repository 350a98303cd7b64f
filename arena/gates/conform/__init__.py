"""The conformance gate has two suites, built on one small kit, which name the rule that a program broke."""

COMMANDS = {"conform": "check a harness or an adapter against its protocol"}
