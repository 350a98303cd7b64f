"""Start using the arena: `start` scaffolds a project, `tailor` proposes targets, `registry` imports them.

Each works out its edits as text, and `edits` writes all of them or none. The public interface is the commands
`arena init`, `arena tailor` and `arena import`.
"""

__all__: list[str] = []
