import copy

import pytest
import torch
from torch import fx
from torch.export import export

from tests.analysis.rules import pipelines as p
from tests.cases import lowerings

RULE = "duplicate-constant"


def reads_twice():
    return fx.symbolic_trace(lowerings.TableReadTwice())


def merge_inputs(module):
    first, second, _ = module.graph.find_nodes(op="placeholder")
    second.replace_all_uses_with(first)
    module.graph.erase_node(second)


def run(module, edits):
    p.PassManager([p.as_pass(edit) for edit in edits])(module)


def test_the_lifting_pass_is_found_wherever_it_stands():
    for seed in range(8):
        edits = p.edits_around(lowerings.lift_each_read, seed=seed)
        (finding,) = p.faults(p.record(run, reads_twice(), edits))
        assert (finding.rule, finding.nodes) == (RULE, ["c_table_0", "c_table_1"])
        position = [step.index for step in finding.step.parent.children].index(finding.step.index)
        assert position == edits.index(lowerings.lift_each_read)


def test_inputs_that_are_merged_again_in_time_are_no_fault():
    edits = p.edits_around(lowerings.lift_each_read, merge_inputs, seed=1)
    assert p.faults(p.record(run, reads_twice(), edits)) == []


def test_giving_a_tensor_a_second_name_first_does_not_hide_the_fault():
    def add_alias(module):
        module.register_buffer("alias", module.table)
        module.graph.find_nodes(op="get_attr")[1].target = "alias"

    trace = p.record(run, reads_twice(), [add_alias, lowerings.lift_each_read])
    assert p.blamed(trace) == [(RULE, "lift_each_read")]


def test_equal_tensors_and_parts_of_one_tensor_are_no_duplicates():
    whole = torch.ones(8)
    model = p.Apply(lambda m, x: x + m.a + m.b + m.c, a=whole[:4], b=whole[4:], c=torch.ones(4))

    def lower():
        run(export(model, (torch.randn(4),)).module(check_guards=False), [lowerings.lift_each_read])

    assert p.faults(p.record(lower)) == []


def test_tied_weights_stay_legitimate_through_copies_and_a_second_export():
    inputs = (torch.randint(16, (3,)),)

    def lower():
        module = export(lowerings.TiedEmbedding(), inputs).module()
        export(copy.deepcopy(module), inputs).run_decompositions()

    assert p.faults(p.record(lower)) == []


def test_a_duplicate_is_reported_once_although_it_goes_into_a_delegate():
    from executorch.exir import to_edge
    from executorch.exir.backend.utils import tag_constant_data
    from executorch.exir.program._program import lift_constant_tensor_pass

    def tag(program):
        p.tag_all(program)
        tag_constant_data(program)

    def lower():
        edge = to_edge(export(lowerings.AddThenMultiply(), (torch.randn(4),)))
        edge = edge.transform([lowerings.read_operands_from_table])
        lift_constant_tensor_pass(edge.exported_program())
        edge.to_backend(p.partitioner(tag)).to_executorch()

    assert p.blamed(p.record(lower)) == [(RULE, "lift_constant_tensor_pass")]


@pytest.mark.parametrize("value", [torch.clone, lambda tensor: None])
def test_lifting_each_read_is_found_without_shared_memory(value):
    def lift_copies(module):
        lowerings.lift_each_read(module)
        for node in module.graph.find_nodes(op="placeholder")[:2]:
            node.meta["val"] = value(node.meta["val"])

    trace = p.record(run, reads_twice(), p.edits_around(lift_copies, seed=2))
    assert p.blamed(trace) == [(RULE, "lift_copies")]


@pytest.mark.parametrize("second_name_is_a_buffer", [False, True])
def test_a_tensor_with_two_names_is_a_fault_only_if_it_is_written(second_name_is_a_buffer):
    def program(function):
        model = p.Apply(function, keys=torch.zeros(4))
        if second_name_is_a_buffer:
            model.register_buffer("cache", model.keys)
        else:
            model.cache = model.keys
        return export(model, (torch.ones(4),), strict=False)

    assert p.faults(p.record(program, lambda m, x: m.cache + x * m.keys)) == []
    (finding,) = p.faults(p.record(program, lambda m, x: m.cache.add_(x) * 2))
    assert (finding.rule, finding.step.name) == (RULE, "export")
    assert "b_keys" in finding.nodes and "and the graph writes to it" in finding.message
