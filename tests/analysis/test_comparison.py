from pathlib import Path

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from tests.analysis.test_figures import Net, X, lower, quantized
from tests.cases import lowerings

pytestmark = pytest.mark.slow


def do_nothing(module):
    return PassResult(module, False)


def scale_weights(factor):
    def rescale(module):
        with torch.no_grad():
            module.get_parameter("linear.weight").mul_(factor)
        return PassResult(module, True)

    return rescale


def run(*passes, seed=0):
    torch.manual_seed(seed)
    with gs.record() as trace:
        program = export(lowerings.SwishBlock().eval(), (torch.randn(2, 8),))
        PassManager(list(passes))(lowerings.decompose(program).module())
    return trace


def difference(a, b):
    pair = gs.compare(a, b).first_difference
    return pair and tuple(step and step.name for step in pair)


def test_two_runs_of_the_same_code_have_no_difference(recorded, tmp_path):
    with gs.record() as again:
        lowerings.stale_tag_healthy()
    again.save(tmp_path / "again.gscope")
    comparison = gs.compare(recorded("stale_tag_healthy")[0], tmp_path / "again.gscope")
    assert comparison.first_difference is None
    assert repr(comparison) == "<Comparison: no difference>"


def test_other_random_weights_are_no_difference():
    assert difference(run(lowerings.remove_clones), run(lowerings.remove_clones, seed=1)) is None


def test_the_same_weights_edited_otherwise_are_a_difference():
    assert difference(run(scale_weights(2)), run(scale_weights(3))) == ("rescale", "rescale")


def test_a_pass_that_one_side_lacks_is_paired_with_none():
    short, long = (
        run(lowerings.ReluToClamp()),
        run(lowerings.remove_clones, lowerings.ReluToClamp()),
    )
    assert difference(short, long) == (None, "remove_clones")
    assert difference(long, short) == ("remove_clones", None)


def test_an_extra_pass_that_changes_nothing_is_no_difference():
    assert (
        difference(run(lowerings.remove_clones), run(do_nothing, lowerings.remove_clones)) is None
    )


def test_a_fault_is_found_at_the_pass_that_only_one_run_has(recorded):
    healthy, faulty = recorded("stale_tag_healthy")[0], recorded("stale_tag_faulty")[0]
    assert difference(healthy, faulty) == (None, "restore_provenance")


def test_other_models_differ_from_export_on(recorded):
    assert difference(recorded("torch_only")[0], recorded("constant_lift_torch")[0]) == (
        "export",
        "export",
    )


def test_what_only_one_side_delegates_is_listed(recorded):
    comparison = gs.compare(recorded("ceil_mode_refused")[0], recorded("not_delegated_control")[0])
    rows = comparison._content().tables[0].rows
    assert [[cell.text for cell in row.cells] for row in rows] == [
        ["aten.avg_pool2d", "1 not delegated", "1 in XnnpackBackend"]
    ]


def test_graphs_are_sent_to_diff():
    with pytest.raises(gs.GraphscopeError, match=r"for two graphs use gs\.diff"):
        gs.compare(nn.ReLU(), nn.ReLU())


def test_runs_that_begin_alike_differ_only_after_that():
    short = run(lowerings.remove_clones, do_nothing)
    long = run(lowerings.remove_clones, scale_weights(2), lowerings.remove_clones, do_nothing)
    assert difference(short, long) == (None, "rescale")


def test_the_first_export_is_paired_with_the_first(recorded):
    plain, quantized = recorded("backend_xnnpack_float")[0], recorded("backend_xnnpack")[0]
    assert difference(plain, quantized) == (None, "module")
    assert difference(quantized, plain) == ("module", None)


def lowered(prepare=lambda program: program, **options):
    torch.manual_seed(0)
    with gs.record(**options) as trace:
        manager = lower(prepare(export(Net(256), X))).to_executorch()
    return trace, manager


def test_float_against_int8_has_a_row_for_each_topic_and_the_first_diff():
    (a, file_a), (b, file_b) = lowered(verify=True), lowered(quantized, verify=True)
    comparison = gs.compare(a, b)
    (sqnr,) = (f"{row.sqnr:.1f} dB" for row in b.figures)
    (accuracy,) = (found for found in comparison.differences if found.topic == "accuracy")
    assert accuracy.message == f"A is not quantized, and the output's SQNR is {sqnr} in B."
    text = str(comparison.summary)
    assert f"| accuracy | not quantized | {sqnr} | only B is quantized |" in text
    size_a, size_b = len(file_a.buffer), len(file_b.buffer)
    saving = f"−{(size_a - size_b) / 1000:.1f} kB (−{1 - size_b / size_a:.1%})"
    assert f"| size | {size_a / 1000:.1f} kB | {size_b / 1000:.1f} kB | {saving} |" in text
    (memory,) = (line for line in text.splitlines() if line.startswith("| memory"))
    assert memory.endswith(", apart from unknown scratch |")
    assert "## The first diff: XNNPACKQuantizer.annotate (only in B)\n\n```diff\n" in text


def test_a_trace_does_not_differ_from_its_own_file(tmp_path):
    trace, manager = lowered()
    (tmp_path / "model.pte").write_bytes(manager.buffer)
    comparison = gs.compare(trace, tmp_path / "model.pte")
    assert (comparison.first_difference, comparison.differences) == (None, [])
    assert repr(comparison) == "<Comparison: no difference in what the file B tells>"


def test_the_memory_plan_adds_no_op_to_a_comparison():
    program = export(nn.Sequential(nn.Flatten(0), nn.Linear(16, 4)), X)
    with gs.record() as portable:
        to_edge(program).to_executorch()
    with gs.record() as unfinished:
        to_edge(program)
    assert gs.compare(portable, unfinished)._content().tables[0].rows == ()


def rewritten(target, **options):
    with gs.record(**options) as trace:
        module = export(nn.Tanh(), (torch.linspace(-2, 2, 8),)).module()
        (node,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default)
        with gs.step("rewrite", module):
            node.target = target
    return trace


def test_an_error_that_one_side_has_heads_the_comparison():
    aten = torch.ops.aten
    right, wrong = (rewritten(op, verify=True) for op in (aten.tanh.default, aten.sigmoid.default))
    assert "- **error**: Only in B: rewrite changed" in str(gs.compare(right, wrong).summary)
    assert "- **error**: Only in A: rewrite changed" in str(gs.compare(wrong, right).summary)
    assert "Only in" not in str(gs.compare(wrong, wrong).summary)
    unchecked = rewritten(aten.sigmoid.default)
    assert "The values of A were not checked." in str(gs.compare(unchecked, wrong).summary)


def boom(module):
    raise ValueError("no")


def test_a_run_that_raised_differs_where_it_raised():
    program = export(Net(), X)
    with gs.record() as healthy:
        lower(program).to_executorch()
    with pytest.raises(Exception, match="boom"), gs.record() as crashed:
        to_edge_transform_and_lower(program, [boom], [XnnpackPartitioner()])
    assert difference(healthy, crashed) == (None, "boom")
    assert difference(crashed, healthy) == ("boom", None)
    (row,) = gs.compare(healthy, crashed)._content().tables[0].rows
    assert [cell.text for cell in row.cells] == ["all operators", "not compared", "unknown"]
    text = str(crashed.summary)
    assert "Not reached, since to_edge_transform_and_lower raised." in text
    assert "No partitioner ran" not in text


def test_an_etrecord_pairs_up_with_the_model_that_has_its_inputs(tmp_path):
    with gs.record() as trace:
        lower(export(nn.Linear(3, 3), (torch.ones(3),))).to_executorch()
        to_edge_transform_and_lower(
            export(Net(), X), partitioner=[XnnpackPartitioner()], generate_etrecord=True
        ).to_executorch().get_etrecord().save(tmp_path / "etrecord.bin")
    differences = gs.compare(trace, tmp_path / "etrecord.bin").differences
    assert [found.message for found in differences] == ["Linear is only in A."]


def test_a_topic_that_one_compile_lacks_has_no_known_change():
    def compiled(requires_grad):
        torch.compiler.reset()
        with gs.record() as trace:
            function = torch.compile(lambda x: x.sin().cos(), backend="aot_eager")
            function(torch.ones(4, requires_grad=requires_grad))
        return trace

    lines = str(gs.compare(compiled(False), compiled(True)).summary).splitlines()
    assert "| graph breaks | 0 graph breaks | 0 graph breaks | same figure |" in lines
    (saved,) = (line for line in lines if line.startswith("| saved for backward | unknown |"))
    assert saved.endswith("| unknown |")


def test_a_time_on_this_machine_is_not_set_against_an_etdump():
    folder = Path(__file__).parents[1] / "formats" / "fixtures" / "runtime"
    on_device = gs.load(folder / "delegated.pte", etdump=folder / "delegated.etdp")
    here, _ = lowered(profile=True)
    assert "| not compared: only one is from an ETDump |" in str(
        gs.compare(here, on_device).summary
    )
