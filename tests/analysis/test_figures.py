"""Every figure has an owner: one method of one program's result."""

import json
from dataclasses import astuple

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.backend.backend_api import to_backend
from torch import nn
from torch.export import export
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from graphscope.analysis.wording import byte_size
from graphscope.cli import main
from tests.explorer.asking import ask

pytestmark = pytest.mark.slow

X = (torch.linspace(-1, 1, 16).view(2, 8),)


class Net(nn.Module):
    """XNNPACK takes the linear layer and leaves `erf`."""

    def __init__(self, width=8):
        super().__init__()
        self.fc = nn.Linear(8, width)

    def forward(self, x):
        return self.fc(x).erf()


class Waves(nn.Module):
    """XNNPACK takes nothing."""

    def forward(self, x):
        return x.erf().cumsum(0)


def lower(programs):
    return to_edge_transform_and_lower(programs, partitioner=[XnnpackPartitioner()])


def quantized(program):
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    prepared = prepare_pt2e(program.module(), quantizer)
    prepared(*X)
    return export(convert_pt2e(prepared), X)


def reopened(manager, folder):
    (folder / "model.pte").write_bytes(manager.buffer)
    return gs.load(folder / "model.pte")


def sizes(manager):
    """Of the file and of the arenas, as ExecuTorch has them."""
    (plan,) = manager.executorch_program.execution_plan
    return len(manager.buffer), sum(plan.non_const_buffer_sizes)


def delegation(row):
    return row.delegates, row.ops_delegated, row.ops_outside


@pytest.fixture(scope="module")
def two_models():
    with gs.record() as trace:
        net, waves = export(Net(), X), export(Waves(), X)
        files = {"Waves": lower(waves).to_executorch(), "Net": lower(net).to_executorch()}
    return trace, files


def test_two_models_each_have_their_own_rows(two_models):
    trace, files = two_models
    assert [astuple(row) for row in trace.figures] == [
        ("Net", "forward", 1, 1, 1, *sizes(files["Net"]), *[None] * 4),
        ("Waves", "forward", 0, 0, 2, *sizes(files["Waves"]), 0, *[None] * 3),
    ]
    for model, manager in files.items():
        assert sum(row.bytes for row in trace.size if row.model == model) == len(manager.buffer)
    assert [row.model for row in trace.not_delegated] == ["Net", "Waves", "Waves"]
    assert [row.model for row in trace.delegation] == ["Net", "Waves"]
    assert [row.model for row in trace.memory] == ["Net", "Waves"]
    assert {row.model for row in (*trace.delegates, *trace.constants)} == {"Net"}
    assert "unknown" in trace.figures._repr_html_()


def test_reports_give_each_model_under_its_name(two_models, tmp_path, capsys):
    trace, _ = two_models
    _, net, waves = str(trace.summary).split("\n## ")
    assert net.startswith("Net\n") and "**50% of ops** in 1 delegate; 1 op stays outside" in net
    assert waves.startswith("Waves\n") and "**0 delegates** and 2 ops stay outside" in waves
    trace.save(tmp_path / "run.gscope")
    assert main(["report", str(tmp_path / "run.gscope"), "--json"]) == 0
    headlines = json.loads(capsys.readouterr().out)["headlines"]
    assert headlines["Waves: delegation"] == "0 delegates and 2 ops stay outside"


def test_a_comparison_pairs_models_whatever_their_order(two_models):
    with gs.record() as other:
        lower(export(Waves(), X)).to_executorch()
        lower(export(Net(width=64), X)).to_executorch()
    comparison = gs.compare(two_models[0], other)
    assert {(row.model, row.topic) for row in comparison.differences} == {
        ("Net", "size"),
        ("Net", "memory"),
    }
    first_a, first_b = comparison.first_difference
    assert (first_a.index, first_b) == (0, [s for s in other.steps if s.name == "export"][-1])
    assert "| Net | 1 | 1 | 1 | " in str(comparison.summary)
    assert "192 B → 1.1 kB" in str(comparison.summary)


def test_a_model_that_one_side_lacks_is_compared_with_no_other(two_models):
    with gs.record() as other:
        lower(export(Waves(), X)).to_executorch()
    (difference,) = gs.compare(two_models[0], other).differences
    assert (difference.model, difference.message) == ("Net", "Net is only in A.")


def test_one_export_lowered_as_float_and_as_int8():
    with gs.record(verify=True, profile=True) as trace:
        program = export(Net(), X)
        lower(quantized(program)).to_executorch()
        lower(program).to_executorch()
    int8, plain = trace.figures
    assert (int8.model, plain.model) == ("Net (quantized)", "Net (float)")
    assert int8.sqnr > 30 and plain.sqnr is None
    assert {row.model for row in trace.accuracy} == {"Net (quantized)"}
    assert plain.seconds > 0 and int8.seconds > 0
    assert {row.model for row in trace.timing} == {int8.model, plain.model}


def test_lowerings_that_differ_in_their_backend_say_so():
    with gs.record() as trace:
        edge = to_edge(export(Net(), X))
        edge.to_backend(XnnpackPartitioner()).to_executorch()
        edge.to_executorch()
    assert [(row.model, *delegation(row)) for row in trace.figures] == [
        ("Net (XnnpackBackend)", 1, 2, 1),
        ("Net (no delegate)", 0, 0, 3),
    ]


def test_two_instances_of_a_class_are_numbered():
    with gs.record() as trace:
        files = [to_edge(export(Net(width), X)).to_executorch() for width in (8, 64)]
    assert [(row.model, row.bytes) for row in trace.figures] == [
        ("Net (1)", len(files[0].buffer)),
        ("Net (2)", len(files[1].buffer)),
    ]


def test_each_call_of_to_executorch_is_a_result():
    with gs.record() as trace:
        edge = lower(export(Net(), X))
        files = [
            edge.to_executorch(ExecutorchBackendConfig(segment_alignment=alignment))
            for alignment in (128, 4096)
        ]
    assert [row.bytes for row in trace.figures] == [len(file.buffer) for file in files]
    assert [delegation(row) for row in trace.figures] == [(1, 1, 1)] * 2
    assert [row.model for row in trace.delegates] == ["Net (1)", "Net (2)"]


def test_methods_of_other_exports_have_their_own_figures(tmp_path):
    with gs.record(verify=True) as trace:
        program = export(Net(), X)
        methods = {"float": program, "int8": quantized(program), "waves": export(Waves(), X)}
        edge = to_edge_transform_and_lower(
            methods, partitioner=[XnnpackPartitioner()], constant_methods={"version": 3}
        )
        manager = edge.to_executorch()
    rows = {row.method: row for row in trace.figures}
    assert {row.model for row in rows.values()} == {"Net + Waves"}
    assert {row.bytes for row in rows.values()} == {len(manager.buffer)}
    assert (delegation(rows["float"]), delegation(rows["waves"])) == ((1, 1, 1), (0, 0, 2))
    assert [name for name, row in rows.items() if row.sqnr is not None] == ["int8"]
    assert {row.method for row in trace.size if row.kind == "weight"} == {"float", "int8"}
    assert {row.method for row in trace.size if row.kind == "program"} == {None}
    assert {row.method: row.arena_bytes for row in reopened(manager, tmp_path).figures} == {
        name: row.arena_bytes for name, row in rows.items()
    }


def test_one_export_as_a_float_and_an_int8_method():
    with gs.record(verify=True) as trace:
        program = export(Net(), X)
        to_edge({"float": program, "int8": quantized(program)})
    assert [row.method for row in trace.figures if row.sqnr is not None] == ["int8"]


def test_running_a_program_on_the_way_makes_no_result():
    with gs.record() as trace:
        program = export(Net(), X)
        program.module()(*X)
        edge = lower(program)
        edge.exported_program().module()(*X)
        manager = edge.to_executorch()
        program.module()(*X)
    assert [(row.model, row.bytes) for row in trace.figures] == [("Net", len(manager.buffer))]


def test_what_a_program_did_not_reach_is_unknown():
    with gs.record() as trace:
        to_edge(export(Waves(), X))
        export(Net(), X)
    assert [astuple(row) for row in trace.figures] == [
        ("Waves", "forward", 0, 0, 2, *[None] * 6),
        ("Net", "forward", *[None] * 9),
    ]


def test_a_delegate_that_was_made_directly_counts_once():
    class Outer(nn.Module):
        def __init__(self, lowered):
            super().__init__()
            self.lowered = lowered

        def forward(self, x):
            return self.lowered(x).erf()

    with gs.record() as trace:
        inner = to_edge(export(nn.Sigmoid(), X)).exported_program()
        to_edge(export(Outer(to_backend("XnnpackBackend", inner, [])), X)).to_executorch()
    assert [(row.model, *delegation(row)) for row in trace.figures] == [("Outer", 1, 1, 1)]
    assert len(trace.delegates) == 1


def test_a_compiled_frame_has_a_row_and_no_figure():
    def scaled(x):
        return x.sin() * 2

    torch.compiler.reset()
    with gs.record() as trace:
        torch.compile(scaled, backend="eager")(*X)
    assert [astuple(row) for row in trace.figures] == [("scaled", "forward", *[None] * 9)]


def test_a_pte_tells_its_ops_and_not_those_in_its_delegates(two_models, tmp_path):
    _, files = two_models
    (net,) = reopened(files["Net"], tmp_path).figures
    assert (net.model, *delegation(net), net.bytes) == (None, 1, None, 1, len(files["Net"].buffer))
    waves = reopened(files["Waves"], tmp_path)
    assert [row.target for row in waves.not_delegated] == ["aten.erf.out", "aten.cumsum.out"]
    assert "No partitioner ran" not in str(waves.summary)


def test_a_pte_with_views_does_not_tell_how_many_ops_were_left(tmp_path):
    class Viewing(nn.Module):
        def forward(self, x):
            return x.erf().view(-1).cumsum(0)

    with gs.record() as trace:
        manager = to_edge(export(Viewing(), X)).to_executorch()
    assert trace.figures[0].ops_outside == 3
    assert reopened(manager, tmp_path).figures[0].ops_outside is None


def test_a_program_that_was_partitioned_before_the_block_has_its_ops_listed():
    edge = lower(export(Waves(), X))
    with gs.record() as trace:
        edge.to_executorch()
    assert len(trace.not_delegated) == trace.figures[0].ops_outside == 2
    assert "No partitioner ran" not in str(trace.summary)


class Cache(nn.Module):
    """`to_executorch` adds a `copy_` for its buffer, and makes a view of its reshape."""

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(8, 64)
        self.register_buffer("seen", torch.zeros(16))

    def forward(self, x):
        self.seen.add_(x.erf().reshape(16))
        return self.fc(x), self.seen * 2


@pytest.mark.parametrize("model", [Net, Cache])
def test_a_recording_does_not_differ_from_its_own_pte(model, tmp_path):
    with gs.record() as trace:
        manager = lower(export(model(), X)).to_executorch()
    file = reopened(manager, tmp_path)
    assert gs.compare(trace, file).differences == gs.compare(file, trace).differences == []


@pytest.mark.parametrize(("model", "other"), [("Net", "Waves"), ("Waves", "Net")])
def test_a_pte_is_paired_with_the_model_that_made_it(model, other, two_models, tmp_path):
    trace, files = two_models
    differences = gs.compare(trace, reopened(files[model], tmp_path)).differences
    assert [(row.model, row.message) for row in differences] == [(other, f"{other} is only in A.")]


def test_a_pte_that_fits_two_models_is_compared_with_neither(two_models, tmp_path):
    file = reopened(lower(export(Net(width=64), X)).to_executorch(), tmp_path)
    assert [row.message for row in gs.compare(two_models[0], file).differences] == [
        "Net is only in A.",
        "Waves is only in A.",
        "An unnamed model is only in B.",
    ]


def test_a_pte_differs_only_in_what_it_tells(tmp_path):
    with gs.record() as trace:
        plain = to_edge(export(Net(width=64), X)).to_executorch()
    delegated = lower(export(Net(), X)).to_executorch()
    differences = gs.compare(trace, reopened(delegated, tmp_path)).differences
    messages = [row.message for row in differences]
    assert "aten.addmm: 1 not delegated in A, and none outside the delegates in B." in messages
    (size,) = [row for row in differences if row.topic == "size"]
    assert size.module is None
    assert byte_size(len(plain.buffer) - len(delegated.buffer)) in size.message


def test_the_checks_above_a_methods_picture_are_its_own():
    with gs.record(verify=True) as trace:
        lower({"net": export(Net(), X), "waves": export(Waves(), X)}).to_executorch()
    last = [step for step in trace.steps if step.name == "to_executorch"][-1]

    def banners(**view):
        return str(ask(trace, "picture", step=last.index, mode="after", view=view)["banners"])

    assert "method net" in banners(method="net") and "waves" not in banners(method="net")
    assert "method waves" in banners(method="waves") and "net" not in banners(method="waves")
    assert "method net" in banners() and "method waves" in banners()


def test_the_accuracy_card_says_that_a_model_is_not_quantized(two_models):
    assert str(two_models[0].summary).count("has no quantize or dequantize op") == 2


def test_ops_that_a_pte_does_not_tell_are_unknown_in_a_comparison(tmp_path, capsys):
    with gs.record() as trace:
        manager = lower(export(Cache(), X)).to_executorch()
    trace.save(tmp_path / "run.gscope")
    (tmp_path / "model.pte").write_bytes(manager.buffer)
    main(["compare", str(tmp_path / "run.gscope"), str(tmp_path / "model.pte"), "--json"])
    (row,) = json.loads(capsys.readouterr().out)["delegated_differently"]
    assert (row["operator"], row["a"], row["b"]) == ("all operators", "not compared", "unknown")


def test_files_that_differ_only_inside_a_delegate_are_not_called_the_same(tmp_path):
    def file(hidden):
        model = nn.Sequential(nn.Linear(8, hidden), nn.Linear(hidden, 8))
        return reopened(lower(export(model, X)).to_executorch(), tmp_path)

    comparison = gs.compare(file(8), file(64))
    assert [row.topic for row in comparison.differences] == ["size"]
    assert "no difference" not in f"{comparison!r} {comparison.summary}"


def test_a_method_that_one_file_lacks_is_named_and_marked(tmp_path):
    one = reopened(lower(export(Net(), X)).to_executorch(), tmp_path)
    methods = {"prefill": export(Net(), X), "decode": export(Net(), X)}
    comparison = gs.compare(one, reopened(lower(methods).to_executorch(), tmp_path))
    assert "forward is only in A." in [row.message for row in comparison.differences]
    assert "| decode (only in B) |" in str(comparison.summary).replace("\\", "")
