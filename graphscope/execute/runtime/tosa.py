"""Runs a finished TOSA graph in Arm's reference model. Only the runtime's worker imports this."""

import importlib

import torch


def run(compiled: bytes, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    model = importlib.import_module("tosa_reference_model")
    arrays = [tensor.contiguous().numpy() for tensor in inputs]
    # TOSA's integers have no sign: it is the operators that give them one.
    signed = [array.view(array.dtype.name.removeprefix("u")) for array in arrays]
    outputs, status = model.run(compiled, signed)
    if status != model.GraphStatus.TOSA_VALID:
        raise RuntimeError(f"the TOSA reference model gave {status}")
    return [torch.from_numpy(array.copy()) for array in outputs]
