"""Graphs and diffs as FX code."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from graphscope.analysis.diff.diff import Diff, diff
from graphscope.model import Graph, Node, Spec, printed, with_dim_order
from graphscope.model.text import visible

INDENT = "    "
_CONTEXT_LINES = 3
_FIELDS_IN_CODE = ("args", "kwargs", "target", "type", "tag")
"""A change of any other field of a node is written as a comment."""
Code = Callable[..., str]
"""`code_of`, perhaps with a cache around it."""


class Line(NamedTuple):
    sign: Literal[" ", "+", "-"]
    """A changed node is a `-` line and a `+` line, both with the change `changed`."""
    text: str
    path: str | None = None
    change: Literal["added", "removed", "changed"] | None = None


def to_text(graph: Graph) -> str:
    return "".join(f"{line.text}\n" for line in graph_lines(graph))


def graph_lines(graph: Graph, code: Code | None = None) -> list[Line]:
    return diff_lines(diff(graph, graph), code)


def unified(change: Diff) -> str:
    """A unified diff of FX code. A node that only has another name now is context."""
    lines = diff_lines(change, rewired=True)
    hunks = _hunks(lines)
    if not hunks:
        return ""
    text = ["--- before", "+++ after"]
    old_line = new_line = 0  # How many lines of each side come before the hunk.
    position = 0
    for hunk in hunks:
        old_line += hunk.start - position
        new_line += hunk.start - position
        shown = lines[hunk.start : hunk.stop]
        old_count = sum(line.sign != "+" for line in shown)
        new_count = sum(line.sign != "-" for line in shown)
        text.append(f"@@ -{_span(old_line, old_count)} +{_span(new_line, new_count)} @@")
        text += [line.sign + line.text for line in shown]
        old_line += old_count
        new_line += new_count
        position = hunk.stop
    return "".join(f"{line}\n" for line in text)


def _hunks(lines: list[Line]) -> list[range]:
    """The edited lines with their context. Runs that touch are joined."""
    hunks: list[range] = []
    for position, line in enumerate(lines):
        if line.sign == " ":
            continue
        start = max(position - _CONTEXT_LINES, 0)
        stop = min(position + _CONTEXT_LINES + 1, len(lines))
        if hunks and start <= hunks[-1].stop:
            start = hunks.pop().start
        hunks.append(range(start, stop))
    return hunks


def _span(lines_before: int, count: int) -> str:
    """Lines count from 1, but an empty span is named by the line before it."""
    first = lines_before + 1 if count else lines_before
    return f"{first},{count}"


def diff_lines(change: Diff, code: Code | None = None, rewired: bool = False) -> list[Line]:
    """Both sides in one listing: each graph in turn, under its signature.

    With `rewired`, a node that reads other nodes now has a line for each side too.
    """
    lines: list[Line] = []
    for old_prefix, prefix, level in change.levels():
        if level.before.nodes or level.after.nodes:
            if lines:
                lines.append(Line(" ", ""))
            lines += _heading(level.after if level.after.nodes else level.before, prefix)
            lines += _body(level, old_prefix, prefix, code or code_of, rewired)
    return lines


def _heading(graph: Graph, prefix: str) -> Iterator[Line]:
    path = prefix.removesuffix("/")
    title = f"graph {path}".rstrip() + ":"
    if graph.lowered:
        title += f"  # delegated to {graph.lowered.backend}"
    yield Line(" ", visible(title))
    if graph.signature:
        for spec in graph.signature.inputs:
            yield _signature_line("in ", spec)
        for spec in graph.signature.outputs:
            yield _signature_line("out", spec)


def _signature_line(direction: str, spec: Spec) -> Line:
    text = f"{INDENT}# {direction} {spec.name or '(literal)'}: {spec.kind}"
    if spec.target:
        text += f" {spec.target}"
    return Line(" ", visible(text))


def _body(level: Diff, old_prefix: str, prefix: str, code: Code, rewired: bool) -> Iterator[Line]:
    removed_after = _removed_lines(level, old_prefix, code)
    yield from removed_after.get(None, ())
    for node in level.after.nodes:
        yield from _node_lines(level, node, prefix + node.name, code, rewired)
        yield from removed_after.get(node.name, ())


def _removed_lines(level: Diff, old_prefix: str, code: Code) -> dict[str | None, list[Line]]:
    """By the new name of the last kept node that came before them, or None if none did."""
    removed_after: dict[str | None, list[Line]] = {}
    last_kept = None
    for node in level.before.nodes:
        if node.name in level.matches:
            last_kept = level.matches[node.name]
        else:
            line = Line("-", code(node), old_prefix + node.name, "removed")
            removed_after.setdefault(last_kept, []).append(line)
    return removed_after


def _node_lines(level: Diff, node: Node, path: str, code: Code, rewired: bool) -> list[Line]:
    if node.name not in level.sources:
        return [Line("+", code(node), path, "added")]
    old = level.before.by_name[level.sources[node.name]]
    reads_others = rewired and node.name in level.rewired and old.operands != node.operands
    if node.name not in level.changed and not reads_others:
        return [Line(" ", code(node), path)]
    changes = level.changed.get(node.name, ())
    hidden = [change for change in changes if change.field not in _FIELDS_IN_CODE]
    old_notes = [f"{change.name}: {change.before}" for change in hidden]
    new_notes = [f"{change.name}: {change.after}" for change in hidden]
    return [
        Line("-", code(old, *old_notes), path, "changed"),
        Line("+", code(node, *new_notes), path, "changed"),
    ]


def code_of(node: Node, *notes: str) -> str:
    """A node as one line. Its constant, its tag and the `notes` go into a comment."""
    comments = []
    if node.constant:
        comments.append(f"{node.constant.kind} {node.constant.name}")
    if node.tag:
        comments.append(node.tag)
    comments += notes
    line = INDENT + _statement(node)
    if comments:
        line += f"  # {'; '.join(comments)}"
    return visible(line)


def _statement(node: Node) -> str:
    arguments = [printed(value) for value in node.args]
    arguments += [f"{name}={printed(value)}" for name, value in node.kwargs.items()]
    if node.op == "output":
        return f"return {', '.join(arguments)}"
    result = f"{node.name}: {with_dim_order(node.type)}" if node.type else node.name
    if node.op == "placeholder":
        return f"{result} = input()"
    if node.op == "get_attr":
        return f"{result} = self.{node.target}"
    if node.op == "call_method" and arguments:
        receiver, *others = arguments
        return f"{result} = {receiver}.{node.target}({', '.join(others)})"
    owner = "self." if node.op == "call_module" else ""
    return f"{result} = {owner}{node.target}({', '.join(arguments)})"
