"""The graph that a test is to build, and what must be known of it to write that."""

import operator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.meta import quant_keys
from graphscope.experiments.pass_test.operator_names import is_dialect_op
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.shrink import signature
from graphscope.experiments.shrink.edge_values import made_up, stated_value
from graphscope.experiments.shrink.source import attribute


@dataclass(frozen=True, eq=False)
class SmallGraph:
    call: PassCall

    @cached_property
    def nodes(self) -> list[fx.Node]:
        return list(self.call.module.graph.nodes)

    @cached_property
    def ops(self) -> list[fx.Node]:
        """A getitem goes with the op whose result it takes."""
        calls = [node for node in self.nodes if node.op.startswith("call_")]
        return [node for node in calls if node.target is not operator.getitem]

    @cached_property
    def placeholders(self) -> list[fx.Node]:
        return [node for node in self.nodes if node.op == "placeholder"]

    @cached_property
    def weights(self) -> dict[fx.Node, signature.LiftedWeight]:
        program = self.call.program
        return {} if program is None else signature.lifted_weights(program, self.placeholders)

    @cached_property
    def inputs(self) -> list[fx.Node]:
        return [node for node in self.placeholders if node not in self.weights]

    @cached_property
    def values(self) -> dict[fx.Node, Any]:
        """Of each placeholder."""
        values = {node: weight.value for node, weight in self.weights.items()}
        given, inputs = self.inputs, self.call.inputs
        if not isinstance(inputs, str) and len(inputs.leaves) == len(given):
            return values | dict(zip(given, inputs.leaves, strict=True))
        return values | {node: made_up(node) for node in given}

    @cached_property
    def tensors(self) -> dict[str, torch.Tensor]:
        """By the name of the placeholder, or the dotted name of the attribute."""
        held = {node.name: self.values[node] for node in self.placeholders}
        for node in self.nodes:
            if node.op in ("get_attr", "call_module"):
                value = held[str(node.target)] = attribute(node)
                if isinstance(value, torch.nn.Module):
                    held |= value.state_dict(prefix=f"{node.target}.")
        return {name: value for name, value in held.items() if isinstance(value, torch.Tensor)}

    @cached_property
    def outputs(self) -> list[Any]:
        return signature.outputs_of(self.call.module.graph)

    @cached_property
    def mutations(self) -> list[signature.Write]:
        return signature.writes(self.call.program, self.call.module.graph, self.nodes)

    def mutated_by(self, write: signature.Write) -> fx.Node:
        for node, weight in self.weights.items():
            if weight.spec.target == write.spec.target:
                return node
        return next(node for node in self.placeholders if node.name == write.spec.target)

    @cached_property
    def written(self) -> list[fx.Node]:
        """The inputs and the buffers that a call changes."""
        nodes = [self.mutated_by(write) for write in self.mutations]
        for node in self.ops:
            if _writes(node) and node.all_input_nodes:
                nodes.append(_owner_of_memory(node.all_input_nodes[0]))
        return [node for node in dict.fromkeys(nodes) if node not in self.ops]

    def has_meta(self, key: str) -> bool:
        return any(key in node.meta for node in self.nodes)

    @property
    def has_quant_meta(self) -> bool:
        return any(node.meta.get(key) for node in self.nodes for key in quant_keys())

    @property
    def is_in_a_dialect(self) -> bool:
        return any(is_dialect_op(node.target) for node in self.ops)

    @property
    def has_attributes(self) -> bool:
        return any(node.op in ("get_attr", "call_module") for node in self.nodes)

    @property
    def has_dynamic_sizes(self) -> bool:
        for node in self.placeholders:
            value = node.meta.get("val", node.meta.get("example_value"))
            sizes = pytree.tree_leaves(list(getattr(value, "shape", [value])))
            if any(isinstance(size, torch.SymInt) for size in sizes):
                return True
        return False

    @cached_property
    def examples(self) -> dict[fx.Node, torch.Tensor]:
        """For the inputs on which the fault shows at another size than the graph was traced at."""
        examples = {}
        for node in self.inputs:
            value = self.values[node]
            if torch.is_tensor(value) and torch.is_tensor(stated_value(node)):
                with suppress(ValueError):  # Its size depends on data.
                    examples[node] = made_up(node)
        return {node: x for node, x in examples.items() if x.shape != self.values[node].shape}

    @property
    def is_random(self) -> bool:
        for node in self.ops:
            tags = getattr(operators.unwrapped(node.target), "tags", ())
            if torch.Tag.nondeterministic_seeded in tags:
                return True
        return False

    @property
    def quantizes(self) -> bool:
        return any(operators.quantizes(operators.unwrapped(node.target)) for node in self.ops)


def _writes(node: fx.Node) -> bool:
    target = operators.unwrapped(node.target)
    if isinstance(target, OpOverload):
        return bool(target._schema.is_mutable)
    name = operators.name_of(target)
    is_marked = name.endswith("_") and not name.endswith("__") and not hasattr(operator, name)
    return is_marked or target in (operator.setitem, operator.iadd, operator.isub, operator.imul)


def _owner_of_memory(node: fx.Node) -> fx.Node:
    while node.op.startswith("call_") and node.all_input_nodes:
        target = operators.unwrapped(node.target)
        if isinstance(target, OpOverload) and not (target.is_view or _writes(node)):
            break
        node = node.all_input_nodes[0]
    return node
