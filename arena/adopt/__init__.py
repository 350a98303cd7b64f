"""This package helps a project start using the arena, through `arena init`, `tailor` and `import`.

`tailor` runs the first two commands, and `proposal` collects what they would add. For a quoted file, `decide`
says whether the file should run, and its language's recipes say how. `pages` does the same for inline blocks,
and `library` finds the services that the project's own package uses. `draft` turns the answers into tables,
and `edits` writes all of them or none. `registry` imports targets. No example is ever started here.
"""
