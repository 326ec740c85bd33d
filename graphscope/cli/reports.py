"""The commands that read a file: steps, diff, html and report."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.reports.parts import Overview
from graphscope.analysis.reports.text import Line, diff_lines
from graphscope.analysis.reports.unanswered import ADVICE
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli.findings import findings_data
from graphscope.cli.inputs import load_trace, tell_gaps
from graphscope.cli.operators import say_operators
from graphscope.cli.outputs import output_path
from graphscope.cli.step_words import outcome_of, step_data
from graphscope.cli.terminal import say, say_json, say_table, tell
from graphscope.model import NotFoundError, Step

_CONTEXT = 2
_REPORTED_LISTS = (
    *("figures", "delegation", "accuracy", "size", "memory", "timing", "operators", "inputs"),
    *("graph_breaks", "recompiles", "saved_for_backward", "kernels", "passes"),
)


def steps(options: Namespace) -> int:
    trace = load_trace(options.file)
    analysis = analysis_of(trace)
    listed = _telling_steps(analysis) if options.changed else list(analysis.steps)
    if options.json:
        say_json([step_data(analysis, step) for step in listed])
    elif analysis.steps:
        listed.sort(key=lambda step: analysis.boundary(step.index, "before"))
        rows = (_step_row(analysis, step) for step in listed)
        say_table(("index", "step", "kind", "method", "seconds", "result"), rows)
        tell_gaps(trace)
    return 0


def _telling_steps(analysis: Analysis) -> list[Step]:
    """Those that changed the graph, raised, have a remark or were skipped, and those around."""
    kept: set[Step] = set()
    for step in analysis.steps:
        if analysis.changed(step.index) or step.error or step.remarks or step.skipped:
            kept.update(analysis.around(step.index))
    return [step for step in analysis.steps if step in kept]


def _step_row(analysis: Analysis, step: Step) -> tuple[str, ...]:
    indent = "  " * (len(analysis.around(step.index)) - 1)
    seconds = f"{step.seconds:.2f}" if step.seconds else ""
    outcome = outcome_of(analysis, step)
    return str(step.index), indent + step.name, step.kind, step.method or "", seconds, outcome


def diff(options: Namespace) -> int:
    trace = load_trace(options.file)
    analysis = analysis_of(trace)
    step = analysis.steps[_step_index(trace, options.step)]
    result = trace.steps[step.index].diff
    outcome = outcome_of(analysis, step) or "no change"
    if options.output is not None:
        result.to_svg(output_path(options.output, options.file), expand=options.expand)
        tell(f"drew step {step.index}, {step.name} ({outcome})")
    if options.json:
        changed = [{"path": edit.after.path, "fields": edit.fields} for edit in result.changed]
        say_json(
            {
                "step": step_data(analysis, step),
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
    if passes := overview.passes:
        headlines[passes.topic] = f"{passes.headline} {passes.caption}"
    return headlines
