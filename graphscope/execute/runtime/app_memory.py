"""Finds the buffers to which the app must give memory. The runtime's bindings cannot do that.

They do give memory to an input or an output that was not planned.
"""

from typing import Any

from graphscope.analysis.wording import listed


def why_it_needs_the_app(manager: Any, method: str) -> str | None:
    """None if the method runs as it is. `manager` is what `to_executorch` made."""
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
