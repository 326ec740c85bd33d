"""The rows of `Trace.passes`."""

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.passes import PassRow, pass_rows
from graphscope.analysis.reports.passes import passes_table
from graphscope.api.display import Rows


def passes(analysis: Analysis) -> list[PassRow]:
    rows = pass_rows(analysis)
    return Rows(rows, lambda: passes_table(rows))
