"""Keeps graphscope's own tensor work apart from the state of the user's process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.overrides import _pop_mode_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from graphscope.execute.silence import python_silenced


@contextmanager
def isolated() -> Iterator[None]:
    """Plain eager torch, silent and without autograd, even if the step runs under a tracer."""
    with ExitStack() as modes, _disable_current_modes(), no_python_dispatcher():
        for _ in range(torch._C._len_torch_function_stack()):
            modes.enter_context(_pop_mode_temporarily())
        with torch.inference_mode(False), torch.no_grad(), python_silenced():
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
