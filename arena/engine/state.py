"""What a checkout keeps of its own runs under `.arena/`: stamps, the keys of its last passes, and logs.

Explained as `state`: What `.arena/` holds.

The directory ignores itself. Deleting it loses only time, and any edits that you made in its checkouts. Where
it cannot be written, cached verdicts are still shown, and the run exits 2 for want of its report.

- `cache/`: the record store: the only part worth moving between machines.
- `report.json`, `logs/`: the last run's report, and each node's latest log.
- `build/`, `shared/`, `stamps/`: products, and the local proof that their commands finished.
- `memo/`, `history/`: what is remembered by stat, and the parts of the last passing keys.
- `worktrees/<name>`, `quoted/<name>`: the side that runs, and that of `quoted_ref`.
- `clones/`, `archives/`: what was fetched; cache these to sync offline.
- `synced/`: each checkout's pin, and the digests that tell edits.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from arena.disk import file_name, read_json, write_atomically, write_json
from arena.engine.keys import Key
from arena.memo import ABSENT, signature
from arena.result import Result, Status

EXISTS = "exists"


class Stamps:
    """Proof that a LOCAL node, such as a build, finished here. Its outputs do not travel, so nor does this.

    Each stamp has a random serial, and lists those of the steps before it: a step that reruns outdates it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def why_stale(self, node: str, key: str, after: Sequence[str]) -> str:
        """Empty if `node` finished under `key`, after those very steps, and its outputs are still there."""
        stamp = read_json(self._path(node))
        if not isinstance(outputs := stamp.get("outputs"), dict):
            return "it has not finished here"
        if stamp.get("key") != key:
            return "its inputs changed"
        serials = self._serials(after)
        if None in serials or stamp.get("after") != serials:
            return "a step before it ran again"
        for path, made in outputs.items():
            if (now := signature(path)) == ABSENT or made not in (EXISTS, now):
                return f"its output {path} {'is gone' if now == ABSENT else 'changed'}"
        return ""

    def write(
        self,
        node: str,
        key: str,
        after: Sequence[str],
        outputs: Mapping[str, str] | None,
        reads: Mapping[str, str],
        observed: Mapping[str, Any],
    ) -> None:
        """`outputs` maps a path to its signature, or to EXISTS where others may write in it.

        Without `outputs` the stamp never holds, and only passes on what the node read.
        """
        stamp = {"key": key, "serial": os.urandom(8).hex(), "after": self._serials(after), "at": time.time()}
        write_json(self._path(node), {**stamp, "outputs": outputs, "reads": reads, "observed": observed})

    def result(self, node: str) -> Result:
        """The result of a node whose stamp holds."""
        observed = read_json(self._path(node)).get("observed", {})
        return Result(Status.PASSED, reason="its stamp holds", cached=True, observed=observed)

    def reads(self, node: str) -> dict[str, str]:
        """Return what `node` was seen to read beyond its key."""
        reads = read_json(self._path(node)).get("reads")
        return reads if isinstance(reads, dict) else {}

    def written_at(self, node: str) -> float | None:
        """Return when `node` last finished here, in seconds since the epoch."""
        written_at = read_json(self._path(node)).get("at")
        return written_at if isinstance(written_at, float) else None

    def leftovers_file(self, worktree: str) -> Path:
        """Return the file whose `products` are the paths that a worktree's builds left for later ones."""
        return self._path(f"leftovers:{worktree}")

    def leftovers(self, worktree: str) -> list[str]:
        """Return the paths that a worktree's builds were seen to create."""
        products = read_json(self.leftovers_file(worktree)).get("products", {})
        return [path for path, (_, was_created) in products.items() if was_created]

    def remove(self, node: str) -> None:
        self._path(node).unlink(missing_ok=True)

    def origins(self, worktree: str) -> set[str] | None:
        """What the products in a worktree's `{{shared}}` may have been made from, if that is known."""
        origins = read_json(self._path(f"shared:{worktree}")).get("origins")
        return set(map(str, origins)) if isinstance(origins, list) else None

    def write_origins(self, worktree: str, origins: Iterable[str]) -> None:
        write_json(self._path(f"shared:{worktree}"), {"origins": sorted(origins)})

    def _serials(self, nodes: Sequence[str]) -> list[object]:
        return [read_json(self._path(node)).get("serial") for node in nodes]

    def _path(self, node: str) -> Path:
        return self._folder / f"{file_name(node)}.json"


class History:
    """The parts of the key under which each node last passed here, which `arena why` compares with.

    It is kept in two files, so that a run in which nothing changed reads only the small one.
    """

    def __init__(self, folder: Path) -> None:
        self._last = folder / "last.json"
        self._keys = folder / "keys.json"

    def last_pass(self, node: str) -> dict[str, str] | None:
        """The parts of the key under which `node` last passed here, if they are known."""
        return self.parts_of(str(read_json(self._last).get(node)))

    def parts_of(self, key: str) -> dict[str, str] | None:
        """Return the parts behind the digest of a key that was recorded, if they are still known."""
        keys = read_json(self._keys)
        try:
            used = _reachable(keys, [key])
            return {name: str(value) for digest in used for name, value in keys[digest]["parts"].items()}
        except (KeyError, TypeError, AttributeError):
            return None

    def record(self, passes: Mapping[str, Key]) -> None:
        last = read_json(self._last)
        news = {node: key for node, key in passes.items() if last.get(node) != key.digest}
        if not news:
            return
        keys = read_json(self._keys)
        for node, key in news.items():
            last[node] = key.digest
            for part in key.walk():
                keys[part.digest] = {"parts": part.parts, "groups": [group.digest for group in part.groups]}
        used: set[str] = set()
        for node, digest in list(last.items()):
            try:
                used.update(_reachable(keys, [digest]))
            except (KeyError, TypeError):
                del last[node]
        with contextlib.suppress(OSError):
            write_json(self._keys, {digest: keys[digest] for digest in used})
            write_json(self._last, last)


def _reachable(keys: dict[str, Any], digests: list[str]) -> list[str]:
    for digest in digests:
        digests += [group for group in keys[digest]["groups"] if group not in digests]
    return digests


def write_log(folder: str, node: str, key: str, result: Result) -> str:
    """The file's name. A cached pass keeps the fuller log of the run that made it, if that is here."""
    name = f"{file_name(node)}.log"
    verdict = " ".join(filter(None, [node, result.status, result.code]))
    heading = f"{verdict}{f' under key {key}' if key else ''}\n".encode(errors="backslashreplace")
    if not (result.cached and _starts_with(f"{folder}/{name}", heading)):
        write_atomically(Path(folder, name), heading + _body(result).encode(errors="backslashreplace"))
    return name


def _starts_with(path: str, heading: bytes) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        return os.read(descriptor, len(heading)) == heading
    finally:
        os.close(descriptor)


def _body(result: Result) -> str:
    sections = {
        "output": result.output,
        "commands that the server saw": "\n".join(result.commands),
        **{f"pane {pane}": text for pane, text in result.panes.items()},
    }
    timing = f"{result.seconds:.3f} s{', from the record store' if result.cached else ''}"
    lines = [*filter(None, [result.reason]), timing]
    lines += [f"\n--- {title}\n{text.rstrip()}" for title, text in sections.items() if text.strip()]
    return "\n".join(lines) + "\n"
