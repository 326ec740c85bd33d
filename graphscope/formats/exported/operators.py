"""Describes an operator from its saved name, without the schema that torch would look up."""

import re
from functools import lru_cache

from graphscope.model import Dialect, Operator

_PREFIXES: tuple[tuple[str, Dialect], ...] = (
    (r"executorch\.exir\.dialects\.edge\._?ops\.", "edge"),
    (r"executorch\.exir\.dialects\.backend\._?ops\.", "backend"),
    (r"torch\.ops\.(?=higher_order\.)", "higher_order"),
    (r"torch\.ops\.", "aten"),
)
_PYTHON_MODULES = {"_operator": "operator.", "builtins": "", "memory": "executorch.exir.memory."}
_OUT = re.compile(r"(^|_)out($|_)")

# torch.export.save drops the parameter names of edge operators, and quant args are found by them.
_RANGE = ("quant_min", "quant_max", "dtype")
_QUANT_PARAMETERS = {
    "quantize_per_tensor": ("input", "scale", "zero_point", *_RANGE),
    "quantize_per_channel": ("input", "scales", "zero_points", "axis", *_RANGE),
    "quantize_per_token": ("input", "scales", "zero_points", *_RANGE),
    "quantize_per_channel_group": ("input", "scales", "zero_points", *_RANGE, "group_size"),
}

# ExecuTorch saves an argument's name, but not whether it was passed by position.
_KEYWORD_ONLY = frozenset(
    {
        "alpha", "approximate", "beta", "device", "dim_order", "dtype", "enable_gqa", "generator",
        "layout", "memory_format", "non_blocking", "out", "out_dtype", "pin_memory",
        "rounding_mode",
    }
)  # fmt: skip
_ALL_POSITIONAL = re.compile(r"aten\.(to|view|view_copy|(log_)?softmax|elu_?|softplus)\.")


@lru_cache(maxsize=4096)
def describe(saved: str, parameters: tuple[str, ...]) -> tuple[str, Operator]:
    """The printed target and the operator. `parameters` are those that were given by position."""
    for prefix, dialect in _PREFIXES:
        if found := re.match(prefix, saved):
            target = saved[found.end() :]
            if dialect == "higher_order":
                return target, Operator(target, dialect)
            return target, _registered(target, dialect, parameters)
    module, _, name = saved.partition(".")
    target = _PYTHON_MODULES[module] + name if module in _PYTHON_MODULES else saved
    return target, Operator(target, "python")


def is_keyword(target: str, parameter: str) -> bool:
    """Either answer gives a valid call; this one is how export nearly always writes it."""
    if not target.startswith(("aten.", "dim_order_ops.")) or _ALL_POSITIONAL.match(target):
        return parameter in ("out", "out_dtype")
    return parameter in _KEYWORD_ONLY


def _registered(target: str, dialect: Dialect, parameters: tuple[str, ...]) -> Operator:
    has_overload = target.count(".") > 1
    name, overload = target.rsplit(".", 1) if has_overload else (target, "")
    namespace, _, function = name.partition(".")
    if not all(parameters):
        parameters = ()
        if namespace == "quantized_decomposed":
            parameters = _QUANT_PARAMETERS.get(function.removeprefix("de"), ())
    if dialect == "aten" and _OUT.search(overload):
        return Operator(name, "out", parameters, ("out",))
    in_place = function.endswith("_") and not function.endswith("__")
    return Operator(name, dialect, parameters, parameters[:1] if in_place else ())
