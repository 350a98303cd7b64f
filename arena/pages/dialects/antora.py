"""Antora adds two things to AsciiDoc: the attributes in its configuration, and resource ids in includes."""

import contextlib
import re
from pathlib import Path

from arena.pages import generators
from arena.pages.document import folders_up
from arena.pages.page import Page
from arena.regex import Regex

_DESCRIPTOR = ("antora.yml",)
_PLAYBOOKS = ("antora-playbook.yml", "antora-playbook.yaml")
_RESOURCE = Regex(
    r"(?:[^@:$]++@)?(?:(?:(?P<component>[^@:$]++):)?(?P<module>[^@:$]*+):)?"
    r"(?:(?P<family>example|partial|page|attachment|image)\$)?(?P<file>[^@:$]++)"
)
_BUILT_IN = {
    "examplesdir": "example$@",
    "partialsdir": "partial$@",
    "env": "site@",
    "env-site": "@",
    "site-gen-antora": "@",
}


def attributes(page: Page) -> dict[str, str]:
    """Return the attributes of the playbook, and then of the component.

    A final `@` on a value lets a later setting, or the page, change it.
    """
    if not page.folder_with(*_DESCRIPTOR):
        return {}
    found = dict(_BUILT_IN)
    for names in (_PLAYBOOKS, _DESCRIPTOR):
        with page.configuration("asciidoc_attributes", quiet=bool(page.site.asciidoc_attributes)):
            config = generators.find(page.sources, page.folder_with(*names), names)
            given = config and config.get("asciidoc", "attributes")
            if not isinstance(given, dict):
                continue
            for name, value in given.items():
                is_set = isinstance(value, str | int | float) and value is not False
                may_change = found.get(name, "@").endswith("@")
                if is_set and may_change:
                    found[str(name)] = "" if value is True else str(value)
    return found


def resolve(page: Page, target: str) -> Path | None:
    """Return the file that an include names, or None if it is in a component that is not here."""
    resource = None
    if re.search("[$:@]", target) and "://" not in target:
        resource = _RESOURCE.fullmatch(target)
    component = _find_own_component(page) if resource else None
    if not resource or not component:
        return page.path.parent / target
    parts = page.path.relative_to(component).parts  # An example is modules/ROOT/pages/guide/index.adoc.
    module = parts[1] if len(parts) > 2 else "ROOT"
    if resource["component"]:
        module = "ROOT"
        component = _find_named_component(page, component, resource["component"])
        if not component:
            return None
    family = resource["family"] or "page"
    directory = component / "modules" / (resource["module"] or module) / f"{family}s"
    if resource["file"].startswith("./"):
        directory = directory.joinpath(*parts[3:-1])
    return directory / resource["file"].lstrip("/")


def _find_own_component(page: Page) -> Path | None:
    """Return the component of the file being read. A partial and its page may be in different components."""
    for folder in folders_up(page.path.parent, page.document.top):
        if page.sources.exists(f"{folder}/{_DESCRIPTOR[0]}"):
            return folder
    return None


def _find_named_component(page: Page, own: Path, name: str) -> Path | None:
    folders = [own]
    if own != page.document.top:
        folders += [own.parent / sibling for sibling in sorted(page.sources.names(own.parent))]
    for folder in folders:
        with contextlib.suppress(generators.Unreadable):
            config = generators.find(page.sources, folder, _DESCRIPTOR)
            if config and config.get("name") == name:
                return folder
    return None
