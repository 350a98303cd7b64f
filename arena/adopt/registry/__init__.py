"""libtmux.org's artifact registry as BUILD files.

`probe` has node run the registry, and `erase` strips TypeScript for a node that cannot. `words` makes its
commands portable, `sharing` picks the prepare steps, and `convert` writes the tables.
"""

__all__: list[str] = []
