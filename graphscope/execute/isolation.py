"""Keeps graphscope's own tensor work apart from the user's. All of it concerns one thread alone."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.overrides import _pop_mode_temporarily
from torch.utils._python_dispatch import _disable_current_modes

T = TypeVar("T")

_CALL = compile("function(*args)", "<graphscope call>", "eval")


@contextmanager
def isolated() -> Iterator[None]:
    """Plain eager torch without autograd, even if the step runs under a tracer."""
    with ExitStack() as modes, _disable_current_modes(), no_python_dispatcher():
        for _ in range(torch._C._len_torch_function_stack()):
            modes.enter_context(_pop_mode_temporarily())
        with torch.inference_mode(False), torch.no_grad():
            yield


def call_without_warnings(function: Callable[..., Any], *args: Any) -> Any:
    """Calls a native function, and drops the warnings that it gives.

    Python's filters belong to all threads, so they are left alone. Python drops a warning if the
    calling code's `__name__` is None, as it is at shutdown.
    """
    return eval(_CALL, {"__name__": None, "function": function, "args": args})


def without_torch_warnings(work: Callable[[], T]) -> T:
    """Calls `work`, and drops the warnings of torch's C++.

    Under `torch.ops` those go straight to stderr. A tensor's method collects them for as long as
    it runs and then gives them to Python, and `apply_` is a method that calls back into Python.
    """
    results: list[T] = []

    def call_work(element: float) -> float:
        results.append(work())
        return element

    call_without_warnings(torch.zeros(1).apply_, call_work)
    return results[0]
