"""The tables below the picture, with their links."""

from collections.abc import Iterable

from graphscope.analysis.reports.tables import Cell, Table
from graphscope.analysis.wording import first_sentence
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, Row, Span, clipped, joined, link, linked, styled
from graphscope.explorer.step_graphs import either
from graphscope.model import SEVERITIES, Finding

SIGNS = {"error": "●", "warning": "▲", "note": "○"}
MOST_LINKED = 200


def findings_table(content: Content) -> Json:
    """The gravest first; what could not be recorded stands with them, since it limits them."""
    findings = sorted(content.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    rows = [[[_severity(finding)], _message(content, finding)] for finding in findings]
    rows += [[[styled("◌ gap", "warning")], [gap]] for gap in content.analysis.recording.gaps]
    return {
        "title": "Findings",
        "columns": [],
        "rows": rows,
        "methods": [content.method_of(finding.step, finding.nodes) for finding in findings],
        "empty": "No rule found anything.",
    }


def finding_rows(content: Content, findings: Iterable[Finding]) -> list[Row]:
    return [("", [_severity(finding), " ", *_message(content, finding)]) for finding in findings]


def _severity(finding: Finding) -> Span:
    return styled(f"{SIGNS[finding.severity]} {finding.severity}", finding.severity)


def _message(content: Content, finding: Finding) -> list[Span]:
    """The first sentence, with its step and nodes as links; the rest, and other nodes, unfold."""
    step = content.analysis.steps[finding.step]
    links: dict[str, Span] = {step.name: link(step.name, step.index)}
    for path in reversed(finding.nodes[:MOST_LINKED]):
        for word in (path.rpartition("/")[2], path):
            links[word] = link(word, step.index, either(path))
    first, rest = first_sentence(finding.message)
    sentence, details = linked(clipped(first), links), linked(clipped(rest), links)
    named = [span.get("node") for span in (*sentence, *details) if isinstance(span, dict)]
    if nodes := [link(p, step.index, either(p)) for p in finding.nodes if either(p) not in named]:
        details += ["\nNodes: " if rest else "Nodes: ", *joined(nodes, most=8)]
    where = [link(f"step {step.index}", step.index), styled(f" · {finding.rule}", "muted")]
    more = [{"text": "details", "more": details}] if rest or nodes else []
    report = {"text": "Copy as a bug report", "report": content.numbers[finding]}
    return [*sentence, " ", *where, *more, *[report] * (finding.severity != "note")]


def other_tables(content: Content) -> list[Json]:
    if content.tables is not None:
        return [_table(content, table) for table in content.tables]
    tables = content.analysis.tables() if content.tree else ()
    return [_table(content, table) for table in tables if table.title != "Findings"]


def _table(content: Content, table: Table) -> Json:
    """Leaves out the columns that are empty throughout."""
    kept = [at for at in range(len(table.columns)) if any(row[at].text for row in table.rows)]
    return {
        "title": table.title,
        "columns": [table.columns[at] for at in kept],
        "rows": [[[cell_span(row[at])] for at in kept] for row in table.rows],
        "methods": [_method(content, row) for row in table.rows],
    }


def _method(content: Content, row: Iterable[Cell]) -> str | None:
    places = ((cell.step, cell.path) for cell in row if cell.step is not None)
    return next((content.method_of(step, [path] if path else ()) for step, path in places), None)


def cell_span(cell: Cell, side: str | None = None) -> Span:
    if cell.step is None or not cell.text:
        return clipped(cell.text)
    if cell.path is None:
        return link(clipped(cell.text), cell.step)
    return link(clipped(cell.text), cell.step, {side: cell.path} if side else either(cell.path))
