"""This module reads each site generator's own configuration with a real parser. It runs no site's code.

Explained as `generators`: What is read of each site generator's configuration.

These files are parsed, and none of the site's code is run. The nearest one at or above a page counts, within
the project or the worktree that lists the page. The key in brackets stands in for what cannot be read.

- mkdocs.yml and zensical.toml: `INHERIT`; `docs_dir` (`source_root`); each extension's `base_path`, with
  `!relative` (`snippet_paths`); pymdownx's `dedent_subsections` (`dedent_snippets`).
- Sphinx's conf.py: its directory (`source_root`), `source_suffix`, `exclude_patterns` and `templates_path`.
- mdBook's book.toml and SUMMARY.md: `src`, and the chapters.
- `.vitepress/config.*`: `srcDir` (`source_root`).
- antora.yml and antora-playbook.yml: the component's name, and `asciidoc.attributes` (`asciidoc_attributes`).
- hugo.toml and its kind: `contentDir` and `module.mounts` (`source_root`).
- `docusaurus.config.*` and `astro.config.*`: their directory, and Docusaurus's `path` (`source_root`).
"""

import ast
import json
import os
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from arena.pages.model import Broken
from arena.pages.sources import Absent, Sources

T = TypeVar("T")
MKDOCS = ("mkdocs.yml", "mkdocs.yaml", "zensical.toml")
DOCUSAURUS = tuple(f"docusaurus.config.{suffix}" for suffix in ("js", "ts", "mjs", "cjs"))
ASTRO = tuple(f"astro.config.{suffix}" for suffix in ("mjs", "js", "ts", "mts"))
VITEPRESS = (
    *(f".vitepress/config.{suffix}" for suffix in ("ts", "mts", "js", "mjs")),
    *(f".vitepress/config/index.{suffix}" for suffix in ("ts", "mts", "js", "mjs")),
)
HUGO = tuple(
    f"{folder}{name}.{suffix}"
    for name in ("hugo", "config")
    for folder in ("", "config/_default/")
    for suffix in ("toml", "yaml", "yml", "json")
)
_MAX_INHERITANCE = 8


class Unreadable(Exception):
    """Only the generator itself could read this configuration file, or a setting in it."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path


class Computed(NamedTuple):
    """A computed value comes from code or from a YAML tag, such as `!ENV NAME` or `!relative $docs_dir`."""

    tag: str = ""
    value: Any = None


class Config(NamedTuple):
    """A config holds the path of a configuration file and the settings in it."""

    path: Path
    settings: Mapping[str, Any]

    def get(self, *keys: str) -> Any:
        """Return a nested setting, or None."""
        value: Any = self.settings
        for key in keys:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    def folder(self, *keys: str, default: str, start: Path | None = None) -> Path:
        """Return the directory that a setting names, relative to `start` or else to the file's directory.

        Raises Unreadable if the setting is not plain text.
        """
        value = self.get(*keys)
        if not isinstance(value, str | None):
            raise Unreadable(self.path, f"its {keys[-1]} is not plain text")
        return Path(os.path.normpath((start or self.path.parent) / (value or default)))


def find(sources: Sources, folder: Path | None, names: Sequence[str]) -> Config | None:
    """Parse the first of `names` that exists in `folder`. Raises Unreadable."""
    if not folder:
        return None
    for name in names:
        path = folder / name
        if sources.exists(path):
            return Config(path, parsed(sources, path, _PARSERS.get(path.suffix, _parse_script)))
    return None


def parsed(sources: Sources, path: Path, parser: Callable[[Sequence[str]], T]) -> T:
    """Return what `parser` makes of a file's lines, which is computed only once. Raises Unreadable."""
    try:
        return sources.read(sources.locate(path)).derive(parser)
    except (Absent, Broken) as error:
        raise Unreadable(path, f"it {error}") from None
    except (ValueError, SyntaxError, RecursionError) as error:
        raise Unreadable(path, f"it cannot be parsed ({' '.join(str(error).split())[:200]})") from None


def _as_table(value: object) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {}


def yaml_table(lines: Sequence[str]) -> dict[str, Any]:
    import yaml

    # libyaml reads a long mkdocs.yml ten times as fast. PyYAML can be built without it.
    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        """This loader keeps a tag that it does not know, and constructs nothing for it."""

    def computed(loader: Loader, tag: str, node: yaml.Node) -> Computed:
        return Computed(tag, node.value if isinstance(node, yaml.ScalarNode) else None)

    Loader.add_multi_constructor("", computed)
    try:
        return _as_table(yaml.load("\n".join(lines), Loader))
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def python_tree(lines: Sequence[str]) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse("\n".join(lines))


def assigned(tree: ast.Module) -> dict[str, Any]:
    """Return what a module assigns at its top level. A list that it extends later is `Computed`."""
    settings = {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                try:
                    settings[name] = ast.literal_eval(value)
                except (ValueError, TypeError):
                    settings[name] = Computed()
    for node in ast.walk(tree):
        match node:
            case ast.AugAssign(ast.Name(name)) | ast.Attribute(
                ast.Name(name), "append" | "extend" | "insert"
            ):
                settings[name] = Computed()
    return settings


def _parse_script(lines: Sequence[str]) -> dict[str, Any]:
    """Return every value that each property name has in the objects of JavaScript or TypeScript code."""
    import tree_sitter_typescript
    from tree_sitter import Language, Parser

    tree = Parser(Language(tree_sitter_typescript.language_typescript())).parse("\n".join(lines).encode())
    found: dict[str, list[str | Computed]] = {}
    pending = [tree.root_node]
    while pending:
        node = pending.pop()
        pending += reversed(node.named_children)
        if node.type in ("pair", "shorthand_property_identifier"):
            key = node.child_by_field_name("key") or node
            value = node.child_by_field_name("value") or node
            is_text = value.type in ("string", "template_string") and value.named_child_count < 2
            is_text = is_text and all(child.type == "string_fragment" for child in value.named_children)
            given = (value.text or b"").decode()[1:-1] if is_text else Computed()
            found.setdefault((key.text or b"").decode().strip("\"'"), []).append(given)
    return found


_PARSERS: dict[str, Callable[[Sequence[str]], dict[str, Any]]] = {
    ".yml": yaml_table,
    ".yaml": yaml_table,
    ".toml": lambda lines: tomllib.loads("\n".join(lines)),
    ".json": lambda lines: _as_table(json.loads("\n".join(lines))),
    ".py": lambda lines: assigned(python_tree(lines)),
}


def mkdocs(sources: Sources, folder: Path | None) -> Config | None:
    """Return MkDocs's configuration, with what it inherits.

    `markdown_extensions` and `plugins` then map each name to its options.
    """
    config = find(sources, folder, MKDOCS)
    if not config:
        return None
    settings: dict[str, Any] = {}
    for inherited in reversed(list(_follow_inheritance(sources, config))):
        own_settings = inherited.get("project") if config.path.suffix == ".toml" else inherited.settings
        settings = _merge(settings, _as_table(own_settings))
    for key in ("markdown_extensions", "plugins"):
        settings[key] = dict(_list_named_entries(settings.get(key)))
    return Config(config.path, settings)


def _follow_inheritance(sources: Sources, config: Config) -> Iterator[Config]:
    for _ in range(_MAX_INHERITANCE):
        yield config
        if config.get("INHERIT") is None:
            return
        path = config.folder("INHERIT", default="")
        config = Config(path, parsed(sources, path, yaml_table))
    raise Unreadable(config.path, "it inherits from itself")


def _merge(parent: Any, child: Any, depth: int = 3) -> Any:
    """Merge settings as MkDocs does: tables merge, and lists do not.

    `depth` reaches as far as an extension's options, since nothing that is read lies below those.
    """
    if not depth or not isinstance(parent, dict) or not isinstance(child, dict):
        return child
    merged = dict(parent)
    for key, value in child.items():
        merged[key] = _merge(parent.get(key), value, depth - 1)
    return merged


def _list_named_entries(entries: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each extension or plugin with its options.

    MkDocs takes a table, or a list of names and one-key tables.
    """
    if not isinstance(entries, list):
        entries = [entries]
    for entry in entries:
        table = {entry: {}} if isinstance(entry, str) else _as_table(entry)
        for name, options in table.items():
            yield str(name).partition(":")[0], _as_table(options)
            # TOML nests a dotted name.
            if name in ("pymdownx", "markdown_include"):
                for inner_name, inner_options in _as_table(options).items():
                    yield f"{name}.{inner_name}", _as_table(inner_options)


def vitepress_source(sources: Sources, folder: Path) -> Path:
    """Return VitePress's `srcDir`, for the site whose .vitepress is in `folder`."""
    config = find(sources, folder, VITEPRESS)
    if config is None or not config.get("srcDir"):
        return folder
    first_value = config.get("srcDir")[0]
    return Config(config.path, {"srcDir": first_value}).folder("srcDir", default=".", start=folder)


def sphinx_suffixes(config: Config) -> dict[str, str]:
    """Return the parser, such as "restructuredtext", for each suffix in Sphinx's `source_suffix`."""
    given = config.get("source_suffix") or ".rst"
    if isinstance(given, Computed):
        raise Unreadable(config.path, "its source_suffix is computed")
    if isinstance(given, str):
        given = [given]
    parsers = {}
    if isinstance(given, list | tuple | dict):
        for name in given:
            parsers[str(name)] = _as_table(given).get(name) or "restructuredtext"
    # An extension adds Markdown. If conf.py does not spell out its extensions, one of them may do so.
    extensions = config.get("extensions")
    is_unknown = isinstance(extensions, Computed) or (extensions is None and not config.get("source_suffix"))
    if is_unknown or any(name in str(extensions) for name in ("myst", "recommonmark", "m2r")):
        parsers[".md"] = "markdown"
    return parsers
