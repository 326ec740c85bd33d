"""Copies a live graph into a RunnableGraph."""

import copy
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx, nn

from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.targets import is_lowered
from graphscope.capture.snapshot.value_types import SYMBOLIC
from graphscope.execute import operators
from graphscope.execute.copies import Copies, WeightCopy, module_copy
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.kernels import basic
from graphscope.execute.meta import activation_keys, fused_activation
from graphscope.execute.runnable import CallKey, InputType, Op, OpKind, RunnableGraph, Slot
from graphscope.execute.substitutes import substitute
from graphscope.execute.weights import LiftedWeights, Weight, assign, weights_of, written_by


def freeze(
    graph: fx.Graph, root: Any, sources: Sequence[LiftedWeights], copies: Copies
) -> RunnableGraph:
    """`root` owns the attributes that `graph` reads, and `sources` know its lifted inputs."""
    return _Freezer(copies).graph(graph, root, sources)


class _Callee(NamedTuple):
    """What a node calls."""

    kind: OpKind
    target: Any
    key: Any
    """Equal for callees that compute the same."""
    kwargs: Mapping[str, Any]
    weights: tuple[WeightCopy, ...] = ()


class _Freezer:
    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._activation_keys = activation_keys()
        self._held: dict[int, WeightCopy] = {}
        """By the id of the live tensor, so that tied weights stay one."""

    def graph(
        self,
        graph: fx.Graph,
        root: Any,
        sources: Sequence[LiftedWeights],
        backend: str | None = None,
    ) -> RunnableGraph:
        lifted = self._lifted_weights(graph, sources)
        slots: dict[fx.Node, Slot] = {}
        ops = []
        output_count = 0
        for node in graph.nodes:
            if node.op == "placeholder":
                ops.append(self._placeholder(node, lifted[node.name]))
            elif node.op == "get_attr":
                ops.append(self._attribute(node, root))
            else:
                ops.append(self._call(node, root, slots))
            if node.op == "output" and isinstance(node.args[0], tuple | list):
                output_count = len(node.args[0])
            slots[node] = Slot(len(slots))
        weights = LiftedWeights(lifted, written_by(output_count, sources))
        return RunnableGraph(tuple(ops), weights, backend)

    def _lifted_weights(
        self, graph: fx.Graph, sources: Sequence[LiftedWeights]
    ) -> dict[str, Weight | None]:
        placeholders = [node for node in graph.nodes if node.op == "placeholder"]
        lifted: dict[str, Weight | None] = {}
        for node, weight in zip(placeholders, assign(placeholders, sources), strict=True):
            if weight is not None:
                weight = Weight(weight.name, self._hold(weight.name, weight.value))
            lifted[node.name] = weight
        return lifted

    def _hold(self, name: str, value: Any) -> WeightCopy:
        if isinstance(value, WeightCopy):
            return value
        if not isinstance(value, torch.Tensor):
            raise UnrunnableError(f"{name} is no tensor, and cannot be copied safely")
        if id(value) not in self._held:
            self._held[id(value)] = self._copies.of(name, value)
        return self._held[id(value)]

    def _placeholder(self, node: fx.Node, weight: Weight | None) -> Op:
        if weight is not None:
            return _weight_op(node, weight.name, weight.value)
        stated = node.meta.get("val")
        expects = None
        if isinstance(stated, torch.Tensor):
            shape = tuple(size if type(size) is int else None for size in stated.shape)
            expects = InputType(stated.dtype, shape)
        if node.args:
            default = WeightCopy(node.args[0])
            key: Any = repr(node.args)
        elif is_real(stated):
            # A pass that lifts an attribute without a program to put it in leaves it in `val`.
            default = key = self._hold(node.name, stated)
        else:
            return Op(node.name, "input", expects=expects, key="input")
        return Op(
            node.name, "input", default, expects=expects, weights=(default,), key=("input", key)
        )

    def _attribute(self, node: fx.Node, root: Any) -> Op:
        name = str(node.target)
        value = _fetch(root, name)
        if (inner := self._subgraph(value)) is not None:
            return Op(node.name, "subgraph", inner, attribute=name, key=inner.key)
        if isinstance(value, torch.Tensor | torch.ScriptObject | nn.Module):
            return _weight_op(node, name, self._hold(name, value))
        constant = WeightCopy(copy.deepcopy(value))
        return Op(node.name, "weight", constant, attribute=name, key=repr(value))

    def _subgraph(self, value: Any) -> RunnableGraph | None:
        if is_lowered(value):
            program = value.original_module
            sources = [weights_of(program)]
            return self.graph(program.graph, program.graph_module, sources, value.backend_id)
        if isinstance(value, fx.GraphModule):
            return self.graph(value.graph, value, ())
        return None

    def _call(self, node: fx.Node, root: Any, slots: dict[fx.Node, Slot]) -> Op:
        callee = self._callee(node, root)
        reads: list[int] = []
        tensors: list[WeightCopy] = []

        def frozen(value: Any) -> Any:
            if isinstance(value, fx.Node):
                if value not in slots:
                    raise UnrunnableError(f"{node.name} reads {value.name} before it is defined")
                reads.append(slots[value].index)
                return slots[value]
            if isinstance(value, SYMBOLIC):
                if callee.target is basic.alloc:
                    return None
                raise UnrunnableError(f"{node.name} has a symbolic size as a literal argument")
            if isinstance(value, torch.Tensor):
                tensors.append(self._hold(f"{node.name} {len(tensors)}", value))
                return tensors[-1]
            return value

        args: Any = ()
        kwargs: Any = {}
        if callee.target is not basic.nothing:
            args, kwargs = fx.node.map_aggregate((node.args, dict(callee.kwargs)), frozen)
        clamp = fused_activation(node, self._activation_keys)
        gives_one_tensor = isinstance(node.meta.get("val"), torch.Tensor)
        return Op(
            node.name,
            callee.kind,
            callee.target,
            args,
            kwargs,
            tuple(reads),
            attribute=str(node.target) if node.op == "call_module" else "",
            clamp=clamp,
            unpacks=operators.is_delegate_call(callee.target) and gives_one_tensor,
            weights=(*tensors, *callee.weights),
            key=CallKey(callee.kind, callee.key, repr((args, kwargs)), clamp, tuple(tensors)),
        )

    def _callee(self, node: fx.Node, root: Any) -> _Callee:
        if node.op == "call_function":
            chosen = substitute(node)
            return _Callee("function", chosen.function, chosen.function, chosen.kwargs)
        if node.op == "call_module":
            return self._module(str(node.target), root, node.kwargs)
        kind: OpKind = "method" if node.op == "call_method" else "output"
        return _Callee(kind, node.target, node.target, node.kwargs)

    def _module(self, name: str, root: Any, kwargs: Mapping[str, Any]) -> _Callee:
        module = _fetch(root, name)
        if (inner := self._subgraph(module)) is not None:
            return _Callee("call_subgraph", inner, inner.key, kwargs)
        if _is_torchs(module, "ObserverBase"):
            return _Callee("function", basic.unchanged, None, kwargs)
        if _is_torchs(module, "GuardsFn"):
            return _Callee("function", basic.nothing, None, kwargs)
        twin = module_copy(module, name, self._hold)
        settings = []
        weights = []
        for part in twin.modules():
            for key, value in (vars(part) | part._parameters | part._buffers).items():
                if isinstance(value, WeightCopy):
                    weights.append(value)
                if isinstance(value, WeightCopy | int | float | str | tuple):
                    settings.append((type(part), key, value))
        return _Callee("module", twin, tuple(settings), kwargs, tuple(weights))


def _is_torchs(module: nn.Module, class_name: str) -> bool:
    """As `isinstance`, for a class of torch or of torchao that need not have been imported."""
    bases = type(module).__mro__
    return any(base.__name__ == class_name and not operators.is_foreign(base) for base in bases)


def _weight_op(node: fx.Node, name: str, weight: WeightCopy) -> Op:
    return Op(node.name, "weight", weight, attribute=name, weights=(weight,), key=weight)


def _fetch(root: Any, name: str) -> Any:
    try:
        return operator.attrgetter(name)(root)
    except AttributeError:
        raise UnrunnableError(f"the graph reads {name}, which its module lacks") from None
