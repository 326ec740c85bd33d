"""Runs a job in the user's own process, where it cannot be forked.

Nothing can be killed or silenced here. So only the ops of torch and ExecuTorch are run, the
deadline is looked at between them, and they draw from a generator of the job's own.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.execute import operators
from graphscope.execute.errors import UnrunnableError, timed_out
from graphscope.execute.isolation import without_torch_warnings
from graphscope.execute.job import current_job

T = TypeVar("T")

_NO_FORK = "and no child process can be forked here"


def run_in_process(work: Callable[[], T], time_limit: float) -> T:
    token = current_job.set(_InProcessJob(time_limit))
    try:
        return without_torch_warnings(work)
    finally:
        current_job.reset(token)


class _InProcessJob:
    def __init__(self, time_limit: float) -> None:
        self.generator = torch.Generator()
        self._time_limit = time_limit
        self._running = ""
        self._began = time.monotonic()

    def note(self, path: str, in_loop: bool) -> None:
        if not in_loop:
            self._running, self._began = path, time.monotonic()
        elif time.monotonic() - self._began > self._time_limit:
            raise timed_out(self._running, self._time_limit)

    def call(self, target: Any, invoke: Callable[[], Any]) -> Any:
        if operators.is_foreign(target):
            name = operators.name_of(target)
            raise UnrunnableError(f"{name} is no part of PyTorch or ExecuTorch, {_NO_FORK}")
        if operators.sets_state(target):
            name = operators.name_of(target)
            raise UnrunnableError(f"{name} would change a setting of the process, {_NO_FORK}")
        with _OwnGenerator(self.generator):
            return invoke()

    def confine(self) -> None:
        raise UnrunnableError(f"running it might harm this process, {_NO_FORK}")


class _OwnGenerator(TorchDispatchMode):
    """Has each random op draw from one generator, and refuses those that cannot be given one."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._generator = generator

    def __torch_dispatch__(
        self,
        op: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **kwargs)
        parameters = op._schema.arguments
        given = {parameter.name: parameter.default_value for parameter in parameters}
        given |= dict(zip(given, args, strict=False)) | kwargs
        # Attention and dropout are tagged as random even when they drop nothing.
        if given.get("dropout_p") == 0 or given.get("train") is False:
            return op(*args, **kwargs)
        on_cpu = all(value.is_cpu for value in args if torch.is_tensor(value))
        if not on_cpu or not any(p.name == "generator" and p.kwarg_only for p in parameters):
            raise UnrunnableError(f"{op} would draw from the process's generator, {_NO_FORK}")
        return op(*args, **kwargs | {"generator": self._generator})
