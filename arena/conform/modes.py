"""The ways in which the fake harness can behave."""

from typing import Literal

Mode = Literal[
    "conformant",
    # These break no rule, and leave some case unexercised.
    "no_gate",
    "no_halt",
    "fail_before_gate",
    "no_change_before_gate",
    "result_without_events",
    # These break a rule.
    "silent",
    "never_reads_stdin",
    "reject_initialize",
    "accept_any_version",
    "crash",
    "hang",
    "flood",
    "malformed",
    "long_line",
    "invalid_message",
    "unknown_method",
    "bad_event",
    "gate_at_t1",
    "skip_gate",
    "ignore_gate_rejection",
    "pr_open_without_evidence",
    "failed_without_failure",
    "silent_metering",
    "event_after_result",
    "linger_after_result",
    "ignore_halt",
    "refuse_halt",
    "result_after_halt",
    "ack_halt_linger",
    "silent_halt_exit",
]
