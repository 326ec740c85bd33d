"""The rows of a Trace that say whether its `.pte` will load, and what a log is about."""

from collections.abc import Callable

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts import loading
from graphscope.analysis.facts.loading import InputRow, OperatorRow
from graphscope.analysis.facts.runtime_log import Subject
from graphscope.analysis.reports.questions.loading import INPUTS_UNKNOWN, NO_LIBRARY, demand
from graphscope.analysis.reports.tables import UNKNOWN, Cell, Table, TableRow, owned_table, some
from graphscope.analysis.reports.unanswered import ADVICE
from graphscope.api.display import Rows
from graphscope.api.snapshot import Node
from graphscope.model import GraphscopeError

_NOT_ABOUT_THIS_FILE = "No line of that text names a node of this trace's .pte."


def operators(analysis: Analysis) -> list[OperatorRow]:
    rows = [row for facts in analysis.methods for row in loading.operators(facts.owner)]

    def table() -> Table:
        columns = ("name", "library", "dtypes", "nodes", "sources")
        return owned_table("Operators", columns, list(map(_operator_row, rows)), unknown(analysis))

    return Rows(rows, table)


def unknown(analysis: Analysis) -> str:
    """Why rows may be missing. It is empty if every result is a `.pte`."""
    if not analysis.recording.ptes:
        return ADVICE["loading"]
    if any(facts.owner.plan is None for facts in analysis.methods):
        return "What to link is unknown for the programs that did not become a .pte."
    return ""


def _operator_row(row: OperatorRow) -> TableRow:
    dtypes = UNKNOWN if row.dtypes is None else ", ".join(row.dtypes)
    texts = row.name, row.library or NO_LIBRARY, dtypes, some(row.nodes), some(row.sources)
    return TableRow(tuple(map(Cell, texts)), row.model, row.method)


def inputs(analysis: Analysis) -> list[InputRow]:
    of_methods = [loading.inputs(facts.owner) for facts in analysis.methods]
    rows = [row for of_method in of_methods for row in of_method or ()]

    def table() -> Table:
        shown = []
        for row in rows:
            cells = Cell(str(row.position)), Cell(row.path), Cell(demand(row))
            shown.append(TableRow(cells, row.model, row.method))
        is_unknown = not of_methods or None in of_methods
        columns = ("position", "node", "must be")
        return owned_table("Inputs", columns, shown, INPUTS_UNKNOWN if is_unknown else "")

    return Rows(rows, table)


def locate(analysis: Analysis, text: str, node_of: Callable[[Subject], Node]) -> list[Node]:
    if not isinstance(text, str):
        raise GraphscopeError(
            f"locate takes the runtime's log as a str, not a {type(text).__name__}; "
            "decode bytes, and join a list of lines"
        )
    subjects = analysis.log_index.locate(text)
    nodes = list(map(node_of, subjects))

    def table() -> Table:
        rows = []
        for subject, node in zip(subjects, nodes, strict=True):
            texts = node.path, node.target, node.module or "", node.source or ""
            rows.append(TableRow(tuple(map(Cell, texts)), subject.model, subject.method))
        why_none = "" if rows else unknown(analysis) or _NOT_ABOUT_THIS_FILE
        return owned_table("Nodes", ("node", "target", "module", "source"), rows, why_none)

    return Rows(nodes, table)
