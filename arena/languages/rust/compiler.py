"""This module checks and builds Rust blocks with rustc, by the rules of rustdoc.

`rustdoc --test` does not give a block's output, so it cannot be used. Blocks that do not depend on being a
crate of their own are built together, as the modules of one program. One that has an error there is compiled
again by itself.

In an mdBook the rules are exactly rustdoc's. Elsewhere a fragment may use `?` and `.await`, and lack imports.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from arena.judge.observations import Diagnostic, Skipped
from arena.languages.rust.crate import Crate, build_crate, exported_names, read_table
from arena.languages.rust.doctest import Doctest
from arena.languages.rust.messages import RustcError, classify, read_errors
from arena.regex import Regex
from arena.run.compiling.model import (
    BlockCode,
    Compilation,
    Listing,
    Origin,
    Problem,
    ProblemKind,
    ToolchainFailed,
    Unit,
    Workshop,
    unit_named,
)

_NEEDS_OWN_CRATE = Regex(
    r"\b(?:crate|super)::|extern crate|#!\[(?!allow)|macro_export"
    r"|type_name|module_path|global_allocator|\bargs"
)
_ENTRY_POINT = (
    "pub fn arena_main() -> ::std::process::ExitCode { ::std::process::Termination::report(main()) }"
)
# Any error converts to this type, so a fragment can use `?` on anything.
_ANY_ERROR = """struct ArenaError(::std::string::String);
impl<E: ::std::fmt::Debug> ::std::convert::From<E> for ArenaError {
    fn from(error: E) -> Self { ArenaError(format!("{:?}", error)) }
}"""
_FALLIBLE = "::std::result::Result<(), ArenaError>"
_END_ON_ERROR = (
    'if let Err(error) = arena_block() { eprintln!("Error: {}", error.0); ::std::process::exit(1) }'
)
_PANIC = r"^thread 'main'.* panicked at .*\n(.*)"
_TYPE_IS_NOT_INFERRED = ("E0282", "E0283", "E0284")
_IS_UNINITIALIZED = "E0381"


class RustCompiler:
    """This compiler wraps the Rust blocks of one page, and builds them against the project's crate."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._is_book = workshop.manifest is not None and workshop.manifest.name == "book.toml"
        cargo_manifest = self._find_cargo_manifest()
        self._crate = Crate()
        self._own_names: Collection[str] = set()
        if cargo_manifest:
            self._crate = build_crate(workshop, cargo_manifest)
            if self._crate.names:
                self._own_names = exported_names(cargo_manifest)
        self._edition = self._crate.edition if self._crate.edition.isdigit() else "2021"
        if self._is_book and workshop.manifest:
            self._edition = str(read_table(workshop.manifest, "rust").get("edition", "2015"))
        self._preamble = Doctest(workshop.preamble)
        self._doctests = {block: Doctest(block.text) for block in workshop.blocks}
        self._programs = 0

    def _find_cargo_manifest(self) -> Path | None:
        if not self._workshop.manifest:
            return None
        for directory in self._workshop.manifest.parents:
            if directory.is_relative_to(self._workshop.worktree) and (directory / "Cargo.toml").is_file():
                return directory / "Cargo.toml"
        return None

    def declared_names(self, block: BlockCode) -> Collection[str]:
        doctest = self._doctests[block]
        if self._is_book or doctest.has_error:
            return ()
        return doctest.top_level_names

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit] | Diagnostic | Skipped:
        doctest = self._doctests[block]
        if "ignore" in block.options:
            return Skipped("it is marked `ignore`")
        must_not_compile = "compile_fail" in block.options
        refusal = doctest.why_unusable()
        if refusal and not (self._is_book or must_not_compile):
            return refusal
        unit = Unit(
            block=block,
            listing=self._make_listing(doctest, [self._doctests[earlier] for earlier in context]),
            path=self._workshop.directory / f"block{block.index}.rs",
            is_whole=doctest.has_main and not doctest.is_elided,
            why_not_run=self._why_not_run(block, context),
            must_not_compile=must_not_compile,
            must_panic="should_panic" in block.options,
            uncaught_error=_PANIC,
        )
        return [unit]

    def _why_not_run(self, block: BlockCode, context: Sequence[BlockCode]) -> str:
        doctest = self._doctests[block]
        if "no_run" in block.options:
            return "it is marked `no_run`"
        if "#![crate_type" in block.text:
            return "it is a library"
        if context:
            return "it uses names from an earlier block"
        if doctest.is_elided:
            return "it leaves parts out"
        if not doctest.has_main and self._awaits([doctest]):
            return "it awaits, and starts no runtime"
        if not (doctest.has_main or doctest.has_statements or "should_panic" in block.options):
            return "it only declares things"
        return ""

    def _awaits(self, parts: Sequence[Doctest]) -> bool:
        return not self._is_book and any(part.uses("await_expression") for part in (self._preamble, *parts))

    def _make_listing(self, doctest: Doctest, context: Sequence[Doctest]) -> Listing:
        listing = Listing()
        listing.add("#![allow(unused)]")
        for line, code in doctest.crate_lines:
            listing.add_block(code, line)
        for name in self._crate.names:
            if self._edition == "2015" and name in doctest.code and "extern crate" not in doctest.code:
                listing.add(f"extern crate {name};")
        if doctest.has_main:
            for earlier in context:
                if not earlier.has_statements and not earlier.has_main:
                    listing.add(earlier.rest, Origin.CONTEXT)
            listing.add_block(doctest.rest)
            return listing

        outer = [(self._preamble, Origin.PREAMBLE)]
        for earlier in context:
            outer.append((earlier, Origin.CONTEXT))
        parts = [*context, doctest]
        ends_with_result = doctest.code.rstrip().endswith("(())")
        states_error_type = self._is_book or not doctest.code.rstrip().endswith("Ok(())")
        tries = not self._is_book and any(part.uses("try_expression") for part in (self._preamble, *parts))
        awaits = self._awaits(parts)
        opening = "async fn arena_block()" if awaits else "fn arena_block()"
        if ends_with_result and states_error_type:
            listing.add(f"{opening} -> ::std::result::Result<(), impl ::std::fmt::Debug> {{")
            ending = ""
            call = "arena_block().unwrap()"
        elif tries or ends_with_result:
            listing.add(f"{_ANY_ERROR}\n{opening} -> {_FALLIBLE} {{")
            ending = "" if ends_with_result else "; Ok(())"
            call = _END_ON_ERROR
        else:
            listing.add(f"{opening} -> () {{")
            ending = "" if self._is_book else ";"
            call = "arena_block()"
        if awaits:
            call = ""
        for part, origin in outer:
            listing.add(part.rest, origin)
            listing.add(";{")
        listing.add_block(doctest.rest)
        listing.add(ending + "}" * len(outer) + "}")
        listing.add(f"fn main() {{ {call} }}")
        return listing

    def compile(self, units: Sequence[Unit]) -> Compilation:
        commands: dict[Unit, Sequence[str]] = {}
        by_edition = defaultdict(list)
        for unit in units:
            by_edition[self._edition_of(unit)].append(unit)
        alone = []
        for edition, group in by_edition.items():
            together = [unit for unit in group if self._can_be_module(unit)]
            built = self._build_together(together, edition, commands)
            alone += [unit for unit in group if unit not in built]
        problems = []
        for unit in alone:
            problems += self._build_alone(unit, commands)
        return Compilation(problems=problems, is_complete=True, commands=commands)

    def _edition_of(self, unit: Unit) -> str:
        for option in unit.block.options:
            if re.fullmatch(r"edition\d+", option):
                return option.removeprefix("edition")
        return self._edition

    def _can_be_module(self, unit: Unit) -> bool:
        # Before 2018, a `use` starts from the root of the crate.
        if unit.must_not_compile or self._edition_of(unit) == "2015":
            return False
        return not _NEEDS_OWN_CRATE.search(unit.listing.text)

    def _build_together(
        self, units: Sequence[Unit], edition: str, commands: dict[Unit, Sequence[str]]
    ) -> Sequence[Unit]:
        """Build as many of `units` as possible into one program, and return the units that are in it."""
        directory = self._workshop.directory / "together"
        directory.mkdir(exist_ok=True)
        for unit in units:
            (directory / unit.path.name).write_text(f"{unit.listing.text}{_ENTRY_POINT}\n")
        while len(units) > 1:
            modules = "".join(f"mod {unit.path.stem};\n" for unit in units)
            to_run = [unit for unit in units if not unit.why_not_run]
            arms = "".join(
                f"{json.dumps(unit.path.stem)} => {unit.path.stem}::arena_main()," for unit in to_run
            )
            choice = f"match std::env::args().nth(1).unwrap().as_str() {{ {arms} _ => unreachable!() }}"
            source = directory / "main.rs"
            source.write_text(
                f"#![allow(unused)]\n{modules}fn main() -> std::process::ExitCode {{ {choice} }}\n"
            )
            program, errors = self._run_rustc(source, edition, links=bool(to_run))
            if not errors:
                for unit in to_run:
                    commands[unit] = [program, unit.path.stem]
                return units
            blamed = set()
            for error in errors:
                for file, _ in error.places:
                    blamed.add(unit_named(file, units))
            blamed.discard(None)
            if not blamed:
                break
            units = [unit for unit in units if unit not in blamed]
        return []

    def _build_alone(self, unit: Unit, commands: dict[Unit, Sequence[str]]) -> list[Problem]:
        links = not unit.why_not_run
        program, errors = self._run_rustc(unit.path, self._edition_of(unit), links=links)
        imported: set[str] = set()
        # An import that is added may uncover the next one that is missing, such as a trait's.
        while True:
            imports = self._find_obvious_imports(unit, errors) - imported
            if not imports:
                break
            imported |= imports
            for path in sorted(imports):
                unit.listing.add(f"use {path};")
            unit.write()
            program, errors = self._run_rustc(unit.path, self._edition_of(unit), links=links)
        if links and not errors:
            commands[unit] = [program]
        return [self._make_problem(unit, error) for error in errors]

    def _find_obvious_imports(self, unit: Unit, errors: Sequence[RustcError]) -> set[str]:
        """Return the paths to import: the crate's own names, and rustc's suggestion if it has just one."""
        if self._is_book or unit.is_whole or unit.must_not_compile:
            return set()
        imports: set[str] = set()
        for error in errors:
            kind, name = classify(error, self._crate.externs)
            if kind is ProblemKind.FREE_NAME and name in self._own_names:
                imports.add(f"{self._crate.names[0]}::{name}")
                continue
            for crates in (self._crate.names, ("std",)):
                paths = {path for path in error.suggested_imports if path.partition("::")[0] in crates}
                if len(paths) == 1:
                    imports.update(paths)
                if paths:
                    break
        return imports

    def _run_rustc(self, source: Path, edition: str, *, links: bool) -> tuple[str, list[RustcError]]:
        """Compile one crate, and return the path of its program and its errors."""
        self._programs += 1
        program = str(self._workshop.directory / f"program{self._programs}")
        options = [f"--edition={edition}", "--error-format=json", *self._crate.options]
        if "#![crate_name" not in source.read_text():
            options.append("--crate-name=rust_out")
        options += ["-o", program] if links else ["--emit=metadata", "-o", f"{program}.rmeta"]
        # rustup picks the toolchain by the working directory.
        cwd = self._workshop.manifest.parent if self._workshop.manifest else self._workshop.worktree
        finished = self._workshop.run("rustc", *options, source, cwd=cwd, env=self._crate.variables)
        errors = list(read_errors(finished.stderr.decode(errors="replace")))
        if not finished.ok and not errors:
            raise ToolchainFailed("rustc failed, and named no block", finished.output or finished.problem)
        return program, errors

    def _is_caused_by_wrapper(self, unit: Unit, error: RustcError, lines: Sequence[int]) -> bool:
        """Return whether an error is only due to the code around a fragment, which the page leaves out."""
        if error.code == _IS_UNINITIALIZED:
            return any(f"`{name}`" in error.headline for name in self._preamble.top_level_names)
        if "implicitly returns `()`" in error.notes and "// ..." in unit.block.text:
            return True
        # The fragment may return something other than what its wrapper does.
        source = unit.listing.text.split("\n")
        blames_wrapper = any("fn arena_block" in source[line - 1] for line in lines)
        return blames_wrapper or error.code in _TYPE_IS_NOT_INFERRED

    def _make_problem(self, unit: Unit, error: RustcError) -> Problem:
        lines = [line for file, line in error.places if unit_named(file, [unit])]
        if not lines and unit.must_not_compile:
            raise ToolchainFailed("rustc failed, and named no block", f"{error.headline}\n{error.notes}")
        kind, name = classify(error, self._crate.externs)
        if not (self._is_book or unit.is_whole) and self._is_caused_by_wrapper(unit, error, lines):
            kind = ProblemKind.NOISE
        if self._is_book and kind is ProblemKind.MISSING_PACKAGE and unit.is_whole:
            kind = ProblemKind.ERROR
        return Problem(unit, lines[0] if lines else 0, kind, f"{error.headline}\n{error.notes}".strip(), name)
