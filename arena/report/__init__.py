"""The formats in which people and programs read a `Report`. This package knows nothing of how a run is made.

`model` is what a run found, and `causes` puts its failures in the order that every format uses. `publish`
hands a report to the console, JSON (`document`), JUnit, GitHub and HTML, which share a `wording`.
"""
