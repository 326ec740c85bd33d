"""What the tests of compiled functions share."""

import torch
from functorch.compile import nop
from torch._dynamo.backends.common import aot_autograd

import graphscope as gs

aten = torch.ops.aten


def verified(function, *inputs, backward=False, data=None, **options):
    """The trace of one compiled call."""
    torch.compiler.reset()
    with gs.record(verify=True, data=data) as trace:
        result = torch.compile(function, **options)(*inputs)
        if backward:
            first = result if torch.is_tensor(result) else result[0]
            first.sum().backward()
    return trace


def faults(trace):
    return [(f.step.name, f.nodes) for f in trace.findings if f.severity != "note"]


def message(trace):
    (fault,) = [finding for finding in trace.findings if finding.severity != "note"]
    return fault.message


def outcomes(trace, kind):
    """Those on the example."""
    rows = (row for row in trace.checks if row.inputs in ("the example", ""))
    return [row.outcome for row in rows if row.kind == kind]


def tried(trace):
    """The inputs of the last end's rows, each with its outcome."""
    return [(row.inputs, row.outcome) for row in trace.checks if row.kind == "final"]


def notes(trace):
    return [finding.message for finding in trace.findings if finding.severity == "note"]


def details(trace, kind):
    return " ".join(row.detail for row in trace.checks if row.kind == kind)


def decomposing(table, **options):
    return aot_autograd(fw_compiler=nop, decompositions=table, **options)


def returning(function):
    """A backend that ignores its graph."""

    def my_backend(module, inputs):
        return function

    return my_backend


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)
