"""This package turns a project's artifacts, pages, builds and prepare steps into the engine's nodes.

`plan` resolves the project, and `session` runs it. Each module that has a `KIND` makes one kind of node.
"""
