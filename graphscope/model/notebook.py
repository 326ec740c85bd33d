"""Tells whether this process is a notebook's kernel, and names its cells. It imports no IPython."""

import sys
from typing import Any


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return None if ipython is None else ipython.get_ipython()


def in_notebook() -> bool:
    return hasattr(_shell(), "kernel")


def cell_or_file(file: str) -> str:
    """`Cell [7]` for the name that IPython made up for the code of that cell."""
    compiler = getattr(_shell(), "compile", None)
    # IPython's public method gives the number only inside a label.
    number = getattr(compiler, "_filename_map", {}).get(file)
    return file if number is None else f"Cell [{number}]"
