"""Writes an operator as the test names it, and imports the module that registers it."""

import builtins
import math
import operator
import re
import sys
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket

from graphscope.execute.operators import unwrapped
from graphscope.experiments.pass_test.header import Header, UnwritableError
from graphscope.experiments.script.imports import is_importable

_DIALECTS = "executorch.exir.dialects._ops"
_ALWAYS_THERE = ("aten", "prims")
_LOADED_BY_EXIR = ("torch.", "torchao.", "executorch.exir.")
_PUBLIC_HOMES = {
    "torch": torch,
    "torch.nn": torch.nn,
    "torch.nn.functional": torch.nn.functional,
    "torch.linalg": torch.linalg,
    "torch.special": torch.special,
    "torch.fft": torch.fft,
    "torch.Tensor": torch.Tensor,
    "operator": operator,
    "math": math,
}


def is_dialect_op(target: Any) -> bool:
    """Whether it is one of ExecuTorch's edge or backend operators."""
    return unwrapped(target) is not target


def operator_name(target: Any, header: Header) -> str | None:
    """None if it is no operator, and nothing else that torch or Python has under a public name."""
    if isinstance(target, HigherOrderOperator):
        return f"torch.ops.higher_order.{_checked(target.__name__)}"
    if isinstance(target, OpOverloadPacket):
        overload = target.overloads()[0]  # type: ignore[no-untyped-call]
        _import_library(getattr(target, overload), header, is_in_exir=False)
        return f"torch.ops.{_checked(str(target))}"
    if isinstance(target, OpOverload):
        _import_library(target, header, is_in_exir=False)
        return f"torch.ops.{_checked(str(target))}"
    if is_dialect_op(target):
        _import_library(unwrapped(target), header, is_in_exir=True)
        is_backends = any(base.__name__ == "BackendOpOverload" for base in type(target).__mro__)
        ops = header.member(_DIALECTS, "ops", "exir_ops")
        return f"{ops}.{'backend' if is_backends else 'edge'}.{_checked(target.__name__)}"
    return _public_name(target, header)


def _checked(path: str) -> str:
    if not all(word.isidentifier() for word in path.split(".")):
        raise UnwritableError(f"the operator {path!r} has no name that Python can read")
    return path


def _public_name(target: Any, header: Header) -> str | None:
    name = getattr(target, "__name__", None)
    if not isinstance(name, str) or not name.isidentifier():
        return None
    if vars(builtins).get(name) is target:
        return name
    for path, home in _PUBLIC_HOMES.items():
        if getattr(home, name, None) is target:
            header.module(path.partition(".")[0])
            return f"{path}.{name}"
    return None


def _import_library(op: OpOverload, header: Header, is_in_exir: bool) -> None:
    """This process knows the operator. The test's process knows it only after that import."""
    if op.namespace in _ALWAYS_THERE:
        return
    module = _registering_module(op)
    if module is None or (is_in_exir and module.startswith(_LOADED_BY_EXIR)):
        return
    if not is_importable(module):
        raise UnwritableError(
            f"the operator {op} is defined where no test can import it; move it into a module"
        )
    header.module_for_its_ops(module)


def _registering_module(op: OpOverload) -> str | None:
    """None for an operator that native code registers."""
    definition = OPDEFS.get(op._name)
    if definition is not None:
        return str(definition._init_fn.__module__)
    files = re.findall(r"registered at (.+?):\d+", torch._C._dispatch_dump(op._name))
    by_file = {}
    for name, module in sys.modules.copy().items():
        by_file[getattr(module, "__dict__", {}).get("__file__")] = name
    for file in files:
        # The first is where it was defined, unless torch's own wrapper did that for the caller.
        if file in by_file and not by_file[file].startswith(("torch.library", "torch._library")):
            return by_file[file]
    return None
