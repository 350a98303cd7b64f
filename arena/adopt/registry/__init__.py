"""libtmux.org's artifact registry as BUILD files.

`probe` has node run the registry. `commands` makes its commands portable, and `convert` writes the tables.
"""
