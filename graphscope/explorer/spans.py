"""Text with links, as the browser shows it in the inspector, the banners and the tables."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from graphscope.explorer.step_graphs import Selection

Json: TypeAlias = dict[str, Any]
Span: TypeAlias = str | Json
Row: TypeAlias = tuple[str, list[Span]]
"""A label and its value; a row with no label takes the whole width."""

LONGEST_TEXT = 4000
_WORD = re.compile(r"[\w/]+(?:\.[\w/]+)*")


class Banner(NamedTuple):
    """A line above the picture."""

    style: str
    text: list[Span]


def styled(text: str, style: str) -> Span:
    return {"text": clipped(text), "style": style}


def link(text: str, step: int | None = None, node: Selection | None = None) -> Span:
    """With no step, to a node of the step on show."""
    span: Json = {"text": text}
    if step is not None:
        span["step"] = step
    if node is not None:
        span["node"] = node
    return span


def clipped(text: str) -> str:
    more = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]}… ({more:,} more characters)" if more > 0 else text


def joined(spans: Iterable[Span], separator: str = ", ", most: int = 30) -> list[Span]:
    items = list(spans)
    result: list[Span] = []
    for span in items[:most]:
        if result:
            result.append(separator)
        result.append(span)
    if len(items) > most:
        result.append(f" and {len(items) - most} more")
    return result


def linked(text: str, links: Mapping[str, Span]) -> list[Span]:
    """Turns each whole word of `text` that is a key of `links` into that link."""
    spans: list[Span] = []
    done = 0
    for word in _WORD.finditer(text):
        if word.group() in links:
            if word.start() > done:
                spans.append(text[done : word.start()])
            spans.append(links[word.group()])
            done = word.end()
    if done < len(text):
        spans.append(text[done:])
    return spans


def section(title: str, rows: Iterable[Row], *, folded: bool = False) -> list[Json]:
    """A list of one, or of none if there are no rows."""
    listed = list(rows)
    return [{"title": title, "rows": listed, "folded": folded}] if listed else []
