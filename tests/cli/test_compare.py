"""`graphscope compare` of two runs over several models, for a review."""

import json
import re
from contextlib import nullcontext, suppress
from unittest import mock

import pytest
import torch
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from tests.cli.samples import lowering

aten = torch.ops.aten
X = (torch.linspace(-2, 2, 8).reshape(2, 4),)


def net(activation=nn.Tanh, name="Net", width=4, seed=0):
    torch.manual_seed(seed)
    model = type(name, (nn.Sequential,), {})()
    model.add_module("fc", nn.Linear(4, width))
    model.add_module("act", activation())
    return model.eval()


def retarget(old, new, name):
    def rewrite(module):
        for node in module.graph.nodes:
            if node.target == old:
                node.target = new
        module.recompile()
        return PassResult(module, True)

    rewrite.__name__ = name
    return rewrite


def rescale(factor):
    def rescale(module):
        with torch.no_grad():
            module.get_parameter("fc.weight").mul_(factor)
        return PassResult(module, True)

    return rescale


RIGHT = retarget(aten.tanh.default, aten.tanh.default, "swap")
WRONG = retarget(aten.tanh.default, aten.sigmoid.default, "swap")
NO_RELU = retarget(aten.relu.default, aten.abs.default, "no_relu")


def record(file, *lowerings, verify=False):
    """Each lowering is a model and its passes."""
    with gs.record(save=file, verify=verify):
        for model, *passes in lowerings:
            PassManager(passes)(export(model, X).module())


def compared(run, *options):
    status, text, _ = run("compare", *(options or ("a.gscope", "b.gscope")))
    assert status == 0
    return text


def rows(text):
    """Those of the table at the top."""
    table = text.partition("| --- | --- | --- |\n")[2].partition("\n\n")[0]
    return [tuple(row[2:-2].replace("\\", "").split(" | ")) for row in table.splitlines()]


def test_each_model_has_its_own_pass_diff_and_findings(run):
    tanh, relu, idle = net(name="Enc"), net(nn.ReLU, "Dec"), net(nn.GELU, "Idle")
    record("a.gscope", (tanh, RIGHT), (relu, RIGHT, NO_RELU), (idle, RIGHT), verify=True)
    record("b.gscope", (idle, WRONG), (relu, WRONG), (tanh, WRONG), verify=True)
    text = compared(run)
    assert text.startswith("## A against B: a difference in 2 of 3 models\n")
    assert rows(text) == [
        ("Enc", "swap", "1 error came"),
        ("Dec", "no_relu (only in A)", "1 error went"),
        ("Idle", "no difference", ""),
    ]
    _, enc, dec = text.split("\n### ")
    assert "```diff\n-    tanh: f32[2,4] = aten.tanh.default(linear)\n" in enc
    assert "- **error came**: values-changed at step" in enc
    assert "\n+    relu: f32[2,4] = aten.relu.default(linear)\n" in dec
    assert "- **error went**: values-changed at step" in dec
    assert compared(run, "b.gscope", "b.gscope").startswith("## A against B: no difference in 3")


def test_a_fault_that_moves_to_another_model_came_and_went(run):
    first, second = net(name="First"), net(name="Second")
    record("a.gscope", (first, WRONG), (second, RIGHT), verify=True)
    record("b.gscope", (first, RIGHT), (second, WRONG), verify=True)
    assert [row[2] for row in rows(compared(run))] == ["1 error went", "1 error came"]
    findings = json.loads(compared(run, "a.gscope", "b.gscope", "--json"))["findings_on_one_side"]
    assert [found["side"] for found in findings] == ["A", "B"]


def test_models_of_one_class_pair_up_by_their_graphs_and_then_their_weights(run):
    wide, one, two = net(width=8), net(seed=1), net(seed=2)
    record("a.gscope", (wide, RIGHT), (one, RIGHT), (two, RIGHT), (net(name="Old"), RIGHT))
    record("b.gscope", (net(name="New"), RIGHT), (two, RIGHT), (one, WRONG), (wide, RIGHT))
    assert [row[:2] for row in rows(compared(run))] == [
        ("Net (1) → Net (3)", "no difference"),
        ("Net (2)", "swap"),
        ("Net (3) → Net (1)", "no difference"),
        ("Old", "only in A"),
        ("New", "only in B"),
    ]


def test_weights_are_compared_for_each_model_that_began_with_the_same(run):
    record("a.gscope", (net(name="Random"), rescale(2)), (net(name="Seeded"), rescale(2)))
    record("b.gscope", (net(name="Random", seed=1), rescale(2)), (net(name="Seeded"), rescale(3)))
    assert [row[1] for row in rows(compared(run))] == [
        "no difference, with other weights",
        "rescale",
    ]


def test_a_skipped_pass_is_named(run):
    record("a.gscope", (net(), WRONG), (net(nn.ReLU, "Idle"), WRONG))
    with gs.skip("swap"):
        record("b.gscope", (net(), WRONG), (net(nn.ReLU, "Idle"), WRONG))
    text = compared(run)
    assert [row[1] for row in rows(text)] == ["swap (skipped in B)", "no difference"]
    assert "\n- B skipped swap.\n" in text


def test_a_long_diff_is_cut_and_names_stay_text(run):
    deep = nn.Sequential(*(nn.Tanh() for _ in range(30)))
    name = "<b>|@team"
    record("a.gscope", (deep, retarget(None, None, name)))
    record("b.gscope", (deep, retarget(aten.tanh.default, aten.sigmoid.default, name)))
    text = compared(run, "a.gscope", "b.gscope", "--markdown")
    assert len(re.search("```diff\n(.*)\n```", text, re.S)[1].splitlines()) == 24
    assert "These are 24 of 60 changed lines." in text
    assert "| Sequential | \\<b\\>\\|`@`team |  |" in text


def test_two_folders_pair_up_by_the_names_of_their_files(run, folder):
    for name in ("old", "new", "empty"):
        (folder / name).mkdir()
    for file, operator in [("old/x", "gelu"), ("new/x", "tanh"), ("new/y", "gelu")]:
        lowering(f"{file}.gscope", operator)
    assert [row[:2] for row in rows(compared(run, "old", "new"))] == [
        ("x.gscope · unnamed", "Swap"),
        ("y.gscope · unnamed", "only in B"),
    ]
    assert list(json.loads(compared(run, "old", "new", "--json"))) == ["x.gscope", "y.gscope"]
    refusal = "graphscope: the folder empty has no .gscope file\n"
    assert run("compare", "old", "empty") == (2, "", refusal)


@pytest.mark.slow
def test_each_method_has_its_own_pass_even_inside_a_delegate(run):
    from executorch.backends.xnnpack._passes.fuse_activation_pass import FuseActivationPass
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.exir.dialects._ops import ops

    def lower(file, names, target, context):
        models = {"enc": net(nn.ReLU6, "Enc"), "dec": net(name="Dec")}
        passes = [retarget(ops.edge.aten.tanh.default, target, "swap")]
        with gs.record(save=file), context:
            programs = {name: export(models[name], X) for name in names}
            to_edge_transform_and_lower(programs, passes, [XnnpackPartitioner()]).to_executorch()

    lower("a.gscope", ("enc", "dec"), ops.edge.aten.tanh.default, nullcontext())
    unfused = mock.patch.object(FuseActivationPass, "FUSEABLE_ACTIVATIONS", [])
    lower("b.gscope", ("dec", "enc"), ops.edge.aten.sigmoid.default, unfused)
    text = compared(run)
    found = re.findall(r"is at \*\*(\w+)\*\*.* in the method (\w+)", text)
    assert found == [("swap", "dec"), ("FuseActivationPass", "enc")]
    assert "\n+    aten_hardtanh_default: f32[2,4] = aten.hardtanh.default(" in text
    assert len(re.findall(r"^\| size \| .* \| \+\d+ B ", text, re.M)) == 1


@pytest.mark.slow
def test_scales_that_come_from_other_weights_blame_no_pass(run):
    from tests.analysis.test_figures import Net, X, quantized

    for file, seed in (("a.gscope", 0), ("b.gscope", 1)):
        torch.manual_seed(seed)
        with gs.record(save=file):
            quantized(export(Net(), X))
    assert compared(run) == (
        "no difference\n"
        "The runs began with other weights, so weights and scales were not compared.\n"
    )


@pytest.mark.slow
def test_compiled_functions_pair_up_whatever_their_order(run):
    def compile_all(file, rewrite, activations):
        def backend(module, inputs):
            return PassManager([rewrite])(module).graph_module

        torch.compiler.reset()
        with gs.record(save=file):
            for function in activations:
                torch.compile(function, backend=backend)(*X)

    functions = [lambda x: x.cos(), lambda x: torch.tanh(x)]
    compile_all("a.gscope", retarget(None, None, "swap"), functions)
    compile_all("b.gscope", retarget(torch.tanh, torch.sigmoid, "swap"), functions[::-1])
    cos, tanh = rows(compared(run))
    assert (cos[1], tanh[1]) == ("no difference", "swap")
    assert "(test_compare.py:" in tanh[0]


@pytest.mark.slow
def test_a_model_whose_export_now_raises_differs_there(run):
    def fail(self, x):
        raise ValueError("no")

    broken = type("Net", (nn.Module,), {"forward": fail})()
    record("a.gscope", (net(name="Idle"), RIGHT), (net(), RIGHT))
    with suppress(ValueError):
        record("b.gscope", (net(name="Idle"), RIGHT), (broken, RIGHT))
    assert rows(compared(run)) == [("Idle", "no difference", ""), ("Net", "export", "1 error came")]


def test_an_error_that_the_other_run_could_not_have_shown_did_not_go(run):
    def fails(module):
        raise ValueError("no")

    def findings_cell(reason):
        text = compared(run, "a.gscope", "b.gscope", "--markdown")
        assert reason in text and "went" not in text
        return rows(text)[0][2]

    unchecked = "1 error in A, not checked in B"
    record("a.gscope", (net(), WRONG), verify=True)
    record("b.gscope", (net(name="Other"), RIGHT), (net(name="Third"), RIGHT), verify=True)
    assert findings_cell("B did not lower this model.") == unchecked
    record("b.gscope", (net(), WRONG))
    assert findings_cell("The values of B were not checked.") == unchecked
    with gs.record(save="b.gscope", verify=True):
        export(net(), X)
    assert findings_cell("B stopped before this step.") == unchecked
    with suppress(Exception):
        record("b.gscope", (net(), fails, WRONG), verify=True)
    assert findings_cell("B stopped before this step.") == f"1 error came, {unchecked}"
    record("b.gscope", (net(), RIGHT), verify=True)
    assert rows(compared(run, "a.gscope", "b.gscope", "--markdown"))[0][2] == "1 error went"


def test_two_long_lines_keep_what_differs(run):
    def annotate(scheme):
        def annotate(module):
            (node,) = module.graph.find_nodes(op="call_function", target=aten.tanh.default)
            node.meta["spec"] = {"first": "x" * 300, "scheme": scheme, "last": "y" * 300}
            return PassResult(module, True)

        return annotate

    record("a.gscope", (net(), annotate("per_tensor")))
    record("b.gscope", (net(), annotate("per_channel")))
    old, new = re.search("```diff\n(.*)\n```", compared(run), re.S)[1].splitlines()
    assert "scheme: 'per_tensor'" in old and "scheme: 'per_channel'" in new
    assert old.startswith("-    tanh: f32[2,4] = aten.tanh") and len(old) < 240


@pytest.mark.slow
def test_other_bytes_of_the_same_graph_and_weights_are_the_backends(run, folder):
    from executorch.backends.xnnpack.operators import op_tanh
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.backends.xnnpack.serialization.xnnpack_graph_schema import XNNSigmoid
    from executorch.exir import to_edge_transform_and_lower

    def lower(name, seed=0):
        with gs.record(save=f"{name}.gscope"):
            program = export(net(seed=seed), X)
            edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
            (folder / f"{name}.pte").write_bytes(edge.to_executorch().buffer)

    lower("a")
    lower("unseeded", seed=1)
    with mock.patch.object(op_tanh, "XNNTanh", XNNSigmoid):
        lower("b")
    text = compared(run, "a.gscope", "b.gscope", "--markdown")
    assert rows(text) == [("Net", "XnnpackBackend", "")]
    assert "differ: XnnpackBackend was given the same graph and weights" in text
    assert "The bytes of lowered_module_0 differ." in compared(run, "a.pte", "b.pte")
    assert "bytes" not in compared(run, "a.gscope", "a.pte")
    assert compared(run, "a.gscope", "unseeded.gscope").startswith("no difference\n")
