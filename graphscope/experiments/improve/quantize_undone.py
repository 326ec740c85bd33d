"""Takes back what `quantize_` did in a lowering, whose model may be the user's own."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from graphscope.capture.hooks.intercepting import Intercept
from graphscope.experiments.improve.edit import intercepting

QUANT_API = "torchao.quantization.quant_api"


@contextmanager
def quantize_undone() -> Iterator[None]:
    """As the block ends, each module that `quantize_` was given is again as it was then."""
    earlier: dict[nn.Module, tuple[type, dict[str, Any]]] = {}

    def remember(quantize_: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(model, nn.Module):
            for module in model.modules():
                # `unwrap_tensor_subclass`, which often follows, changes a layer's class.
                earlier.setdefault(module, (type(module), _fields(module)))
        return quantize_(model, *args, **kwargs)

    try:
        with intercepting([Intercept(QUANT_API, "quantize_", remember)]):
            yield
    finally:
        for module, (cls, fields) in earlier.items():
            module.__class__ = cls
            vars(module).clear()
            vars(module).update(fields)


def _fields(module: nn.Module) -> dict[str, Any]:
    registers = ("_parameters", "_buffers", "_modules")
    return vars(module) | {name: copy.copy(vars(module)[name]) for name in registers}
