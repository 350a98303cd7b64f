"""This module declares what Cargo and rustup need from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=("RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL"),
    defaults={"RUSTUP_HOME": "~/.rustup", "CARGO_HOME": "~/.cargo"},
    outputs={"CARGO_TARGET_DIR": "cargo"},
    build_settings=("CARGO_REGISTR*", "CARGO_HTTP_*", "CARGO_NET_*", "RUSTUP_DIST_SERVER", "SCCACHE_*"),
    build_inputs=(
        *("RUSTC", "RUSTC_*", "RUSTFLAGS", "RUSTDOCFLAGS"),
        *("CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_*", "CARGO_PROFILE_*", "CARGO_TARGET_*"),
    ),
)
