"""This module suggests the line of configuration that would give a page what its blocks lack."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from arena.pages.code import language_of
from arena.result import Lack
from arena.run.page.advice import advice_for
from arena.run.page.planning import split_block
from arena.run.page.protocol import support_of
from arena.targets.page.artifacts import PageArtifact, settings_of
from arena.targets.plan import Plan


def suggest_setup(plan: Plan, artifact: PageArtifact, lack: Lack) -> str:
    """Return one sentence that says what to add, and where. It ends with the text to copy."""
    file = artifact.tree.build.label
    if plan.project.is_inferred:
        file += " (which `arena init` writes)"
    if lack.kind == "name":
        code = _definition_of(plan, lack)
        if settings_of(artifact).preamble.get(lack.language):
            return f"add to preamble.{lack.language} in {file}: {code}"
        return f"add to [[page]] in {file}: preamble.{lack.language} = {_toml_string(code)}"
    if lack.kind == "table":
        statement = f"create table {lack.name} (...)"
        if "postgres" in artifact.spec.service:
            return f'add to [service.postgres] in {file}: setup = ["psql", "-c", {_toml_string(statement)}]'
        return f"have preamble.{lack.language} in {file} run: {statement}"
    if lack.kind == "module":
        install = advice_for(lack.language).install.format(name=lack.name)
        if install:
            return f"if that is a published package, install it where the blocks run: {install}"
        return f"install {lack.name} where the blocks run, or in a prepare step in {file}"
    name = posixpath.normpath(lack.name)
    if name in artifact.tree.files():
        return f"add to [[page]] in {file}: files = [{_toml_string(name)}]"
    return f'have preamble.{lack.language} in {file} create it, or show it in a block with title="{name}"'


def _definition_of(plan: Plan, lack: Lack) -> str:
    """Return the line with which the site most often defines a name. An import is the best guess."""
    advice = advice_for(lack.language)
    imports: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for line in _lines_that_define(plan, lack):
        if re.match(advice.import_line, line):
            imports[line] += 1
        elif re.fullmatch(rf"(\w+ )?{re.escape(lack.name)} = .*\);?", line):
            calls[line] += 1
    if imports:
        return imports.most_common(1)[0][0]
    usual = advice.usual_import(lack.name)
    if calls and not usual:
        return calls.most_common(1)[0][0]
    return usual or advice.placeholder.format(name=lack.name)


def _lines_that_define(plan: Plan, lack: Lack) -> Iterator[str]:
    defined_names = support_of(lack.language).defined_names
    for block in plan.quoted.scan.blocks:
        if lack.name not in block.text or language_of(block) != lack.language:
            continue
        for step in split_block(block):
            for line in map(str.strip, step.code.split("\n")):
                is_whole = line.count("(") == line.count(")") and not line.endswith(("\\", ",", "{"))
                if is_whole and lack.name in line and lack.name in defined_names(line):
                    yield line


def _toml_string(text: str) -> str:
    if '"' in text and "'" not in text:
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False)
