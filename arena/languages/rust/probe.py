"""Rust: `-C instrument-coverage` for the workspace's own crates, read by rustc's version of LLVM."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from arena.run.tracing.lcov import llvm_report, llvm_variables, parse
from arena.run.tracing.lines import (
    Env,
    Lines,
    Probe,
    Unobservable,
    Watch,
    after_exits,
    by_counts,
    lines_of,
    quoted,
)
from arena.run.tracing.outline import Grammar, Role, has_modifier, outline

if TYPE_CHECKING:
    from tree_sitter import Node

_FLAG = "-Cinstrument-coverage"
_HOLD_FUNCTIONS = ("impl_item", "trait_item", "mod_item")
_EXITS = r"(std::)?(process::)?(exit|abort)\("
_JUMPS = r"(return|break|continue)\b|(panic|unreachable|todo|unimplemented)!"


def _role(node: "Node", parent: "Node", in_function: bool) -> Role | None:
    if node.type in ("function_item", "closure_expression"):
        return Role.FUNCTION
    if node.type in ("block", "match_block"):
        return Role.BLOCK
    if node.type.endswith("_item") or node.type in ("use_declaration", "macro_definition", "empty_statement"):
        return None if node.type in _HOLD_FUNCTIONS else Role.INERT
    if node.type == "label" or (node.type == "let_declaration" and not node.child_by_field_name("value")):
        return None
    field = {"match_arm": "value", "closure_expression": "body"}.get(parent.type)
    is_statement = parent.type == "block" or (field and node == parent.child_by_field_name(field))
    return Role.STATEMENT if is_statement else None


_GRAMMAR = Grammar(language="rust", role=_role)


def _llvm(watch: Watch) -> tuple[str, str]:
    """llvm-profdata and llvm-cov. Those of another version refuse the profiles."""
    about = dict(re.findall(r"^(.+): ([\w-]+)", watch.call("rustc", "-vV"), re.M))
    major = about.get("LLVM version", "")
    component = Path(
        watch.call("rustc", "--print=sysroot").strip(), "lib/rustlib", about.get("host", ""), "bin"
    )
    patterns = [f"{component}/llvm-%s", f"llvm-%s-{major}"]
    for pattern in (*patterns, "llvm-%s"):
        profdata, cov = (watch.which(pattern.replace("%s", tool)) for tool in ("profdata", "cov"))
        if profdata and cov and (pattern in patterns or f"version {major}." in watch.call(cov, "--version")):
            return profdata, cov
    raise Unobservable(
        f"it needs the tools of LLVM {major}: rustup component add llvm-tools",
        [pattern.replace("%s", "cov") for pattern in patterns],
    )


def _arm(watch: Watch) -> Env:
    if not (rustc := watch.which("rustc")):
        raise Unobservable("rustc is not on PATH", ["rustc"])
    _llvm(watch)
    # Unlike RUSTFLAGS, cargo's wrapper leaves dependencies alone, and what it builds is kept apart.
    folder = watch.stand_ins(
        {
            "rustc": f'[ -n "$CARGO" ] || set -- "$@" {_FLAG}\nexec {quoted(rustc)} "$@"',
            "workspace-wrapper": f'exec "$@" {_FLAG}',
        }
    )
    wrapper = watch.env.get("RUSTC_WORKSPACE_WRAPPER") or str(folder / "workspace-wrapper")
    return {**llvm_variables(watch), "PATH": str(folder), "RUSTC_WORKSPACE_WRAPPER": wrapper}


def _read(watch: Watch) -> dict[Path, Lines]:
    counts = parse(llvm_report(watch, *_llvm(watch)), watch.cwd).counts
    lines = {}
    for file in counts.keys() & watch.files:
        found = outline(_GRAMMAR, file.read_bytes())
        ran = after_exits(found.statements, by_counts(found, counts[file]), exits=_EXITS, jumps=_JUMPS)
        for statement in ran:
            # The compiler may run a `const fn`, where no counter sees that.
            if not ran[statement] and has_modifier(statement.function, "function_modifiers", r"const\b"):
                ran[statement] = None
        lines[file] = lines_of(found, ran, "rustc's counters cannot tell whether these lines ran")
    return lines


PROBE = Probe(
    suffixes=(".rs",),
    arm=_arm,
    read=_read,
    silence="it is in no program that the artifact's own build or run compiled, or that program was killed",
    compiled=True,
    idle={"LLVM_PROFILE_FILE": "/dev/null"},
)
