"""A run's report, and the forms in which people and programs read it.

`model` is what a run found, and `publish` hands it to the console, JSON, JUnit, GitHub and HTML. All of those
tell of the same `causes` and `standing`. `picture` draws the graph.
"""
