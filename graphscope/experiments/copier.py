"""Copies live graphs together with what refers to them, so that a pass can edit any part.

`copy.deepcopy` will not do. It renames a node called `input`, but not in the signature. It shares
what the nodes' meta holds, reorders a node's users, and refuses a tensor that autograd made. It
shares a closure over a graph, and fails on a lock.
"""

import copy
import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import fx, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from graphscope.capture.hooks.patching import unhooked
from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.tensor_bytes import readable
from graphscope.capture.snapshot.value_types import SYMBOLIC
from graphscope.execute.copies import storage_of
from graphscope.execute.isolation import isolated
from graphscope.experiments.fake_copies import (
    Memo,
    fake_copy,
    mode_copy,
    shape_env_copy,
    size_copy,
)
from graphscope.experiments.holders import NEVER_EDITED, Holders, attributes, filled_cells
from graphscope.experiments.stored_weights import view_like

T = TypeVar("T")
Copy = Callable[[Any], Any]
CopyStorage = Callable[[torch.UntypedStorage], torch.UntypedStorage]

_ATOMS = frozenset({str, int, float, bool, bytes, type(None), torch.dtype, torch.Size})
_BOOKS_OF_A_GRAPH = ("_root", "_insert", "_len", "_graph_namespace", "_find_nodes_lookup_table")


class Copier:
    """Within one Copier each object has one copy."""

    def __init__(self, copy_storage: CopyStorage = torch.UntypedStorage.clone) -> None:
        self._copy_storage = copy_storage
        self._memo: Memo = {}
        self._originals: list[Any] = []
        """They stay alive, so that no other object takes the id of one."""
        self._holders = Holders()
        self._new_modules: list[fx.GraphModule] = []

    def copy(self, value: T) -> T:
        """What leads to no graph is shared, unless it is a container, a tensor or a module."""
        with isolated():
            twin: T = self._if_needed(value)
            while self._new_modules:
                _recompile(self._new_modules.pop())
        return twin

    def include(self, pass_: object) -> None:
        """A pass that is an object may keep state. So it has a copy, whatever it leads to."""
        self._holders.pass_ = pass_

    def known(self, value: T) -> T:
        """The copy that `value` has got as a part of something else, or else `value` itself."""
        twin: T = self._memo.get(id(value), value)
        return twin

    def stand_in(self, original: Any, twin: Any) -> None:
        """From now on, whatever refers to `original` refers to `twin` in its copy."""
        self._enter(original, twin)

    def _enter(self, original: Any, twin: T) -> T:
        self._originals.append(original)
        self._memo[id(original)] = twin
        return twin

    # The two ways to copy

    def _if_needed(self, value: Any) -> Any:
        """For what a pass holds, which may be anything at all."""
        return self._value(value, self._if_needed, is_data=False)

    def _data(self, value: Any) -> Any:
        """For what a program, a module or a node's meta holds."""
        return self._value(value, self._data, is_data=True)

    def _value(self, value: Any, inner: Copy, is_data: bool) -> Any:
        kind = type(value)
        if kind in _ATOMS or issubclass(kind, NEVER_EDITED):
            return value
        if id(value) in self._memo:
            return self._memo[id(value)]
        if issubclass(kind, dict | list | set | tuple):
            return self._container(value, inner)
        if issubclass(kind, torch.Tensor):
            return self._enter(value, self._tensor(value))
        if issubclass(kind, SYMBOLIC):
            return self._enter(value, size_copy(value, self._memo))
        if issubclass(kind, FakeTensorMode):
            return mode_copy(value, self._memo)
        if issubclass(kind, ShapeEnv):
            return shape_env_copy(value, self._memo)
        if issubclass(kind, fx.Node):
            self._data(value.graph)
            return self._memo.get(id(value), value)  # An erased node has no copy.
        if issubclass(kind, fx.Graph):
            return self._graph(value)
        if issubclass(kind, nn.Module | ExportedProgram):
            return self._object(value, self._data)
        if issubclass(kind, torch.ScriptObject):
            has_state = value._has_method("__getstate__")
            return self._enter(value, copy.deepcopy(value) if has_state else value)
        if (is_data and not callable(value)) or self._holders.leads_to_a_graph(value):
            return self._callable_or_object(value, inner)
        return value

    # Python's own

    def _container(self, value: Any, inner: Copy) -> Any:
        kind = type(value)
        twin: Any
        if issubclass(kind, tuple):
            items = [inner(item) for item in value]
            if all(new is old for new, old in zip(items, value, strict=True)):
                return value
            return kind(*items) if hasattr(kind, "_fields") else kind(items)
        if issubclass(kind, list):
            twin = self._enter(value, list.__new__(kind))
            list.extend(twin, [inner(item) for item in value])  # FX's own lists refuse `extend`.
        elif issubclass(kind, set):
            twin = self._enter(value, kind(inner(item) for item in value))
        elif kind is fx.immutable_collections.immutable_dict:
            return kind({key: inner(item) for key, item in value.items()})
        else:
            twin = self._enter(value, copy.copy(value))
            twin.clear()
            for key, item in list(value.items()):
                twin[inner(key)] = inner(item)
        return twin

    def _callable_or_object(self, value: Any, inner: Copy) -> Any:
        if type(value) is types.MethodType:
            return types.MethodType(self._if_needed(value.__func__), inner(value.__self__))
        if type(value) is functools.partial:
            parts = self._if_needed((value.func, value.args, value.keywords))
            return functools.partial(parts[0], *parts[1], **parts[2])
        if type(value) is types.FunctionType:
            return self._enter(value, self._function(unhooked(value)))
        return self._object(value, inner)

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        twin = types.FunctionType(function.__code__, function.__globals__, closure=cells)
        self._enter(function, functools.update_wrapper(twin, function))
        twin.__defaults__ = self._if_needed(function.__defaults__)
        twin.__kwdefaults__ = self._if_needed(function.__kwdefaults__)
        for position, value in filled_cells(function).items():
            cells[position].cell_contents = self._if_needed(value)
        return twin

    def _object(self, value: Any, inner: Copy) -> Any:
        kind: Any = type(value)
        fields = attributes(value)
        # A copy of an object with a finalizer would close what the original still uses.
        if fields is None or hasattr(kind, "__del__") or _has_slots(kind):
            return value
        try:
            # Each GraphModule has a class of its own, which holds its `forward`.
            twin = kind.__new__(kind) if isinstance(value, fx.GraphModule) else object.__new__(kind)
        except TypeError:  # It has a native part.
            return value
        self._enter(value, twin)
        own_fields = attributes(twin)
        assert own_fields is not None
        own_fields.update(fields)  # A cycle may hash it before its fields have their copies.
        for name, field in list(fields.items()):
            own_fields[name] = inner(field)
        if isinstance(twin, fx.GraphModule):
            type(twin).__name__ = kind.__name__
            self._new_modules.append(twin)
        return twin

    # torch's

    def _tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if isinstance(tensor, FakeTensor):
            return fake_copy(tensor, self._memo)
        if not is_real(tensor) or not readable(tensor):
            return tensor
        storage = storage_of(tensor)
        if storage is None or tensor.is_conj() or tensor.is_neg():
            return self._special_tensor(tensor)
        if id(storage) not in self._memo:
            self._enter(storage, self._copy_storage(storage))
        twin = view_like(tensor, self._memo[id(storage)])
        if isinstance(tensor, nn.Parameter):
            twin = nn.Parameter(twin, tensor.requires_grad)
        vars(twin).update(vars(tensor))
        return twin.requires_grad_(tensor.requires_grad)

    def _special_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if not is_traceable_wrapper_subclass(tensor):
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        inner_names, _ = tensor.__tensor_flatten__()
        for name in inner_names:
            self._data(getattr(tensor, name))
        return copy.deepcopy(tensor, self._memo)

    def _graph(self, graph: fx.Graph) -> fx.Graph:
        twin = self._enter(graph, fx.Graph())
        pairs = [(node, self._bare_node(node, twin)) for node in graph.nodes]
        for name in ("_used_names", "_base_count"):
            used = getattr(graph._graph_namespace, name)
            setattr(twin._graph_namespace, name, copy.copy(used))
        twin._used_names = copy.copy(graph._used_names)
        for node, new_node in pairs:
            new_node.args = self._data(node.args)
            new_node.kwargs = self._data(node.kwargs)
        for node, new_node in pairs:
            # A pass may take a node's first user, so their order counts.
            users = [self._memo[id(user)] for user in node.users if id(user) in self._memo]
            new_node.users = dict.fromkeys(users)
            new_node.meta = self._data(node.meta)
            vars(new_node).update(self._if_needed(vars(node)))
        for name, field in vars(graph).items():
            if name not in _BOOKS_OF_A_GRAPH:
                vars(twin)[name] = self._data(field)
        return twin

    def _bare_node(self, node: fx.Node, graph: fx.Graph) -> fx.Node:
        twin = graph.create_node(node.op, node.target, name=node.name, type_expr=node.type)
        twin.name = graph._graph_namespace._obj_to_name[twin] = node.name
        return self._enter(node, twin)


def _has_slots(kind: type) -> bool:
    return any(vars(base).get("__slots__") for base in kind.__mro__)


def _recompile(module: fx.GraphModule) -> None:
    try:
        module.recompile()
    except Exception:  # noqa: BLE001 - an earlier pass left a graph that has no code, as it may
        return
