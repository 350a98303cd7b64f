"""This module declares what .NET needs from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=("DOTNET_ROOT*", "DOTNET_ROLL_FORWARD", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"),
    defaults={"NUGET_PACKAGES": "~/.nuget/packages"},
    # With a new HOME, dotnet would otherwise repeat its first-run set-up every time.
    fixed={
        "DOTNET_NOLOGO": "1",
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0",
    },
    build_settings=("NUGET_*", "DOTNET_CLI_*"),
)
