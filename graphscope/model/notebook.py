"""Tells whether this process is a notebook's kernel, without importing IPython."""

import sys


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
