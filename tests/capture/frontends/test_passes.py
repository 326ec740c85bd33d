import copy
import functools

import pytest
import torch
from torch import fx, nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager, pass_result_wrapper

from graphscope.analysis.timeline import Timeline
from graphscope.capture.recorder import Recorder, named_step
from graphscope.model import GraphscopeError
from graphscope.plugins import registry
from graphscope.plugins.backend import Backend
from tests.capture.small import Apply, ReluToTanh, aten, outline, record, retarget, steps, traced
from tests.cases import faults, lowerings


class OwnCall(ReluToTanh):
    def __call__(self, graph_module):
        return self.call(graph_module)


class Callable:
    def __call__(self, graph_module):
        return retarget(graph_module)

    def method(self, graph_module):
        return retarget(graph_module)


class Rebuild(fx.Transformer):
    def call_function(self, target, args, kwargs):
        return super().call_function(torch.tanh if target is torch.relu else target, args, kwargs)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (lambda m: ReluToTanh()(m), ["ReluToTanh"]),
        (lambda m: ReluToTanh().call(graph_module=m), ["ReluToTanh"]),
        (lambda m: OwnCall()(m), ["OwnCall"]),
        (lambda m: Rebuild(m).transform(), ["Rebuild"]),
        (lambda m: PassManager([retarget])(m), ["PassManager", "  retarget"]),
        (lambda m: PassManager([pass_result_wrapper(retarget)])(m), ["PassManager", "  retarget"]),
        (lambda m: PassManager([functools.partial(retarget)])(m), ["PassManager", "  retarget"]),
        (lambda m: PassManager([Callable()])(m), ["PassManager", "  Callable"]),
        (lambda m: PassManager([Callable().method])(m), ["PassManager", "  method"]),
    ],
)
def test_each_kind_of_pass_is_one_step(run, expected):
    recording = record(lambda: run(traced()))
    assert outline(recording) == outline(recording, only_changed=True) == expected


def test_a_pass_class_defined_inside_the_block_is_recorded():
    with Recorder() as recorder:

        class Late(PassBase):
            def call(self, graph_module):
                return retarget(graph_module)

        Late().call(traced())
    assert outline(recorder.recording()) == ["Late"]


@pytest.mark.parametrize("name", ["_LoraAdapter", "Adapter", "_Pass", "PassManager", "export"])
def test_a_pass_is_a_step_whatever_its_name(name):
    named = type(name, (ReluToTanh,), {})
    assert outline(record(lambda: named()(traced())), only_changed=True) == [name]


def test_a_backend_that_is_registered_late_gives_its_passes_traits(monkeypatch):
    class Holder(PassBase):
        def __init__(self, held):
            self.held = held

        def call(self, graph_module):
            return self.held(graph_module)

    def work():
        Holder(Callable())(traced())
        OwnCall()(traced())

    assert outline(record(work)) == ["Holder", "OwnCall"]
    traits = {
        f"{__name__}.Holder": ("adapts_pass",),
        "tests.capture.small.ReluToTanh": ("narrows_types",),
    }
    monkeypatch.setattr(registry, "_BACKENDS", [Backend(pass_traits=traits)])
    found = [(step.name, step.traits) for step in record(work).steps]
    assert found == [("Callable", ()), ("OwnCall", ("narrows_types",))]


def test_the_rewrites_of_torch_only(recorded):
    assert outline(recorded("torch_only")[0]._analysis.recording) == [
        "export",
        "run_decompositions",
        "PassManager",
        "  remove_clones",
        "  ReluToClamp",
        "replace_pattern",
    ]


def test_a_pass_that_changes_nothing_leaves_the_very_same_snapshot():
    module = traced()
    (step,) = record(lambda: ReluToTanh()(retarget(module).graph_module)).steps
    assert step.before is step.after


def test_helper_graphs_inside_a_pass_are_no_steps():
    def uses_a_pattern(module):
        pattern = export(nn.ReLU(), (torch.ones(1),)).module()
        ReluToTanh()(pattern)
        return retarget(module)

    recording = record(lambda: PassManager([uses_a_pattern])(traced()))
    assert outline(recording) == ["PassManager", "  uses_a_pattern"]


def test_a_pass_on_a_branch_is_shown_on_the_whole_graph():
    class SinToTanh(PassBase):
        def call(self, graph_module):
            return retarget(graph_module, aten.sin.default, aten.tanh.default)

    def on_true_branch(module):
        SinToTanh()(module.true_graph_0)
        return PassResult(module, True)

    program = export(lowerings.SineInBranch(), (torch.tensor(True), torch.randn(4)))
    recording = record(lambda: PassManager([on_true_branch])(program.graph_module))
    (step,) = steps(recording, "SinToTanh")
    assert step.after.locate("true_graph_0/sin_1")[1].target == "aten.tanh.default"
    assert step.after.by_name["sin"].target == "aten.sin.default"


def set_list_item(module, node):
    node.meta["notes"][0] = "b"


def set_nested(module, node):
    node.meta["nested"]["limits"].append(3)


def int_to_float(module, node):
    node.args = (node.args[0], 1.0)


def resize_value(module, node):
    node.meta["val"].unsqueeze_(0)


def scale_weight_data(module, node):
    module.function.weight.data.mul_(2)


def replace_weight(module, node):
    module.function.weight = nn.Parameter(torch.randn(64, 64))


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        (set_list_item, "notes"),
        (set_nested, "nested"),
        (int_to_float, "other"),
        (resize_value, "type"),
        (scale_weight_data, "contents"),
        (replace_weight, "contents"),
    ],
)
def test_edits_in_place_are_seen(edit, field):
    class Model(Apply):
        def forward(self, x):
            return self.function(x) + 1

    module = export(Model(nn.Linear(64, 64)), (torch.randn(64),)).module()
    (add,) = module.graph.find_nodes(op="call_function", target=aten.add.Tensor)
    add.meta.update(notes=["a"], nested={"limits": [1]})
    with Recorder() as recorder, named_step("edit", module):
        edit(module, add)
    changed = Timeline(recorder.recording()).diff(0).changed
    assert [change.name for changes in changed.values() for change in changes] == [field]


def test_an_edit_between_steps_and_one_at_the_end_are_unattributed():
    module = traced()
    with Recorder() as recorder:
        ReluToTanh()(module)
        retarget(module, torch.tanh, torch.sin)
        ReluToTanh()(module)
        retarget(module, torch.sin, torch.cos)
    recording = recorder.recording()
    assert [step.kind for step in recording.steps] == ["pass", "unattributed"] * 2
    assert [step.after.nodes[1].target for step in recording.steps] == [
        "torch.tanh", "torch.sin", "torch.sin", "torch.cos",
    ]  # fmt: skip


def test_an_edit_of_a_copy_is_unattributed_and_a_mere_copy_is_not():
    module = traced()
    with Recorder() as recorder:
        ReluToTanh()(module)
        ReluToTanh()(copy.deepcopy(module))
        ReluToTanh()(retarget(copy.deepcopy(module), torch.tanh, torch.sin).graph_module)
    assert outline(recorder.recording()) == [*["ReluToTanh"] * 2, "unattributed", "ReluToTanh"]


def test_an_edit_of_a_graph_that_two_modules_share_is_shown_once():
    first = traced()
    with Recorder() as recorder:
        with named_step("first", first):
            pass
        second = fx.GraphModule(first, first.graph)
        ReluToTanh()(second)
        retarget(second, torch.tanh, torch.sin)
        ReluToTanh()(second)
    assert outline(recorder.recording()) == ["first", "ReluToTanh", "unattributed", "ReluToTanh"]


def test_running_a_model_that_moves_its_buffers_is_no_change():
    with Recorder() as recorder:
        module = export(faults.Decay(direct_write=True), (torch.randn(4),)).module()
        module(torch.randn(4))
    assert outline(recorder.recording()) == ["export", "module"]


def test_an_edit_of_a_weight_is_shown_once_and_a_norm_in_training_not_at_all():
    model, inputs = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), (torch.randn(4, 2),)
    with Recorder() as recorder:
        program = export(model, inputs)
        module = program.module()
        module(*inputs)
        ReluToTanh()(module)
        model[0].weight.data.zero_()
    assert outline(recorder.recording()) == ["export", "module", "ReluToTanh", "unattributed"]


def test_a_named_step_holds_the_passes_inside_it():
    module = traced()
    with Recorder() as recorder, named_step("tidy up", module):
        ReluToTanh()(module)
    assert outline(recorder.recording(), only_changed=True) == ["tidy up", "  ReluToTanh"]


def test_a_named_step_checks_its_arguments_even_outside_a_recording():
    with pytest.raises(GraphscopeError, match="ReLU is not a graph"), named_step("x", nn.ReLU()):
        pass
    with pytest.raises(GraphscopeError, match="must be a non-empty"), named_step("", traced()):
        pass


def test_a_failed_pass_keeps_its_half_edited_graph_and_the_node_in_hand(recorded):
    trace, error = recorded("schema_pass_faulty")
    manager, failed = trace._analysis.recording.steps[-2:]
    assert isinstance(error.__cause__, AttributeError)
    assert (failed.name, failed.error.type) == ("ScalarsToTensors", "AttributeError")
    assert failed.error.node == "cos"
    assert (len(failed.before.nodes), len(failed.after.nodes)) == (8, 9)
    assert (manager.error.type, manager.error.root.type) == ("Exception", "AttributeError")


@pytest.mark.slow
def test_a_function_in_the_backend_config_is_a_step():
    from executorch.exir import ExecutorchBackendConfig, to_edge

    def label(module):
        next(iter(module.graph.nodes)).meta["label"] = "input"
        return PassResult(module, True)

    edge = to_edge(export(nn.ReLU(), (torch.ones(2),)))
    recording = record(lambda: edge.to_executorch(ExecutorchBackendConfig(passes=[label])))
    assert outline(recording, only_changed=True)[:2] == ["to_executorch", "  label"]


@pytest.mark.slow
def test_a_bare_graph_module_shows_the_weights_of_its_program(recorded):
    recording = recorded("backend_xnnpack_float")[0]._analysis.recording
    (step,) = steps(recording, "FuseActivationPass")
    assert step.before.signature is None
    for graph in (step.before, step.after):
        assert graph.by_name["p_0_weight"].constant.name == "0.weight"
