"""Propose a target, an exemption or a not_code entry for each quoted file that nothing accounts for.

`example` reads a file and its neighbours, `hazards` says why one should not run, `recipes` says how one
would, `decide` chooses, and `tailoring` turns the choices into edits. Nothing here starts a program.
"""

__all__: list[str] = []
