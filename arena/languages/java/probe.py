"""This probe sees Java run. A stand-in for `java` on PATH adds an agent, which marks each class's lines.

It does not matter what built the class. JAVA_TOOL_OPTIONS would reach more programs, but prints a notice.
"""

import os
import re
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from arena.languages.common.library import read_source
from arena.languages.java.library import package_of
from arena.memo import signature
from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest, Unobservable, quoted
from arena.run.tracing.outline import Grammar, Outline, Role, outline
from arena.run.tracing.statements import Ran, by_counts, lines_of
from arena.text import digest

if TYPE_CHECKING:
    from tree_sitter import Node

_SOURCES = Path(__file__).with_name("agent")
_FIRST_WITH_CLASSFILE_API = 24
_ASM_EXPORTS = [
    f"--add-exports=java.base/jdk.internal.org.objectweb.{name}=ALL-UNNAMED" for name in ("asm", "asm.tree")
]
_FUNCTIONS = (
    "method_declaration",
    "constructor_declaration",
    "compact_constructor_declaration",
    "static_initializer",
    "lambda_expression",
)


def _role(node: "Node", parent: "Node", in_function: bool) -> Role | None:
    if node.type in _FUNCTIONS:
        return Role.FUNCTION
    if node.type in ("block", "constructor_body", "switch_block"):
        return Role.BLOCK
    if not in_function or node.type in ("try_statement", "do_statement", "labeled_statement"):
        return None
    if node.type == "local_variable_declaration" and parent.type != "for_statement":
        return Role.STATEMENT
    if node.type == "switch_expression" and parent.type == "block":
        return Role.STATEMENT
    if node.type.endswith("_statement") or node.type == "explicit_constructor_invocation":
        return Role.STATEMENT
    return None


_GRAMMAR = Grammar(language="java", role=_role)


def _source_path(file: Path) -> str:
    """Return a file's path below its source root, which is all that a class knows of it."""
    return "/".join([*filter(None, package_of(read_source(file)).split(".")), file.name])


def _arm(request: ProbeRequest) -> Env:
    java = request.which("java")
    javac = request.which("javac")
    if not (java and javac):
        raise Unobservable("the agent that watches Java needs java and javac on PATH", ["javac"])
    agent, options = _build_agent(request, javac)
    agent_option = quoted(f"-javaagent:{agent}=")
    script = (
        f'[ -n "$ARENA_JAVA_LOG" ] || exec {quoted(java)} "$@"\n'
        f'exec {quoted(java, *options)} {agent_option}"$ARENA_JAVA_LOG" "$@"'
    )
    return {
        "PATH": str(request.stand_ins({"java": script})),
        "ARENA_JAVA_LOG": str(request.folder / "java-lines"),
        "ARENA_JAVA_FILES": ":".join(map(_source_path, request.files)),
    }


def _build_agent(request: ProbeRequest, javac: str) -> tuple[Path, list[str]]:
    """Return the agent's jar for this JDK, and the JVM options that it needs. The jar is built only once."""
    sources = [path.read_bytes() for path in sorted(_SOURCES.rglob("*.java"))]
    compiler_signature = signature(os.path.realpath(javac))
    identity = digest(repr([compiler_signature, *sources]))[:16]
    directory = request.products / "observe" / "java"
    directory.mkdir(parents=True, exist_ok=True)
    for variant, options in (("classfile", []), ("asm", _ASM_EXPORTS)):
        if (directory / f"{identity}-{variant}.jar").exists():
            return directory / f"{identity}-{variant}.jar", options

    version = re.search(r"\d+", request.call(javac, "--version"))
    has_classfile_api = bool(version and int(version[0]) >= _FIRST_WITH_CLASSFILE_API)
    variant, options = ("classfile", []) if has_classfile_api else ("asm", _ASM_EXPORTS)
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        request.call(
            javac,
            *options,
            "-d",
            scratch,
            _SOURCES / "ArenaAgent.java",
            _SOURCES / variant / "ArenaMarker.java",
        )
        with zipfile.ZipFile(Path(scratch, "agent.jar"), "w") as jar:
            jar.writestr("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\nPremain-Class: ArenaAgent\n")
            for path in Path(scratch).glob("*.class"):
                jar.write(path, path.name)
        return Path(scratch, "agent.jar").replace(directory / f"{identity}-{variant}.jar"), options


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    log = request.folder / "java-lines"
    entries = log.read_text(errors="replace") if log.exists() else ""
    if re.search(r"(?m)^failed ", entries):
        raise Unobservable("the agent could not add its marks to a class")
    counts: dict[str, dict[int, int]] = defaultdict(dict)
    for kind, source, line in re.findall(r"(?m)^(code|ran) (.*):(\d+)$", entries):
        counts[source][int(line)] = counts[source].get(int(line), 0) + (kind == "ran")
    sources = [_source_path(file) for file in request.files]
    lines = {}
    for file, source in zip(request.files, sources, strict=True):
        found = outline(_GRAMMAR, file.read_bytes())
        # Code on a line that this file lacks, or leaves empty, belongs to another file of the same name.
        possible = set(range(1, found.source.count(b"\n") + 2)) - found.empty
        if counts[source] and counts[source].keys() <= possible and sources.count(source) == 1:
            lines[file] = lines_of(found, _interpret_counts(found, counts[source]))
    return lines


def _interpret_counts(found: Outline, counts: dict[int, int]) -> Ran:
    """Return whether each statement ran.

    A statement with no code is left out, unless it has none because its class was never loaded.
    """
    counted = by_counts(found, counts)
    loaded_functions = {statement.function for statement, state in counted.items() if state is not None}
    ran: Ran = {}
    for statement, state in counted.items():
        if state is not None or statement.function not in loaded_functions:
            ran[statement] = bool(state)
    return ran


PROBE = Probe(
    suffixes=(".java",),
    arm=_arm,
    read=_read,
    silence="no `java` from PATH loaded a class of it that has line numbers",
)
