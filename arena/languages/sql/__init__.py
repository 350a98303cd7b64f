"""This package supports SQL blocks and psql sessions, on a lent PostgreSQL."""

from arena.language import Language, Prompts

LANGUAGE = Language(
    name="sql",
    title="PostgreSQL's client",
    aliases=("postgresql", "postgres", "pgsql", "plpgsql", "psql"),
    suffixes=(".sql",),
    comment="--",
    prompts=Prompts(
        labels=("psql-session", "postgresql-console", "postgres-console"),
        start=r"(?:\w+=[*!]?[#>]|=#) ",
        kind="transcript",
        labelled_start="=> ",
    ),
    tools=("psql",),
    services=("postgres",),
    blocks="arena.languages.sql.blocks:BLOCKS",
)
