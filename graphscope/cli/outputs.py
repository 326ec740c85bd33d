"""Checks the file that a command is to write, before it does any long work."""

import os

from graphscope import formats
from graphscope.model import GraphscopeError


def output_path(output: str, source: str) -> str:
    """Absolute, since a recorded script may change the working folder."""
    formats.check_writable(output)
    path = os.path.abspath(os.path.expanduser(output))
    source = os.path.expanduser(source)
    if os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
        raise GraphscopeError(f"cannot write {output}: it is the input; give another name with -o")
    return path
