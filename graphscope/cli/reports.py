"""The commands that read a file: steps, diff, html, compare and report."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.alignment import Aligned, Alignment
from graphscope.analysis.comparison.placement import placement_rows, placement_table
from graphscope.analysis.differences.findings import LoneFinding, lone_findings
from graphscope.analysis.differences.overview import verdict
from graphscope.analysis.differences.search import disparities
from graphscope.analysis.reports.parts import Overview
from graphscope.analysis.reports.text import Line, diff_lines
from graphscope.analysis.reports.unanswered import ADVICE
from graphscope.api.naming import signs
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli.check import findings_data
from graphscope.cli.inputs import load_trace, tell_gaps
from graphscope.cli.operators import say_operators
from graphscope.cli.outputs import output_path
from graphscope.cli.terminal import say, say_json, say_table, tell
from graphscope.model import NotFoundError, Step

_CONTEXT = 2
_REPORTED_LISTS = (
    *("figures", "delegation", "accuracy", "size", "memory", "timing", "operators", "inputs"),
    *("graph_breaks", "recompiles", "saved_for_backward", "kernels"),
)


def steps(options: Namespace) -> int:
    trace = load_trace(options.file)
    analysis = analysis_of(trace)
    listed = _telling_steps(analysis) if options.changed else list(analysis.steps)
    if options.json:
        say_json([_step_data(analysis, step) for step in listed])
    elif analysis.steps:
        listed.sort(key=lambda step: analysis.boundary(step.index, "before"))
        rows = (_step_row(analysis, step) for step in listed)
        say_table(("index", "step", "kind", "method", "seconds", "result"), rows)
        tell_gaps(trace)
    return 0


def _telling_steps(analysis: Analysis) -> list[Step]:
    """Those that changed the graph, raised or have a remark, with the steps around them."""
    kept: set[Step] = set()
    for step in analysis.steps:
        if analysis.changed(step.index) or step.error or step.remarks:
            kept.update(analysis.around(step.index))
    return [step for step in analysis.steps if step in kept]


def _step_row(analysis: Analysis, step: Step) -> tuple[str, ...]:
    indent = "  " * (len(analysis.around(step.index)) - 1)
    seconds = f"{step.seconds:.2f}" if step.seconds else ""
    outcome = _outcome(analysis, step)
    return str(step.index), indent + step.name, step.kind, step.method or "", seconds, outcome


def diff(options: Namespace) -> int:
    trace = load_trace(options.file)
    analysis = analysis_of(trace)
    step = analysis.steps[_step_index(trace, options.step)]
    result = trace.steps[step.index].diff
    outcome = _outcome(analysis, step) or "no change"
    if options.output is not None:
        result.to_svg(output_path(options.output, options.file), expand=options.expand)
        tell(f"drew step {step.index}, {step.name} ({outcome})")
    if options.json:
        changed = [{"path": edit.after.path, "fields": edit.fields} for edit in result.changed]
        say_json(
            {
                "step": _step_data(analysis, step),
                "added": [{"path": node.path, "target": node.target} for node in result.added],
                "removed": [{"path": node.path, "target": node.target} for node in result.removed],
                "changed": changed,
                "added_edges": result.added_edges,
                "removed_edges": result.removed_edges,
            }
        )
    elif options.output is None:
        say(f"step {step.index}, {step.name}: {outcome}")
        _say_changes(diff_lines(analysis.diff(step.index)))
    return 0


def _step_index(trace: Trace, name_or_index: str) -> int:
    if not (name_or_index.isascii() and name_or_index.removeprefix("-").isdecimal()):
        return trace.find(name_or_index).index
    index, count = int(name_or_index), len(trace.steps)
    if not -count <= index < count:
        raise NotFoundError(
            f"{index} is not a step of this trace; pass the index or the name of one of its "
            f"{count} steps"
        )
    return index % count


def _say_changes(lines: list[Line]) -> None:
    """The changed lines with a few around them, each run under the heading of its graph."""
    before_next = None
    is_new_graph = False
    for position, line in enumerate(lines):
        near = lines[max(position - _CONTEXT, 0) : position + _CONTEXT + 1]
        if line.path is None:
            if position == 0 or not lines[position - 1].text:
                before_next, is_new_graph = line.text, True
        elif any(other.change for other in near):
            if before_next is not None:
                say(f" {before_next}")
            say(line.sign + line.text)
            before_next, is_new_graph = None, False
        elif not is_new_graph:
            before_next = "    …"


def html(options: Namespace) -> int:
    trace = load_trace(options.file)
    name = options.output
    if name is None:
        name = str(Path(options.file).with_suffix(".html"))
    trace.to_html(output_path(name, options.file), source=options.source)
    tell(f"wrote {name}")
    return 0


def compare(options: Namespace) -> int:
    alignment = Alignment(analysis_of(load_trace(options.a)), analysis_of(load_trace(options.b)))
    if options.json:
        say_json(_comparison_data(alignment))
        return 0
    found = disparities(alignment)
    if alignment.first_difference is None:
        say("no recorded step differs" if found else verdict(alignment, found))
    else:
        _say_first_difference(alignment, alignment.first_difference, options.a, options.b)
    if found:
        say()
        say("what differs, largest first:")
        for disparity in found:
            say(f"  {disparity.message}")
    if on_one_side := lone_findings(alignment):
        say()
        for lone in on_one_side:
            say(f"{lone.finding.severity}: {lone.message}")
    table = placement_table(alignment.results)
    if table.rows:
        say()
        say("delegated differently:")
        say_table(table.columns, ([cell.text for cell in row.cells] for row in table.rows))
    return 0


def _say_first_difference(alignment: Alignment, position: int, file_a: str, file_b: str) -> None:
    pair, counts = alignment.pairs[position], alignment.analysis.counts(position)
    if pair.a and pair.b and counts:
        say(f"first difference ({signs(counts)} from A to B):")
    else:
        say("first difference:")
    say(f"  A {file_a}: {_located(alignment.a, pair.a)}")
    say(f"  B {file_b}: {_located(alignment.b, pair.b)}")


def _comparison_data(alignment: Alignment) -> dict[str, Any]:
    position = alignment.first_difference
    moved = [asdict(row) for row in placement_rows(alignment.results)]
    fields = ("model", "method", "topic", "module", "message")
    differences = [{name: getattr(row, name) for name in fields} for row in disparities(alignment)]
    first = None if position is None else _pair_data(alignment, alignment.pairs[position])
    return {
        "first_difference": first,
        "delegated_differently": moved,
        "differences": differences,
        "findings_on_one_side": [_lone_data(lone) for lone in lone_findings(alignment)],
    }


def _lone_data(lone: LoneFinding) -> dict[str, Any]:
    return {
        "side": lone.side,
        "rule": lone.finding.rule,
        "severity": lone.finding.severity,
        "message": lone.message,
    }


def _pair_data(alignment: Alignment, pair: Aligned) -> dict[str, Any]:
    return {
        "a": _step_data(alignment.a, pair.a) if pair.a else None,
        "b": _step_data(alignment.b, pair.b) if pair.b else None,
    }


def report(options: Namespace) -> int:
    trace = load_trace(options.file, options.etdump, options.clock_hz)
    if options.operators:
        say_operators(trace, options.file, as_json=options.json)
    elif options.json:
        lists = {name: [asdict(row) for row in getattr(trace, name)] for name in _REPORTED_LISTS}
        headlines = _headlines(analysis_of(trace).overview)
        say_json({"headlines": headlines, "findings": findings_data(trace), **lists})
    else:
        for line in str(trace.summary).splitlines():
            say(line)
        tell_gaps(trace)
    return 0


def _headlines(overview: Overview) -> dict[str, str]:
    """By topic; with several models or methods, by `name: topic`."""
    if len(overview.sections) > 1:
        prefixes = [f"{section.name}: " for section in overview.sections]
        headlines = {}
    else:
        prefixes = [""]
        headlines = dict(ADVICE)
    for prefix, section in zip(prefixes, overview.sections, strict=True):
        for card in section.cards:
            headlines[prefix + card.topic] = f"{card.headline} {card.caption}".strip()
    return headlines


def _located(analysis: Analysis, step: Step | None) -> str:
    if step is None:
        return "no such step"
    names = " > ".join(outer.name for outer in reversed(analysis.around(step.index)))
    return f"step {step.index}, {names} ({_outcome(analysis, step) or 'no change'})"


def _outcome(analysis: Analysis, step: Step) -> str:
    words = []
    if counts := analysis.counts(step.index):
        words.append(signs(counts))
    if step.error:
        words.append(f"raised {step.error.type}")
    return ", ".join(words)


def _step_data(analysis: Analysis, step: Step) -> dict[str, Any]:
    return {
        "index": step.index,
        "name": step.name,
        "kind": step.kind,
        "parent": step.parent,
        "method": step.method,
        "seconds": step.seconds,
        "changed": analysis.changed(step.index),
        "counts": asdict(analysis.counts(step.index)),
        "error": str(step.error) if step.error else None,
    }
