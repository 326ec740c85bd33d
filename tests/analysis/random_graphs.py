"""Random FX graphs as plain rows, with the edits and renamings that passes make."""

import torch
from hypothesis import strategies as st
from torch import fx

aten = torch.ops.aten
UNARY = [aten.relu.default, aten.neg.default, aten.sin.default]
BINARY = [aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor]


@st.composite
def programs(draw, most=25):
    """Rows of (target, operands); an operand is an earlier row's number, or a float."""
    rows = [(None, ())] * draw(st.integers(1, 3))
    for _ in range(draw(st.integers(1, most))):
        earlier = st.integers(max(0, len(rows) - 6), len(rows) - 1)
        target = draw(st.sampled_from(UNARY + BINARY))
        operands = [draw(earlier)]
        if target in BINARY:
            operands.append(draw(earlier | st.sampled_from([1.0, 2.0])))
        rows.append((target, tuple(operands)))
    return rows


def build(rows, random=None, reorder=False):
    """With `random`, the usual names go to other nodes; `reorder` also shuffles the schedule."""
    names = [f"n{number}" for number in range(len(rows))]
    if random:
        random.shuffle(names)
    order = schedule(rows, random) if reorder else range(len(rows))
    graph = fx.Graph()
    nodes = {}
    for number in order:
        target, operands = rows[number]
        args = tuple(nodes[value] if isinstance(value, int) else value for value in operands)
        if target is None:
            nodes[number] = graph.placeholder(names[number])
        else:
            nodes[number] = graph.create_node("call_function", target, args, name=names[number])
    read = {number for _, operands in rows for number in rows_read(operands)}
    graph.output(tuple(nodes[number] for number in range(len(rows)) if number not in read))
    return graph, nodes


def rows_read(operands):
    return {value for value in operands if isinstance(value, int)}


def schedule(rows, random):
    """A random order of the rows in which each comes after those that it reads."""
    order = [number for number, (target, _) in enumerate(rows) if target is None]
    while len(order) < len(rows):
        ready = [
            number
            for number, (_, operands) in enumerate(rows)
            if number not in order and rows_read(operands) <= set(order)
        ]
        order.append(random.choice(ready))
    return order


def edit(graph, random):
    """Inserts, bypasses, replaces or rewires one call, or swaps its operands."""
    calls = [node for node in graph.nodes if node.op == "call_function"]
    if not calls:
        return
    node = random.choice(calls)
    kind = random.choice(["insert", "bypass", "replace", "rewire", "swap"])
    if kind == "insert":
        with graph.inserting_before(node):
            node.update_arg(0, graph.call_function(random.choice(UNARY), (node.args[0],)))
    elif kind == "rewire":
        nodes = list(graph.nodes)
        node.update_arg(0, random.choice(nodes[: nodes.index(node)]))
    elif kind == "swap":
        if all(isinstance(value, fx.Node) for value in node.args):
            node.args = node.args[::-1]
    else:
        with graph.inserting_before(node):
            first = node.args[0]
            heir = first if kind == "bypass" else graph.call_function(aten.cos.default, (first,))
        node.replace_all_uses_with(heir)
        graph.erase_node(node)
