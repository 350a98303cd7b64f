"""The engine: nodes, their inputs and cache keys, records and stamps, and the executor that ties them.

It knows no page, artifact, service or kind of node. docs/architecture.md has the tour.
"""
