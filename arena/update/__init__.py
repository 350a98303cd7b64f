"""This package is `arena run --update` for stale output: it proposes new text, verifies it, and writes it.

`proposals` finds the edits in a run's results. `trust` and `screening` refuse those whose text may be wrong
or must not be published. `transaction` runs the edited blocks, and writes only those that then pass.
"""
