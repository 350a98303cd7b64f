"""This package formats a `Report` for people and programs. It knows nothing of how a run is made.

`model` holds what a run found, and `causes` puts the failures in the order that every format uses. `publish`
hands a report to the console, JSON (`document`), JUnit, GitHub and HTML. The formats share the phrases in
`wording`.
"""
