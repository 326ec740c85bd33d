"""Writes values, operators and graphs as Python source. No text of the model becomes code."""

import base64
import io
import keyword
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload

from graphscope.model import GraphscopeError

_RESERVED = ("self", "torch", "operator", "math", "float", "slice", "complex")


def identifier(name: str) -> str:
    """Different for different names."""
    plain = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in _RESERVED
    return name if plain and not keyword.iskeyword(name) else f"_{name.encode().hex()}"


def literal(value: Any, name_of: Callable[[fx.Node], str] = str) -> str:
    if isinstance(value, fx.Node):
        return name_of(value)
    if isinstance(value, tuple | list):
        items = ", ".join(literal(item, name_of) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{literal(k)}: {literal(v, name_of)}" for k, v in value.items()) + "}"
        )
    if isinstance(value, slice):
        return f"slice{literal((value.start, value.stop, value.step), name_of)}"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    if type(value) is float and not math.isfinite(value):
        return f"float({str(value)!r})"
    plain = str, bytes, int, float, complex, bool, torch.dtype, torch.layout, torch.memory_format
    if value is None or value is ... or type(value) in plain:
        return repr(value)
    raise GraphscopeError(f"a {type(value).__name__} cannot be written into a script")


def drawn_like(tensor: torch.Tensor) -> str:
    """Random values of the same type and layout. Integers keep their range: they may be indices."""
    shape, dtype = list(tensor.shape), tensor.dtype
    if dtype.is_floating_point or dtype.is_complex:
        is_positive = dtype.is_floating_point and bool((tensor > 0).all())
        text = f"torch.{'rand' if is_positive else 'randn'}({shape})"
        text += f".to({dtype})" * (dtype != torch.float32)
    else:
        low, high = (int(tensor.min()), int(tensor.max())) if tensor.numel() else (0, 0)
        text = f"torch.randint({low}, {min(high + 1, 2**63 - 1)}, {shape}).to({dtype})"
    order = tensor.dim_order()
    if order != tuple(range(tensor.dim())):
        text = f"torch.empty_permuted({shape}, {order}, dtype={dtype}).copy_({text})"
    return text


def packed(tensors: dict[str, torch.Tensor]) -> str:
    """An expression that gives them back."""
    torch.save({name: tensor.clone() for name, tensor in tensors.items()}, file := io.BytesIO())
    text = base64.b64encode(file.getvalue()).decode()
    return f"torch.load(io.BytesIO(base64.b64decode({text!r})), weights_only=True)"


def body(nodes: Iterable[fx.Node], name_of: Callable[[fx.Node], str]) -> Iterator[str]:
    """A statement for each call, and a function for each branch."""
    for node in nodes:
        if node.op == "get_attr" and isinstance(inner := attribute(node), fx.GraphModule):
            yield from _branch(name_of(node), inner)
        elif node.op == "call_function":
            given = [literal(value, name_of) for value in node.args]
            given += [f"{identifier(k)}={literal(v, name_of)}" for k, v in node.kwargs.items()]
            yield f"{name_of(node)} = {_callable(node.target)}({', '.join(given)})"


def attribute(node: fx.Node) -> Any:
    return operator.attrgetter(str(node.target))(node.graph.owning_module)


def _branch(name: str, module: fx.GraphModule) -> Iterator[str]:
    def name_of(node: fx.Node) -> str:
        return identifier(node.name)

    inputs = ", ".join(map(name_of, module.graph.find_nodes(op="placeholder")))
    yield f"def {name}({inputs}):"
    yield from (f"    {line}" for line in body(module.graph.nodes, name_of))
    yield f"    return {literal(module.graph.output_node().args[0], name_of)}"


def _callable(target: Any) -> str:
    if isinstance(target, OpOverload):
        words = ["torch", "ops", *str(target).split(".")]
    elif isinstance(target, HigherOrderOperator):
        words = ["torch", "ops", "higher_order", target.__name__]
    else:
        name = getattr(target, "__name__", "")
        owners = (m.__name__ for m in (operator, math, torch) if getattr(m, name, None) is target)
        words = [next(owners, ""), name]
    if not all(map(str.isidentifier, words)):
        raise GraphscopeError(f"a call of {target!r} cannot be written into a script")
    return ".".join(words)
