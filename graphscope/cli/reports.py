"""The commands that read a file: steps, diff, html, compare and report."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphscope.analysis.reports.text import Line, diff_lines
from graphscope.api import functions
from graphscope.api.naming import signs
from graphscope.api.step import Step
from graphscope.cli.check import findings_data
from graphscope.cli.inputs import load_trace, tell_gaps
from graphscope.cli.outputs import output_path
from graphscope.cli.terminal import say, say_json, say_table, tell

_CONTEXT = 2


def steps(options: Namespace) -> int:
    trace = load_trace(options.file)
    listed = trace.steps
    if options.changed:
        telling = (step for step in listed if step.changed or step.error or step._data.remarks)
        kept = {outer.index for step in telling for outer in (step, *_around(step))}
        listed = [step for step in listed if step.index in kept]
    if options.json:
        say_json([_step_data(step) for step in listed])
    elif trace.steps:
        rows = (
            (
                str(step.index),
                "  " * len(_around(step)) + step.name,
                step.kind,
                step.method or "",
                f"{step.seconds:.2f}" if step.seconds else "",
                _outcome(step),
            )
            for step in sorted(listed, key=lambda s: trace._analysis.boundary(s.index, "before"))
        )
        say_table(("index", "step", "kind", "method", "seconds", "result"), rows)
        tell_gaps(trace)
    return 0


def diff(options: Namespace) -> int:
    trace = load_trace(options.file)
    is_index = options.step.isascii() and options.step.removeprefix("-").isdecimal()
    step = trace._resolve(int(options.step) if is_index else options.step)
    result = step.diff
    if options.output is not None:
        result.to_svg(output_path(options.output, options.file), expand=options.expand)
        tell(f"drew step {step.index}, {step.name} ({_outcome(step) or 'no change'})")
    if options.json:
        say_json(
            {
                "step": _step_data(step),
                "added": [{"path": node.path, "target": node.target} for node in result.added],
                "removed": [{"path": node.path, "target": node.target} for node in result.removed],
                "changed": [{"path": c.after.path, "fields": c.fields} for c in result.changed],
                "added_edges": result.added_edges,
                "removed_edges": result.removed_edges,
            }
        )
    elif options.output is None:
        say(f"step {step.index}, {step.name}: {_outcome(step) or 'no change'}")
        _say_changes(diff_lines(result._data))
    return 0


def _say_changes(lines: list[Line]) -> None:
    """The changed lines with a few around them, each run under the heading of its graph."""
    heading, skipped = "", False
    for position, line in enumerate(lines):
        near = lines[max(position - _CONTEXT, 0) : position + _CONTEXT + 1]
        if line.path is None:
            heading = line.text if line.text.startswith("graph") else heading
        elif any(other.change for other in near):
            if heading or skipped:
                say(f" {heading or '    …'}")
            say(line.sign + line.text)
            heading, skipped = "", False
        else:
            skipped = True


def html(options: Namespace) -> int:
    trace = load_trace(options.file)
    name = (
        str(Path(options.file).with_suffix(".html")) if options.output is None else options.output
    )
    trace.to_html(output_path(name, options.file), source=options.source)
    tell(f"wrote {name}")
    return 0


def compare(options: Namespace) -> int:
    comparison = functions.compare(load_trace(options.a), load_trace(options.b))
    first, data = comparison.first_difference, comparison._data
    table = data.delegation_table()
    rows = [[cell.text for cell in row] for row in table.rows]
    position = data.first_difference
    if options.json:
        sides = first and [step and _step_data(step) for step in first]
        say_json(
            {
                "first_difference": sides and dict(zip("ab", sides, strict=True)),
                "delegated_differently": [
                    dict(zip(("operator", "a", "b"), row, strict=True)) for row in rows
                ],
                "differences": [
                    {"topic": each.topic, "module": each.module, "message": each.message}
                    for each in comparison.differences
                ],
            }
        )
        return 0
    if first is None or position is None:
        say("no difference")
    else:
        both = None not in first and data.analysis.changed(position)
        between = f" ({signs(data.analysis.counts(position))} from A to B)" if both else ""
        say(f"first difference{between}:")
        for side, file, step in zip("AB", (options.a, options.b), first, strict=True):
            say(f"  {side} {file}: {_located(step) if step else 'no such step'}")
    if comparison.differences:
        say()
        say("what differs, largest first:")
        for each in comparison.differences:
            say(f"  {each.message}")
    if rows:
        say()
        say("delegated differently:")
        say_table(table.columns, rows)
    return 0


def report(options: Namespace) -> int:
    trace = load_trace(options.file, options.etdump)
    if options.json:
        topics: tuple[str, ...] = ("delegation", "accuracy", "size", "memory", "timing")
        topics += ("graph_breaks", "recompiles", "saved_for_backward", "kernels")
        rows = {topic: [asdict(row) for row in getattr(trace, topic)] for topic in topics}
        cards = (*trace._analysis.answers, *trace._analysis.overview.cards)
        headlines = {card.topic: f"{card.headline} {card.caption}".strip() for card in cards}
        say_json({"headlines": headlines, "findings": findings_data(trace), **rows})
    else:
        for line in str(trace.summary).splitlines():
            say(line)
        tell_gaps(trace)
    return 0


def _around(step: Step) -> list[Step]:
    """Outermost first."""
    return [] if step.parent is None else [*_around(step.parent), step.parent]


def _located(step: Step) -> str:
    names = " > ".join(outer.name for outer in (*_around(step), step))
    return f"step {step.index}, {names} ({_outcome(step) or 'no change'})"


def _outcome(step: Step) -> str:
    parts = [signs(step._trace._analysis.counts(step.index))] if step.changed else []
    return ", ".join([*parts, f"raised {step.error.type}"] if step.error else parts)


def _step_data(step: Step) -> dict[str, Any]:
    return {
        "index": step.index,
        "name": step.name,
        "kind": step.kind,
        "parent": step.parent.index if step.parent else None,
        "method": step.method,
        "seconds": step.seconds,
        "changed": step.changed,
        "counts": asdict(step._trace._analysis.counts(step.index)),
        "error": str(step.error) if step.error else None,
    }
