"""`arena why`"""

import argparse

from arena.cli.selecting import add_selectors, selected
from arena.nodes import Memory, Options, Run
from arena.plan import load_plan
from arena.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser, required=True)


def main(args: argparse.Namespace) -> int:
    run = Run(load_plan(), Options())
    freshness = run.freshness
    for name in freshness.closure(selected(run, args)):
        if run.nodes[name].memory is Memory.NEEDS:
            continue
        if freshness.is_fresh(name):
            print(printable(f"{name} is up to date"))
        else:
            print(printable(f"{name} is stale:"))
            for line in freshness.changes(name) or [freshness.why_stale(name)]:
                print(printable(f"  {line}"))
    return 0
