"""`drift:<worktree>/<path>[#region]`: every quote of one file or region, against the text that runs."""

from arena.cache.key import Key, digest
from arena.nodes.node import Memory, Node
from arena.plan import Plan
from arena.plan.ownership import FileSet
from arena.quotes import drift


def drift_node(plan: Plan, name: str, subject: drift.Subject) -> Node:
    tree = plan.trees[subject.worktree]

    def key() -> Key:
        shown = drift.key_parts(subject, tree.checkout)
        parts = {part: f"sha256:{digest(value)}" for part, value in shown.items()}
        return Key({"node": name, **parts}, (FileSet(tree, lambda _: [subject.file]).key, plan.keys.arena))

    return Node(
        name=name,
        doc=f"compare the quotes of {subject.name} with what runs",
        action=lambda _: drift.judge(subject, tree.checkout),
        memory=Memory.STORE,
        worktree=subject.worktree,
        key=key,
        blocker=lambda: drift.blocker(subject, tree.checkout),
    )
