"""Keeps graphscope's own tensor work apart from the state of the user's process."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.utils._python_dispatch import _disable_current_modes

T = TypeVar("T")


@contextmanager
def isolated() -> Iterator[None]:
    """Plain eager torch, silent and without autograd, even if the step runs under a tracer."""
    with (
        _no_function_modes(),
        _disable_current_modes(),
        no_python_dispatcher(),
        torch.inference_mode(False),
        torch.no_grad(),
        _no_warnings(),
    ):
        yield


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Gives every run the same random numbers, and leaves the user's generators where they were."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()  # type: ignore[no-untyped-call]
    generators = [torch.default_generator, *(torch.cuda.default_generators[i] for i in devices)]
    with ExitStack() as stack:
        for generator in generators:
            stack.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed)
        # A graph that fails between its own enter and exit of autocast would leave it on.
        stack.enter_context(torch.autocast("cpu", enabled=False))
        yield


def quietly(work: Callable[[], T]) -> T:
    """Calls `work` so that warnings from C++ become Python's, which `isolated` drops.

    Under `torch.ops` they go straight to stderr. A tensor method installs a handler for as long as
    it runs, and `apply_` is one that calls back into Python.
    """
    results: list[T] = []

    def call(element: float) -> float:
        results.append(work())
        return element

    torch.zeros(1).apply_(call)
    return results[0]


@contextmanager
def _no_function_modes() -> Iterator[None]:
    count = torch._C._len_torch_function_stack()
    modes = [torch._C._pop_torch_function_stack() for _ in range(count)]
    try:
        yield
    finally:
        for mode in reversed(modes):
            torch._C._push_on_torch_function_stack(mode)


@contextmanager
def _no_warnings() -> Iterator[None]:
    # catch_warnings would reset Python's record of warnings already shown, and the user would see
    # theirs again.
    filters: Any = warnings.filters
    ignore = ("ignore", None, Warning, None, 0)
    filters.insert(0, ignore)
    try:
        yield
    finally:
        if ignore in filters:
            filters.remove(ignore)
