"""Gives a user's arguments to a graph's flat inputs as a call would: by name, and by key."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.snapshot.value_types import SYMBOLIC, example_of
from graphscope.execute.inputs import Inputs, arguments, fit
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.weights import LiftedWeights

_LEFT_OUT = object()
_ONE_VALUE = pytree.tree_structure(0)


class _MismatchError(Exception):
    """An argument is not built as the parameter's example was."""


class Parameters:
    """It keeps no weight, and no live graph."""

    def __init__(self, graph: RunnableGraph, live: LiveGraph, order: Sequence[str] = ()) -> None:
        """`order` names the model's positional parameters. An export knows only those so given."""
        self._inputs = RunnableGraph(graph.inputs, LiftedWeights({}, ()))
        placeholders = {node.name: node for node in live.graph.find_nodes(op="placeholder")}
        nodes = [placeholders[op.name] for op in graph.inputs]
        self._specs, positional = _stated(live)
        if sum(spec.num_leaves for spec in self._specs.values()) != len(nodes):
            self._specs = {str(node.target): _ONE_VALUE for node in nodes}
            positional = len(nodes)
        names = list(self._specs)
        self._order = [*names[:positional], *(order or names)[positional:]]
        self._defaults: dict[int, Any] = {}
        """By position, for the inputs that a batch may leave out."""
        for position, (op, node) in enumerate(zip(graph.inputs, nodes, strict=True)):
            stated = node.meta.get("val")
            if op.target is not None:
                self._defaults[position] = op.target.value
            elif "val" in node.meta and not torch.is_tensor(stated):
                is_symbolic = isinstance(stated, SYMBOLIC)
                self._defaults[position] = example_of(stated) if is_symbolic else stated

    @property
    def paths(self) -> list[tuple[Any, ...]]:
        """For each flat input, its parameter's name and the keys that lead to it."""
        return [path for name, spec in self._specs.items() for path in _paths(spec, (name,))]

    def bound(self, batch: Inputs) -> Inputs | None:
        """With one value for each input, or None if the batch does not fit them."""
        for reading in (*self.readings(batch), batch):
            if fit(self._inputs, reading):
                return Inputs(tuple(arguments(self._inputs, reading)), {}, batch.name)
        return None

    def readings(self, batch: Inputs) -> Iterator[Inputs]:
        """Each way to take the batch as flat inputs, whatever their types. A call's is first."""
        for by_name in self._by_name(batch):
            with suppress(_MismatchError):
                values = _leaves(list(self._specs.values()), _by_key(by_name, list(self._specs)))
                yield replace(batch, args=self._with_defaults(values), kwargs={})
        given, count = batch.leaves, len(self._inputs.inputs)
        if not batch.has_keys and len(given) == count - len(self._defaults):
            values = [_LEFT_OUT if at in self._defaults else given.pop(0) for at in range(count)]
            yield replace(batch, args=self._with_defaults(values))

    def _by_name(self, batch: Inputs) -> Iterator[dict[str, Any]]:
        for order in (self._order, self._needed()):
            if len(batch.args) <= len(order):
                yield dict(zip(order, batch.args, strict=False)) | dict(batch.kwargs)
        # A model that takes one dict may be given it bare, as a DataLoader gives it.
        if not batch.args and len(self._needed()) == 1:
            (name,) = self._needed()
            if not self._specs[name].is_leaf():
                yield {name: batch.kwargs}

    def _needed(self) -> list[str]:
        """The positional parameters that cannot be left out."""
        needed = {path[0] for at, path in enumerate(self.paths) if at not in self._defaults}
        return [name for name in self._order if name in needed]

    def _with_defaults(self, values: Sequence[Any]) -> tuple[Any, ...]:
        filled = []
        for position, value in enumerate(values):
            if value is _LEFT_OUT and position not in self._defaults:
                raise _MismatchError
            filled.append(self._defaults[position] if value is _LEFT_OUT else value)
        return tuple(filled)


def positional_names(model: nn.Module) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(model.forward).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)


def _stated(live: LiveGraph) -> tuple[dict[str, pytree.TreeSpec], int]:
    """How each parameter was flattened, in the graph's order, and how many came by position."""
    names: Sequence[str] | None = None
    spec = None
    if live.program is not None and live.program.module_call_graph:
        if (signature := live.program.module_call_graph[0].signature) is not None:
            names, spec = signature.forward_arg_names, signature.in_spec
    # A module that flattens its own arguments notes them only in its code generator.
    elif info := getattr(live.graph._codegen, "pytree_info", None):
        names, spec = info.orig_args, info.in_spec
    if spec is None:
        return {}, 0
    args, kwargs = spec.children(), {}
    if [child.type for child in args] == [tuple, dict]:
        args, kwargs = (
            args[0].children(),
            dict(zip(args[1].context, args[1].children(), strict=True)),
        )
    names = names or [f"args_{position}" for position in range(len(args))]
    return dict(zip(names, args, strict=False)) | kwargs, len(args)


def _leaves(specs: Sequence[pytree.TreeSpec], values: Sequence[Any]) -> list[Any]:
    leaves = []
    for spec, value in zip(specs, values, strict=True):
        if spec.is_leaf() or value is _LEFT_OUT:
            leaves += [value] * spec.num_leaves
        else:
            leaves += _leaves(spec.children(), _parts(spec, value))
    return leaves


def _parts(spec: pytree.TreeSpec, value: Any) -> list[Any]:
    """One for each child of `spec`."""
    keys = _keys(spec)
    if keys is not None and isinstance(value, Mapping):
        return _by_key(value, keys)
    parts, own = pytree.tree_flatten(value, is_leaf=lambda part: part is not value)
    is_alike = own.type is spec.type and own.context == spec.context
    are_sequences = isinstance(value, tuple | list) and spec.type in (tuple, list)
    if len(parts) != spec.num_children or not (is_alike or are_sequences):
        raise _MismatchError
    return list(parts)


def _keys(spec: pytree.TreeSpec) -> list[Any] | None:
    """None unless it is of a mapping."""
    if not inspect.isclass(spec.type) or not issubclass(spec.type, Mapping):
        return None
    keys = spec.context[1] if spec.type is defaultdict else spec.context
    return keys if isinstance(keys, list) and len(keys) == spec.num_children else None


def _paths(spec: pytree.TreeSpec, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if spec.is_leaf():
        yield path
        return
    keys = _keys(spec) or range(spec.num_children)
    for key, child in zip(keys, spec.children(), strict=True):
        yield from _paths(child, (*path, key))


def _by_key(given: Mapping[Any, Any], keys: Sequence[Any]) -> list[Any]:
    if not set(given) <= set(keys):
        raise _MismatchError
    return [given.get(key, _LEFT_OUT) for key in keys]
