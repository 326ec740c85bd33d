"""Copies a live graph into a RunnableGraph."""

import copy
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx, nn

from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.targets import is_lowered
from graphscope.capture.snapshot.value_types import SYMBOLIC
from graphscope.execute import operators
from graphscope.execute.copies import Copies, UnrunnableError, WeightCopy, module_copy
from graphscope.execute.emulation import emulated
from graphscope.execute.meta import fused_activation
from graphscope.execute.runnable import Op, RunnableGraph, Slot
from graphscope.execute.weights import Weight, Weights, assign, weights_of, written_by


def freeze(graph: fx.Graph, root: Any, sources: Sequence[Weights], copies: Copies) -> RunnableGraph:
    """`root` owns the attributes that `graph` reads, and `sources` know its lifted inputs."""
    return _Freezer(copies).graph(graph, root, sources)


class _Freezer:
    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._seen: dict[int, WeightCopy] = {}

    def graph(
        self, graph: fx.Graph, root: Any, sources: Sequence[Weights], backend: str | None = None
    ) -> RunnableGraph:
        placeholders = [node for node in graph.nodes if node.op == "placeholder"]
        lifted: dict[str, Weight | None] = {
            node.name: weight and Weight(weight.name, self._hold(weight.name, weight.value))
            for node, weight in zip(placeholders, assign(placeholders, sources), strict=True)
        }
        slots: dict[fx.Node, Slot] = {}
        ops = []
        outputs = 0
        for node in graph.nodes:
            if node.op == "placeholder":
                weight = lifted[node.name]
                ops.append(
                    _weight(node, weight.name, weight.value) if weight else self._input(node)
                )
            elif node.op == "get_attr":
                ops.append(self._attribute(node, root))
            else:
                ops.append(self._call(node, root, slots))
            if node.op == "output" and isinstance(node.args[0], tuple | list):
                outputs = len(node.args[0])
            slots[node] = Slot(len(slots))
        return RunnableGraph(tuple(ops), Weights(lifted, written_by(outputs, sources)), backend)

    def _hold(self, name: str, value: Any) -> WeightCopy:
        if isinstance(value, WeightCopy):
            return value
        if not isinstance(value, torch.Tensor):
            raise UnrunnableError(f"{name} is no tensor, and cannot be copied safely")
        if id(value) not in self._seen:
            self._seen[id(value)] = self._copies.of(name, value)
        return self._seen[id(value)]

    def _input(self, node: fx.Node) -> Op:
        stated, default, expects = node.meta.get("val"), None, None
        if isinstance(stated, torch.Tensor):
            expects = stated.dtype, tuple(s if type(s) is int else None for s in stated.shape)
            # A pass that lifts an attribute without a program to put it in leaves it in `val`.
            default = self._hold(node.name, stated) if is_real(stated) else None
        if node.args:
            default = WeightCopy(node.args[0])
        weights = (default,) if default else ()
        key = ("input", repr(node.args) if node.args else default)
        return Op(node.name, "input", default, expects=expects, weights=weights, key=key)

    def _attribute(self, node: fx.Node, root: Any) -> Op:
        name = str(node.target)
        value = _fetch(root, name)
        if (inner := self._subgraph(value)) is not None:
            return Op(node.name, "subgraph", inner, attribute=name, key=inner.key)
        if isinstance(value, torch.Tensor | torch.ScriptObject | nn.Module):
            return _weight(node, name, self._hold(name, value))
        return Op(
            node.name, "weight", WeightCopy(copy.deepcopy(value)), attribute=name, key=repr(value)
        )

    def _subgraph(self, value: Any) -> RunnableGraph | None:
        if is_lowered(value):
            inner = value.original_module
            sources = [weights_of(inner)]
            return self.graph(inner.graph, inner.graph_module, sources, value.backend_id)
        return self.graph(value.graph, value, ()) if isinstance(value, fx.GraphModule) else None

    def _call(self, node: fx.Node, root: Any, slots: dict[fx.Node, Slot]) -> Op:
        kind: Any = node.op.removeprefix("call_")
        target: Any = node.target
        kwargs: Any = node.kwargs
        args, name = node.args, ""
        identity = target
        if kind == "function":
            target, kwargs = operators.runnable(target, kwargs)
            identity = target = emulated(target, node)
        elif kind == "module":
            name = target
            kind, target, identity = self._module(name, _fetch(root, name))
        settings = identity if kind == "module" else ()
        if target is operators.nothing:
            args, kwargs = (), {}
        reads: list[int] = []
        literals: list[WeightCopy] = []

        def frozen(value: Any) -> Any:
            if isinstance(value, fx.Node):
                if value not in slots:
                    raise UnrunnableError(f"{node.name} reads {value.name} before it is defined")
                reads.append(slots[value].index)
                return slots[value]
            if isinstance(value, SYMBOLIC):
                if target is operators.alloc:
                    return None
                raise UnrunnableError(f"{node.name} has a symbolic size as a literal argument")
            if isinstance(value, torch.Tensor):
                literals.append(self._hold(f"{node.name} {len(literals)}", value))
                return literals[-1]
            return value

        own = fx.node.map_aggregate((args, dict(kwargs)), frozen)
        clamp = fused_activation(node)
        # The repr tells 1 from 1.0 and True, which compare equal.
        key = (kind, identity, repr(own), clamp, *literals)
        weights = (*literals, *(value for *_, value in settings if isinstance(value, WeightCopy)))
        delegate = getattr(target, "_name", None) == "executorch_call_delegate"
        unpacks = delegate and isinstance(node.meta.get("val"), torch.Tensor)
        args, kwargs = own
        return Op(
            node.name, kind, target, args, kwargs, tuple(reads), name,
            clamp=clamp, unpacks=unpacks, weights=weights, key=key,
        )  # fmt: skip

    def _module(self, name: str, module: Any) -> tuple[str, Any, Any]:
        """The kind, target and identity of a call to `module`."""
        if (inner := self._subgraph(module)) is not None:
            return "call_subgraph", inner, inner.key
        classes = {base.__name__ for base in type(module).__mro__}
        if "ObserverBase" in classes:
            return "function", operators.unchanged, None
        if "GuardsFn" in classes:
            return "function", operators.nothing, None
        twin = module_copy(module, name, self._hold)
        settings = [
            (type(part), key, value)
            for part in twin.modules()
            for key, value in (vars(part) | part._parameters | part._buffers).items()
            if isinstance(value, WeightCopy | int | float | str | tuple)
        ]
        return "module", twin, tuple(settings)


def _weight(node: fx.Node, name: str, weight: WeightCopy) -> Op:
    return Op(node.name, "weight", weight, attribute=name, weights=(weight,), key=weight)


def _fetch(root: Any, name: str) -> Any:
    try:
        return operator.attrgetter(name)(root)
    except AttributeError:
        raise UnrunnableError(f"the graph reads {name}, which its module lacks") from None
