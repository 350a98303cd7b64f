"""TypeScript, by the `tsc` on PATH. Its blocks are parsed, and not run."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from arena.errors import ArenaError
from arena.judge.observations import Rejected
from arena.languages.javascript.blocks import diagnose
from arena.run.page.protocol import BlockSupport, syntax_error


def _errors(texts: Sequence[str]) -> list[Rejected | None]:
    errors: list[Rejected | None] = [None] * len(texts)
    with tempfile.TemporaryDirectory(prefix="arena-") as folder:
        for number, text in enumerate(texts):
            suffix = "tsx" if re.search(r"</\w*>|/>", text) else "ts"
            Path(folder, f"{number}.{suffix}").write_bytes(text.encode())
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


BLOCKS = BlockSupport(parse=lambda texts: diagnose(texts, _errors), tools=("tsc",))
