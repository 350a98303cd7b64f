"""TypeScript is parsed by the `tsc` on PATH. Its types are erased, and it then runs as JavaScript does."""

import contextlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import attrs

from arena.errors import ArenaError
from arena.judge.observations import Parsed, Rejected, Step, Unchecked
from arena.judge.status import FRAGMENT
from arena.languages.common.syntax import descendants
from arena.languages.javascript import blocks as javascript
from arena.languages.typescript.erase import GRAMMAR, NotErasable, erase, with_lenient_imports
from arena.pages.model import Block
from arena.regex import Regex
from arena.run.page.protocol import NotRunnable, syntax_error
from arena.run.tracing.outline import parse, text

_PLACEHOLDER = Regex(r"\.\.\.(?=\s*[,;>)}\]])")
_FUNCTIONS = (
    *("function_declaration", "function_expression", "arrow_function", "method_definition"),
    *("generator_function_declaration", "generator_function"),
)


def _errors(texts: Sequence[str]) -> list[Rejected | None]:
    errors: list[Rejected | None] = [None] * len(texts)
    with tempfile.TemporaryDirectory(prefix="arena-") as folder:
        for number, code in enumerate(texts):
            suffix = "tsx" if re.search(r"</\w*>|/>", code) else "ts"
            Path(folder, f"{number}.{suffix}").write_bytes(code.encode())
        options = '"noLib": true, "noResolve": true, "types": [], "jsx": "preserve", "target": "esnext"'
        Path(folder, "tsconfig.json").write_text(f'{{"compilerOptions": {{{options}}}}}')
        # With this flag, tsc stops after it has parsed the files.
        done = subprocess.run(
            ["tsc", "--listFilesOnly", "--pretty", "false"], cwd=folder, capture_output=True
        )
    said = (done.stdout + done.stderr).decode(errors="replace")
    found = re.findall(r"^(\d+)\.tsx?\((\d+),\d+\): error TS\d+: (.*)", said, re.MULTILINE)
    if done.returncode and not found:
        raise ArenaError(f"tsc could not parse the TypeScript blocks: {said.strip()[:200]}")
    for number, line, message in reversed(found):
        errors[int(number)] = syntax_error(message, int(line))
    return errors


def _doubts(texts: Sequence[str]) -> list[Rejected | None]:
    """Return an error for each text that tree-sitter cannot parse, and None for each other text.

    tree-sitter is quick, but it is too forgiving to prove that a text is valid.
    """
    has_errors = [parse(GRAMMAR, code.encode()).root_node.has_error for code in texts]
    return [Rejected("tree-sitter cannot parse it") if has_error else None for has_error in has_errors]


class TypeScriptRunner(javascript.NodeRunner):
    def steps(self, block: Block) -> list[Step]:
        code = self.settings.replaced(block.text)
        root = parse(GRAMMAR, code.encode()).root_node
        if root.has_error:
            raise _refusal(code)
        # tree-sitter takes a statement that starts with a brace for an object, and TypeScript does not.
        if any(node.type == "expression_statement" and text(node)[0] == "{" for node in root.named_children):
            raise NotRunnable("it shows a value")
        if any(node.type == "return_statement" for node in descendants(root, skip=_FUNCTIONS)):
            raise NotRunnable(FRAGMENT, can_compile=True)
        try:
            return [javascript.make_step(with_lenient_imports(erase(code)))]
        except NotErasable as error:
            raise NotRunnable(str(error), can_compile=True) from None

    def request(self, step: Step, name: str) -> bytes:
        # The preamble comes here with its types. Erasing a block again changes nothing.
        with contextlib.suppress(NotErasable):
            step = attrs.evolve(step, code=with_lenient_imports(erase(step.code)))
        return super().request(step, name)


def _refusal(code: str) -> NotRunnable:
    """Return why a block that tree-sitter cannot parse does not run."""
    if not parse("typescript/tsx", code.encode()).root_node.has_error:
        return NotRunnable("it has JSX", can_compile=True)
    if javascript.diagnose([code], _doubts) == [Parsed(is_fragment=True)]:
        return NotRunnable(FRAGMENT)
    if "..." in code and not _doubts([_PLACEHOLDER.sub("_", code)])[0]:
        return NotRunnable("it leaves parts out")
    if not shutil.which("tsc"):
        return NotRunnable("it does not seem to parse", can_compile=True)
    [diagnostic] = javascript.diagnose([code], _errors)
    if diagnostic == Parsed():
        return NotRunnable("its syntax is too new for its types to be erased", can_compile=True)
    return NotRunnable(diagnostic if isinstance(diagnostic, Rejected | Unchecked) else FRAGMENT)


BLOCKS = attrs.evolve(
    javascript.BLOCKS,
    parse=lambda texts: javascript.diagnose(texts, _errors),
    parser_tools=("tsc",),
    runner=TypeScriptRunner,
)
