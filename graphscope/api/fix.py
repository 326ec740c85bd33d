"""The public Fix, and the list of them that `improve` gives."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.sides import BEFORE_AND_AFTER
from graphscope.analysis.differences.fix.figures import changes
from graphscope.analysis.differences.fix.overview import fix_overview
from graphscope.analysis.differences.search import shown_results
from graphscope.analysis.facts.fixes import FixFacts, Stop
from graphscope.analysis.reports.parts import Change, Overview
from graphscope.analysis.reports.tables import Cell, Table, TableRow
from graphscope.analysis.wording import counted
from graphscope.api.comparison import compared_content
from graphscope.api.display import PLAIN_TEXT, Explorable, html_table
from graphscope.api.sharing import offline_page
from graphscope.api.summary import Summary
from graphscope.api.trace import Trace, analysis_of, shared_analysis
from graphscope.formats import write_atomically
from graphscope.formats.paths import StrPath
from graphscope.model.text import visible, visible_lines

if TYPE_CHECKING:
    from graphscope.explorer.content import Content

_STOPPED: dict[Stop, str] = {
    "finished": "The search finished after {}.",
    "lowering limit": "The search stopped at its limit, after {}. Raise max_lowerings to go on.",
    "time limit": "The search ran out of time after {}. Raise max_seconds to go on.",
    "interrupted": "The search was interrupted after {}.",
}


class Fix(Explorable):
    """A change to a lowering that was lowered and measured. It displays as a comparison."""

    def __init__(
        self,
        facts: FixFacts,
        before: Trace,
        after: Trace,
        applied: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._facts = facts
        self.before = before
        self.after = after
        self._applied = applied

    @property
    def topic(self) -> str:
        return self._facts.topic

    @property
    def message(self) -> str:
        return self._facts.message

    @property
    def code(self) -> str:
        """A few lines to paste into the lowering. They need no graphscope."""
        return self._facts.code

    def applied(self) -> AbstractContextManager[None]:
        """Inside the `with` block, unchanged code gets the fix."""
        return self._applied()

    @property
    def summary(self) -> Summary:
        """The figures before and after, and the code. `str()` of it is Markdown."""
        return Summary(self._overview, self._content)

    def to_html(self, path: StrPath, *, source: bool = True) -> None:
        """Writes one page that shows the Fix offline. `source` is as for `Trace.save`."""
        before, after = shared_analysis(self.before, source), shared_analysis(self.after, source)
        alignment = Alignment(before, after, BEFORE_AND_AFTER)
        overview = fix_overview(alignment, self._facts)
        page = offline_page(compared_content(alignment, overview, on_overview=True))
        write_atomically(path, page.encode())

    @cached_property
    def _alignment(self) -> Alignment:
        return Alignment(analysis_of(self.before), analysis_of(self.after), BEFORE_AND_AFTER)

    @cached_property
    def _overview(self) -> Overview:
        return fix_overview(self._alignment, self._facts)

    @property
    def _gains(self) -> str:
        rows = changes(shown_results(self._alignment), self._facts)
        gains = [_as_gain(row) for row in rows if row.outcome == "better"]
        return ", ".join(gains) or "nothing measured"

    def _content(self) -> "Content":
        return compared_content(self._alignment, self._overview, on_overview=True)

    def __repr__(self) -> str:
        return visible(f"<Fix for {self.topic}: {self.message}>")

    def __str__(self) -> str:
        head = self._overview.fix
        assert head is not None
        blocks = self.message, _aligned(head.table), head.note, self.code.rstrip()
        return "\n\n".join(visible_lines(block) for block in blocks if block)


class Fixes(list[Fix]):
    """It displays as a table, with why the search stopped."""

    def __init__(
        self, fixes: Iterable[Fix], stopped: Stop, notes: Iterable[str], lowerings: int
    ) -> None:
        super().__init__(fixes)
        self.stopped = stopped
        """Why the search ended."""
        self.notes = list(notes)
        """Why something was not tried, or not kept."""
        self.lowerings = lowerings
        """How often `lower` was run."""

    @property
    def _outcome(self) -> str:
        stopped = _STOPPED[self.stopped].format(counted(self.lowerings, "lowering"))
        if self:
            return stopped
        if self.stopped == "finished" and not self.notes:
            return f"No fix was found: none of the edits that can be tried gains here. {stopped}"
        return f"No fix was found. {stopped}"

    def _repr_html_(self) -> str:
        rows = []
        for position, fix in enumerate(self):
            texts = f"[{position}]", fix.topic, fix._gains, fix.message
            rows.append(TableRow(tuple(map(Cell, texts))))
        table = Table("Fixes", ("", "topic", "gains", "message"), tuple(rows))
        parts = [html_table(table)] if rows else []
        parts.append(f"<p>{escape(self._outcome)}</p>")
        if self.notes:
            items = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
            parts.append(f'<ul class="{PLAIN_TEXT}">{items}</ul>')
        return "".join(parts)

    def __repr__(self) -> str:
        lines: list[str] = []
        for position, fix in enumerate(self):
            lines += f"[{position}] {fix.topic}: {fix._gains}", f"    {fix.message}"
        lines.append(self._outcome)
        lines += (f"- {note}" for note in self.notes)
        return "\n".join(map(visible, lines))


def _as_gain(row: Change) -> str:
    return f"{row.name} {row.before} → {row.after}"


def _aligned(table: Table) -> str:
    rows = [table.columns, *([visible(cell.text) for cell in row.cells] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
