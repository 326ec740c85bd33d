"""What to call in PyTorch for a node's target, and what kind of operator that is."""

import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._ops import OperatorBase, OpOverload, OpOverloadPacket

from graphscope.execute.copies import UnrunnableError
from graphscope.execute.emulation import Emulated
from graphscope.plugins.registry import backends

_FAITHFUL = {namespace for backend in backends() for namespace in backend.reference_kernels}
_TORCH_NAMESPACES = ("aten", "prims", "quantized_decomposed", "dim_order_ops")
_TORCH_PACKAGES = ("torch", "torchao", "builtins", "_operator", "math", "graphscope")
_SETS_STATE = re.compile(
    r"torch\.(_C\._(functorch|autograd)|_functorch|autograd\.forward_ad"
    r"|.*\._(set_(?!grad_enabled)|enter_inference_mode|sdpa_kernel))"
)
"""Dynamo puts such calls into its graph. A run undoes only those of grad mode and autocast."""


def unwrapped(target: Any) -> Any:
    """The registered operator behind one of ExecuTorch's edge or backend operators."""
    inner = None if isinstance(target, OpOverload) else getattr(target, "_op", None)
    return inner if isinstance(inner, OpOverload) else target


def runnable(target: Any, kwargs: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """The function to call in place of `target`, and the keyword arguments that it takes."""
    target = unwrapped(target)
    if reason := _why_not_run(target):
        raise UnrunnableError(f"{name_of(target)} {reason}")
    if name_of(target).removeprefix("mkl.").removesuffix(".default") == "_mkl_linear":
        return _mkl_linear, kwargs
    if isinstance(target, OpOverload):
        if target._schema.name == "aten::_print":
            return nothing, {}
        if (functional := _functional_variant(target)) is not None:
            outs = _out_parameters(target)
            return functional, {name: value for name, value in kwargs.items() if name not in outs}
    elif target is print or getattr(target, "_name", None) == "print":
        return nothing, {}
    elif getattr(target, "__module__", None) == "executorch.exir.memory":
        return {"view": _view, "alloc": alloc}.get(target.__name__, nothing), {}
    return target, kwargs


def _why_not_run(target: Any) -> str | None:
    origin = getattr(target, "namespace", None) or getattr(target, "__module__", None)
    if isinstance(target, OpOverloadPacket):
        origin = target._qualified_op_name
    if re.search(r"c10d|symm_mem|_dtensor|^torch\.distributed", str(origin)):
        return "would communicate with other processes"
    if _SETS_STATE.match(f"{origin}.{name_of(target)}"):
        return "would change a setting of the process"
    return "runs only inside Inductor" if hasattr(target, "_inductor_lowering_function") else None


def nothing(*args: Any) -> None:
    return None


def unchanged(value: Any, *args: Any) -> Any:
    return value


def alloc(spec: Any) -> Any:
    """Memory for an out variant that has no functional twin. The op sets a symbolic size."""
    if isinstance(spec, list):
        return [alloc(each) for each in spec]
    return torch.empty(0 if None in spec[0] else spec[0], dtype=spec[1])


def _view(base: torch.Tensor, size: list[int]) -> torch.Tensor:
    # In the runtime every tensor is dense; PyTorch's may have strides that `view` refuses.
    return base.reshape(size)


def _mkl_linear(x: torch.Tensor, packed: Any, weight: torch.Tensor, bias: Any, batch: int) -> Any:
    # A matrix that MKL packed is valid only at its own address: the kernel crashes on a copy.
    return torch.nn.functional.linear(x, weight, bias)


def _out_parameters(op: OpOverload) -> list[str]:
    return [argument.name for argument in op._schema.arguments if argument.is_out]


@functools.cache
def _functional_variant(op: OpOverload) -> OpOverload | None:
    """Most out variants have a kernel only in the runtime, so their functional twin is run."""
    # One that returns nothing is read through the tensors that it was given.
    if not (_out_parameters(op) and op._schema.returns):
        return None

    def parameters(overload: OpOverload) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    packet = op.overloadpacket
    twins: list[OpOverload] = [getattr(packet, name) for name in packet.overloads()]
    twins = [twin for twin in twins if not _out_parameters(twin)]
    wanted = parameters(op)
    # The two variants do not always name their parameters alike.
    tests: tuple[Callable[[OpOverload], bool], ...] = (
        lambda twin: parameters(twin) == wanted,
        lambda twin: [kind for _, kind in parameters(twin)] == [kind for _, kind in wanted],
    )
    return next((twin for test in tests for twin in twins if test(twin)), None)


def name_of(target: Any) -> str:
    if isinstance(target, OpOverload):
        return str(target)
    if isinstance(target, str):
        return target
    return str(getattr(target, "__name__", type(target).__name__))


def only_reads(target: Any) -> bool:
    """Whether calling `target` is known to leave its arguments alone."""
    if isinstance(target, OpOverload):
        # In training these update their running statistics, and their schemas do not say so.
        hidden = target._schema.name.endswith(("batch_norm", "instance_norm", "_impl_index"))
        return not (target._schema.is_mutable or hidden)
    return isinstance(target, Emulated) or target in (
        operator.getitem,
        nothing,
        unchanged,
        alloc,
        _view,
        _mkl_linear,
    )


def is_custom(target: Any) -> bool:
    """Whether `target` may run code that is not PyTorch's, which may log or write anywhere."""
    if isinstance(target, OpOverload):
        return target.namespace not in _TORCH_NAMESPACES
    package = str(getattr(target, "__module__", "builtins")).partition(".")[0]
    return package not in _TORCH_PACKAGES or isinstance(target, OperatorBase | OpOverloadPacket)


def quantizes(target: Any) -> bool:
    """Whether `target` rounds to a grid, or is a weight's or activation's way back from one."""
    name = name_of(target).removeprefix("quantized_decomposed.")
    return bool(re.search("quant(?!ile)", name, re.IGNORECASE))


def gives_quantized(target: Any) -> bool:
    return isinstance(target, OpOverload) and "::quantize_" in target._schema.name


def is_fixed_point(target: Any) -> bool:
    """Whether it may compute on quantized values, and round them in a way of its own."""
    return isinstance(target, Emulated) or (isinstance(target, OpOverload) and _is_backends(target))


def is_stand_in(op: OpOverload) -> bool:
    """Whether its PyTorch kernel is a backend's, and not known to compute what the device does."""
    return op.namespace not in _FAITHFUL and _is_backends(op)


@functools.cache
def _is_backends(op: OpOverload) -> bool:
    registrations = torch._C._dispatch_dump(op._name).replace("\\", "/")
    return "executorch/backends/" in registrations and op.namespace != "aten"
