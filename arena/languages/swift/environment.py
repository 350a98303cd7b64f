"""This module declares what the Swift toolchain needs from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=("TOOLCHAINS", "SWIFTLY_*"),
    defaults={"SWIFTLY_HOME_DIR": "{data}/swiftly"},
    build_inputs=("SWIFT_EXEC",),
)
