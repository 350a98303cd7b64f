"""This module declares what Node and its package managers need from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=("NODENV_VERSION", "FNM_*", "PNPM_HOME", "BUN_INSTALL"),
    defaults={
        "NVM_DIR": "~/.nvm",
        "NODENV_ROOT": "~/.nodenv",
        "VOLTA_HOME": "~/.volta",
        "COREPACK_HOME": "{cache}/node/corepack",
        "DENO_DIR": "{cache}/deno",
    },
    fixed={"npm_config_update_notifier": "false"},
    caches={"npm_config_cache": "npm"},
    build_settings=(
        *("npm_config_*", "NPM_CONFIG_*", "NPM_TOKEN", "NODE_AUTH_TOKEN", "NODE_EXTRA_CA_CERTS"),
        *("YARN_*", "COREPACK_*"),
    ),
    build_inputs=("NODE_ENV", "NODE_OPTIONS", "NODE_PATH"),
)
