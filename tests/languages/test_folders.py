"""A language is one folder, and no other package names it."""

import ast
import shutil

import pytest

from arena.language import all_languages
from tests.languages.pages import Case, check_page, configure
from tests.project import REPOSITORY
from tests.toolchains import need_isolation

DECLARATION = """
from arena.language import Language

LANGUAGE = Language(
    name="tally", title="Tally", aliases=("tly",), manifests=("tally.lib",),
    blocks="arena.languages.tally.parts:BLOCKS", compiler="arena.languages.tally.parts:TallyCompiler",
)
"""
# A program has one word on each line, and prints how many it has. The library lists the valid words.
PARTS = """
from arena.judge.observations import Parsed, Rejected
from arena.run.compiling.model import Compilation, Listing, Problem, ProblemKind, Unit
from arena.run.page.protocol import BlockSupport

BLOCKS = BlockSupport(parse=lambda texts: [Rejected("two words") if " " in it else Parsed() for it in texts])

class TallyCompiler:
    def __init__(self, workshop):
        self.workshop = workshop

    def declared_names(self, block):
        return ()

    def wrap(self, block, context):
        listing = Listing()
        listing.add_block(block.text)
        return [Unit(block=block, listing=listing, path=self.workshop.directory / f"{block.index}.tally")]

    def compile(self, units):
        known = self.workshop.manifest.read_text().split()
        problems = [
            Problem(unit, line, ProblemKind.ERROR, f"unknown word {word}")
            for unit in units
            for line, word in enumerate(unit.block.text.split(), 1)
            if word not in known
        ]
        commands = {unit: ["grep", "-c", ".", str(unit.path)] for unit in units}
        return Compilation(problems=problems, is_complete=True, commands=commands)
"""
# Dialects are the formats of other tools, and those name languages. The adapters run in a project's Python.
EXEMPT = ("languages/", "gates/", "adopt/registry/", "pages/dialects/", "adapters/")
# These are also the names of a service, a file format, a placeholder or a program.
HOMONYMS = {"tmux", "redis", "json", "toml", "yaml", "python", "c"}


@pytest.mark.slow
def test_a_language_added_as_one_folder_is_parsed_run_failed_and_cached(site, tmp_path):
    need_isolation()
    package = shutil.copytree(REPOSITORY / "arena", tmp_path / "copy/arena")
    (package / "languages/tally").mkdir()
    (package / "languages/tally/__init__.py").write_text(DECLARATION)
    (package / "languages/tally/parts.py").write_text(PARTS)
    site.env["PYTHONPATH"] = str(package.parent)
    configure(site)
    site.append("targets/site.toml", "syntax = true\n")
    site.write("tally.lib", "one two\n")

    sound = Case("matched", "one\ntwo", output="2")
    check_page(site, "tly", [sound])
    check_page(site, "tly", [sound])
    assert site.nodes["lend:README"]["cached"]
    cases = [
        Case("failed", "one", "output differs", output="2"),
        Case("failed", "one\nthree", "unknown word three", line=2),
        Case("failed", "one two"),
    ]
    check_page(site, "tly", cases)
    assert site.nodes["syntax:tally"]["status"] == "failed"


def test_no_other_package_names_a_language():
    names = all_languages().keys()
    found = []
    for path in (REPOSITORY / "arena").rglob("*.py"):
        file = path.relative_to(REPOSITORY / "arena").as_posix()
        if file.startswith(EXEMPT):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            is_name = isinstance(node, ast.Constant) and node.value in names - HOMONYMS
            module = (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else []
            if is_name or (module[:2] == ["arena", "languages"] and module[2:3] != ["common"]):
                found.append(f"{file}:{node.lineno}")
    assert found == []
