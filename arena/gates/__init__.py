"""A gate is a check that shares the arena's graph and servers, and has nothing to do with pages.

Each subpackage is one gate. It offers its subcommands as `COMMANDS`, and its kind of node as `node.KIND`. The
rest of the arena finds those with `arena.plugins`, and imports no gate by name.
"""
