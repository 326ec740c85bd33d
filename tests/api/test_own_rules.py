"""`trace.check`: a rule of the user's own."""

import pytest
import torch
from torch import nn
from torch.export import export

import graphscope as gs


def test_an_own_rule_is_blamed_on_the_step_after_which_it_lasts():
    def no_tanh(graph):
        return [node for node in graph.nodes if node.target == "aten.tanh.default"]

    edits = {"first": "tanh", "mend": "sin", "again": "tanh", "keep": "tanh"}
    with gs.record() as trace:
        module = export(nn.ReLU(), (torch.ones(2),)).module()
        (node,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default)
        for name, target in edits.items():
            with gs.step(name, module):
                node.target = getattr(torch.ops.aten, target).default
    (found,) = trace.check(no_tanh)
    assert (found.rule, found.step.name, found.nodes) == ("no_tanh", "again", ["relu"])
    (old,) = trace.check(lambda graph: [n for n in graph.nodes if n.op == "placeholder"])
    assert old.step.name == "export"
    with pytest.raises(gs.GraphscopeError, match="must give Nodes, not True"):
        trace.check(lambda graph: True)


def test_each_model_that_breaks_a_rule_has_one_finding():
    with gs.record() as trace:
        for model in (nn.Tanh(), nn.ReLU(), nn.Tanh()):
            program = export(model, (torch.ones(2),)).run_decompositions()
            export(program.module(), (torch.ones(2),))
    found = trace.check(lambda graph: [node for node in graph if "tanh" in node.target])
    exports = [step for step in trace.steps if step.name == "export"]
    assert [finding.step for finding in found] == [exports[0], exports[4]]
