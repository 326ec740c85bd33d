"""Makes a check in a confined child, where generated code may crash, hang or write at will."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.job import current_job
from graphscope.execute.jobs.launch import run_job
from graphscope.verify.compiled.backward import note_hooks
from graphscope.verify.compiled.graph_copy import failure

T = TypeVar("T")

NO_BACKWARD = "its backward graph was not compiled inside the recording, as backward() does"


def run_confined(
    work: Callable[[], T], tensors: Sequence[torch.Tensor], time_limit: float | None = None
) -> T:
    """Raises UnrunnableError, whatever goes wrong. Of the `tensors`, no copy comes back."""

    def confined() -> T:
        current_job.get().confine()
        _forbid_compiling()
        note_hooks()
        try:
            return work()
        except Exception as error:  # noqa: BLE001 - the user's code may raise anything
            raise failure("it raised an exception in the check", error) from None

    return run_job(confined, inputs=[Inputs(tuple(tensors), {})], time_limit=time_limit)


def _forbid_compiling() -> None:
    """The compiler's locks and workers are the parent's, and so are its caches on disk."""
    from torch._functorch._aot_autograd.runtime_wrappers import _AutogradBackwardCompiler

    def only_if_compiled(compiler: _AutogradBackwardCompiler, **_: object) -> object:
        if compiler.compiled_bw is None:
            raise UnrunnableError(NO_BACKWARD)
        return compiler.compiled_bw

    _AutogradBackwardCompiler.get_or_compile = only_if_compiled  # type: ignore[assignment,method-assign]
    torch.compiler.set_stance("force_eager")
