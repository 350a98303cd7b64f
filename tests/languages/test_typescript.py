"""TypeScript blocks are type-checked against a real package, and run with their types erased."""

import pytest

from tests.languages.pages import Case, check_page, configure
from tests.toolchains import need, need_isolation

TYPES = """\
export interface Options { width: number }
export declare class Square { constructor(options: Options); area(): number }
export declare function find(): Square | undefined
"""
CODE = """\
export class Square { constructor({ width }) { this.width = width } area() { return this.width ** 2 } }
export const find = () => new Square({ width: 1 })
"""


@pytest.fixture(autouse=True)
def _tools(site):
    need("node")
    need_isolation()
    configure(site)


def test_without_a_manifest_blocks_run_and_their_claims_are_compared(site):
    cases = [
        Case("matched", "enum Size { Small = 2, Large }\nconst n: number = Size.Large * 14;\nn; // 42"),
        Case("failed", "interface A {\n  b: 1;\n}\nn as number; // 41", "not the one shown", line=4),
        Case("failed", 'type A = 1;\n\nthrow new Error("no" as string);', "Error: no", line=3),
        Case(
            "matched",
            'import { sep, PlatformPath } from "node:path";\nconst p: PlatformPath = sep;\np; // "/"',
        ),
    ]
    check_page(site, "ts", cases)


@pytest.mark.slow
def test_blocks_are_checked_against_the_package(site):
    need("tsc")
    site.write("package.json", '{"name": "shapes", "type": "module", "main": "index.js"}')
    site.write("index.d.ts", TYPES)
    site.write("index.js", CODE)
    configure(site, "preamble.typescript = \"declare const lent: import('shapes').Square\"")
    cases = [
        Case(
            "parsed",
            'import { Square, find } from "shapes";\nconst own = new Square(mine);',
            "it uses mine",
        ),
        Case("matched", "const square = new Square({ width: 3 });\nconsole.log(square.area());", output="9"),
        Case("failed", "console.log(square.area());", "output differs", output="8"),
        Case("failed", "function later() {\n  square.volume();\n}", "'volume' does not exist", line=2),
        Case("failed", 'new Square({ width: "3" });', "not assignable"),
        Case("failed", "square.area(2);", "Expected 0 arguments"),
        Case("failed", 'import { Circle } from "shapes";', "no exported member 'Circle'"),
        Case("failed", 'import "shapes";\nimport { a } from "shapes/gone";', "Cannot find module"),
        Case("matched", 'square.area(); // ✅\nsquare.area("3"); // ❌ a type error'),
        Case("failed", 'square.area("https://example.org/errors");', "Expected 0 arguments"),
        Case("failed", "square.area(1); // see https://example.org/errors", "Expected 0 arguments"),
        Case("ran", 'square.area(/"/g, ""); // ❌ "area" takes nothing'),
        Case("failed", "square.area(); // ✅\nsquare.area(); // ❌", "not the one shown"),
        Case("ran", 'import fs from "node:fs";\nfind().area(); fs.existsSync(process.cwd());'),
        Case("parsed", "own.area();", "it uses mine"),
        Case("parsed", "event.detail.id;", "it uses event"),
        Case("parsed", 'import express from "express";', "it imports express"),
        Case("compiled", "lent.area();", "declared with no value"),
        Case("failed", "lent.volume();", "'volume' does not exist"),
        Case("compiled", "namespace Shapes { export const a = square.area() }"),
        Case("compiled", "const made = {} as Square;\nmade.area();", "declared with no value"),
        Case("compiled", "const a = square.area();\n// or\nconst a = 9;", "redeclare"),
        Case("failed", "const a: = 1;", "Type expected"),
    ]
    check_page(site, "ts", cases)


def test_skip_leaves_out_the_tabs_of_one_name(site):
    site.write("targets/site.toml", 'pages = ["a.mdx"]\nsyntax = false\n')
    skip = 'skip = [{ heading = "Mini", why = "It is another package." }]'
    site.write("targets/docs/BUILD.toml", f'[worktree]\npath = "//"\n[[page]]\neach = "a.mdx"\n{skip}\n')
    tab = '<Tab value="{}">\n```ts\n{}\n```\n</Tab>\n'
    site.write(
        "a.mdx", tab.format("Full", "1; // 1") + tab.format("Mini", "1; // 2") + "\n```ts\n2; // 2\n```\n"
    )
    site.passes()
    assert [block["status"] for block in site.report["blocks"]] == ["matched", "skipped", "matched"]
