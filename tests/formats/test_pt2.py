"""A `.pt2` file shows the graph that was saved."""

import pytest
import torch
from torch.export.pt2_archive._package import package_pt2

import graphscope as gs
from tests.cases import lowerings
from tests.formats import pytorch_files as programs

pytestmark = pytest.mark.slow


def save_with_executorch(program, path):
    from executorch.exir.serde.serialize import save

    save(program, path)


def opened(program, path, save=torch.export.save):
    save(program, path)
    (step,) = gs.load(path).steps
    return step.after


def calls(graph):
    """A file does not keep the name of the node that fetches a subgraph."""
    fetches = {node.name: node.target for node in graph.nodes if node.op == "get_attr"}
    return [
        (
            node.name,
            node.target,
            [fetches.get(arg, arg) for arg in node.args],
            node.kwargs,
            node.type,
        )
        for node in graph.nodes
        if node.op == "call_function"
    ]


def assert_same_as_live(program, graph):
    live = gs.snapshot(program)
    assert calls(graph) == calls(live)
    assert graph._graph.signature == live._graph.signature
    diff = gs.diff(live, graph)
    assert diff.added == diff.removed == diff.added_edges == diff.removed_edges == []
    # Nor does it keep the meta of inputs and outputs.
    changes = {(change.after.op, *change.fields) for change in diff.changed}
    assert changes <= {("placeholder", "meta"), ("output", "meta")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt2"


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    program = programs.block()
    return program, opened(program, tmp_path_factory.mktemp("pt2") / "block.pt2")


def test_a_program_with_state_and_several_results_opens_as_its_snapshot_would(block):
    assert_same_as_live(*block)


def test_a_node_has_its_arguments_type_module_and_source(block):
    _, graph = block
    linear = graph["linear"]
    assert linear.target == "aten.linear.default"
    assert linear.args == ("x", "p_layers_0_weight", "p_layers_0_bias")
    assert linear.type == "f32[s77,6]"
    assert graph["ones"].kwargs == {"dtype": "torch.float16", "device": "cpu", "pin_memory": False}
    assert graph["clamp"].args[1] == float("-inf")
    saved = graph._graph.by_name["linear"]
    assert saved.module == ("layers", "layers.0")
    assert saved.source.code == "left, _ = self.layers(x).split(3, dim=1)"


def test_constants_are_known_without_reading_their_data(block):
    constants = [node.constant for node in block[1].nodes if node.constant]
    assert [(c.kind, c.name, c.size, c.mutated) for c in constants] == [
        ("parameter", "layers.0.weight", 96, False),
        ("parameter", "layers.0.bias", 24, False),
        ("buffer", "calls", 4, True),
        ("tensor", "offset", 12, False),
    ]


@pytest.mark.parametrize("make", [programs.assorted, programs.sizes, programs.branches])
def test_an_exported_program_opens_as_its_snapshot_would(make, path):
    program = make()
    assert_same_as_live(program, opened(program, path))


@pytest.mark.parametrize("save", [torch.export.save, save_with_executorch])
@pytest.mark.parametrize("make", [programs.sizes, programs.branches])
def test_an_edge_program_opens_as_its_snapshot_would(make, save, path):
    program = programs.edge(make())
    assert_same_as_live(program, opened(program, path, save))


def test_quant_args_are_found_in_an_edge_file_that_has_no_parameter_names(path):
    quantizer = lowerings._xnnpack_quantizer()
    quantized = lowerings._export_quantized(programs.Split(), (torch.ones(1, 4),), quantizer)
    program = programs.edge(quantized)
    saved = [node.quant for node in opened(program, path).nodes if node.quant]
    assert len(saved) > 8
    assert saved == [node.quant for node in gs.snapshot(program).nodes if node.quant]


def test_delegates_and_out_variants_open_from_executorchs_own_save(path):
    final = lowerings._lower_to_xnnpack(programs.split()).to_executorch().exported_program()
    graph = opened(final, path, save_with_executorch)
    assert [(d.key, d.backend, d.size) for d in gs.load(path).delegates] == [
        (
            f"forward/{name}",
            "XnnpackBackend",
            len(getattr(final.graph_module, name).processed_bytes),
        )
        for name in ("lowered_module_0", "lowered_module_1")
    ]
    assert graph["lowered_module_0/aten_relu_default"].target == "aten.relu.default"
    assert graph["aten_erf_default"].kwargs == {"out": "alloc"}
    diff = gs.diff(final, graph)
    assert (diff.added, diff.removed) == ([], [])
    # The memory plan and the backend's labels are not saved.
    assert {field for change in diff.changed for field in change.fields} <= {"meta", "tag"}


def test_tied_weights_share_their_storage(path):
    program = torch.export.export(lowerings.TiedEmbedding(), (torch.tensor([1, 2]),))
    torch.export.save(program, path)
    first, second = gs.load(path).constants
    assert (first.shared_with, second.shared_with) == ([second.path], [first.path])


def test_the_models_of_one_archive_are_its_methods(path):
    package_pt2(path, exported_programs={"b": programs.split(), "a": programs.sizes()})
    graph = gs.load(path).steps[0].after
    assert list(graph.subgraphs) == ["a", "b"]
    assert graph["b/erf"].type == "f32[1,4]"
