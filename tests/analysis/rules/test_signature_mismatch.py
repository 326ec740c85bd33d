import pytest
import torch
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument

import graphscope as gs
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_io_changed import add_input, add_output, drop_input, two_results
from tests.analysis.rules.test_lost_mutation import stateful
from tests.cases import faults

pytestmark = pytest.mark.slow

RULE = "signature-mismatch"


def weighted():
    return p.exported(lambda m, x: x * m.a + m.b, a=torch.ones(2, 4), b=torch.zeros(2, 4))


def swap_inputs(module):
    first, second, *_ = module.graph.find_nodes(op="placeholder")
    first.prepend(second)


def drop_first_weight(module):
    first, second, _ = module.graph.find_nodes(op="placeholder")
    first.replace_all_uses_with(second)
    module.graph.erase_node(first)


def swap_outputs(module):
    output = module.graph.output_node()
    output.args = (output.args[0][::-1],)


@p.each_flow([p.in_edge_transform, p.before_a_round, p.in_one_of_two_methods])
@pytest.mark.parametrize("fault", [add_input, add_output])
def test_the_pass_that_keeps_a_program_from_being_built_is_found(flow, seed, fault):
    trace = p.record(flow, two_results(), p.edits_around(fault, seed=seed), raises=Exception)
    assert p.blamed(trace, RULE) == [(RULE, fault.__name__)]
    (raised,) = p.faults(trace, "pass-raised")
    assert fault.__name__ in raised.message


@pytest.mark.parametrize(
    ("program", "fault", "words"),
    [
        (weighted, swap_inputs, "b_b, which was the buffer 'b', stands where"),
        (weighted, drop_first_weight, "the signature has the buffer 'a'"),
        (stateful, swap_outputs, "the signature has the buffer mutation 'total'"),
    ],
)
def test_a_node_that_slips_into_the_role_of_another_is_found(program, fault, words):
    trace = p.record(p.in_edge_transform, program(), p.edits_around(fault, seed=5))
    (finding,) = p.faults(trace, RULE)
    assert finding.step.name == fault.__name__
    assert words in finding.message


def test_a_pass_on_a_programs_module_is_blamed_once_the_program_is_used():
    def lower(edits, used):
        program = two_results()
        p.on_the_programs_module(program, edits)
        if used:
            program.run_decompositions()

    edits = p.edits_around(add_input, seed=6)
    trace = p.record(lower, edits, True, raises=Exception)
    assert p.blamed(trace, RULE) == [(RULE, "add_input")]
    assert p.blamed(p.record(lower, edits, False), RULE) == []


def test_an_input_that_is_removed_again_in_time_is_no_fault():
    def lower():
        program = two_results()
        p.on_the_programs_module(program, p.edits_around(add_input, drop_input, seed=7))
        program.run_decompositions()

    assert p.faults(p.record(lower)) == []


def test_an_edit_of_the_signature_alone_is_found():
    def lower():
        program = weighted()
        with gs.step("forget a buffer", program):
            del program.graph_signature.input_specs[0]

    (finding,) = p.faults(p.record(lower), RULE)
    assert (finding.step.name, finding.nodes) == ("forget a buffer", ["b_a"])
    assert finding.message == (
        "forget a buffer left a graph that does not fit its signature. "
        "It has 3 inputs and the signature 2; b_a is only in the graph."
    )


def test_an_edit_that_no_hook_saw_is_blamed_as_such():
    def lower():
        program = two_results()
        add_output(program.graph_module)
        program.run_decompositions()

    (finding,) = p.faults(p.record(lower, raises=Exception), RULE)
    assert finding.step.kind == "unattributed"


def test_a_backends_pass_that_adds_an_input_is_found(monkeypatch):
    from executorch.backends.xnnpack import _passes
    from executorch.backends.xnnpack._passes.xnnpack_pass import XNNPACKPass

    class AddInput(XNNPACKPass):
        def call(self, module):
            return p.as_pass(add_input)(module)

    # It runs after the pass that rightly swaps six inputs for two.
    monkeypatch.setattr(_passes, "FuseActivationPass", AddInput)
    trace = p.record(faults.pass_raises_control, raises=Exception)
    assert p.blamed(trace, RULE) == [(RULE, "AddInput")]


def test_a_weight_that_only_the_signature_knows_is_found():
    def lower():
        program = two_results()
        with gs.step("lift", program):
            add_input(program.graph_module)
            spec = InputSpec(InputKind.PARAMETER, TensorArgument("extra"), "fused.weight")
            program.graph_signature.input_specs.append(spec)

    (finding,) = p.faults(p.record(lower))
    assert (finding.rule, finding.step.name, finding.nodes) == (RULE, "lift", ["extra"])
    assert "stands for 'fused.weight', which the program does not have" in finding.message


def test_a_renamed_output_is_a_fault_only_of_a_step_that_had_the_program():
    def lower(subject):
        program = two_results()
        with gs.step("remake", subject(program)):
            p.remake_calls(program.graph_module)
        program.run_decompositions()

    assert p.blamed(p.record(lower, lambda program: program)) == [(RULE, "remake")]
    assert p.blamed(p.record(lower, lambda program: program.graph_module)) == []
