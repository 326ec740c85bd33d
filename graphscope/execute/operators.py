"""Tells what kind of operator a node's target is."""

import functools
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch._ops import HigherOrderOperator, OperatorBase, OpOverload, OpOverloadPacket

from graphscope.execute.emulation import Emulated
from graphscope.execute.kernels import basic
from graphscope.plugins.registry import backends

_TORCH_NAMESPACES = ("aten", "prims", "quantized_decomposed", "dim_order_ops")
_TORCH_PACKAGES = ("torch", "torchao", "builtins", "_operator", "math", "graphscope")
_OTHER_KNOWN_NAMESPACES = (
    "executorch_prim", "inductor", "mkldnn", "onednn", "pt2e_quant", "quantized", "torchao",
)  # fmt: skip
"""These are torch's, torchao's and ExecuTorch's too, but their schemas are not trusted."""
_COMMUNICATES = re.compile(r"c10d|symm_mem|_dtensor|^torch\.distributed")
_SETS_STATE = re.compile(
    r"torch\.(_C\._(functorch|autograd)|_functorch|autograd\.forward_ad"
    r"|.*\._(set_(?!grad_enabled)|enter_inference_mode|sdpa_kernel))"
)
"""Dynamo puts such calls into its graph. A run undoes only those of grad mode and autocast."""
_LEAVES_UNSET = re.compile(r"(aten\.|dim_order_ops\._)?(new_)?empty(_[a-z_]+)?(\.\w+)?")
_READING_FUNCTIONS = (operator.getitem, basic.nothing, basic.unchanged, basic.alloc, basic.view)


def unwrapped(target: Any) -> Any:
    """The registered operator behind one of ExecuTorch's edge or backend operators."""
    if isinstance(target, OpOverload):
        return target
    inner = getattr(target, "_op", None)
    return inner if isinstance(inner, OpOverload) else target


def name_of(target: Any) -> str:
    if isinstance(target, OpOverload | str):
        return str(target)
    return str(getattr(target, "__name__", type(target).__name__))


def namespace_of(target: Any) -> str | None:
    """None for anything but a registered operator."""
    if isinstance(target, OpOverloadPacket):
        return target._qualified_op_name.partition("::")[0]
    return str(target.namespace) if isinstance(target, OpOverload) else None


def named_arguments(
    op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    names = (argument.name for argument in op._schema.arguments)
    return {**dict(zip(names, args, strict=False)), **kwargs}


def is_higher_order(target: Any) -> bool:
    return isinstance(target, HigherOrderOperator)


def is_cond(target: Any) -> bool:
    return is_higher_order(target) and target.name() == "cond"


def is_delegate_call(target: Any) -> bool:
    return is_higher_order(target) and target.name() == "executorch_call_delegate"


def is_while_loop(target: Any) -> bool:
    """Whether it is a loop that need not end. `map` and `scan` go over a tensor once."""
    return is_higher_order(target) and target.name().startswith("while_loop")


def communicates(target: Any) -> bool:
    """Whether calling `target` would wait for other processes."""
    return bool(_COMMUNICATES.search(_home_of(target)))


def sets_state(target: Any) -> bool:
    """Whether calling `target` would change a setting of the process."""
    return bool(_SETS_STATE.match(f"{_home_of(target)}.{name_of(target)}"))


def _home_of(target: Any) -> str:
    return str(namespace_of(target) or getattr(target, "__module__", None))


def leaves_unset(target: Any) -> bool:
    """Whether `target` gives a tensor with whatever its memory held."""
    return bool(_LEAVES_UNSET.fullmatch(name_of(target))) and not is_foreign(target)


def only_reads(target: Any) -> bool:
    """Whether calling `target` is known to leave its arguments alone."""
    if isinstance(target, OpOverload):
        # In training these update their running statistics, and their schemas do not say so.
        hidden = target._schema.name.endswith(("batch_norm", "instance_norm", "_impl_index"))
        return not (target._schema.is_mutable or hidden)
    return isinstance(target, Emulated) or target in _READING_FUNCTIONS


def is_custom(target: Any) -> bool:
    """Whether `target` may run code that is not PyTorch's, which may write anywhere."""
    if isinstance(target, OpOverload):
        return target.namespace not in _TORCH_NAMESPACES
    if isinstance(target, OperatorBase | OpOverloadPacket):
        return True
    return _package_of(target) not in _TORCH_PACKAGES


def is_foreign(target: Any) -> bool:
    """Whether `target` runs code from outside torch, torchao, ExecuTorch and graphscope."""
    if isinstance(target, nn.Module):
        return any(_package_of(part) not in _TORCH_PACKAGES for part in target.modules())
    namespace = namespace_of(target)
    if namespace is None:
        return _package_of(target) not in _TORCH_PACKAGES
    if namespace in _TORCH_NAMESPACES or namespace in _OTHER_KNOWN_NAMESPACES:
        return False
    return not is_backends(target)


def _package_of(target: Any) -> str:
    """A method of a tensor, and its name, have no module."""
    module = getattr(target, "__module__", None) or "builtins"
    return str(module).partition(".")[0]


def quantizes(target: Any) -> bool:
    """Whether `target` rounds to a grid, or is a weight's or activation's way back from one."""
    if isinstance(target, nn.Module):
        return any(_quantizes_by_name(base) for base in type(target).__mro__)
    return _quantizes_by_name(target)


def _quantizes_by_name(target: Any) -> bool:
    """torch and the backends have no other mark for it. A user's own name says nothing."""
    name = name_of(target).removeprefix("quantized_decomposed.")
    return bool(re.search("quant(?!ile)", name, re.IGNORECASE)) and not is_foreign(target)


def is_fake_quantize(target: Any) -> bool:
    """Whether it simulates quantization in floats, as in quantization-aware training."""
    forms = type(target).__mro__ if isinstance(target, nn.Module) else (target,)
    return any(_quantizes_by_name(form) and "fake" in name_of(form).lower() for form in forms)


def gives_quantized(target: Any) -> bool:
    return isinstance(target, OpOverload) and "::quantize_" in target._schema.name


def dequantizes(target: Any) -> bool:
    return isinstance(target, OpOverload) and "::dequantize_" in target._schema.name


def is_fixed_point(target: Any) -> bool:
    """Whether it may compute on quantized values, and round them in a way of its own."""
    return isinstance(target, Emulated) or is_backends(target)


def is_stand_in(target: Any) -> bool:
    """Whether a Backend record says that its PyTorch kernel differs from the device's."""
    names = tuple(name for backend in backends() for name in backend.stand_in_kernels)
    return isinstance(target, OpOverload) and target._schema.name.startswith(names)


def lacks_reference_kernel(target: Any) -> bool:
    """Whether its PyTorch kernel is a backend's, and not known to compute what the device does."""
    if not is_backends(target):
        return False
    return not any(target.namespace in backend.reference_kernels for backend in backends())


def is_backends(target: Any) -> bool:
    """Whether it is an operator that one of ExecuTorch's backends has registered."""
    return isinstance(target, OpOverload) and target.namespace != "aten" and _by_backend(target)


@functools.cache
def _by_backend(op: OpOverload) -> bool:
    registrations = torch._C._dispatch_dump(op._name).replace("\\", "/")
    return "executorch/backends/" in registrations
