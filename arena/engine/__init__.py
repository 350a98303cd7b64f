"""The engine defines nodes, their inputs, cache keys, records and stamps, and the executor that uses them.

It knows no page, artifact, service or kind of node. docs/architecture.md has the tour.
"""
