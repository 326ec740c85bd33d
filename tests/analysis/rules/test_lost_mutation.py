import pytest
import torch

from tests.analysis.rules import pipelines as p

RULE = "lost-mutation"
FUNCTIONAL = [p.in_edge_transform, p.before_a_round, p.in_one_of_two_methods]


def accumulate(m, x):
    m.total.add_(x)
    return x.sin()


def write_input(_, x):
    x.add_(1)
    return x.sin()


def write_two_rows(m, x):
    m.total[0].add_(x[0])
    m.total[1].add_(x[1])
    return x.sin()


def write_without_grad(m, x):
    with torch.no_grad():
        m.total.add_(x)
    return x.sin()


def stateful(function=accumulate):
    return p.exported(function, total=torch.zeros(2, 4))


def erase_write(module):
    write = p.calls(module, "add_")[0]
    write.replace_all_uses_with(write.args[0])
    module.graph.erase_node(write)


def make_out_of_place(module):
    p.calls(module, "add_")[0].target = p.aten.add.Tensor


def make_in_place(module):
    p.calls(module, "add")[0].target = p.aten.add_.Tensor


def write_to_a_copy(module):
    write = p.calls(module, "add_")[0]
    with module.graph.inserting_before(write):
        write.update_arg(0, module.graph.call_function(p.aten.clone.default, write.args[:1]))


def return_the_old_state(module):
    (write,) = p.calls(module, "add")
    write.replace_all_uses_with(write.args[0])
    module.graph.erase_node(write)


def drop_the_state_output(module):
    output = module.graph.output_node()
    output.args = (output.args[0][1:],)


@p.each_flow([p.under_pass_manager, p.as_named_steps, p.on_the_programs_module])
@pytest.mark.parametrize("fault", [erase_write, make_out_of_place, write_to_a_copy])
def test_a_lost_write_in_place_is_found(flow, seed, fault):
    trace = p.record(flow, stateful(), p.edits_around(fault, seed=seed))
    assert p.blamed(trace) == [(RULE, fault.__name__)]


@pytest.mark.parametrize(
    ("function", "nodes"),
    [(write_input, ["add_", "inputs_0"]), (write_two_rows, ["add_", "total"])],
)
def test_writes_to_an_input_and_through_a_view_count(function, nodes):
    (finding,) = p.faults(p.record(p.under_pass_manager, stateful(function), [erase_write]))
    assert (finding.rule, finding.nodes) == (RULE, nodes)


def test_a_write_inside_a_no_grad_region_counts():
    def erase_in_region(module):
        erase_write(module.submod_1)

    trace = p.record(p.under_pass_manager, stateful(write_without_grad), [erase_in_region])
    assert p.blamed(trace) == [(RULE, "erase_in_region")]


@p.each_flow(FUNCTIONAL)
def test_a_functional_program_that_returns_its_old_state_is_found(flow, seed):
    trace = p.record(flow, stateful(), p.edits_around(return_the_old_state, seed=seed))
    assert p.blamed(trace) == [(RULE, "return_the_old_state")]


@p.each_flow([p.in_edge_transform, p.on_the_programs_module])
def test_a_dropped_state_output_is_no_change_of_user_outputs(flow, seed):
    def lower():
        flow(stateful().run_decompositions(), p.edits_around(drop_the_state_output, seed=seed))

    trace = p.record(lower, raises=Exception)
    assert p.blamed(trace, RULE) == [(RULE, "drop_the_state_output")]
    assert p.blamed(trace, "io-changed") == []


def test_a_write_that_is_restored_in_time_is_no_fault():
    edits = p.edits_around(make_out_of_place, make_in_place, seed=4)
    assert p.faults(p.record(p.under_pass_manager, stateful(), edits)) == []


def test_removing_the_write_back_on_the_way_to_the_runtime_is_found():
    from executorch.exir import ExecutorchBackendConfig, to_edge

    def remove_copies(module):
        for copy in p.calls(module, "copy_"):
            copy.replace_all_uses_with(copy.args[1])
            module.graph.erase_node(copy)

    def lower():
        config = ExecutorchBackendConfig(passes=[p.as_pass(remove_copies)])
        to_edge(stateful()).to_executorch(config)

    assert p.blamed(p.record(lower, raises=Exception), RULE) == [(RULE, "remove_copies")]


def lower_with(tag_state):
    def tag(program):
        p.tag_all(program)
        tag_state(program)

    return p.record(lambda: p.in_edge_transform(stateful(), []).to_backend(p.partitioner(tag)))


def test_a_backend_may_ask_for_state():
    from executorch.exir.backend import utils

    assert p.faults(lower_with(lambda program: utils.tag_mutated_buffer(program))) == []


def test_a_partitioner_that_tags_every_buffer_is_warned_of():
    def tag_buffers(program):
        program.graph.find_nodes(op="placeholder")[0].meta["delegation_tag"] = "tag0"

    (finding,) = p.faults(lower_with(tag_buffers))
    assert (finding.rule, finding.step.kind, finding.nodes) == (RULE, "tagging", ["b_total"])


def test_a_batch_norm_that_stops_counting_is_a_note():
    program = torch.export.export(torch.nn.BatchNorm1d(4).train(), (torch.randn(2, 4),))
    (finding,) = p.record(p.under_pass_manager, program, [erase_write]).findings
    assert (finding.rule, finding.severity) == (RULE, "note")


def test_a_second_pass_manager_on_a_programs_module_still_knows_its_state():
    def lower():
        program = stateful().run_decompositions()
        p.on_the_programs_module(program, [p.remake_calls])
        p.on_the_programs_module(program, [return_the_old_state])

    assert p.blamed(p.record(lower)) == [(RULE, "return_the_old_state")]


ALIASES = {
    "hsplit": lambda b: b.hsplit(2)[0],
    "mH": lambda b: b.mH,
    "atleast_3d": torch.atleast_3d,
    "linalg.diagonal": torch.linalg.diagonal,
    "to": lambda b: b.to(torch.float32),
    "positive": torch.positive,
    "resolve_conj": lambda b: b.resolve_conj(),
    "view_as_complex": lambda b: torch.view_as_complex(b.view(4, 2)),
}
COPIES = {"to another dtype": lambda b: b.to(torch.float64), "clone": lambda b: b.clone()}


@pytest.mark.parametrize("name", ALIASES | COPIES)
def test_a_write_is_followed_through_any_alias_and_through_no_copy(name):
    def write(m, x):
        (ALIASES | COPIES)[name](m.total).add_(1)
        return x + m.total

    trace = p.record(p.as_named_steps, stateful(write), [erase_write])
    expected = [(RULE, "erase_write")] if name in ALIASES else []
    assert p.blamed(trace, RULE) == expected
