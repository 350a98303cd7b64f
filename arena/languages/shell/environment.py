"""This module declares what version managers, and the languages they install, need from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=(
        *("ASDF_*", "MISE_*_DIR", "MISE_*_VERSION", "CONDA_PREFIX", "HOMEBREW_PREFIX", "LOCALE_ARCHIVE"),
        *("RBENV_VERSION", "GEM_HOME", "GEM_PATH"),
    ),
    defaults={
        "ASDF_DATA_DIR": "~/.asdf",
        "MISE_DATA_DIR": "{data}/mise",
        "MISE_CONFIG_DIR": "{config}/mise",
        "MISE_STATE_DIR": "~/.local/state/mise",
        "RBENV_ROOT": "~/.rbenv",
    },
    home_files=(".tool-versions",),
)
