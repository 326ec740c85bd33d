"""Small graphs and passes, and ways to read a recording, for the capture tests."""

import torch
from torch import fx, nn
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from graphscope.analysis.timeline import Timeline
from graphscope.capture.recorder import Recorder

aten = torch.ops.aten


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def traced():
    return fx.symbolic_trace(lambda x: torch.relu(x) + 1)


def retarget(module, old=torch.relu, new=torch.tanh):
    for node in module.graph.find_nodes(op="call_function", target=old):
        node.target = new
    return PassResult(module, True)


class ReluToTanh(PassBase):
    def call(self, graph_module):
        return retarget(graph_module)


def record(work):
    with Recorder() as recorder:
        work()
    return recorder.recording()


def outline(recording, only_changed=False):
    """The steps' names, indented by depth."""
    timeline = Timeline(recording)
    return [
        "  " * len(list(timeline.ancestors(step.index))) + step.name
        for step in recording.steps
        if not only_changed or timeline.changed(step.index)
    ]


def steps(recording, name=None, kind=None):
    return [s for s in recording.steps if name in (None, s.name) and kind in (None, s.kind)]


def origins(recording, graph, path):
    """The names of the nodes in the first step's result that a node descends from."""
    level, node = graph.locate(path)
    found = [level.ids[level.nodes.index(node)]]
    for current in found:
        found += [parent for parent in recording.lineage.get(current, ()) if parent not in found]
    first = recording.steps[0].before or recording.steps[0].after
    return [node.name for id_, node in zip(first.ids, first.nodes, strict=True) if id_ in found]
