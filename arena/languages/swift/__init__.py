"""This package supports Swift."""

from arena.language import Language

LANGUAGE = Language(
    name="swift",
    title="Swift",
    suffixes=(".swift",),
    comment="//",
    environment="arena.languages.swift.environment:ENVIRONMENT",
    manifests=("Package.swift",),
    library_files="**/{*.swift,*.c,*.h,Package.resolved}",
    tools=("swift", "swiftc"),
    compiler="arena.languages.swift.compiler:SwiftCompiler",
)
