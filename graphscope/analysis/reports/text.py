"""Graphs and diffs as FX code."""

from collections.abc import Callable, Iterator
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

from graphscope.analysis.diff.diff import Diff, diff
from graphscope.model import Graph, Node, Spec, printed, with_dim_order

INDENT = "    "
_CONTEXT = 3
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
    edits = [at for at, line in enumerate(lines) if line.sign != " "]
    near = sorted({at + by for at in edits for by in range(-_CONTEXT, _CONTEXT + 1)})
    olds, news = ([0, *accumulate(line.sign != sign for line in lines)] for sign in "+-")
    text = ["--- before", "+++ after"] if edits else []
    kept = enumerate(at for at in near if 0 <= at < len(lines))
    for _, run in groupby(kept, lambda pair: pair[1] - pair[0]):
        hunk = [at for _, at in run]
        start, stop = hunk[0], hunk[-1] + 1
        old, new = (f"{n[start] + (n[stop] > n[start])},{n[stop] - n[start]}" for n in (olds, news))
        text += [f"@@ -{old} +{new} @@", *(line.sign + line.text for line in lines[start:stop])]
    return "".join(f"{line}\n" for line in text)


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
    backend = f"  # delegated to {graph.lowered.backend}" if graph.lowered else ""
    yield Line(" ", _one_line(f"graph {prefix.removesuffix('/')}".rstrip() + f":{backend}"))
    if graph.signature:
        for word, specs in (("in ", graph.signature.inputs), ("out", graph.signature.outputs)):
            for spec in specs:
                yield Line(" ", _one_line(f"{INDENT}# {word} {_spec(spec)}"))


def _spec(spec: Spec) -> str:
    return f"{spec.name or '(literal)'}: {spec.kind}" + (f" {spec.target}" if spec.target else "")


def _body(level: Diff, old_prefix: str, prefix: str, code: Code, rewired: bool) -> Iterator[Line]:
    # A removed node stands after the last kept node that came before it.
    removed: dict[str | None, list[Line]] = {}
    anchor = None
    for node in level.before.nodes:
        if node.name in level.matches:
            anchor = level.matches[node.name]
        else:
            line = Line("-", code(node), old_prefix + node.name, "removed")
            removed.setdefault(anchor, []).append(line)
    yield from removed.get(None, ())
    for node in level.after.nodes:
        path = prefix + node.name
        if node.name not in level.sources:
            yield Line("+", code(node), path, "added")
        elif (old := level.before.by_name[level.sources[node.name]]) and (
            node.name in level.changed
            or (rewired and node.name in level.rewired and old.operands != node.operands)
        ):
            fields = level.changed.get(node.name, ())
            unseen = [
                f for f in fields if f.field not in ("args", "kwargs", "target", "type", "tag")
            ]
            yield Line("-", code(old, *(f"{f.name}: {f.before}" for f in unseen)), path, "changed")
            yield Line("+", code(node, *(f"{f.name}: {f.after}" for f in unseen)), path, "changed")
        else:
            yield Line(" ", code(node), path)
        yield from removed.get(node.name, ())


def code_of(node: Node, *notes: str) -> str:
    arguments = [*map(printed, node.args), *(f"{k}={printed(v)}" for k, v in node.kwargs.items())]
    result = f"{node.name}: {with_dim_order(node.type)}" if node.type else node.name
    if node.op == "output":
        code = f"return {', '.join(arguments)}"
    elif node.op == "placeholder":
        code = f"{result} = input()"
    elif node.op == "get_attr":
        code = f"{result} = self.{node.target}"
    elif node.op == "call_method" and arguments:
        code = f"{result} = {arguments[0]}.{node.target}({', '.join(arguments[1:])})"
    else:
        owner = "self." if node.op == "call_module" else ""
        code = f"{result} = {owner}{node.target}({', '.join(arguments)})"
    constant = node.constant and f"{node.constant.kind} {node.constant.name}"
    comments = [note for note in (constant, node.tag, *notes) if note]
    return _one_line(INDENT + code + (f"  # {'; '.join(comments)}" if comments else ""))


def _one_line(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
