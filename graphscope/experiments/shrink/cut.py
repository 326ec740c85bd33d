"""Some of a program's ops as a program of their own. Each cut edge becomes an input."""

import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.execute.isolation import isolated, seeded
from graphscope.experiments.shrink import source
from graphscope.experiments.shrink.source import identifier, literal
from graphscope.model import GraphscopeError

Kept = Literal["nothing", "inputs", "weights"]
"""Which of the user's values a cut has; the others are random. `weights` includes the inputs."""


@dataclass(frozen=True, eq=False)
class Cut:
    """It is made by running its source, so a script shows exactly what was tried."""

    lines: list[str]
    """They define `program`, and read real values from `saved`."""
    saved: dict[str, torch.Tensor]
    kept: Kept

    def program(self) -> ExportedProgram:
        names: dict[str, Any] = {"saved": {k: v.clone() for k, v in self.saved.items()}}
        with seeded():
            exec("\n".join(["import math, operator, torch", *self.lines]), names)
        exported: ExportedProgram = names["program"]
        return exported


class Cutter:
    def __init__(self, program: ExportedProgram) -> None:
        if not isinstance(program, ExportedProgram):
            raise GraphscopeError(
                f"shrink takes an ExportedProgram, not a {type(program).__name__}"
            )
        if program.example_inputs is None:
            raise GraphscopeError("the program has no example inputs; export it again")
        self._module = program.module()
        self._nodes = [node for node in self._module.graph.nodes if node.op != "call_module"]
        self._values = _values(self._module, pytree.tree_leaves(program.example_inputs))
        self.ops = [node for node in self._nodes if _is_op(node)]
        """In running order. A getitem goes with the op whose result it takes."""

    def around(self, names: Collection[str], radius: int) -> list[fx.Node]:
        """The ops of these names, and those that are at most `radius` ops away."""
        near = {_owner(node) for node in self._nodes if node.name in names}
        for _ in range(radius):
            members = [node for node in self._nodes if _owner(node) in near]
            near |= {_owner(n) for node in members for n in (*node.all_input_nodes, *node.users)}
            near.intersection_update(self.ops)
        return [op for op in self.ops if op in near]

    def cut(self, ops: Collection[fx.Node], kept: Kept) -> Cut:
        chosen = set(ops)
        calls = [node for node in self._nodes if _owner(node) in chosen]
        chosen.update(calls)
        read = {given for node in calls for given in node.all_input_nodes} - chosen
        outside = [node for node in self._nodes if node in read]
        tensors = [node for node in outside if torch.is_tensor(self._values[node])]
        weights = [node for node in tensors if node.op == "get_attr"]
        inputs = [node for node in tensors if node.op != "get_attr"]
        branches = [node for node in outside if isinstance(self._values[node], fx.GraphModule)]
        real = {"nothing": [], "inputs": inputs, "weights": tensors}[kept]
        numbers, held = read.difference(tensors, branches), set(weights)
        saved = {identifier(node.name): self._values[node].detach() for node in real}

        def name_of(node: fx.Node) -> str:
            if node in numbers:
                return literal(self._values[node])
            return "self." * (node in held) + identifier(node.name)

        def value(node: fx.Node) -> str:
            name = identifier(node.name)
            return f"saved[{name!r}]" if name in saved else source.drawn_like(self._values[node])

        results = [
            node
            for node in calls
            if torch.is_tensor(self._values[node])
            and (chosen.isdisjoint(node.users) or any(u.op == "output" for u in node.users))
        ]
        shapes = tuple(map(_dynamic_sizes, inputs))
        dynamic = f", dynamic_shapes=({', '.join(shapes)},)" if set(shapes) - {"None"} else ""
        lines = [
            "class Cut(torch.nn.Module):",
            "    def __init__(self):",
            "        super().__init__()",
            *(f"        {self._registered(node, value(node))}" for node in weights),
            "",
            f"    def forward({', '.join(['self', *map(name_of, inputs)])}):",
            *(f"        {line}" for line in source.body([*branches, *calls], name_of)),
            f"        return {literal(results[0] if len(results) == 1 else (*results,), name_of)}",
            "",
            "",
            "torch.manual_seed(0)",
            f"inputs = ({''.join(f'{value(node)}, ' for node in inputs).rstrip()})",
            f"program = torch.export.export(Cut(), inputs{dynamic})",
        ]
        return Cut(lines, saved, kept)

    def _registered(self, node: fx.Node, value: str) -> str:
        name, weight = identifier(node.name), source.attribute(node)
        if isinstance(weight, torch.nn.Parameter):
            frozen = ", requires_grad=False" * (not weight.requires_grad)
            return f"self.{name} = torch.nn.Parameter({value}{frozen})"
        if node.target in dict(self._module.named_buffers(remove_duplicate=False)):
            return f"self.register_buffer({name!r}, {value})"
        return f"self.{name} = {value}"


def _owner(node: fx.Node) -> fx.Node:
    return _owner(node.all_input_nodes[0]) if node.target is operator.getitem else node


def _is_op(node: fx.Node) -> bool:
    return node.op == "call_function" and node.target is not operator.getitem


def _dynamic_sizes(node: fx.Node) -> str:
    shape = getattr(node.meta.get("val"), "shape", ())
    axes = [
        f"{at}: torch.export.Dim.AUTO" for at, size in enumerate(shape) if type(size) is not int
    ]
    return f"{{{', '.join(axes)}}}" if axes else "None"


def _values(module: fx.GraphModule, inputs: list[Any]) -> dict[fx.Node, Any]:
    """Each node's value as it was made. The run writes to none of the user's tensors."""
    values: dict[fx.Node, Any] = {}
    written, given = set(_written(module.graph)), iter(inputs)

    def clone(value: Any) -> Any:
        return pytree.tree_map_only(torch.Tensor, torch.clone, value)

    class Keeping(fx.Interpreter):
        def run_node(self, n: fx.Node) -> Any:
            if n.op in ("call_module", "output"):
                return None
            value = next(given) if n.op == "placeholder" else super().run_node(n)
            shared = n.op == "get_attr" and n not in written
            values[n] = value if shared else clone(value)
            return clone(value) if n.op != "call_function" and not shared else value

    with isolated(), seeded():
        Keeping(module).run(enable_io_processing=False)
    return values


def _written(graph: fx.Graph) -> Iterator[fx.Node]:
    """Every attribute but the parameters, unless some op writes in place: then those too."""
    in_place = any(node.op == "call_function" and node.is_impure() for node in graph.nodes)
    for node in graph.find_nodes(op="get_attr"):
        if in_place or not isinstance(source.attribute(node), torch.nn.Parameter):
            yield node
