"""The conformance gate has one small kit, and two suites on it that name the rule which a program broke."""

COMMANDS = {"conform": "check a harness or an adapter against its protocol"}
