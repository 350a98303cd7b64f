"""The task `syntax:<language>` parses the site's inline blocks of one language, and runs none."""

import functools
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from arena.engine.node import Context, Inputs, Node, NodeId, Results, Work
from arena.engine.tools import PYTHON
from arena.language import all_languages
from arena.memo import signature
from arena.pages.model import Block
from arena.result import Code, Result, not_run, passed
from arena.targets.plan import Kind, Plan


def _nodes(plan: Plan) -> Iterator[Node]:
    if not (plan.project.site.syntax and plan.has_pages):
        return
    if all(block.origin for block in plan.quoted.scan.blocks):
        return
    from arena.pages.code import language_of
    from arena.run.page.planning import blocks_to_parse

    groups: dict[tuple[str, str], list[Block]] = defaultdict(list)
    worktree_of = functools.cache(functools.partial(_pinned_worktree, plan))
    for block in blocks_to_parse(plan.quoted.scan.blocks):
        groups[worktree_of(block.page), language_of(block)].append(block)
    for (worktree, language), blocks in sorted(groups.items()):
        yield Node(
            id=NodeId("syntax", f"{worktree}/{language}" if worktree else language),
            doc=f"parse the {language} blocks of {worktree or 'the site'}",
            work=ParseBlocks(plan, language, blocks),
            inputs=Inputs(pages=tuple(dict.fromkeys(block.page for block in blocks))),
            worktree=worktree,
        )


def _pinned_worktree(plan: Plan, page: Path) -> str:
    """Return the pinned worktree that holds `page`, if any.

    Such a worktree has tasks of its own, so that its accepted blocks are not stale while it is absent.
    """
    for checkout in plan.checkouts.values():
        path = checkout.quoted.path
        if path.is_relative_to(plan.project.state) and page.is_relative_to(path):
            return checkout.name
    return ""


@attrs.frozen(eq=False)
class ParseBlocks(Work):
    """This work parses the inline blocks of one language."""

    plan: Plan
    language: str
    blocks: Sequence[Block]

    def run(self, context: Context, results: Results) -> Result:
        """Parse the blocks. Diagnostics are cached by block, so an edit parses one block and not the site."""
        from arena.judge.findings import with_verdicts
        from arena.judge.observations import Unavailable, from_json, to_json
        from arena.pages.code import fingerprint
        from arena.run.page.planning import check_syntax
        from arena.run.page.protocol import support_of

        show = self.plan.project.show
        only_pages = self.plan.only_pages.get(context.node)
        blocks = [block for block in self.blocks if only_pages is None or block.page in only_pages]
        needed = (*all_languages()[self.language].tools, *support_of(self.language).parser_tools)
        tools = {tool: shutil.which(tool) for tool in needed if tool != PYTHON}
        missing = [tool for tool, path in tools.items() if not path]
        if missing:
            result = not_run(Code.MISSING_TOOL, f"not on PATH: {', '.join(missing)}; install it")
            return with_verdicts(result, blocks, [[Unavailable(result.reason)]] * len(blocks), show)
        parsers = {path: signature(path) for path in (sys.executable, *tools.values()) if path}
        memo = self.plan.memo("syntax")
        entry = f"{context.node} {' '.join(parsers)}"
        known = {} if context.options.force else dict(memo.get(entry) or {})
        keys = [fingerprint(block)[:24] for block in blocks]
        new = {key: block for key, block in zip(keys, blocks, strict=True) if key not in known}
        if new:
            known.update(zip(new, to_json(check_syntax(list(new.values()))), strict=True))
            memo.put(entry, known if only_pages else {key: known[key] for key in keys}, parsers)
        observations = [[from_json(known[key])] for key in keys]
        return with_verdicts(passed(cached=not new), blocks, observations, show)


KIND = Kind("syntax", "parse the pages' inline blocks without running them", _nodes)
