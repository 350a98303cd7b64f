"""The kinds of node. Each module has a `KIND`, which the engine finds by itself."""
