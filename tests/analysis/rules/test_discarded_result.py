"""Passes that change a graph which nobody then uses."""

import copy

import pytest
import torch
from executorch.exir import to_edge
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.pass_base import ExportPass
from executorch.exir.program._program import _transform
from torch.fx.passes.infra.pass_base import PassBase, PassResult

import graphscope as gs
from tests.analysis.rules import pipelines as p

RULE = "discarded-result"


class Swap(PassBase):
    """Returns a copy that has a cos for its sin."""

    def __init__(self, modified):
        self.modified = modified

    def call(self, module):
        module = copy.deepcopy(module)
        for node in p.calls(module, "sin"):
            with module.graph.inserting_after(node):
                cos = module.graph.call_function(p.op(module, "cos"), node.args)
            cos.name, cos.meta = "swapped", dict(node.meta)
            node.replace_all_uses_with(cos)
            module.graph.erase_node(node)
        return PassResult(module, self.modified)


def sine():
    return p.exported(lambda _, x: x.sin() + 1)


def found(trace):
    return [(f.severity, f.step.name, f.nodes) for f in trace.findings if f.rule == RULE]


def first_of_two():
    to_edge(sine()).transform([Swap(False), ExportPass()])


def last_of_two():
    to_edge(sine()).transform([ExportPass(), Swap(False)])


def in_one_method():
    to_edge({"a": sine(), "b": sine()}).transform({"a": [Swap(False)], "b": [ExportPass()]})


def outside_any_stage():
    _transform(sine(), Swap(False))


def last_in_a_backend():
    class ForgetfulBackend(BackendDetails):
        @staticmethod
        def preprocess(program, specs):
            _transform(program, Swap(False))
            return PreprocessResult(b"")

    to_backend("ForgetfulBackend", to_edge(sine()).exported_program(), [])


def by_a_loop_that_copies():
    module = sine().graph_module
    with gs.step("loop", module):
        for pass_ in (Swap(False), ExportPass()):
            pass_(copy.deepcopy(module))


@pytest.mark.parametrize(
    "lower",
    [
        first_of_two,
        last_of_two,
        in_one_method,
        outside_any_stage,
        last_in_a_backend,
        by_a_loop_that_copies,
    ],
)
def test_a_pass_that_denies_its_change_is_told_that_the_change_is_lost(lower):
    assert found(p.record(lower)) == [("warning", "Swap", ["swapped"])]


def test_the_history_of_a_node_does_not_say_that_a_discarded_pass_replaced_it():
    trace = p.record(first_of_two)
    history = trace.history("transform", "aten_sin_default")
    assert "Swap" not in [event.step.name for event in history.events]


def test_a_wrong_flag_is_no_fault_where_the_result_is_used():
    assert found(p.record(p.PassManager([Swap(False), ExportPass()]), sine().graph_module)) == []


def test_a_result_that_may_have_been_a_trial_is_a_note():
    module = sine().module()
    with gs.record() as trace, gs.step("try", module):
        Swap(True)(module)
    assert found(trace) == [("note", "Swap", ["swapped"])]


def test_losing_only_the_removal_of_dead_code_is_a_note():
    def tidy(module):
        module = copy.deepcopy(module)
        module.graph.eliminate_dead_code()
        return PassResult(module, False)

    program = sine()
    with program.graph.inserting_before(program.graph.output_node()):
        (x,) = program.graph.find_nodes(op="placeholder")
        program.graph.call_function(torch.ops.aten.neg.default, (x,)).meta = dict(x.meta)
    assert found(p.record(_transform, program, tidy)) == [("note", "tidy", [])]
