"""Calls the user's own module, in a forked child, where nothing that it changes can last."""

import operator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.constants import is_real
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, arguments, copied
from graphscope.execute.job import current_job
from graphscope.execute.randomness import seeded
from graphscope.execute.run import RunResult, Write, written_inputs

_LONGEST_MESSAGE = 160


@dataclass(frozen=True, eq=False)
class EagerModel:
    module: nn.Module
    in_spec: pytree.TreeSpec
    """How the flat inputs of its export make its args and kwargs."""

    def prepare(self) -> None:
        """The first thing in a job that calls it. It raises where there is no child."""
        current_job.get().confine()
        # Memory that the child shares with its parent may be read-only now.
        for buffer in self.module.buffers():
            if is_real(buffer) and buffer.is_shared():  # type: ignore[no-untyped-call]
                buffer.data = buffer.data.clone()
        # Export takes neither torch's fused path for attention nor a compiled one.
        torch.backends.mha.set_fastpath_enabled(False)
        torch.compiler.set_stance("force_eager")

    def call(self, inputs: Inputs, like: RunResult) -> RunResult:
        """What it gives, and what it leaves in the buffers that the run `like` wrote to."""
        originals = arguments(like.graph, inputs)
        own = copied(originals)
        current_job.get().note("the eager model", in_loop=False)
        try:
            args, kwargs = pytree.tree_unflatten(own, self.in_spec)
            with seeded():
                outputs = pytree.tree_leaves(self.module(*args, **kwargs))
        except Exception as error:  # noqa: BLE001 - a model may raise anything
            said = str(error).strip().partition("\n")[0][:_LONGEST_MESSAGE]
            raise UnrunnableError(f"the eager model raises {type(error).__name__}", said) from None
        _require_comparable(outputs, like)
        writes = dict(written_inputs(originals, own))
        for name, write in like.writes.items():
            if write.buffer is not None:
                writes[name] = self._write_like(write)
        return replace(like, inputs=inputs, outputs=tuple(copied(outputs)), writes=writes)

    def _write_like(self, write: Write) -> Write:
        """A buffer that is no attribute of the module is seen only through later calls."""
        with suppress(AttributeError):
            tensor = operator.attrgetter(str(write.buffer))(self.module)
            if torch.is_tensor(tensor) and is_real(tensor):
                return replace(write, after=tensor.detach())
        return write


def _require_comparable(outputs: list[Any], like: RunResult) -> None:
    if len(outputs) != len(like.outputs):
        counts = f"{len(outputs)} outputs, and the graph {len(like.outputs)}"
        raise UnrunnableError(f"the eager model gives {counts}")
    for output in outputs:
        if torch.is_tensor(output) and not is_real(output):
            raise UnrunnableError("the eager model gives a fake tensor, which export left in it")
        if not isinstance(output, torch.Tensor | int | float | str | None):
            raise UnrunnableError(f"the eager model gives a {type(output).__name__}")
