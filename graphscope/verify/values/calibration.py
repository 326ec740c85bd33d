"""Takes a model's inputs from its first calibration, where no export has shown them."""

import weakref
from collections.abc import Callable
from contextlib import suppress

from torch import nn

from graphscope.execute.inputs import Inputs, given_inputs


def await_inputs(module: nn.Module, found: Callable[[Inputs], None]) -> Callable[[], None]:
    """Gives what ends the wait. A hook on the module itself would go into its copies."""
    wanted = weakref.ref(module)

    def called(other: nn.Module, args: tuple[object, ...]) -> None:
        if other is wanted():
            handle.remove()
            with suppress(Exception):
                found(given_inputs(args))

    handle = nn.modules.module.register_module_forward_pre_hook(called)
    return handle.remove
