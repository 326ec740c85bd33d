"""Small models, and passes that are wrong in known ways, for the tests of value checks."""

import torch
from torch import nn
from torch.fx.passes.infra.pass_base import PassResult

aten = torch.ops.aten


class Block(nn.Module):
    """Exports to linear, relu, mul, sub, add_ (a buffer), add and tanh."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.register_buffer("total", torch.zeros(4, 8))

    def forward(self, x):
        hidden = self.linear(x).relu() * 0.5 - x
        self.total.add_(hidden)
        return torch.tanh(hidden + 1.0)


def block():
    torch.manual_seed(0)
    return Block(), (torch.randn(4, 8),)


def conv_net():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3), nn.Hardtanh(-0.5, 0.5), nn.Conv2d(8, 4, 3), nn.Sigmoid()]
    return nn.Sequential(*layers).eval(), (torch.randn(1, 3, 10, 10),)


def calling(module, operator):
    """The first node of an operator such as `aten.sub`, in the aten or the edge dialect."""
    name = operator.replace(".", "::")
    calls = (node for node in module.graph.nodes if hasattr(node.target, "_schema"))
    return next(node for node in calls if str(node.target._schema.name) == name)


def as_pass(edit, name="wrong"):
    def run(module):
        edit(module)
        module.recompile()
        return PassResult(module, True)

    run.__name__ = run.__qualname__ = name
    return run


def copy_last_input(module):
    """A right pass that changes the graph: it puts a clone before the output."""
    output = module.graph.output_node()
    source = output.all_input_nodes[-1]
    with module.graph.inserting_before(output):
        clone = module.graph.call_function(aten.clone.default, (source,))
    clone.meta["val"] = source.meta["val"]
    output.replace_input_with(source, clone)


def among_right_passes(wrong, position, count=4):
    passes = [as_pass(copy_last_input, f"right_{index}") for index in range(count)]
    passes.insert(position, as_pass(wrong))
    return passes


class Branches(nn.Module):
    def forward(self, x, y):
        return torch.cond(x.sum() > 0, lambda x, y: x - y, lambda x, y: y - x * 2, (x, y)).exp()


def swap_operands(module):
    node = calling(module, "aten.sub")
    node.args = node.args[::-1]


def drop(node):
    node.replace_all_uses_with(node.args[0])
    node.graph.erase_node(node)


def faults(trace, rule="values-changed"):
    """The step and nodes of each error or warning of a rule."""
    return [
        (finding.step.name, *finding.nodes)
        for finding in trace.findings
        if finding.rule == rule and finding.severity != "note"
    ]


def notes(trace):
    found = [each for each in trace.findings if each.rule == "values-changed"]
    return [each.message for each in found if each.severity == "note"]


def checks(trace, kind="values"):
    """Each check of a kind, with its step's name."""
    recording = trace._analysis.recording
    assert not recording.gaps and not [step.gaps for step in recording.steps if step.gaps]
    return [(recording.steps[c.step].name, c) for c in recording.checks if c.kind == kind]


def outcomes(trace, kind="values"):
    return {name: check.outcome for name, check in checks(trace, kind)}


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        return self.total.add_(x) * 2
