"""The tables below the picture, with their links."""

from collections.abc import Iterable

from graphscope.analysis.reports.tables import Cell, Table
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, Row, Span, clipped, joined, link, linked, styled
from graphscope.explorer.step_graphs import either
from graphscope.model import Finding

GRAVITY = {"error": 0, "warning": 1, "note": 2}
SIGNS = {"error": "●", "warning": "▲", "note": "○"}
MOST_LINKED = 200


def findings_table(content: Content) -> Json:
    """The gravest first; what could not be recorded stands with them, since it limits them."""
    rows = [
        [
            [_severity(finding)],
            [*_sentence(content, finding), styled(f" {finding.rule}", "muted")],
        ]
        for finding in sorted(content.findings, key=lambda finding: GRAVITY[finding.severity])
    ]
    rows += [[[styled("◌ gap", "warning")], [gap]] for gap in content.analysis.recording.gaps]
    return {"title": "Findings", "columns": [], "rows": rows, "empty": "No rule found anything."}


def finding_rows(content: Content, findings: Iterable[Finding]) -> list[Row]:
    return [("", [_severity(finding), " ", *_sentence(content, finding)]) for finding in findings]


def _severity(finding: Finding) -> Span:
    return styled(f"{SIGNS[finding.severity]} {finding.severity}", finding.severity)


def _sentence(content: Content, finding: Finding) -> list[Span]:
    """A finding's message with its step and nodes as links; those that it omits follow it."""
    step = content.analysis.steps[finding.step]
    links: dict[str, Span] = {step.name: link(step.name, step.index)}
    for path in reversed(finding.nodes[:MOST_LINKED]):
        for word in (path.rpartition("/")[2], path):
            links[word] = link(word, step.index, either(path))
    spans = linked(clipped(finding.message), links)
    named = [span.get("node") for span in spans if isinstance(span, dict)]
    rest = [link(content.label(step), step.index)] if None not in named else []
    rest += [link(p, step.index, either(p)) for p in finding.nodes if either(p) not in named]
    return [*spans, " (", *joined(rest, most=4), ")"] if rest else spans


def other_tables(content: Content) -> list[Json]:
    if content.tables is not None:
        return [_table(table) for table in content.tables]
    tables = content.analysis.tables() if content.tree else ()
    return [_table(table) for table in tables if table.title != "Findings"]


def _table(table: Table) -> Json:
    """Leaves out the columns that are empty throughout."""
    kept = [at for at in range(len(table.columns)) if any(row[at].text for row in table.rows)]
    return {
        "title": table.title,
        "columns": [table.columns[at] for at in kept],
        "rows": [[[_cell(row[at])] for at in kept] for row in table.rows],
    }


def _cell(cell: Cell) -> Span:
    if cell.step is None or not cell.text:
        return clipped(cell.text)
    return link(clipped(cell.text), cell.step, None if cell.path is None else either(cell.path))
