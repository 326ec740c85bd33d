"""`gs.shrink` finds a small cut, leaves the user's things alone, and says why it stopped."""

import os
import time
import warnings

import pytest
import torch
from torch import nn
from torch.export import Dim, export
from torch.fx.passes.infra.pass_base import PassBase

import graphscope as gs
from graphscope.execute.jobs import deadlines, launch
from tests.cases import models, questions
from tests.experiments.programs import (
    Calls,
    aten,
    ending_of,
    four_layer_program,
    ops_of,
    refuse,
    relu_program,
    retarget,
    run_in_new_process,
)


def swap_tanh_in_place(program):
    with gs.step("swap", program):
        retarget(program.graph, aten.tanh.default, aten.sigmoid.default)


@pytest.mark.slow
def test_a_crash_is_cut_to_two_ops_and_a_script_shows_it(tmp_path):
    program = export(questions.six_layers(None), (torch.randn(2, 8),))
    repro = gs.shrink(
        program, lambda p: questions.fold_relu_into_clamp(p.module(), p.example_inputs[0])
    )
    assert ops_of(repro.program) == ["aten.relu.default", "aten.clamp.default"]
    assert (repro.trials, repro.stopped) == (4, "smallest found")
    assert (repro.finding.rule, repro.finding.step.name) == ("pass-raised", "FoldReluIntoClamp")

    path = tmp_path / "repro.py"
    repro.save(path)
    run = run_in_new_process(path)
    assert run.returncode == 1 and "'>' not supported" in run.stderr
    assert "are random" in path.read_text() and len(path.read_text()) < 1500


class RefusesTanhOfSine(PassBase):
    def call(self, module):
        for node in module.graph.find_nodes(op="call_function", target=aten.tanh.default):
            if node.args[0].target is aten.sin.default:
                raise ValueError("a tanh of a sine")


def long_chain():
    model = Calls(lambda _, x: x.exp().tanh().cos().sin().tanh().abs().relu())
    return export(model, (torch.ones(2),))


def test_once_the_pass_is_known_the_lowering_only_confirms_its_cut():
    lowered = []

    def lower(program):
        lowered.append(len(ops_of(program)))
        RefusesTanhOfSine()(program.graph_module)

    repro = gs.shrink(long_chain(), lower)
    assert ops_of(repro.program) == ["aten.sin.default", "aten.tanh.default"]
    assert (lowered, repro.trials) == ([7, 1, 3, 2], 4)


def test_a_cut_that_only_the_pass_alone_accepts_is_not_believed():
    def lower(program):
        if "aten.abs.default" in ops_of(program):
            RefusesTanhOfSine()(program.graph_module)

    repro = gs.shrink(long_chain(), lower)
    assert ops_of(repro.program) == ["aten.sin.default", "aten.tanh.default", "aten.abs.default"]
    assert repro.stopped == "smallest found"


@pytest.mark.slow
def test_a_quantized_op_is_cut_out_with_what_arms_partitioner_needs_to_take_it(monkeypatch):
    from executorch.backends.arm._passes import RewriteConvPass
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import to_edge_transform_and_lower

    def refuse_sub(self, module):
        for node in module.graph.nodes:
            if node.op == "call_function" and "sub" in node.name:
                raise ValueError("no sub")

    spec, inputs = TosaCompileSpec("TOSA-1.0+INT"), (torch.randn(4, 8),)
    quantizer = TOSAQuantizer(spec).set_global(get_symmetric_quantization_config())
    model = questions._quantize(Calls(lambda _, x: (x.tanh() - x).abs()), inputs, quantizer)
    monkeypatch.setattr(RewriteConvPass, "call", refuse_sub)
    repro = gs.shrink(
        export(model, inputs),
        lambda program: to_edge_transform_and_lower(program, partitioner=[TOSAPartitioner(spec)]),
    )
    kinds = [op.split(".")[1].partition("_")[0] for op in ops_of(repro.program)]
    assert (kinds, repro.trials) == (["dequantize", "dequantize", "sub", "quantize"], 4)


def test_a_pass_that_edits_in_place_is_cut_down_and_edits_no_program_of_the_user(tmp_path):
    program = four_layer_program()
    before = str(program)
    repro = gs.shrink(program, swap_tanh_in_place)
    assert repro.finding.rule == "values-changed"
    assert str(program) == before
    assert ops_of(repro.program) == ["aten.tanh.default"]

    swap_tanh_in_place(repro.program)
    repro.save(tmp_path / "repro.py")
    assert "swap changed the results" in ending_of(tmp_path / "repro.py")


@pytest.mark.slow
def test_no_trial_sees_what_an_earlier_one_did_to_the_weights_and_inputs(tmp_path):
    program = four_layer_program()
    program.state_dict["2.bias"].data.fill_(1e9)
    example = program.example_inputs[0][0].clone()

    def lower(program):
        is_huge = any(weight.max() > 1e6 for weight in program.state_dict.values())
        for tensor in (*program.state_dict.values(), *program.example_inputs[0]):
            tensor.data.zero_()
        if is_huge:
            raise ValueError("too large")

    repro = gs.shrink(program, lower)
    assert program.state_dict["2.bias"].tolist() == [1e9] * 4
    assert torch.equal(program.example_inputs[0][0], example)
    assert ops_of(repro.program) == ["aten.linear.default"]
    assert max(weight.max() for weight in repro.program.state_dict.values()) == 1e9

    # Nor does the Repro follow the user's later edits.
    program.state_dict["2.bias"].data.zero_()
    with pytest.warns(UserWarning, match="holds weights"):
        repro.save(tmp_path / "repro.py")
    assert ending_of(tmp_path / "repro.py") == "ValueError: too large"


@pytest.mark.slow
def test_a_healthy_llama_on_arm_has_no_fault_and_keeps_its_constants():
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import to_edge_transform_and_lower

    def lower(program):
        partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
        return to_edge_transform_and_lower(program, partitioner=[partitioner])

    program = export(*models.llama(1))
    constants = dict(program.constants)
    with pytest.raises(gs.GraphscopeError, match="does not reproduce"):
        gs.shrink(program, lower, max_trials=2)
    assert constants and program.constants == constants


@pytest.mark.slow
def test_branches_are_kept_whole():
    from executorch.exir import to_edge

    def forward(_, x):
        first = torch.cond(x.sum() > 0, lambda v: v * 2, lambda v: v * 3, (x.exp(),))
        return (first - torch.cond(x.sum() > 1, torch.sin, torch.cos, (x,))).relu()

    program = export(Calls(forward), (torch.ones(4),))
    repro = gs.shrink(program, lambda p: to_edge(p).to_executorch())
    assert repro.finding.rule == "memory-overlap"
    assert ops_of(repro.program).count("cond") == 2
    assert "aten.relu.default" not in ops_of(repro.program)


@pytest.mark.slow
def test_a_cut_keeps_a_size_dynamic():
    model = Calls(lambda _, x: x.sin().view(x.shape[0], -1).relu())
    program = export(model, (torch.ones(3, 2, 2),), dynamic_shapes=({0: Dim("n")},))

    def lower(program):
        if program.range_constraints:
            refuse(program, "relu")

    assert ops_of(gs.shrink(program, lower).program) == ["aten.relu.default"]


def test_a_cut_keeps_the_custom_meta_by_which_a_partitioner_knows_a_quantized_op():
    def lower(program):
        if any("npu" in node.meta.get("custom", {}) for node in program.graph.nodes):
            raise ValueError("a marked op")

    program = four_layer_program()
    (tanh,) = program.graph.find_nodes(op="call_function", target=aten.tanh.default)
    tanh.meta["custom"] = {"npu": {"int8": True}}
    assert ops_of(gs.shrink(program, lower).program) == ["aten.tanh.default"]


def test_the_search_does_not_slide_to_another_fault_of_the_same_line():
    def lower(program):
        has_tanh = "aten.tanh.default" in ops_of(program)
        raise ValueError("cannot fuse this activation" if has_tanh else "the graph is too short")

    assert ops_of(gs.shrink(four_layer_program(), lower).program) == ["aten.tanh.default"]


@pytest.mark.slow
def test_the_search_does_not_slide_to_another_pass_with_the_same_exception():
    def lower(program):
        name = "fuse" if "aten.tanh.default" in ops_of(program) else "tidy"
        with gs.step(name, program):
            raise ValueError("failed")

    repro = gs.shrink(four_layer_program(), lower)
    assert (ops_of(repro.program), repro.finding.step.name) == (["aten.tanh.default"], "fuse")


@pytest.mark.slow
def test_a_graph_that_raises_on_its_example_is_still_cut():
    model = Calls(lambda self, x: self.table(x).relu(), table=nn.Embedding(4, 2))
    program = export(model, (torch.tensor([9]),))
    repro = gs.shrink(program, lambda p: refuse(p, "relu"))
    assert ops_of(repro.program) == ["aten.relu.default"]


@torch.library.custom_op("shrink_tests::misbehave", mutates_args=())
def misbehave(x: torch.Tensor, how: str) -> torch.Tensor:
    if how == "crashes":
        os.abort()
    time.sleep(600)


misbehave.register_fake(lambda x, how: torch.empty_like(x))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["crashes", "hangs"])
def test_a_graph_that_crashes_or_hangs_is_still_cut(how, monkeypatch):
    monkeypatch.setattr(deadlines, "FIRST_RUN", 1.0)
    program = export(Calls(lambda _, x: misbehave(x, how).relu()), (torch.ones(2),))
    repro = gs.shrink(program, lambda p: refuse(p, "relu"))
    assert ops_of(repro.program) == ["aten.relu.default"]


@pytest.mark.slow
def test_a_cut_edge_has_the_value_that_it_had_before_a_later_op_wrote_to_it():
    def lower(program):
        if ops_of(program) != ["aten.relu_.default"] or program.example_inputs[0][0].min() == -30:
            refuse(program, "relu_")

    program = export(Calls(lambda _, x: (x * -30).relu_().sin()), (torch.ones(2),))
    assert gs.shrink(program, lower).program.example_inputs[0][0].tolist() == [-30, -30]


@pytest.mark.slow
@pytest.mark.parametrize("can_fork", [True, False])
def test_the_search_changes_no_random_state_buffer_or_warning_filter(can_fork, monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", can_fork)
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.ReLU())
    program = export(model, (torch.randn(8, 4),))
    state, filters = torch.get_rng_state(), list(warnings.filters)
    seen = []

    def lower(program):
        seen.append(torch.equal(torch.get_rng_state(), state) and warnings.filters == filters)
        refuse(program, "relu")

    gs.shrink(program, lower)
    assert len(seen) > 2 and all(seen)
    assert model[0].running_mean.tolist() == [0, 0, 0, 0] and model[0].num_batches_tracked == 0


@pytest.mark.gaps
def test_an_interrupt_gives_the_best_cut_so_far(tmp_path):
    sizes = []

    def lower(program):
        sizes.append(len(ops_of(program)))
        if len(sizes) == 4:
            raise KeyboardInterrupt
        raise ValueError("always")

    repro = gs.shrink(four_layer_program(), lower)
    assert sizes == [4, 4, 2, 1]
    assert repr(repro) == "<Repro of 2 ops, after 4 trials (interrupted): ValueError: always>"
    with pytest.warns(UserWarning, match="stopped before it tried others"):
        repro.save(tmp_path / "repro.py")
    assert "sizes = []" in (tmp_path / "repro.py").read_text()


@pytest.mark.gaps
def test_an_interrupt_before_there_is_a_fault_reaches_the_user():
    def lower(program):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gs.shrink(four_layer_program(), lower)


def test_the_trial_limit_ends_the_search_and_leaves_room_to_drop_the_weights(tmp_path):
    repro = gs.shrink(four_layer_program(), lambda p: refuse(p, "tanh"), max_trials=6)
    assert repro.stopped == "trial limit" and repro.trials <= 6
    assert len(ops_of(repro.program)) > 1
    repro.save(tmp_path / "repro.py")
    assert "Its weights and inputs are random" in (tmp_path / "repro.py").read_text()


@pytest.mark.slow
def test_a_fault_that_needs_a_module_name_gives_the_whole_program(tmp_path):
    def lower(program):
        if program.state_dict.pop("2.bias", None) is not None:
            raise ValueError("a bias")

    repro = gs.shrink(four_layer_program(), lower)
    assert repro.stopped == "no cut shows the fault"
    assert len(ops_of(repro.program)) == 4 and "2.bias" in repro.program.state_dict
    with pytest.raises(gs.GraphscopeError, match="it may depend on the names of modules"):
        repro.save(tmp_path / "repro.py")


def test_a_program_without_ops_cannot_be_cut(tmp_path):
    repro = gs.shrink(export(nn.Identity(), (torch.ones(2),)), lambda p: p.missing)
    assert (repro.stopped, repro.trials) == ("nothing can be cut", 1)
    with pytest.raises(gs.GraphscopeError, match="the program has no ops"):
        repro.save(tmp_path / "repro.py")


def test_the_repr_writes_control_characters_as_text():
    def lower(program):
        raise ValueError("bad\x1b[2J")

    assert repr(gs.shrink(relu_program(), lower)).endswith(r"ValueError: bad\x1b[2J>")


def test_a_fault_that_does_not_reproduce_and_bad_input_are_told():
    with pytest.raises(gs.GraphscopeError, match="does not reproduce"):
        gs.shrink(four_layer_program(), lambda program: program.constants.clear())
    with pytest.raises(gs.GraphscopeError, match="takes an ExportedProgram, not a ReLU"):
        gs.shrink(nn.ReLU(), print)
    with pytest.raises(gs.GraphscopeError, match="a function of the program, not a str"):
        gs.shrink(four_layer_program(), "lower")
    with pytest.raises(gs.GraphscopeError, match="2 or more, not 0"):
        gs.shrink(four_layer_program(), print, max_trials=0)
