"""Builds a GraphModule node by node. Any graph can be written so, with exactly its ops."""

from typing import Any

from torch import fx, nn

from graphscope.experiments.pass_test.forms.inference import inference_lines
from graphscope.experiments.pass_test.forms.parts import Built, Parts
from graphscope.experiments.pass_test.spelling import Code, quoted


def node_by_node(parts: Parts) -> Built:
    """A program's weights are inputs like any other."""
    built = Built(parts.input_lines(parts.small.placeholders))
    _add_module(parts, built, parts.small.nodes, "graph", "module")
    built.lines += inference_lines(parts, parts.small.has_attributes)
    return built


def _add_module(parts: Parts, built: Built, nodes: list[fx.Node], graph: str, module: str) -> None:
    spell = parts.spell
    root: dict[str, Code] = {}
    built.lines.append(f"{graph} = torch.fx.Graph()")
    for node in nodes:
        if node.op == "output":
            built.lines.append(spell.call(f"{graph}.output", node.args, {}))
            continue
        variable = parts.name(node)
        if node.op == "placeholder":
            made = f"{graph}.placeholder({quoted(parts.label(node))})"
        elif node.op == "get_attr":
            made = f"{graph}.get_attr({quoted(_attribute(parts, built, node, root))})"
        else:
            is_layer = node.op == "call_module"
            target = _attribute(parts, built, node, root) if is_layer else node.target
            made = _call(parts, node, graph, target)
        built.lines.append(f"{variable} = {made}")
    built.lines += parts.meta_lines(nodes)
    built.lines.append(f"{module} = torch.fx.GraphModule({spell(root)}, {graph})")


def _call(parts: Parts, node: fx.Node, graph: str, target: Any) -> str:
    args = [target, tuple(node.args)]
    if node.kwargs:
        args.append(dict(node.kwargs))
    if parts.keeps_names:
        return parts.spell.call(f"{graph}.create_node", [node.op, *args], {"name": node.name})
    return parts.spell.call(f"{graph}.{node.op}", args, {})


def _attribute(parts: Parts, built: Built, node: fx.Node, root: dict[str, Code]) -> str:
    """Enters what the node reads or calls in `root`, and gives its name there."""
    for other, known in built.attributes.items():
        if other.graph is node.graph and other.target == node.target:
            return known
    variable = parts.spell.nodes[node]
    name = built.attributes[node] = str(node.target) if parts.keeps_names else variable
    value = parts.held_by(node)
    if not isinstance(value, nn.Module):
        root[name] = Code(parts.weight(node))
        return name
    holder = parts.header.variable(f"{variable}_module")
    if isinstance(value, fx.GraphModule):
        _add_module(parts, built, list(value.graph.nodes), parts.header.variable("graph"), holder)
    else:
        built.lines += parts.layer_lines(holder, node)
    root[name] = Code(holder)
    return name
