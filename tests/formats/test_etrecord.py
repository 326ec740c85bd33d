"""An ETRecord gives its graphs as steps, and its delegates."""

import json
import shutil

import pytest
import torch
from torch.fx.passes.infra.pass_base import PassResult

import graphscope as gs
from tests.cases import lowerings
from tests.formats import pytorch_files as programs
from tests.formats.samples import edited, members, write_zip

pytestmark = pytest.mark.slow


def operators(graph):
    """For each delegate, and for what is outside them, the operators in it."""

    def targets(level):
        calls = (node.target for node in level.nodes if node.op == "call_function")
        return sorted(target for target in calls if target.startswith(("aten.", "dim_order")))

    return targets(graph), sorted(targets(inner) for inner in graph.subgraphs.values())


def with_info(path, info):
    return write_zip(path, members(path) | {"delegate_info": json.dumps(info)})


@pytest.fixture(scope="module")
def split_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("etrecord") / "etrecord.bin"
    nothing = [lambda module: PassResult(module, False)]
    programs.save_etrecord(path, programs.split(), programs.xnnpack(), transform_passes=nothing)
    return path


@pytest.fixture
def path(split_file, tmp_path):
    return shutil.copy(split_file, tmp_path / "RECORD.PT2")


def test_its_graphs_are_steps_and_the_delegates_are_marked_as_inferred(path):
    trace = gs.load(path)
    assert [(step.name, step.changed) for step in trace.steps] == [
        ("exported_program", True),
        ("edge_dialect_exported_program", True),
        ("edge_after_transform", False),
        ("delegates (inferred)", True),
    ]
    assert [(d.key, d.backend, d.size, d.round, d.info) for d in trace.delegates] == [
        ("forward/lowered_module_0", "XnnpackBackend", None, None, None),
        ("forward/lowered_module_1", "XnnpackBackend", None, None, None),
    ]
    assert operators(trace.steps[-1].after) == (
        ["aten.erf.default"],
        [["aten.linear.default"], ["aten.linear.default", "aten.relu.default"]],
    )
    assert [finding for finding in trace.findings if finding.severity != "note"] == []


def test_a_delegated_node_is_traced_to_the_exported_graph(path):
    history = gs.load(path).history(-1, "lowered_module_1/aten_linear_default_1")
    assert [node.name for node in history.origins] == ["linear_1"]


def test_delegate_info_goes_to_the_delegate_that_it_names(path):
    with_info(path, {"forward/lowered_module_1": {"cycles": [3, 4]}})
    assert [d.info for d in gs.load(path).delegates] == [None, {"cycles": (3, 4)}]


def test_handles_that_cannot_be_right_never_make_a_cycle(path):
    edited(path, "debug_handle_map", lambda maps: maps["forward"].update({"0": [1, 4], "2": []}))
    trace = gs.load(path)
    assert [d.key for d in trace.delegates] == [f"forward/lowered_module_{n}" for n in (0, 1)]
    assert operators(trace.steps[-1].after) == (
        ["aten.erf.default", "aten.linear.default", "aten.relu.default"],
        [[], ["aten.linear.default"]],
    )


def test_an_etrecord_that_was_zipped_again_opens(path):
    files = {f"record\\{name.replace('/', chr(92))}": data for name, data in members(path).items()}
    assert len(gs.load(write_zip(path, {"record/": b""} | files)).delegates) == 2


def test_operators_that_share_a_handle_are_divided_as_the_partitioner_divided_them(tmp_path):
    path = tmp_path / "etrecord.bin"
    methods = {"encode": programs.block(), "decode": programs.split()}
    lowered = programs.save_etrecord(path, methods, programs.xnnpack())
    last = gs.load(path).steps[-1].after
    for method in methods:
        assert operators(last.subgraphs[method]) == operators(gs.snapshot(lowered, method=method))


def test_a_delegate_inside_a_branch_is_known_by_its_info_alone(tmp_path):
    path = tmp_path / "etrecord.bin"
    partitioner = lowerings._sine_partitioner_class()()
    programs.save_etrecord(path, {"run": programs.branches()}, partitioner)
    with_info(path, {"run/lowered_module_0": "outer", "run/submodule_0.lowered_module_0": "inner"})
    assert [(d.key, d.backend, d.info) for d in gs.load(path).delegates] == [
        ("run/lowered_module_0", "ChecksumBackend", "outer"),
        ("run/submodule_0/lowered_module_0", "unknown", "inner"),
    ]


def test_a_record_of_the_delegated_graph_needs_no_inference(tmp_path):
    from executorch.devtools import generate_etrecord

    path = tmp_path / "etrecord.bin"
    edge, final = (lowerings._lower_to_xnnpack(programs.split()) for _ in range(2))
    extra = {"reference": torch.export.export(torch.nn.ReLU(), (torch.ones(2),))}
    generate_etrecord(path, edge, final.to_executorch(), extra_recorded_export_modules=extra)
    trace = gs.load(path)
    assert [step.name for step in trace.steps] == ["edge_dialect_exported_program", "reference"]
    assert [delegate.size > 500 for delegate in trace.delegates] == [True, True]


def test_what_was_delegated_inside_a_branch_is_unknown(tmp_path):
    path = tmp_path / "etrecord.bin"
    partitioner = lowerings._sine_partitioner_class()()
    programs.save_etrecord(path, lowerings._export_sine_in_branch(), partitioner)
    trace = gs.load(path)
    (row,) = trace.figures
    assert (row.delegates, row.ops_delegated, row.ops_outside) == (None, None, None)
    assert [op.path for op in trace.not_delegated if "sin" in op.target] == []
    assert "**at least 1 delegate**" in str(trace.summary)
