"""This package runs a page's Python blocks. `arena.run.page.protocol` describes how the arena talks to it.

It runs in the project's own interpreter, so it uses only the standard library of Python 3.8, and its modules
import each other by relative names. Each import that it makes slows every page.
"""
