"""Writes values, operators and graphs as Python source. No text of the model becomes code."""

import base64
import io
import keyword
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket

from graphscope.model import GraphscopeError

Spell: TypeAlias = Callable[[fx.Node], str]
"""Gives the expression by which the source refers to a node."""

_USED_BY_THE_SOURCE = ("self", "torch", "operator", "math", "float", "slice", "complex")
_WRITTEN_BY_REPR = (str, bytes, int, float, bool, torch.dtype, torch.layout, torch.memory_format)
_MAX_INT64 = 2**63 - 1


def identifier(name: str) -> str:
    """A variable's name. It is different for different names."""
    is_plain = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) is not None
    if is_plain and name not in _USED_BY_THE_SOURCE and not keyword.iskeyword(name):
        return name
    return f"_{name.encode().hex()}"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def tuple_of(expressions: Sequence[str]) -> str:
    if len(expressions) == 1:
        return f"({expressions[0]},)"
    return f"({', '.join(expressions)})"


def literal(value: Any, spell: Spell = str) -> str:
    """An expression for anything that can be the argument of a node."""
    if isinstance(value, fx.Node):
        return spell(value)
    if isinstance(value, tuple):
        return tuple_of([literal(item, spell) for item in value])
    if isinstance(value, list):
        return "[" + ", ".join(literal(item, spell) for item in value) + "]"
    if isinstance(value, dict):
        entries = [f"{literal(key)}: {literal(item, spell)}" for key, item in value.items()]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, slice):
        return f"slice{literal((value.start, value.stop, value.step), spell)}"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if isinstance(value, OpOverload | OpOverloadPacket):
        return operator_name(value)
    if type(value) is complex:
        return f"complex{literal((value.real, value.imag))}"
    if type(value) is float and not math.isfinite(value):
        return f"float({str(value)!r})"
    if value is None or value is ... or type(value) in _WRITTEN_BY_REPR:
        return repr(value)
    raise GraphscopeError(f"a {type(value).__name__} cannot be written into a script")


def random_like(tensor: torch.Tensor) -> str:
    """An expression for random values of the same type and layout, drawn from `generator`.

    Positive floats stay positive, for a root or a logarithm. Integers keep their range, since they
    may be indices.
    """
    shape = list(tensor.shape)
    dtype = tensor.dtype
    if dtype.is_floating_point or dtype.is_complex:
        is_positive = dtype.is_floating_point and bool((tensor.float() > 0).all())
        function = "rand" if is_positive else "randn"
        text = f"torch.{function}({shape}, generator=generator)"
    else:
        low, high = _range_of(tensor)
        text = f"torch.randint({low}, {min(high + 1, _MAX_INT64)}, {shape}, generator=generator)"
    if dtype not in (torch.float32, torch.int64):
        text += f".to({dtype})"
    order = tensor.dim_order()
    if order != tuple(range(tensor.dim())):
        text = f"torch.empty_permuted({shape}, {order}, dtype={dtype}).copy_({text})"
    if tensor.device.type != "cpu":
        text += f".to({str(tensor.device)!r})"
    return text


def _range_of(integers: torch.Tensor) -> tuple[int, int]:
    if integers.numel() == 0:
        return 0, 0
    wide = integers.long()
    return int(wide.min()), int(wide.max())


def decoding(data: bytes) -> str:
    """An expression that gives these bytes."""
    return f"base64.b64decode({base64.b64encode(data).decode()!r})"


def loading(tensors: dict[str, torch.Tensor]) -> str:
    """An expression that gives these tensors."""
    file = io.BytesIO()
    # A view would bring the whole of its storage along.
    torch.save({name: tensor.clone() for name, tensor in tensors.items()}, file)
    return f"torch.load(io.BytesIO({decoding(file.getvalue())}), weights_only=True)"


def statements(nodes: Iterable[fx.Node], spell: Spell) -> Iterator[str]:
    """A statement for each call, and a function for each branch."""
    for node in nodes:
        if node.op == "get_attr" and isinstance(attribute(node), fx.GraphModule):
            yield from _branch(spell(node), attribute(node))
        elif node.op == "call_function":
            arguments = [literal(value, spell) for value in node.args]
            for name, value in node.kwargs.items():
                arguments.append(f"{identifier(name)}={literal(value, spell)}")
            call = f"{spell(node)} = {operator_name(node.target)}({', '.join(arguments)})"
            yield from _annotated(call, node)


def _annotated(statement: str, node: fx.Node) -> list[str]:
    """Export keeps `meta["custom"]`, by which Arm's partitioner knows that an op is quantized."""
    entries = []
    for key, value in node.meta.get("custom", {}).items():
        with suppress(GraphscopeError):
            entries.append(f"{literal(key)}: {literal(value)}")
    if not entries:
        return [statement]
    annotation = "{" + ", ".join(entries) + "}"
    # An annotation reaches the node only while meta is preserved.
    managers = f"torch.fx.traceback.preserve_node_meta(), torch.fx.traceback.annotate({annotation})"
    return [f"with {managers}:", *indented([statement])]


def attribute(node: fx.Node) -> Any:
    """The value of a `get_attr` node, or the module that a node calls."""
    return operator.attrgetter(str(node.target))(node.graph.owning_module)


def _branch(name: str, module: fx.GraphModule) -> list[str]:
    def spell(node: fx.Node) -> str:
        return identifier(node.name)

    graph = module.graph
    parameters = [spell(node) for node in graph.find_nodes(op="placeholder")]
    body = [
        *statements(graph.nodes, spell),
        f"return {literal(graph.output_node().args[0], spell)}",
    ]
    return [f"def {name}({', '.join(parameters)}):", *indented(body)]


def operator_name(target: Any) -> str:
    words = _path_to(target)
    if not words or not all(word.isidentifier() for word in words):
        raise GraphscopeError(f"a call of {target!r} cannot be written into a script")
    return ".".join(words)


def _path_to(target: Any) -> list[str]:
    if isinstance(target, OpOverload | OpOverloadPacket):
        return ["torch", "ops", *str(target).split(".")]
    name = getattr(target, "__name__", "")
    if isinstance(target, HigherOrderOperator):
        return ["torch", "ops", "higher_order", name]
    for module in (operator, math, torch):
        if getattr(module, name, None) is target:
            return [module.__name__, name]
    return []
