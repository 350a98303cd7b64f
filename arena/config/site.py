"""This module declares what `targets/site.toml` can say."""

import attrs

from arena.config.model import Duration, Paths, key, table


@attrs.frozen(kw_only=True)
class CacheSettings:
    """`[cache]`: the record store."""

    path: str = key("Its folder, relative to the project root. ARENA_CACHE overrides it.", ".arena/cache")
    url: str | None = key("A shared store behind that folder: `s3://bucket/prefix` or `https://…`.", None)
    max_age: Duration = key(
        'How long a pass that depends on a prepare step is trusted, as "12h" or "30d". The step then reruns.',
        Duration(7 * 86400.0),
    )


@attrs.frozen(kw_only=True)
class Site:
    """site.toml: which pages to read, and how. Paths are relative to the project root."""

    pages: Paths = key('Globs of the pages. One that starts with "!" leaves pages out.', ())
    not_code: Paths = key(
        "Globs of quoted prose, pictures and output: they must resolve, but need not run.", ()
    )
    quoted_snapshot: str | None = key(
        'The site\'s own copy of the quoted files: JSON, keyed "slug:path".', None
    )
    languages: dict[str, str] = table("Fence language to worktree, beside the defaults.")
    dialects: tuple[str, ...] = key(
        "The only dialects to read. Default: the six usual ones, and those that the generator enables.", ()
    )
    source_root: str | None = key(
        "Where a path from the site's top starts, such as Sphinx's `/`. Default: as the generator has it.",
        None,
    )
    snippet_paths: Paths = key(
        "MkDocs's `base_path`: folders to try in turn. Default: what mkdocs.yml says, or its folder.", ()
    )
    dedent_snippets: bool = key("pymdownx's `dedent_subsections`, where no mkdocs.yml sets it.", False)
    asciidoc_attributes: dict[str, str] = table(
        "AsciiDoc attributes that are set outside the pages. A value's `{root}` is the project root."
    )
    syntax: bool = key("Parse every inline block that has a parser, without running it.", True)
    strict: bool = key("Make warnings fail. `--strict` overrides `false`.", True)
    cache: CacheSettings = key("The record store.", CacheSettings())
