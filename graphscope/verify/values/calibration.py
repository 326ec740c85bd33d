"""Keeps the first few batches that an observed model is calibrated or trained on."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module
from torch.utils.hooks import RemovableHandle

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, checked_copy
from graphscope.execute.isolation import isolated

_MOST_BATCHES = 4
_MOST_BYTES = 32 << 20


@dataclass(eq=False)
class _Watched:
    keep: Callable[[Inputs], None]
    count: int = 0
    bytes: int = 0


class Calibrations:
    """A hook on a module itself would go into its copies, so there is one for all modules."""

    def __init__(self) -> None:
        self._watched: weakref.WeakKeyDictionary[nn.Module, _Watched] = weakref.WeakKeyDictionary()
        self._handle: RemovableHandle | None = None

    def watch(self, module: nn.Module, keep: Callable[[Inputs], None]) -> None:
        self._watched[module] = _Watched(keep)

    def forget(self, module: nn.Module) -> None:
        self._watched.pop(module, None)

    def resume(self) -> None:
        if self._handle is None and self._watched:
            self._handle = torch_module.register_module_forward_hook(self._called, with_kwargs=True)

    def pause(self) -> None:
        """A tracer must not meet the hook."""
        if self._handle is not None:
            self._handle.remove()
            # The handle leaves this entry behind, and torch then takes it for a hook.
            torch_module._global_forward_hooks_with_kwargs.pop(self._handle.id, None)
            self._handle = None

    def _called(self, module: nn.Module, args: Any, *rest: Any) -> None:
        """`rest` has the kwargs and the result; only the result, if the hook was just removed."""
        if type(module).__hash__ is not object.__hash__ or len(rest) < 2:
            return
        watched = self._watched.get(module)
        if watched is None:
            return
        with suppress(UnrunnableError), isolated():
            name = f"calibration batch {watched.count + 1}"
            batch = Inputs(checked_copy(args), checked_copy(rest[0]), name)
            watched.keep(batch)
            watched.count += 1
            watched.bytes += batch.bytes
        if watched.count >= _MOST_BATCHES or watched.bytes >= _MOST_BYTES:
            self.forget(module)
            if not self._watched:
                self.pause()
