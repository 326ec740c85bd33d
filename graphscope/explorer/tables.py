"""The tables below the picture, with their links."""

from collections.abc import Iterable

from graphscope.analysis.reports.parts import dotted
from graphscope.analysis.reports.tables import Cell, Table
from graphscope.analysis.wording import first_sentence
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, Row, Span, clipped, joined, link, linked, styled
from graphscope.explorer.step_graphs import either
from graphscope.model import SEVERITIES, Finding, Step

SIGNS = {"error": "●", "warning": "▲", "note": "○"}
MOST_LINKED = 200


def findings_table(content: Content) -> Json:
    """The gravest first; what could not be recorded stands with them, since it limits them.

    Choosing a model hides none of them, so each names its own.
    """
    findings = sorted(content.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    rows = [[[_severity(finding)], _message(content, finding)] for finding in findings]
    rows += [[[styled("◌ gap", "warning")], [gap]] for gap in content.analysis.recording.gaps]
    return {
        "title": "Findings",
        "columns": [],
        "rows": rows,
        "methods": [_method_of(content, finding) for finding in findings],
        "empty": "No rule found anything.",
    }


def _method_of(content: Content, finding: Finding) -> str | None:
    """Among several models, a method that is picked in one must hide no finding of another."""
    if content.analysis.model_of(finding.step) is not None:
        return None
    return content.method_of(finding.step, finding.nodes)


def finding_rows(content: Content, findings: Iterable[Finding]) -> list[Row]:
    return [("", [_severity(finding), " ", *_message(content, finding)]) for finding in findings]


def _severity(finding: Finding) -> Span:
    return styled(f"{SIGNS[finding.severity]} {finding.severity}", finding.severity)


def _message(content: Content, finding: Finding) -> list[Span]:
    """The first sentence, with its step and nodes as links; the rest, and other nodes, unfold."""
    step = content.analysis.steps[finding.step]
    links = _links(step, finding)
    first, rest = first_sentence(finding.message)
    sentence, details = linked(clipped(first), links), linked(clipped(rest), links)
    named = [span.get("node") for span in (*sentence, *details) if isinstance(span, dict)]
    unnamed = [path for path in finding.nodes if either(path) not in named]
    if unnamed:
        details.append("\nNodes: " if rest else "Nodes: ")
        details += joined((link(path, step.index, either(path)) for path in unnamed), most=8)
    origin = dotted(content.analysis.model_of(step.index), finding.rule)
    step_link = link(f"step {step.index}", step.index)
    spans = [*sentence, " ", step_link, styled(f" · {origin}", "muted")]
    if rest or unnamed:
        spans.append({"text": "details", "more": details})
    if finding.severity != "note":
        spans.append({"text": "Copy as a bug report", "report": content.numbers[finding]})
    return spans


def _links(step: Step, finding: Finding) -> dict[str, Span]:
    """By the word that a message has for each. Of two nodes with one name, the first wins."""
    links = {step.name: link(step.name, step.index)}
    for path in reversed(finding.nodes[:MOST_LINKED]):
        name = path.rpartition("/")[2]
        for word in (name, path):
            links[word] = link(word, step.index, either(path))
    return links


def other_tables(content: Content) -> list[Json]:
    if content.tables is not None:
        return [_table(table) for table in content.tables]
    return [_table(table) for table in content.analysis.tables()] if content.tree else []


def _table(table: Table) -> Json:
    """Leaves out the columns that are empty throughout."""
    numbers = range(len(table.columns))
    kept = [number for number in numbers if any(row.cells[number].text for row in table.rows)]
    return {
        "title": table.title,
        "columns": [table.columns[number] for number in kept],
        "rows": [[[cell_span(row.cells[number])] for number in kept] for row in table.rows],
        "models": [row.model for row in table.rows],
        "methods": [row.method for row in table.rows],
        "unknown": table.unknown,
    }


def cell_span(cell: Cell, side: str | None = None) -> Span:
    if cell.step is None or not cell.text:
        return clipped(cell.text)
    if cell.path is None:
        return link(clipped(cell.text), cell.step)
    return link(clipped(cell.text), cell.step, {side: cell.path} if side else either(cell.path))
