"""A user's test may replace `os.getpid`, which is no fork."""

from unittest import mock

import torch
from torch.export import export

import graphscope as gs


def test_values_are_checked_while_the_id_of_the_process_is_mocked():
    with gs.record(verify=True) as trace, mock.patch("os.getpid", return_value=1):
        module = export(torch.nn.Tanh(), (torch.linspace(-2, 2, 8),)).module()
        (node,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default)
        with gs.step("rewrite", module):
            node.target = torch.ops.aten.sigmoid.default
    assert [finding.rule for finding in trace.findings] == ["values-changed"]
