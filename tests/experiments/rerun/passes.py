"""Small passes, right and wrong, and the lowerings that run them."""

import torch
from executorch.exir import to_edge
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass
from torch import fx, nn
from torch.fx.passes.infra.pass_base import PassBase, PassResult

edge = ops.edge.aten


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, input):
        return self.linear(input) - input


class SubToAdd(ExportPass):
    """Right with `alpha=-1`."""

    def __init__(self, alpha=1):
        super().__init__()
        self.alpha = alpha

    def call_operator(self, op, args, kwargs, meta):
        if op is edge.sub.Tensor:
            return super().call_operator(edge.add.Tensor, args, {"alpha": self.alpha}, meta)
        return super().call_operator(op, args, kwargs, meta)


class ScaleWeights(PassBase):
    """Edits the weights of its program in place, as a backend's fusion does."""

    def __init__(self, exported_program, factor):
        self.exported_program = exported_program
        self.factor = factor

    def call(self, graph_module):
        for weight in self.exported_program.state_dict.values():
            weight.data.mul_(self.factor)
        return PassResult(graph_module, True)


class Swap(PassBase):
    """Gives every call of one function to another."""

    def __init__(self, old, new):
        self.old = old
        self.new = new

    def call(self, graph_module):
        for node in graph_module.graph.find_nodes(op="call_function", target=self.old):
            node.target = self.new
        graph_module.recompile()
        return PassResult(graph_module, True)


def traced(function):
    return fx.symbolic_trace(function)


def to_edge_program(x):
    torch.manual_seed(0)
    return to_edge(torch.export.export(Scaled().eval(), (x,)))


def errors(trace):
    return [(found.rule, found.step.name) for found in trace.findings if found.severity != "note"]
