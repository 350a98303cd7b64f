"""Under `.arena/`, a checkout keeps the stamps and logs of its own runs, and the keys of its last passes.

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
    """A stamp proves that a LOCAL node, such as a build, finished here. Like its outputs, it stays here.

    Each stamp has a random serial, and lists the serials of the steps before it. So a step that reruns
    outdates the stamps of the nodes after it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def why_stale(self, node: str, key: str, after: Sequence[str]) -> str:
        """Say why `node` must run again.

        Return "" if it finished under `key`, after those very steps, and its outputs are still there.
        """
        stamp = read_json(self._path(node))
        outputs = stamp.get("outputs")
        if not isinstance(outputs, dict):
            return "it has not finished here"
        if stamp.get("key") != key:
            return "its inputs changed"
        serials = self._serials(after)
        if None in serials or stamp.get("after") != serials:
            return "a step before it ran again"
        for path, stamped in outputs.items():
            current = signature(path)
            if current == ABSENT:
                return f"its output {path} is gone"
            if stamped not in (EXISTS, current):
                return f"its output {path} changed"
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
        """Stamp `node` as finished.

        `outputs` maps a path to its signature, or to EXISTS where others may write in it. Without `outputs`
        the stamp never holds, and only passes on what the node read.
        """
        stamp = {"key": key, "serial": os.urandom(8).hex(), "after": self._serials(after), "at": time.time()}
        write_json(self._path(node), {**stamp, "outputs": outputs, "reads": reads, "observed": observed})

    def result(self, node: str) -> Result:
        """Return the result of a node whose stamp holds."""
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
        """Return what the products in a worktree's `{{shared}}` may be made from, if that is known."""
        origins = read_json(self._path(f"shared:{worktree}")).get("origins")
        return set(map(str, origins)) if isinstance(origins, list) else None

    def write_origins(self, worktree: str, origins: Iterable[str]) -> None:
        write_json(self._path(f"shared:{worktree}"), {"origins": sorted(origins)})

    def _serials(self, nodes: Sequence[str]) -> list[object]:
        return [read_json(self._path(node)).get("serial") for node in nodes]

    def _path(self, node: str) -> Path:
        return self._folder / f"{file_name(node)}.json"


class History:
    """The key history holds the parts of the key under which each node last passed here, for `arena why`.

    It is kept in two files, so that a run in which nothing changed reads only the small one.
    """

    def __init__(self, folder: Path) -> None:
        self._last = folder / "last.json"
        self._keys = folder / "keys.json"

    def last_pass(self, node: str) -> dict[str, str] | None:
        """Return the parts of the key under which `node` last passed here, if they are known."""
        return self.parts_of(str(read_json(self._last).get(node)))

    def parts_of(self, key: str) -> dict[str, str] | None:
        """Return the parts behind the digest of a key that was recorded, if they are still known."""
        keys = read_json(self._keys)
        parts = {}
        try:
            for digest in _add_groups(keys, [key]):
                for name, value in keys[digest]["parts"].items():
                    parts[name] = str(value)
        except (KeyError, TypeError, AttributeError):
            return None
        return parts

    def record(self, passes: Mapping[str, Key]) -> None:
        last = read_json(self._last)
        new_passes = {node: key for node, key in passes.items() if last.get(node) != key.digest}
        if not new_passes:
            return
        keys = read_json(self._keys)
        for node, key in new_passes.items():
            last[node] = key.digest
            for part in key.walk():
                keys[part.digest] = {"parts": part.parts, "groups": [group.digest for group in part.groups]}
        used: set[str] = set()
        for node, digest in list(last.items()):
            try:
                used.update(_add_groups(keys, [digest]))
            except (KeyError, TypeError):
                del last[node]
        with contextlib.suppress(OSError):
            write_json(self._keys, {digest: keys[digest] for digest in used})
            write_json(self._last, last)


def _add_groups(keys: dict[str, Any], digests: list[str]) -> list[str]:
    """Extend `digests` with those of their groups, and of the groups of those, and return it."""
    for digest in digests:
        digests += [group for group in keys[digest]["groups"] if group not in digests]
    return digests


def write_log(folder: str, node: str, key: str, result: Result) -> str:
    """Write a node's log, and return the file's name.

    A cached pass keeps the fuller log of the run that made it, if that is here.
    """
    name = f"{file_name(node)}.log"
    verdict = " ".join(filter(None, [node, result.status, result.code]))
    if key:
        verdict += f" under key {key}"
    heading = f"{verdict}\n".encode(errors="backslashreplace")
    if not (result.cached and _starts_with(f"{folder}/{name}", heading)):
        write_atomically(
            Path(folder, name), heading + _format_log_body(result).encode(errors="backslashreplace")
        )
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


def _format_log_body(result: Result) -> str:
    sections = {"output": result.output, "commands that the server saw": "\n".join(result.commands)}
    for pane, text in result.panes.items():
        sections[f"pane {pane}"] = text
    timing = f"{result.seconds:.3f} s"
    if result.cached:
        timing += ", from the record store"
    lines = [result.reason] if result.reason else []
    lines.append(timing)
    for title, text in sections.items():
        if text.strip():
            lines.append(f"\n--- {title}\n{text.rstrip()}")
    return "\n".join(lines) + "\n"
