import re
import subprocess

import pytest

from arena.languages.typescript.erase import NotErasable, erase
from tests.toolchains import need

# Each leaves 42 in `answer`.
PROGRAMS = """\
const answer: number = 42
import type { A } from 'nowhere'; import { type B, sep, type C } from 'node:path'; \
const answer = 41 + sep.length
export type { A } from 'nowhere'; export type * from 'nowhere'; type B = 1; \
const answer = 42; export { type B }
export interface A<T> { b: T }; export type C = `é${string}`; declare const d: 1; const answer = 42
const answer = ({ a: [42] } as const satisfies object).a![0] as unknown as number
function f(a: string): 1; function f<T>(this: void, a?: T, ...b: T[]): number { return 42 }; \
const answer = f<1>()
const is = <T,>(a: T | null): a is T => a !== null; const answer = [null, 42].filter(is)[0]
namespace a { export type B = 1 }; const answer = 42 as a.b.C
let answer!: number; try { throw 42 } catch (error: unknown) { answer = error as number }
abstract class A<T> implements B { private readonly a?: T = 40; abstract f(): 1; \
declare b: 1; [k: string]: 1 }; \
class C extends A<1> { public override f(): 1 { return this.a + 2 } }; const answer = new C().f()
const type = { as: 42, interface: 'a: b' }; const answer = 1 < 2 && 3 > 2 ? type.as : /a: b<c>/
let answer = 41~type A = 1~;[1].forEach((n) => { answer += n })
import path, { sep } from 'node:path' with {}; const answer = new Map<string, Set<1>>().size + 42
const f = (a: number,~  b: number):~  number => a + b; const answer = f(40, 2)
export const enum A {~B, C = 40, // remark~D, E = "e", F = D + 1 }; const answer = A[41] + A.E == "De" && A.F
class A { a = <number>40 }; \
class B extends A { constructor(private b: 1, readonly c = 1) { super(); this.a += this.b } }; \
const made = new B(1); const answer = made.a + made.c
""".splitlines()


def test_erased_programs_run_as_their_types_say(tmp_path):
    for number, program in enumerate(PROGRAMS):
        source = program.replace("~", "\n") + "\nconsole.log(answer)\n"
        erased = erase(source)
        assert erased.count("\n") == source.count("\n")
        if not re.search("enum|constructor", source):
            assert list(map(len, erased.split("\n"))) == list(map(len, source.split("\n")))
        (tmp_path / f"{number}.mjs").write_text(erased)
    (tmp_path / "all.mjs").write_text("".join(f"await import('./{n}.mjs')\n" for n in range(len(PROGRAMS))))
    done = subprocess.run([need("node"), tmp_path / "all.mjs"], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["42"] * len(PROGRAMS), done.stderr


@pytest.mark.parametrize(
    "source",
    ["namespace A { export const b = 1 }", "import a = require('a')", "@a class A {}"],
)
def test_syntax_that_makes_code_is_refused_with_its_line(source):
    with pytest.raises(NotErasable, match=r"^line 2: "):
        erase(f"\n{source}")
