"""A repro script as the regression test of its fault."""

import torch
from torch import nn
from torch.export import export

import graphscope as gs
from tests.experiments.programs import ending_of


def lower(program):
    """The pass that `WRONG_PASS` names turns a tanh into a sigmoid."""
    import os

    module = program.module(check_guards=False)
    for name in ("first", "second"):
        with gs.step(name, module):
            for node in module.graph.nodes:
                if "tanh" in node.name and os.environ["WRONG_PASS"] == name:
                    node.target = torch.ops.aten.sigmoid.default


def test_the_script_passes_once_its_pass_is_mended_whatever_another_does(tmp_path, monkeypatch):
    path = tmp_path / "repro.py"
    monkeypatch.setenv("WRONG_PASS", "first")
    gs.shrink(export(nn.Tanh(), (torch.randn(4),)), lower).save(path)
    assert ending_of(path).startswith("first changed the results")
    monkeypatch.setenv("WRONG_PASS", "second")
    assert ending_of(path) == 0
