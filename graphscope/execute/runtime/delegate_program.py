"""Builds an ExecuTorch program in which each method is one call to one delegate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

_ALIGNMENT = 64


@dataclass(frozen=True, eq=False)
class DelegateCall:
    lowered: Any
    """The LoweredBackendModule."""
    inputs: Sequence[torch.Tensor]
    outputs: Sequence[torch.Tensor]
    """Only their types and layouts are used."""


def delegate_program(calls: Sequence[DelegateCall], named_data: Any) -> Any:
    """The methods are named by their positions.

    `LoweredBackendModule.buffer` would do for one delegate, but it retraces the user's graph under
    the user's shape environment, and takes as long as a lowering.
    """
    from executorch.exir import schema
    from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
    from executorch.exir.version import EXECUTORCH_SCHEMA_VERSION

    blobs = [schema.BackendDelegateInlineData(call.lowered.processed_bytes) for call in calls]
    program = schema.Program(
        version=EXECUTORCH_SCHEMA_VERSION,
        execution_plan=[_plan(index, call) for index, call in enumerate(calls)],
        constant_buffer=[],
        backend_delegate_data=blobs,
        segments=[],
        constant_segment=schema.SubsegmentOffsets(0, []),
    )
    # The runtime wants a constant segment, whose first entry is a placeholder.
    program.constant_buffer.append(schema.Buffer(b""))
    file = PTEFile(program=program, named_data=named_data)
    return serialize_pte_binary(file, extract_delegate_segments=True)


def _plan(index: int, call: DelegateCall) -> Any:
    from executorch.exir import schema
    from executorch.exir.tensor import dim_order_from_stride, scalar_type_enum

    values, size = [], 0
    for tensor in (*call.inputs, *call.outputs):
        stated = schema.Tensor(
            scalar_type=scalar_type_enum(tensor.dtype),
            storage_offset=0,
            sizes=list(tensor.shape),
            dim_order=list(dim_order_from_stride(tensor.stride())),
            requires_grad=False,
            layout=0,
            data_buffer_idx=0,
            allocation_info=schema.AllocationDetails(1, size & 0xFFFFFFFF, size >> 32),
            shape_dynamism=schema.TensorShapeDynamism.STATIC,
        )
        values.append(schema.EValue(stated))
        # XNNPACK reads a little past the end of a tensor.
        size += (tensor.nbytes // _ALIGNMENT + 2) * _ALIGNMENT
    slots = list(range(len(values)))
    inputs, outputs = slots[: len(call.inputs)], slots[len(call.inputs) :]
    blob = schema.BackendDelegateDataReference(schema.DataLocation.INLINE, index)
    instruction = schema.Instruction(schema.DelegateCall(0, slots))
    return schema.ExecutionPlan(
        name=str(index),
        container_meta_type=schema.ContainerMetadata("", ""),
        values=values,
        inputs=inputs,
        outputs=outputs,
        chains=[schema.Chain(inputs, outputs, [instruction], None)],
        operators=[],
        delegates=[
            schema.BackendDelegate(call.lowered.backend_id, blob, call.lowered.compile_specs)
        ],
        non_const_buffer_sizes=[0, size],
    )
