"""This package supports Java."""

from arena.language import Language

LANGUAGE = Language(
    name="java",
    title="Java",
    suffixes=(".java",),
    comment="//",
    environment="arena.languages.java.environment:ENVIRONMENT",
    manifests=("pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    library_files="**/{*.java,pom.xml,*.gradle,*.gradle.kts}",
    tools=("javac", "java"),
    version_argument="-version",
    compiler="arena.languages.java.compiler:JavaCompiler",
    probe="arena.languages.java.probe:PROBE",
    recipes="arena.languages.java.recipe:RECIPES",
)
