"""This module says which artifact or quotes a node's work is about. The engine knows of neither."""

import attrs

from arena.engine.node import Node, Work
from arena.pages.model import Quote
from arena.targets.artifacts import Artifact


@attrs.frozen(eq=False)
class ArtifactWork(Work):
    """This work builds, runs or judges one artifact."""

    artifact: Artifact


@attrs.frozen(eq=False)
class QuoteWork(Work):
    """This work judges quotes. Their places are not keyed, so what they show belongs in `Inputs.texts`."""

    quotes: tuple[Quote, ...]


def artifact_of(node: Node) -> Artifact | None:
    """Return the artifact that `node` builds, runs or judges."""
    if isinstance(node.work, ArtifactWork):
        return node.work.artifact
    return None


def quotes_of(node: Node) -> tuple[Quote, ...]:
    """Return the quotes that `node` compares with their source."""
    if isinstance(node.work, QuoteWork):
        return node.work.quotes
    return ()
