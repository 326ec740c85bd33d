"""Copies the fake tensors and the symbolic sizes in a graph's meta."""

import copy
from typing import Any, TypeAlias

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._mode_utils import no_dispatch

Memo: TypeAlias = dict[int, Any]
"""The copy of each object by the object's id, as `copy.deepcopy` keeps them."""


def fake_copy(fake: FakeTensor, memo: Memo) -> torch.Tensor:
    """Views of one fake storage stay so: Inductor's passes tell aliases by that."""
    mode = mode_copy(fake.fake_mode, memo)
    twin = fake.detach() if mode is fake.fake_mode else _in_mode(fake, mode, memo)
    for name in ("constant", "_is_param"):
        if hasattr(fake, name):
            setattr(twin, name, copy.deepcopy(getattr(fake, name), memo))
    return twin.requires_grad_(fake.requires_grad)


def mode_copy(mode: FakeTensorMode, memo: Memo) -> FakeTensorMode:
    """Dynamic sizes need a ShapeEnv of their own: a pass that reads a size fixes it there."""
    if id(mode) not in memo:
        twin = mode
        if mode.shape_env is not None and mode.shape_env.var_to_range:
            twin = _with_own_containers(mode)
            twin.enter_stack.clear()
            twin.shape_env = shape_env_copy(mode.shape_env, memo)
            export = mode.fake_tensor_converter.export
            twin.fake_tensor_converter = FakeTensorMode(export=export).fake_tensor_converter
        memo[id(mode)] = twin
    return memo[id(mode)]  # type: ignore[no-any-return]


def shape_env_copy(shape_env: Any, memo: Memo) -> Any:
    if id(shape_env) not in memo:
        twin = shape_env
        if shape_env.var_to_range:
            twin = _with_own_containers(shape_env)
            twin.fake_tensor_cache.clear()
        memo[id(shape_env)] = twin
    return memo[id(shape_env)]


def size_copy(size: Any, memo: Memo) -> Any:
    """Of an int, or of a SymInt, a SymFloat or a SymBool."""
    if getattr(getattr(size, "node", None), "shape_env", None) is None:
        return size
    node = copy.copy(size.node)
    node.shape_env = shape_env_copy(node.shape_env, memo)
    return type(size)(node)


def _in_mode(fake: FakeTensor, mode: FakeTensorMode, memo: Memo) -> torch.Tensor:
    sizes = [size_copy(size, memo) for size in fake.shape]
    strides = [size_copy(stride, memo) for stride in fake.stride()]
    offset = size_copy(fake.storage_offset(), memo)
    storage = fake.untyped_storage()
    if id(storage) not in memo:
        length = size_copy(storage.nbytes(), memo)
        with no_dispatch():
            memo[id(storage)] = torch.empty(length, dtype=torch.uint8, device="meta")
    assert mode.shape_env is not None
    with no_dispatch(), mode.shape_env.suppress_guards():
        meta = torch.empty(0, dtype=fake.dtype, device="meta")
        meta.set_(memo[id(storage)].untyped_storage(), offset, sizes, strides)
    return FakeTensor(mode, meta, fake.device)


def _with_own_containers(original: Any) -> Any:
    twin = copy.copy(original)
    for name, value in vars(original).items():
        if isinstance(value, dict | list | set):
            setattr(twin, name, copy.copy(value))
    return twin
