"""What all forms write alike: the inputs, the names of nodes, their meta, weights and layers."""

import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx, nn

from graphscope.execute import operators
from graphscope.experiments.pass_test.header import UnwritableError
from graphscope.experiments.pass_test.small_graph import SmallGraph
from graphscope.experiments.pass_test.spelling import Spelling
from graphscope.experiments.pass_test.variant import DYNAMIC_SIZES, META, NODE_NAMES, Variant
from graphscope.experiments.pass_test.wrapping import INDENT, WIDTH
from graphscope.experiments.shrink.source import attribute, tuple_of

INFERRED_META = ("val", "example_value", "tensor_meta")
"""The test has torch work these out."""
_INPUT_NAMES = ("x", "y", "z", "u", "v", "w")


@dataclass(slots=True)
class Built:
    lines: list[str] = field(default_factory=list)
    definition: list[str] = field(default_factory=list)
    """What stands above the test."""
    module: str = "module"
    """The GraphModule that a pass is given."""
    runnable: str = "module"
    """The module that takes `inputs`."""
    attributes: dict[fx.Node, str] = field(default_factory=dict)
    """The name that each weight has in `runnable`."""


class Parts:
    def __init__(
        self, small: SmallGraph, variant: Variant, spell: Spelling, meant_keys: frozenset[str]
    ) -> None:
        """`meant_keys` are the keys of meta that a test has in any case."""
        self.small = small
        self.variant = variant
        self.spell = spell
        self.header = spell.header
        self.keeps_names = NODE_NAMES in variant.details
        self._meant_keys = meant_keys

    @property
    def examples(self) -> str:
        """The variable with the inputs that the graph is traced on."""
        has_other_sizes = DYNAMIC_SIZES in self.variant.details and self.small.examples
        return "examples" if has_other_sizes else "inputs"

    def input_lines(self, inputs: list[fx.Node]) -> list[str]:
        lines = [f"inputs = {tuple_of([self._value(node) for node in inputs])}"]
        if self.examples != "inputs":
            examples = [self._example(node, f"inputs[{i}]") for i, node in enumerate(inputs)]
            lines.append(f"examples = {tuple_of(examples)}")
        return lines

    def _example(self, node: fx.Node, given: str) -> str:
        if node not in self.small.examples:
            return given
        return f"{given}.new_ones({tuple(self.small.examples[node].shape)})"

    def weight(self, node: fx.Node) -> str:
        value = self.held_by(node)
        if not isinstance(value, nn.Parameter):
            return self._value(node)
        frozen = "" if value.is_floating_point() else ", requires_grad=False"
        return f"torch.nn.Parameter({self._value(node)}{frozen})"

    def held_by(self, node: fx.Node) -> Any:
        return self.small.values.get(node) if node.op == "placeholder" else attribute(node)

    def _value(self, node: fx.Node) -> str:
        value = self.held_by(node)
        if not isinstance(value, torch.Tensor):
            return self.spell(value)
        return self._tensor(node.name if node.op == "placeholder" else str(node.target))

    def _tensor(self, name: str) -> str:
        if name not in self.variant.tensors:
            raise UnwritableError(f"no random tensor can stand in for {name}")
        return self.variant.tensors[name]

    def layer_lines(self, holder: str, node: fx.Node) -> Iterator[str]:
        """A new layer has random weights. A norm's are all alike, and would hide a fault."""
        layer = attribute(node)
        yield f"{holder} = {self.spell.instance(layer)}{'' if layer.training else '.eval()'}"
        if isinstance(layer, nn.Linear | nn.modules.conv._ConvNd | nn.Embedding):
            return
        for name, tensor in layer.state_dict().items():
            if name.isidentifier() and torch.is_tensor(tensor) and tensor.is_floating_point():
                yield f"{holder}.{name}.data = {self._tensor(f'{node.target}.{name}')}"

    def name(self, node: fx.Node) -> str:
        """After what it is, since the names of a real model are long and may be private."""
        if self.keeps_names:
            wanted = node.name
        elif node.op.startswith("call_"):
            wanted = _op_name(node)
        elif node.op == "placeholder" and node not in self.small.weights:
            taken = self.spell.nodes.values()
            wanted = next((name for name in _INPUT_NAMES if name not in taken), "x")
        elif isinstance(self.held_by(node), fx.GraphModule):
            wanted = "branch"
        else:
            wanted = _role(node)
        self.spell.nodes[node] = self.header.variable(wanted)
        return self.spell.nodes[node]

    def label(self, node: fx.Node) -> str:
        """Its name in the test's graph."""
        return node.name if self.keeps_names else self.spell.nodes[node]

    def meant_meta(self, node: fx.Node) -> list[str]:
        """An input has the meta of the op that it was cut from, where that means nothing."""
        if node.op in ("placeholder", "output"):
            return []
        return [key for key in node.meta if key in self._meant_keys and _is_set(node.meta[key])]

    def meta_lines(self, nodes: list[fx.Node], suffix: str = "") -> Iterator[str]:
        for node in nodes:
            wanted = {*self.meant_meta(node), *self.variant.named(META)}.difference(INFERRED_META)
            for key, value in node.meta.items():
                if key in wanted and node.op != "output":
                    with suppress(UnwritableError):
                        self.spell.check(value)
                        place = f"{self.spell.nodes[node]}{suffix}.meta[{self.spell(key)}]"
                        yield from self._assignments(place, value)

    def _assignments(self, place: str, value: Any) -> Iterator[str]:
        """A dict that is too long for one line gets a line for each entry."""
        whole = f"{place} = {self.spell(value)}"
        if type(value) is not dict or len(value) < 2 or len(2 * INDENT + whole) <= WIDTH:
            yield whole
            return
        first, *others = value.items()
        yield f"{place} = {self.spell(dict([first]))}"
        for key, item in others:
            yield f"{place}[{self.spell(key)}] = {self.spell(item)}"


def _is_set(value: Any) -> bool:
    is_empty = isinstance(value, dict | list | tuple) and not value
    return not (value is None or value is False or is_empty)


def _op_name(node: fx.Node) -> str:
    if node.target is operator.getitem:
        return "item"
    if node.op == "call_module":
        return type(attribute(node)).__name__.lower()
    target = operators.unwrapped(node.target)
    name = getattr(target, "_opname", None) or operators.name_of(target)
    words = name.strip("_").lower().removeprefix("native_").removesuffix("_copy").split("_")
    return "_".join(words[:1] if "per" in words else words[:2])


def _role(weight: fx.Node) -> str:
    """The name of the parameter as which its first reader takes it."""
    for user in weight.users:
        schema = getattr(operators.unwrapped(user.target), "_schema", None)
        for parameter, given in zip(getattr(schema, "arguments", ()), user.args, strict=False):
            if given is weight and parameter.name not in ("self", "input", "other"):
                return str(parameter.name)
    return "weight"
