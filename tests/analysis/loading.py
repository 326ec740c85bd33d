"""Records the cases of tests/cases/loads.py, and gives their files to the real runtime."""

import functools

import torch
from torch import nn
from torch.export import export

import graphscope as gs
from tests.cases import loads


@functools.cache
def lowered(name):
    """The trace of a case, and the program that it made."""
    with gs.record() as trace:
        program = loads.CASES[name]()
    return trace, program


def opened(program, folder):
    (folder / "model.pte").write_bytes(program.buffer)
    return gs.load(folder / "model.pte")


class Net(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(function, *inputs):
    return export(Net(function), inputs or (torch.ones(2, 4),))


def runtime_log(capfd, program, *inputs, method="forward"):
    """What the wheel's runtime logs and raises as it loads and runs a method; None if it runs."""
    from executorch.runtime import Runtime

    capfd.readouterr()
    loaded = Runtime.get().load_program(program.buffer)
    try:
        loaded.load_method(method).execute(list(inputs))
    except (RuntimeError, TypeError, ValueError) as error:
        return capfd.readouterr().err + str(error)
    return None
