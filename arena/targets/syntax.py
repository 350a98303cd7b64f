"""`syntax:<language>`: parse the site's inline blocks of one language, and run none."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from arena.engine.node import Context, Inputs, Node, NodeId, Results, Work
from arena.memo import signature
from arena.result import BlockStatus, Code, Result, not_run, passed
from arena.targets.plan import Kind, Plan
from arena.text import digest

if TYPE_CHECKING:
    from arena.blocks.places import Placed


def _nodes(plan: Plan) -> Iterator[Node]:
    if not (plan.project.site.syntax and plan.has_pages):
        return
    from arena.blocks.places import to_parse

    # A pinned worktree has tasks of its own, so that its accepted blocks are not stale while it is absent.
    pinned = [tree for tree in plan.checkouts.values() if tree.quoted.path.is_relative_to(plan.project.state)]
    groups: dict[tuple[str, str], list[Placed]] = {}
    for each in to_parse(plan.quoted.scan.blocks):
        worktree = next((it.name for it in pinned if each.block.page.is_relative_to(it.quoted.path)), "")
        groups.setdefault((worktree, each.snippet.language), []).append(each)
    for (worktree, language), placed in sorted(groups.items()):
        node_id = NodeId("syntax", f"{worktree}/{language}" if worktree else language)
        yield Node(
            id=node_id,
            doc=f"parse the {language} blocks of {worktree or 'the site'}",
            work=ParseBlocks(plan, language, placed),
            inputs=Inputs(pages=tuple(dict.fromkeys(each.block.page for each in placed))),
            worktree=worktree,
        )


@attrs.frozen(eq=False)
class ParseBlocks(Work):
    """Parses the inline blocks of one language."""

    plan: Plan
    language: str
    placed: Sequence["Placed"]

    def run(self, context: Context, results: Results) -> Result:
        """Outcomes are remembered by block, so that an edit parses one block and not the site."""
        from arena.blocks.model import Outcome, languages
        from arena.blocks.places import located, restored, stored
        from arena.run.page.planning import check_syntax

        plan = self.plan
        placed = self.placed
        tools = {tool: shutil.which(tool) for tool in languages()[self.language].tools}
        if missing := [tool for tool, path in tools.items() if not path]:
            result = not_run(Code.MISSING_TOOL, f"not on PATH: {', '.join(missing)}; install it")
            outcomes = [Outcome(BlockStatus.NOT_RUN, result.reason)] * len(placed)
            return located(result, placed, outcomes, plan.project.show)
        parsers = {path: signature(path) for path in (sys.executable, *tools.values()) if path}
        memo, entry = plan.memo("syntax"), f"{context.node} {' '.join(parsers)}"
        known = {} if context.options.force else dict(memo.get(entry) or {})
        keys = [digest(ascii(each.snippet))[:24] for each in placed]
        if new := {key: each.snippet for key, each in zip(keys, placed, strict=True) if key not in known}:
            known |= zip(new, stored(check_syntax([*new.values()])), strict=True)
            memo.put(entry, {key: known[key] for key in keys}, parsers)
        outcomes = restored([known[key] for key in keys])
        return located(passed(cached=not new), placed, outcomes, plan.project.show)


KIND = Kind("syntax", "parse the pages' inline blocks, where site.toml has syntax = true", _nodes)
