"""A graph that crashes or never ends is a finding, and the user's process goes on."""

import ctypes
import os
import time
from unittest import mock

import pytest
import torch
from torch import fx, nn
from torch.export import export
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from graphscope.execute.jobs import deadlines, launch
from tests.verify.stories import (
    among_right_passes,
    as_pass,
    calling,
    copy_last_input,
    faults,
    notes,
    outcomes,
)

aten = torch.ops.aten
INPUTS = (torch.ones(2),)
NO_RESULT = "left a graph that gives no result on the inputs given as verify="


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(deadlines, "FIRST_RUN", 1.0)
    monkeypatch.setattr(deadlines, "SPARE", 1.0)
    monkeypatch.setattr(deadlines, "SLOWDOWN", 0)


class Count(nn.Module):
    def forward(self, x):
        start = torch.zeros((), dtype=torch.int64)
        return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), (start, x))[1]


def count_with(target):
    def edit(module):
        for node in module.while_loop_body_graph_0.graph.nodes:
            if node.target in (aten.add.Tensor, aten.sub.Tensor):
                node.target = target

    return edit


def errors(trace):
    return [finding.message for finding in trace.findings if finding.severity == "error"]


@pytest.mark.slow
@pytest.mark.parametrize("can_fork", [True, False])
def test_a_pass_that_makes_a_loop_endless_is_blamed(can_fork, impatient, monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", can_fork)
    module = export(Count(), INPUTS).module()
    passes = [as_pass(count_with(aten.sub.Tensor), "count_down"), as_pass(copy_last_input, "later")]
    with gs.record(verify=INPUTS) as trace:
        PassManager(passes)(module)

    assert faults(trace) == [("count_down", "while_loop")]
    assert errors(trace) == [f"count_down {NO_RESULT}: while_loop was still running after 1 s."]
    assert outcomes(trace)["later"] == "not checked"


@pytest.mark.slow
def test_an_endless_loop_that_the_next_pass_mends_is_no_fault(impatient):
    module = export(Count(), INPUTS).module()
    with gs.record(verify=INPUTS) as trace:
        for name, target in (("count_down", aten.sub.Tensor), ("count_up", aten.add.Tensor)):
            with gs.step(name, module):
                count_with(target)(module)

    assert outcomes(trace)["count_down"] == "differs"
    assert (faults(trace), notes(trace)) == ([], [])


def segfault(x):
    return ctypes.string_at(0)


def abort(x):
    os.abort()


def leave(x):
    os._exit(3)


def stall(x):
    time.sleep(600)


def relu_becomes(function):
    module = export(nn.Sequential(nn.Tanh(), nn.ReLU()), INPUTS).module()
    with gs.record(verify=INPUTS) as trace, gs.step("swap", module):
        calling(module, "aten.relu").target = function
    return trace


@pytest.mark.parametrize(
    ("function", "ending"),
    [
        (segfault, "crashed with SIGSEGV"),
        (abort, "crashed with SIGABRT"),
        (leave, "ended its process with status 3"),
    ],
)
def test_a_pass_that_brings_in_a_crash_is_blamed(function, ending, capfd):
    trace = relu_becomes(function)

    assert faults(trace) == [("swap", "relu")]
    assert errors(trace) == [f"swap {NO_RESULT}: relu ({function.__name__}) {ending}."]
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_an_op_that_blocks_is_stopped(impatient):
    assert errors(relu_becomes(stall)) == [
        f"swap {NO_RESULT}: relu (stall) was still running after 1 s."
    ]


def test_a_graph_that_crashed_before_the_step_too_is_not_the_steps_fault():
    graph = fx.Graph()
    graph.output(graph.call_function(abort, (graph.placeholder("x"),)))
    module = fx.GraphModule(nn.Module(), graph)
    with gs.record(verify=INPUTS) as trace, gs.step("double", module):
        output = module.graph.output_node()
        with module.graph.inserting_before(output):
            output.args = (module.graph.call_function(torch.mul, (output.args[0], 2)),)

    assert faults(trace) == []
    assert notes(trace) == [
        "double was not checked for changed values: abort crashed with SIGABRT."
    ]


def test_without_a_fork_the_users_own_code_is_not_run(monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", False)

    assert notes(relu_becomes(abort)) == [
        "swap was not checked for changed values: abort is no part of PyTorch or ExecuTorch, "
        "and no child process can be forked here."
    ]


def test_without_a_fork_an_op_that_takes_no_generator_is_not_run(monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", False)
    state = torch.get_rng_state()
    (note,) = notes(relu_becomes(aten.rand_like.default))

    assert "aten.rand_like.default would draw from the process's generator" in note
    assert torch.equal(torch.get_rng_state(), state)


def relu_to(function):
    def edit(module):
        calling(module, "aten.relu").target = function

    return edit


def test_a_crash_among_graphs_that_share_a_child_is_blamed_on_its_own_pass():
    module = export(nn.Sequential(nn.Tanh(), nn.ReLU()), INPUTS).module()
    passes = among_right_passes(relu_to(segfault), position=2)
    with gs.record(verify=INPUTS) as trace:
        PassManager(passes)(module)

    assert faults(trace) == [("wrong", "relu")]
    assert [outcomes(trace)[f"right_{index}"] for index in (0, 1)] == ["same", "same"]


def test_the_passes_of_one_stage_are_run_by_one_child(monkeypatch):
    module = export(nn.Sequential(nn.Tanh(), nn.ReLU()), INPUTS).module()
    forks = mock.Mock(wraps=launch.run_in_fork)
    monkeypatch.setattr(launch, "run_in_fork", forks)
    with gs.record(verify=INPUTS) as trace:
        PassManager([as_pass(copy_last_input, f"right_{index}") for index in range(6)])(module)

    assert [outcomes(trace)[f"right_{index}"] for index in range(6)] == ["same"] * 6
    assert forks.call_count == 2  # The first graph runs alone, to choose the calls.


def test_an_op_that_is_too_slow_for_a_shared_child_is_no_fault(monkeypatch):
    monkeypatch.setattr(deadlines, "IN_COMPANY", 0.1)

    def slow_relu(x):
        time.sleep(0.3)
        return x.relu()

    module = export(nn.Sequential(nn.Tanh(), nn.ReLU()), INPUTS).module()
    with gs.record(verify=INPUTS) as trace:
        PassManager(among_right_passes(relu_to(slow_relu), position=1, count=1))(module)

    assert (outcomes(trace)["wrong"], faults(trace)) == ("same", [])


@pytest.mark.gaps
def test_checks_that_an_interrupt_left_waiting_do_not_count_as_made():
    def interrupt(module):
        raise KeyboardInterrupt

    module = export(nn.Sequential(nn.Tanh(), nn.ReLU()), INPUTS).module()
    with pytest.raises(KeyboardInterrupt), gs.record(verify=INPUTS) as trace:
        with gs.step("earlier", module):
            copy_last_input(module)
        PassManager([as_pass(copy_last_input, "right"), as_pass(interrupt)])(module)

    assert "Values were checked in 1 of 3 changing steps" in str(trace.summary)
    assert "it did not finish (1 step)" in str(trace.summary)
    assert "the recording was interrupted (1 step)" in str(trace.summary)


def test_the_passes_before_one_that_raises_are_still_checked():
    module = export(nn.Sequential(nn.Tanh(), nn.ReLU()), INPUTS).module()
    passes = [as_pass(relu_to(aten.neg.default), "negate"), as_pass(lambda _: 1 / 0, "divide")]
    with pytest.raises(Exception, match="divide"), gs.record(verify=INPUTS) as trace:
        PassManager(passes)(module)

    assert outcomes(trace)["negate"] == "differs"
