"""This module declares what the JDK, Maven and Gradle need from the environment."""

from arena.toolchain import Toolchain

ENVIRONMENT = Toolchain(
    locations=("JAVA_HOME", "JENV_VERSION", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME"),
    defaults={"JENV_ROOT": "~/.jenv", "SDKMAN_DIR": "~/.sdkman"},
    build_settings=("GRADLE_USER_HOME", "GRADLE_OPTS", "MAVEN_OPTS"),
    build_inputs=(
        "CLASSPATH",
        "JAVA_TOOL_OPTIONS",
        "JDK_JAVA*_OPTIONS",
        "MAVEN_ARGS",
        "ORG_GRADLE_PROJECT_*",
    ),
)
