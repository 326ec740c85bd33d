"""Text with links, as the browser shows it in the inspector, the banners and the tables."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, TypeAlias

from graphscope.explorer.step_graphs import Selection

Json: TypeAlias = dict[str, Any]
Span: TypeAlias = str | Json
Row: TypeAlias = tuple[str, list[Span]]
"""A label and its value; a row with no label takes the whole width."""

LONGEST_TEXT = 4000
_WORD = re.compile(r"([\w/]+(?:\.[\w/]+)*)")


def styled(text: str, style: str) -> Span:
    return {"text": clipped(text), "style": style}


def link(text: str, step: int | None = None, node: Selection | None = None) -> Span:
    """With no step, to a node of the step on show."""
    span = {"text": text, "step": step, "node": node}
    return {key: value for key, value in span.items() if value is not None}


def clipped(text: str) -> str:
    more = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]}… ({more:,} more characters)" if more > 0 else text


def joined(spans: Iterable[Span], separator: str = ", ", most: int = 30) -> list[Span]:
    items = list(spans)
    result = [part for span in items[:most] for part in (separator, span)][1:]
    return [*result, f" and {len(items) - most} more"] if len(items) > most else result


def linked(text: str, links: Mapping[str, Span]) -> list[Span]:
    """Turns each whole word of `text` that is a key of `links` into that link."""
    pieces = _WORD.split(text)
    runs = (list(run) for _, run in groupby(filter(None, pieces), links.__contains__))
    return [links[run[0]] if run[0] in links else "".join(run) for run in runs]


def section(title: str, rows: Iterable[Row], *, folded: bool = False) -> list[Json]:
    """A list of one, or of none if there are no rows."""
    listed = list(rows)
    return [{"title": title, "rows": listed, "folded": folded}] if listed else []
