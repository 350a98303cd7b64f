"""This probe sees Rust run. It gives rustc a copy of each file in which every statement leaves a mark."""

import mmap
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from arena.regex import Regex
from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest, Unobservable, quoted
from arena.run.tracing.marks import LOADED, Insertion, insert, list_marks, mark_prefix, read_marks
from arena.run.tracing.outline import Grammar, Outline, Role, Statement, has_modifier, outline, text
from arena.run.tracing.statements import lines_of
from arena.text import digest

if TYPE_CHECKING:
    from tree_sitter import Node

_HOLD_FUNCTIONS = ("impl_item", "trait_item", "mod_item")
_NOT_CODE = ("attribute_item", "line_comment", "block_comment")
_CONDITION = Regex(r"#\[\s*(cfg\(|(\w+::)?(test|bench)\b)")
# A mark needs no `unsafe`, no name of the crate's own, and no line break.
_MARK = (
    " {{ extern crate std as arena;"
    " static SEEN: arena::sync::atomic::AtomicBool = arena::sync::atomic::AtomicBool::new(false);"
    " if !SEEN.swap(true, arena::sync::atomic::Ordering::Relaxed) {{"
    ' let _ = arena::env::var_os("ARENA_RUST_MARKS")'
    '.map(|folder| arena::fs::File::create(arena::path::Path::new(&folder).join("{name}"))); }} }};'
)
# A program holds this text if the file was compiled into it, even if none of the file's statements run.
_SIGNATURE = '\nconst _: () = {{ #[used] static SIGNATURE: [u8; {length}] = *b"{name}"; }};\n'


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


GRAMMAR = Grammar(language="rust", role=_role)


def _attributes(node: "Node") -> Iterator[str]:
    """Yield the attributes that stand before a node."""
    before = node.prev_sibling
    while before and before.type in _NOT_CODE:
        yield text(before)
        before = before.prev_sibling


def _surroundings(node: "Node | None") -> Iterator["Node"]:
    while node:
        yield node
        node = node.parent


def _can_mark(statement: Statement) -> bool:
    """Return whether a statement can be given a mark.

    The compiler may run constant code itself, and a `cfg` would remove a statement but not its mark.
    """
    if not statement.function or has_modifier(statement.function, "function_modifiers", r"const\b"):
        return False
    if any(node.type in ("const_block", "array_type", "ERROR") for node in _surroundings(statement.node)):
        return False
    return not any(map(_CONDITION.match, _attributes(statement.node)))


def _is_doubtful(statement: Statement) -> bool:
    """Return whether a statement has no mark, or may have been left out of the build."""
    for node in _surroundings(statement.node):
        if any(map(_CONDITION.match, _attributes(node))):
            return True
    return not _can_mark(statement)


def _mark_statements(found: Outline, prefix: str) -> bytes:
    """Return the marked source. Each line keeps its number, and as a rule its columns, which panics print."""
    openings: list[Insertion] = []
    endings: list[Insertion] = []
    for number, statement in enumerate(found.statements):
        if not _can_mark(statement):
            continue
        node = statement.node
        mark = _MARK.format(name=f"{prefix}{number}")
        before = node.prev_sibling
        while before and before.type in _NOT_CODE:
            before = before.prev_sibling
        if before and node.parent and node.parent.type == "block":
            openings.append((before.end_byte, mark))
        else:
            openings.append((node.start_byte, f"{{{mark} "))
            endings.append((node.end_byte, " }"))
    signature = _SIGNATURE.format(name=prefix + LOADED, length=len(prefix + LOADED))
    return insert(found.source, [*endings, *openings, (len(found.source), signature)])


def _make_mirror(mirror: Path, copies: Mapping[Path, bytes], cwd: Path) -> None:
    """Make a tree of links that stands for the file system, with `copies` in place of those files."""
    folders = {folder for file in copies for folder in file.parents}
    crates = {file.parent for file in copies}
    for folder in sorted(folders):
        (mirror / folder.relative_to("/")).mkdir(exist_ok=True)
        # No crate reaches above its workspace, and the directories up there may be huge.
        is_in_workspace = any((above / "Cargo.toml").exists() for above in (folder, *folder.parents))
        if not (is_in_workspace or folder in crates or folder.is_relative_to(cwd)):
            continue
        for entry in folder.iterdir():
            if entry not in folders and entry not in copies:
                (mirror / entry.relative_to("/")).symlink_to(entry)
    for file, source in copies.items():
        (mirror / file.relative_to("/")).write_bytes(source)


def _arm(request: ProbeRequest) -> Env:
    rustc = request.which("rustc")
    if not rustc:
        raise Unobservable("rustc is not on PATH", ["rustc"])
    copies = {}
    watched_below: dict[str, list[str]] = defaultdict(list)
    for file in request.files:
        found = outline(GRAMMAR, file.read_bytes())
        prefix = mark_prefix(file, found.source)
        copies[file] = _mark_statements(found, prefix)
        for folder in file.parents:
            watched_below[re.sub(rb"[^A-Za-z0-9]", b"_", bytes(folder)).decode()].append(prefix)
    mirror = request.folder / "mirror"
    _make_mirror(mirror, copies, request.cwd)
    for file in copies:
        request.marked_copies[f"{mirror}{file}"] = str(file)

    # Cargo runs the wrapper only for the workspace's own crates, and keeps what it builds apart.
    script = Path(__file__).with_name("marking_rustc.sh").read_text()
    direct = f'set -- {quoted(rustc)} "$@"\n[ -z "$CARGO" ] || exec "$@"\n{script}'
    programs = request.stand_ins({"rustc": direct, "workspace-wrapper": script})
    variables = {f"ARENA_RUST_{folder}": digest(repr(names))[:12] for folder, names in watched_below.items()}
    wrapper = request.env.get("RUSTC_WORKSPACE_WRAPPER") or str(programs / "workspace-wrapper")
    return variables | {
        "PATH": str(programs),
        "RUSTC_WORKSPACE_WRAPPER": wrapper,
        "ARENA_RUST_MIRROR": str(mirror),
        "ARENA_RUST_MARKS": str(request.folder),
    }


def _holds(program: str, signature: str) -> bool:
    try:
        with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(signature.encode()) >= 0
    except (OSError, ValueError):
        return False


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    marks = list_marks(request.folder)
    lines = {}
    for file in request.files:
        found = outline(GRAMMAR, file.read_bytes())
        prefix = mark_prefix(file, found.source)
        ran = read_marks(found, prefix, marks, _is_doubtful)
        if any(ran.values()) or any(_holds(program, prefix + LOADED) for program in request.executed):
            lines[file] = lines_of(found, ran, "the compiler may have run these lines, or left them out")
    return lines


PROBE = Probe(
    suffixes=(".rs",),
    arm=_arm,
    read=_read,
    silence="it is in no program that the artifact's own build or run compiled",
    compiled=True,
)
