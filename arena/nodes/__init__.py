"""The nodes of the graph, one module for each kind, and `Run`, the one wrapper that caches and logs them."""

from arena.nodes.catalog import all_nodes
from arena.nodes.node import Memory, Node, Options
from arena.nodes.run import Run

__all__ = ["Memory", "Node", "Options", "Run", "all_nodes"]
