"""This package finds the code blocks of pages, and the files that they quote.

`scan` reads pages through `dialects`, which report what they find to a `page`. `survey` finds the pages for
`arena init`, and `update` mends pages. The public interface is `arena quotes --json`.
"""

__all__: list[str] = []
