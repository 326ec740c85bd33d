"""How the public objects appear in a notebook and leave it as files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from html import escape
from typing import TYPE_CHECKING, Generic, Literal, TypeAlias, TypeVar

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.reports.tables import Table, fields_table
from graphscope.formats import write_atomically
from graphscope.formats.paths import StrPath
from graphscope.model import Graph, GraphscopeError
from graphscope.model.notebook import in_notebook

if TYPE_CHECKING:
    from graphscope.explorer.content import Content

Expand: TypeAlias = Literal["auto", "all"]
Row = TypeVar("Row")

MOST_ROWS_SHOWN = 200
PLAIN_TEXT = "tex2jax_ignore mathjax_ignore"
"""These classes keep MathJax from reading dollar signs in users' text as formulas."""


class Explorable(ABC):
    """Displays as the explorer when it is the last line of a cell."""

    @abstractmethod
    def _content(self) -> "Content": ...

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if not in_notebook():
            print(repr(self))
            return
        from graphscope.explorer.widget import Explorer

        display(Explorer(self._content()))  # type: ignore[no-untyped-call]


class Rows(list[Row], Generic[Row]):
    """A list that displays as a table."""

    def __init__(self, rows: Iterable[Row], table: Callable[[], Table]) -> None:
        super().__init__(rows)
        self._table = table

    def _repr_html_(self) -> str:
        return html_table(self._table())


def html_table(table: Table) -> str:
    if not table.rows:
        return f"<p>{escape(table.advice or table.unknown or f'{table.title}: none.')}</p>"
    head = _html_row("th", table.columns)
    shown = table.rows[:MOST_ROWS_SHOWN]
    body = "".join(_html_row("td", (cell.text for cell in row.cells)) for row in shown)
    html = f'<table class="{PLAIN_TEXT}"><thead>{head}</thead><tbody>{body}</tbody></table>'
    if more := len(table.rows) - len(shown):
        html += f"<p>… and {more} more.</p>"
    if table.unknown:
        html += f"<p>{escape(table.unknown)}</p>"
    return html


def tabulated(title: str, rows: list[Row], advice: str = "") -> list[Row]:
    """Dataclasses that display with a column for each field. `advice` stands in for no rows."""
    return Rows(rows, lambda: fields_table(title, rows, advice))


def _html_row(tag: str, texts: Iterable[str]) -> str:
    cells = (f'<{tag} style="text-align:left">{escape(text)}</{tag}>' for text in texts)
    return f"<tr>{''.join(cells)}</tr>"


def svg(subject: Graph | Diff, title: str, path: StrPath | None, expand: Expand) -> str:
    if expand not in ("auto", "all"):
        raise GraphscopeError(f"expand is {expand!r}; pass 'auto' or 'all'")
    from graphscope.drawing.draw import to_svg
    from graphscope.drawing.view import View

    text = to_svg(subject, View(expand=expand), title)
    if path is not None:
        write_atomically(path, text.encode())
    return text
