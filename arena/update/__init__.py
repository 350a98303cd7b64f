"""This package implements `arena run --update` for stale output: it proposes, verifies and writes new text.

`proposals` finds the edits in a run's results. `trust` and `screening` refuse those whose text may be wrong
or must not be published. `transaction` runs the edited blocks, and writes only those that then pass.
"""
