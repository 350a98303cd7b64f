"""This module says what to suggest when a Python block lacks a name or a module."""

import sys

from arena.run.page.advice import Advice

_CONVENTIONS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "plt": "import matplotlib.pyplot as plt",
    "Path": "from pathlib import Path",
    "Decimal": "from decimal import Decimal",
    "dataclass": "from dataclasses import dataclass",
    "pprint": "from pprint import pprint",
}


def _usual_import(name: str) -> str:
    if name in _CONVENTIONS:
        return _CONVENTIONS[name]
    return f"import {name}" if name in sys.stdlib_module_names else ""


ADVICE = Advice(
    import_line=r"(import|from) ",
    usual_import=_usual_import,
    placeholder="{name} = ...",
    install="pip install {name}",
)
