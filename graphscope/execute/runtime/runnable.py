"""Says what keeps ExecuTorch's Python runtime from running a finished program.

A `manager` is what `to_executorch` made.
"""

from collections.abc import Mapping
from typing import Any

from graphscope.analysis.wording import listed
from graphscope.execute.errors import UnrunnableError
from graphscope.plugins.registry import backend_of


def runtime_files(manager: Any) -> tuple[bytes, bytes | None]:
    """The `.pte` and the `.ptd`. Raises UnrunnableError unless every method runs here."""
    for plan in manager.executorch_program.execution_plan:
        for delegate in plan.delegates:
            if not backend_of(delegate.id).runs_on_host:
                raise not_on_host(delegate.id)
        if reason := why_it_needs_the_app(manager, plan.name):
            raise UnrunnableError(reason)
    ptd = only_ptd(manager._tensor_data)
    return manager.buffer, None if ptd is None else bytes(ptd)


def not_on_host(backend: str) -> UnrunnableError:
    return UnrunnableError(f"{backend} does not run in ExecuTorch's Python runtime")


def only_ptd(ptds: Mapping[str, Any] | None) -> Any | None:
    """Raises UnrunnableError if there are several, since the runtime's bindings take one."""
    if not ptds:
        return None
    ptd, *others = ptds.values()
    if others:
        raise UnrunnableError("its weights are spread over several external files")
    return ptd


def why_it_needs_the_app(manager: Any, method: str) -> str | None:
    """Names the buffers to which the app must give memory. None if the method runs as it is.

    The bindings do give memory to an input or an output that was not planned.
    """
    from executorch.exir import schema

    plans = manager.executorch_program.execution_plan
    (plan,) = (plan for plan in plans if plan.name == method)
    names = []
    for value in plan.values:
        tensor = value.val
        if not isinstance(tensor, schema.Tensor) or tensor.extra_tensor_info is None:
            continue
        name = tensor.extra_tensor_info.fully_qualified_name
        is_external = tensor.extra_tensor_info.location == schema.TensorDataLocation.EXTERNAL
        has_memory = tensor.allocation_info is not None or tensor.data_buffer_idx > 0
        if name and not is_external and not has_memory:
            names.append(name)
    return f"the app must supply the memory of {listed(names)}" if names else None
