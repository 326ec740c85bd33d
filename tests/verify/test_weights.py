"""Large weights are not copied, never written to, and their edits are still found."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
from torch import fx, nn
from torch.export import export
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from graphscope.execute import copies
from tests.verify.stories import (
    among_right_passes,
    as_pass,
    aten,
    calling,
    copy_last_input,
    faults,
    notes,
    outcomes,
)

WIDTH = 64


@pytest.fixture(autouse=True)
def every_weight_is_large(monkeypatch):
    monkeypatch.setattr(copies, "COPY_BUDGET", 0)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x):
        return (self.linear(x) * 0.3).relu_()


def example():
    return (torch.linspace(-1, 2, 2 * WIDTH).view(2, WIDTH),)


def verified(model, passes):
    with gs.record(verify=True) as trace:
        PassManager(passes)(export(model, example()).module())
    return trace


def wrong_factor(module):
    calling(module, "aten.mul").update_arg(1, 0.25)


def test_a_fault_is_found_without_a_copy_of_the_weight():
    cloned, clone = [], torch.Tensor.clone
    with mock.patch.object(torch.Tensor, "clone", lambda t: cloned.append(t.shape) or clone(t)):
        trace = verified(Scaled(), among_right_passes(wrong_factor, 1))

    assert faults(trace) == [("wrong", "mul")]
    assert (2, WIDTH) in cloned and (WIDTH, WIDTH) not in cloned


@pytest.mark.parametrize(
    "edit",
    [
        lambda weight: weight.detach().mul_(2),
        lambda weight: weight.data[37, 60].add_(1),
        lambda weight: weight.data.neg_(),
        lambda weight: weight.data.copy_(weight.flip(1)),
        lambda weight: weight.detach().numpy().__setitem__((37, 60), 1),
        lambda weight: setattr(weight, "data", weight * 2),
    ],
)
def test_an_edit_in_place_is_pinned_on_its_pass(edit):
    trace = verified(Scaled(), among_right_passes(lambda m: edit(m.linear.weight), 2))

    assert faults(trace) == [("wrong", "linear_weight", "linear")]


def test_a_right_edit_in_place_is_no_fault():
    def fold(module):
        module.linear.weight.data.mul_(0.3)
        calling(module, "aten.mul").update_arg(1, 1.0)

    assert outcomes(verified(Scaled(), [as_pass(fold, "fold")]))["fold"] == "same"


def test_an_edit_between_steps_is_found():
    with gs.record(verify=True) as trace:
        module = export(Scaled(), example()).module()
        module.linear.weight.data.mul_(2)

    assert faults(trace) == [("unattributed", "linear_weight", "linear")]


class Cached(nn.Module):
    def __init__(self, view):
        super().__init__()
        self.view = view
        self.register_buffer("cache", torch.ones(WIDTH, WIDTH))

    def forward(self, x):
        self.view(self.cache)[:2].add_(x)
        return x * 0.3


@pytest.mark.parametrize("view", [lambda cache: cache, torch.t, torch.atleast_2d])
@pytest.mark.parametrize("functional", [False, True])
def test_a_graph_that_writes_to_a_buffer_writes_to_a_copy(view, functional):
    def subtract(module):
        node = calling(module, "aten.add" if functional else "aten.add_")
        node.target = aten.sub.Tensor if functional else aten.sub_.Tensor

    model = Cached(view)
    with gs.record(verify=True) as trace:
        program = export(model, example())
        program = program.run_decompositions() if functional else program
        PassManager([as_pass(subtract)])(program.graph_module)

    assert faults(trace) == [("wrong", "add" if functional else "add_")]
    assert "buffer cache differs by up to 4" in trace.findings[-1].message
    assert model.cache.unique().tolist() == [1.0]


def test_a_module_that_writes_to_its_weight_writes_to_a_copy():
    model = nn.Sequential(nn.Embedding(WIDTH, WIDTH, max_norm=1.0))
    weight = model[0].weight.clone()
    with gs.record(verify=torch.arange(4)) as trace:
        module = fx.symbolic_trace(model)
        PassManager([as_pass(lambda m: m.graph.output_node().meta.update(custom=1))])(module)

    assert outcomes(trace)["wrong"] == "same"
    assert torch.equal(model[0].weight, weight)


def test_a_weight_that_a_pass_frees_is_not_checked():
    def free(module):
        copy_last_input(module)
        module.linear.weight.untyped_storage().resize_(0)

    assert notes(verified(Scaled(), [as_pass(free, "free")])) == [
        "free was not checked for changed values: "
        "the memory of linear.weight was freed, or its file was cut short."
    ]


LOST_WEIGHTS = """
import os, torch, graphscope as gs
from graphscope.execute import copies

for copies.COPY_BUDGET in (0, 1 << 20):
    for mapped in (False, True):
        torch.save(flat := torch.randn(2, 256, 256), "flat.pt")
        model = torch.nn.Linear(256, 256, bias=False)
        model.weight = torch.nn.Parameter((torch.load("flat.pt", mmap=True) if mapped else flat)[1])
        module = torch.fx.symbolic_trace(model)
        with gs.record(verify=torch.ones(1, 256)) as trace:
            for number in range(2):
                with gs.step("lose", module):
                    module.graph.output_node().meta["number"] = number
                    flat.untyped_storage().resize_(0)
                    os.truncate("flat.pt", 0)
        print(trace.findings[0].message)
"""


@pytest.mark.slow
def test_a_freed_or_truncated_weight_does_not_end_the_process(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-c", LOST_WEIGHTS]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert done.stdout.count("the memory of weight was freed, or its file was cut short") == 4
