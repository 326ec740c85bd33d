"""Prints text from files so that it stays text, in any terminal and any encoding."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TextIO

from graphscope.model.text import visible

FAILED = 1
"""The exit status of a check that found a fault."""
BAD_INPUT = 2
"""The exit status that goes with a line on what was wrong."""

_WIDEST_PADDING = 60
_IN_ASCII = str.maketrans({"−": "-", "–": "-", "→": "->", "…": "...", "·": "-", "×": "x", "›": ">"})


def say(text: str = "") -> None:
    _write(text, sys.stdout)


def say_lines(text: str) -> None:
    for line in text.split("\n"):
        say(line)


def tell(text: str) -> None:
    """Prints a message to standard error. A recorded script may have closed the stream."""
    with suppress(OSError, ValueError):
        _write(f"graphscope: {text}", sys.stderr)


def say_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def say_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [[visible(cell) for cell in row] for row in (columns, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(str.ljust, line, widths)).rstrip())


def _write(text: str, stream: TextIO) -> None:
    line = visible(text)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        line.encode(encoding)
    except UnicodeEncodeError:
        line = line.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    print(line, file=stream)
