import pytest
import torch
from torch.export import Dim, export

import graphscope as gs
from tests.analysis.rules import pipelines as p

RULE = "io-changed"
WHOLE_PROGRAM = [flow for flow in p.FLOWS if flow is not p.in_a_backend]


def two_results():
    return p.exported(lambda _, x, unused: (x.sin(), x.cos()), torch.randn(2, 4), torch.randn(3))


def append(module, name, *args, val=None, **kwargs):
    """Sends the last output through one more op."""
    output = module.graph.output_node()
    *others, last = output.args[0]
    with module.graph.inserting_before(output):
        node = module.graph.call_function(p.op(module, name), (last, *args), kwargs)
    if val:
        node.meta["val"] = val(last.meta["val"])
    output.args = ((*others, node),)


def cast(dtype):
    def cast_output(module):
        append(module, "_to_copy", dtype=dtype, val=lambda val: val.to(dtype))

    cast_output.__name__ = f"cast_to_{str(dtype).removeprefix('torch.')}"
    return cast_output


def flatten_output(module):
    append(module, "view_copy", [8], val=lambda val: val.reshape(8))


def cast_without_val(module):
    append(module, "_to_copy", dtype=torch.float16)


def drop_output(module):
    output = module.graph.output_node()
    output.args = (output.args[0][:1],)


def add_output(module):
    output = module.graph.output_node()
    output.args = ((*output.args[0], output.args[0][0]),)


def drop_input(module):
    module.graph.erase_node(module.graph.find_nodes(op="placeholder")[-1])


def add_input(module):
    last = module.graph.find_nodes(op="placeholder")[-1]
    with module.graph.inserting_after(last):
        module.graph.placeholder("extra").meta["val"] = last.meta["val"]


def retype_input(module):
    last = module.graph.find_nodes(op="placeholder")[-1]
    last.meta["val"] = last.meta["val"].to(torch.int32)


@p.each_flow(WHOLE_PROGRAM)
def test_the_casting_pass_is_found_in_any_pipeline(flow, seed):
    trace = p.record(flow, two_results(), p.edits_around(cast(torch.float16), seed=seed))
    assert p.blamed(trace) == [(RULE, "cast_to_float16")]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (flatten_output, "from f32[2,4] to f32[8]"),
        (cast_without_val, "from f32[2,4] to f16[2,4] (inferred from its operands)"),
        (drop_output, "the number of user outputs from 2 to 1"),
        (add_output, "the number of user outputs from 2 to 3"),
        (drop_input, "the number of user inputs from 2 to 1, dropping inputs_1"),
        (add_input, "the number of user inputs from 2 to 3, adding extra"),
        (retype_input, "user input 1 (inputs_1) from f32[3] to i32[3]"),
    ],
)
def test_every_change_of_the_interface_is_found(fault, words):
    edits = p.edits_around(fault, seed=len(words))
    (finding,) = p.faults(p.record(p.on_the_programs_module, two_results(), edits), RULE)
    assert finding.step.name == fault.__name__
    assert words in finding.message


@p.each_flow([p.in_edge_transform, p.in_a_backend])
def test_a_dropped_output_is_found_under_executorch(flow, seed):
    trace = p.record(flow, two_results(), p.edits_around(drop_output, seed=seed), raises=Exception)
    assert p.blamed(trace, RULE) == [(RULE, "drop_output")]


@p.each_flow([p.under_pass_manager, p.as_named_steps, p.in_edge_transform])
def test_a_cast_that_is_undone_in_time_is_no_fault(flow, seed):
    edits = p.edits_around(cast(torch.float16), cast(torch.float32), seed=seed)
    assert p.faults(p.record(flow, two_results(), edits)) == []


def test_the_first_of_two_casts_is_blamed():
    edits = p.edits_around(cast(torch.float16), cast(torch.bfloat16), seed=0)
    trace = p.record(p.under_pass_manager, two_results(), edits)
    assert p.blamed(trace) == [(RULE, "cast_to_float16")]


def test_a_later_stage_that_undoes_a_cast_is_not_blamed_for_it():
    def lower():
        edge = p.in_edge_transform(two_results(), [cast(torch.float16)])
        edge.transform([p.as_pass(cast(torch.float32))])

    assert p.blamed(p.record(lower)) == [(RULE, "cast_to_float16")]


def test_exporting_again_with_other_examples_is_the_users_choice():
    def lower():
        shapes = (({0: Dim("batch")},),)
        first = export(p.Apply(lambda _, x: x.sin()), (torch.randn(2, 4),), dynamic_shapes=shapes)
        export(first.run_decompositions().module(), (torch.randn(5, 4),))

    assert p.faults(p.record(lower)) == []


def test_a_backend_may_reshape_a_result_but_not_change_its_precision():
    edits = p.edits_around(flatten_output, cast(torch.float16), seed=1)
    trace = p.record(p.in_a_backend, two_results(), edits)
    assert p.blamed(trace) == [(RULE, "cast_to_float16")]


@pytest.mark.parametrize(
    ("name", "traits", "severity"),
    [("TileBy32", (), "error"), ("I64toI32", (), "error"), ("tile", ("narrows_types",), "note")],
)
def test_a_trait_excuses_narrowing_and_a_name_never_does(name, traits, severity):
    module = p.exported(lambda _, x: x + 1, torch.arange(4)).graph_module
    with gs.record() as trace, gs.step(name, module, traits=traits):
        output = module.graph.output_node()
        with module.graph.inserting_before(output):
            cast = module.graph.call_function(p.aten.to.dtype, (output.args[0][0], torch.int32))
        output.args = ((cast,),)
    assert [f.severity for f in trace.findings if f.rule == RULE] == [severity]


def test_the_search_for_the_first_retyped_node_ends_in_a_graph_with_a_cycle():
    def tie_a_knot(module):
        (sin,) = p.calls(module, "sin")
        (cos,) = p.calls(module, "cos")
        sin.args = (cos,)
        for node in (sin, cos):
            node.meta["val"] = node.meta["val"].half()

    program = p.exported(lambda _, x: x.sin().cos())
    (finding,) = p.faults(p.record(p.as_named_steps, program, [tie_a_knot]), RULE)
    assert finding.nodes == ["sin", "cos"]
