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
