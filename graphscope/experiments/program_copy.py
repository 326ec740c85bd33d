"""Copies an ExportedProgram, so that a lowering can edit any part of it and the user's stays whole.

`copy.deepcopy` alone is not enough. It renames a node called `input`, but not in the signature. It
shares what the nodes' meta holds, parts weights that share memory, and refuses a tensor that
autograd made. So the copies of such things are put into its memo beforehand.
"""

import copy
from collections.abc import Iterator
from typing import Any, TypeAlias

import torch
from torch import fx, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from graphscope.execute.isolation import isolated

Memo: TypeAlias = dict[int, Any]
"""The memo of `copy.deepcopy`: the copy of each object, by the object's id."""


def program_copy(program: ExportedProgram) -> ExportedProgram:
    memo: Memo = {}
    modules = _graph_modules(program)
    with isolated():
        for value in _held_values(program):
            _copy_ahead(value, memo)
        for module in modules:
            memo[id(module.meta)] = {}  # It is filled below, once the nodes have their copies.
        twin = copy.deepcopy(program, memo)
        for module in modules:
            _finish_module(module, memo[id(module)], memo)
    return twin


def _graph_modules(program: ExportedProgram) -> list[fx.GraphModule]:
    modules = program.graph_module.modules()
    return [module for module in modules if isinstance(module, fx.GraphModule)]


def _held_values(program: ExportedProgram) -> Iterator[Any]:
    yield from program.state_dict.values()
    yield from program.constants.values()
    yield from pytree.tree_leaves(program.example_inputs)
    for module in _graph_modules(program):
        for node in module.graph.nodes:
            yield from pytree.tree_leaves(list(node.meta.values()))
    for entry in program.module_call_graph:
        if entry.signature is not None:
            yield entry.signature.in_spec
            yield entry.signature.out_spec


def _copy_ahead(value: Any, memo: Memo) -> None:
    """Enters the copy of a value that `deepcopy` would get wrong."""
    if id(value) in memo:
        return
    if isinstance(value, FakeTensor):
        memo[id(value)] = _fake_copy(value, memo)
    elif type(value) in (torch.Tensor, nn.Parameter):
        memo[id(value)] = _tensor_copy(value, memo)
    elif is_traceable_wrapper_subclass(value):
        inner_names, _ = value.__tensor_flatten__()
        for name in inner_names:
            _copy_ahead(getattr(value, name), memo)
    elif isinstance(value, pytree.TreeSpec | fx.traceback.NodeSource):
        # Nothing edits these. To copy the first warns, and to copy the second is quadratic.
        memo[id(value)] = value
    elif isinstance(value, torch.ScriptObject) and not value._has_method("__getstate__"):  # type: ignore[attr-defined]
        memo[id(value)] = value


def _tensor_copy(tensor: torch.Tensor, memo: Memo) -> torch.Tensor:
    data = copy.deepcopy(tensor.detach(), memo)  # Views of one storage stay so, through the memo.
    if isinstance(tensor, nn.Parameter):
        return nn.Parameter(data, tensor.requires_grad)
    return data.requires_grad_(tensor.requires_grad)


def _fake_copy(fake: FakeTensor, memo: Memo) -> torch.Tensor:
    mode = _mode_copy(fake.fake_mode, memo)
    if mode is fake.fake_mode:
        twin = fake.detach()
    else:
        sizes, strides = copy.deepcopy((list(fake.shape), list(fake.stride())), memo)
        with mode:
            twin = torch.empty_strided(sizes, strides, dtype=fake.dtype, device=fake.device)
    for name in ("constant", "_is_param"):
        if hasattr(fake, name):
            setattr(twin, name, copy.deepcopy(getattr(fake, name), memo))
    return twin.requires_grad_(fake.requires_grad)


def _mode_copy(mode: FakeTensorMode, memo: Memo) -> FakeTensorMode:
    """Dynamic sizes need a ShapeEnv of their own: a pass that reads a size fixes it there."""
    if id(mode) not in memo:
        twin = mode
        if mode.shape_env is not None and mode.shape_env.var_to_range:
            twin = _with_own_containers(mode)
            twin.shape_env = _with_own_containers(mode.shape_env)
            twin.shape_env.fake_tensor_cache.clear()
            twin.fake_tensor_converter = FakeTensorMode(export=True).fake_tensor_converter
        memo[id(mode)] = twin
        memo[id(mode.shape_env)] = twin.shape_env
    return memo[id(mode)]  # type: ignore[no-any-return]


def _with_own_containers(original: Any) -> Any:
    twin = copy.copy(original)
    for name, value in vars(original).items():
        if isinstance(value, dict | list | set):
            setattr(twin, name, copy.copy(value))
    return twin


def _finish_module(module: fx.GraphModule, twin: fx.GraphModule, memo: Memo) -> None:
    """Gives the copied nodes their old names, and gives them and their module their own meta."""
    pairs = list(zip(module.graph.nodes, twin.graph.nodes, strict=True))
    for node, new_node in pairs:
        memo[id(node)] = new_node
        if new_node.name != node.name:
            new_node.name = node.name
            twin.graph._graph_namespace._rename_object(new_node, node.name)
    for node, new_node in pairs:
        new_node.meta = _meta_copy(node.meta, memo)
    twin.meta = _meta_copy(module.meta, memo)
    twin.recompile()


def _meta_copy(meta: dict[str, Any], memo: Memo) -> dict[str, Any]:
    twin = {}
    for key, value in meta.items():
        try:
            twin[key] = copy.deepcopy(value, memo)
        except Exception:  # noqa: BLE001 - meta may hold anything, such as a lock
            twin[key] = memo[id(value)] = value
    return twin
