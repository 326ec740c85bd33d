"""Graphs and traces that the browser tests look at, besides the shared cases."""

import torch
from torch import nn

import graphscope as gs

HOSTILE = "<img src=x onerror='window.struck=1'></script></text>\"{a->b}\\ 图"


def hostile():
    """A trace in which markup is a step's name, a node's name, and meta."""
    module = torch.fx.symbolic_trace(lambda x: torch.relu(x))
    with gs.record() as trace, gs.step(HOSTILE, module):
        node = list(module.graph.nodes)[1]
        node.name = HOSTILE
        node.meta[HOSTILE] = HOSTILE
    return trace


def deep(layers=60):
    """A graph too large to be shown unfolded, or to be held in the DOM whole."""
    blocks = (nn.Sequential(*(nn.ReLU() for _ in range(5)), nn.Tanh()) for _ in range(layers))
    return torch.fx.symbolic_trace(nn.Sequential(*blocks))


def retargeted():
    """A trace whose one step makes the node `act` call tanh in place of relu."""
    module = torch.fx.symbolic_trace(lambda x: torch.relu(x))
    node = list(module.graph.nodes)[1]
    node.name = "act"
    with gs.record() as trace, gs.step("retarget", module):
        node.target = torch.tanh
    return trace


def three_delegates():
    """A trace in which each of three layers becomes a delegate."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.ReLU()) for _ in range(3))

        def forward(self, x):
            for layer in self.layers:
                x = layer(x).cumsum(0)
            return x

    program = torch.export.export(Model(), (torch.ones(2, 4),))
    with gs.record() as trace:
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    return trace


def swapped_names():
    """A trace whose one step gives each of two nodes the other's name, and adds `neg`."""
    module = torch.fx.symbolic_trace(lambda x: torch.tanh(torch.relu(x)))
    _, relu, tanh, _ = module.graph.nodes
    relu.name, tanh.name = "first", "second"
    with gs.record() as trace, gs.step("swap", module):
        relu.name, tanh.name = "second", "first"
        with module.graph.inserting_after(tanh):
            module.graph.call_function(torch.neg, (tanh,))
    return trace
