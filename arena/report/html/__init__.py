"""A report as one self-contained page, for whoever maintains the docs."""

from arena.report.html.page import to_html

__all__ = ["to_html"]
