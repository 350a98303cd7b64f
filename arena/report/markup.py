"""This module builds HTML and XML as trees, so that a string is always text and never markup."""

from collections.abc import Iterable
from typing import TypeAlias
from xml.etree.ElementTree import Element

from arena.text import printable

Content: TypeAlias = "str | Element | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: str | int | None) -> Element:
    """Return an element. Write `class_` for the attribute `class`, and `data_state` for `data-state`.

    None is left out, and `printable` spells out every character that XML forbids.
    """
    element = Element(name)
    for key, value in attributes.items():
        if value is not None:
            element.set(key.rstrip("_").replace("_", "-"), printable(str(value)))
    _append(element, content)
    return element


def _append(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str) and len(element):
        element[-1].tail = (element[-1].tail or "") + printable(content)
    elif isinstance(content, str):
        element.text = (element.text or "") + printable(content)
    elif content is not None:
        for part in content:
            _append(element, part)
