import enum

import pytest
import torch
from torch import fx, nn
from torch.export import Dim, export

import graphscope as gs
from graphscope.capture.snapshot import meta_readers
from graphscope.capture.snapshot.reader import snapshot
from graphscope.model import GraphscopeError, NotFoundError, printed, with_dim_order
from tests.capture.small import Apply, traced
from tests.cases import lowerings


def with_meta(**meta):
    module = traced()
    next(iter(module.graph.nodes)).meta.update(meta)
    return snapshot(module).nodes[0]


def test_an_exported_program_gives_targets_types_constants_and_source():
    graph = snapshot(export(lowerings.GatedProjection(), (torch.randn(2, 8),)))
    mul, weight = graph.by_name["mul"], graph.by_name["p_gate_weight"].constant
    assert (mul.target, mul.inputs) == ("aten.mul.Tensor", ("linear", "sigmoid"))
    assert str(mul.type) == "f32[2,8]"
    assert mul.source.code == "return self.value(x) * torch.sigmoid(self.gate(x))"
    assert graph.by_name["linear"].operator.defaults == {"bias": "None"}
    assert graph.by_name["linear_1"].module == ("gate",)
    assert (weight.kind, weight.name, weight.size) == ("parameter", "gate.weight", 256)
    assert weight.values is None
    assert [spec.kind for spec in graph.signature.outputs] == ["user_output"]


def test_a_snapshot_does_not_follow_later_edits():
    module = traced()
    graph = snapshot(module)
    next(iter(module.graph.nodes)).meta["late"] = 1
    assert graph.nodes[0].meta == {}


def test_symbolic_sizes_are_printed_and_add_no_guard():
    model = Apply(lambda x: x.reshape(x.shape[0] * 2, 2).t())
    program = export(model, (torch.randn(3, 4),), dynamic_shapes=(({0: Dim("batch")},),))
    size = next(iter(program.graph.nodes)).meta["val"].shape[0]
    guards = len(size.node.shape_env.guards)
    graph = snapshot(program)
    assert str(graph.by_name["mul"].type) == f"SymInt(2*{size})"
    assert with_dim_order(graph.by_name["t"].type) == f"f32[2,2*{size}] order 1,0"
    assert len(size.node.shape_env.guards) == guards


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (None, "None"),
        (3, "int"),
        ((torch.ones(2), None), "(f32[2], None)"),
        (torch.ones(2, 2).to_sparse(), "f32[2,2]"),
        (torch.ones(2, dtype=torch.bfloat16, device="meta"), "bf16[2]"),
        (
            torch.ones(2, 3, 1, 4).to(memory_format=torch.channels_last),
            "f32[2,3,1,4] order 0,2,3,1",
        ),
    ],
)
def test_any_value_has_a_type(value, shown):
    assert with_dim_order(with_meta(val=value).type) == shown


def test_odd_meta_becomes_plain_data():
    class Broken:
        def __repr__(self):
            raise ValueError

    loop = []
    loop.append(loop)
    meta = with_meta(
        broken=Broken(),
        loop=loop,
        opaque=object(),
        names={"b", "a"},
        colour=enum.Enum("Colour", "RED").RED,
        weight=torch.ones(1000),
        nn_module_stack=7,
    ).meta
    assert {key: printed(value) for key, value in meta.items()} == {
        "broken": "<Broken: repr raised ValueError>",
        "loop": "[…]",
        "opaque": "<object object>",
        "names": "set({'a', 'b'})",
        "colour": "Colour.RED",
        "weight": "f32[1000]",
        "nn_module_stack": "7",
    }


def test_huge_meta_is_cut_and_says_so():
    meta = with_meta(numbers=list(range(10**6)), text="x" * 10**6).meta
    assert meta["numbers"][-1] == "… 995905 more"
    assert "… 992000 more characters …" in meta["text"]


class Count(int):
    pass


@pytest.mark.parametrize(
    "around",
    [
        lambda number: number,
        lambda number: (1, number),
        lambda number: [[number]],
        lambda number: {"count": number},
        lambda number: {number: 1},
        lambda number: {number},
        lambda number: slice(number),
        Count,
    ],
)
@pytest.mark.parametrize("place", ["args", "kwargs", "own", "val"])
def test_an_integer_too_long_to_print_becomes_text_wherever_it_stands(around, place):
    module = traced()
    add = list(module.graph.nodes)[2]

    def put(value):
        if place == "args":
            add.args = (add.args[0], value)
        elif place == "kwargs":
            add.kwargs = {"alpha": value}
        else:
            add.meta[place] = value

    put(around(10**5000))
    with gs.record() as trace, gs.step("edit", module):
        put(around(10**5000 + 1))
    (step,) = trace.steps
    node = step.after["add"]
    shown = repr((node.args, node.kwargs, node.meta))
    if place != "val":  # Of a container in `val`, only the type is kept.
        assert "<int of 16610 bits" in shown
        assert step.changed


def test_huge_integers_are_shown_by_size_and_still_differ():
    meta = with_meta(a=10**5000, b=10**5000 + 1, c=-(10**5000), d=2**64).meta
    assert meta["a"].startswith("<int of 16610 bits, digest ")
    assert meta["c"].startswith("<negative int of 16610 bits")
    assert meta["a"] != meta["b"]
    assert meta["d"] == 2**64


@pytest.mark.gaps
def test_a_broken_meta_reader_is_one_warning(monkeypatch):
    monkeypatch.setitem(meta_readers.READERS, "mine", meta_readers.Reader(lambda value: 1 / 0))
    with pytest.warns(RuntimeWarning, match=r"reading meta\['mine'\] failed") as caught:
        assert with_meta(mine=[1]).meta["mine"] == "[1]"
    assert len(caught) == 1


def test_a_node_in_a_slice_is_an_input():
    graph = snapshot(fx.symbolic_trace(lambda x, n: x[:n, 1:]))
    assert graph.by_name["getitem"].inputs == ("x", "n")


def test_tied_weights_share_a_storage_and_a_copy_only_its_digest():
    model = lowerings.TiedEmbedding()
    graph = snapshot(export(model, (torch.tensor([1]),)))
    embed, head = (graph.by_name[name].constant for name in ("p_embed_weight", "p_head_weight"))
    model.head.weight = nn.Parameter(model.embed.weight.detach().clone())
    copy = snapshot(export(model, (torch.tensor([1]),))).by_name["p_head_weight"].constant
    assert embed.storage == head.storage != copy.storage
    assert embed.digest == copy.digest


def test_a_written_buffer_is_marked_before_and_after_functionalization():
    from tests.cases.faults import Decay

    program = export(Decay(direct_write=True), (torch.randn(4),))
    for graph in (snapshot(program), snapshot(program.run_decompositions())):
        constant = graph.by_name["b_h"].constant
        assert (constant.kind, constant.mutated, constant.values) == ("buffer", True, (1.0,) * 4)


@pytest.mark.parametrize(
    ("view", "mutated"),
    [
        (lambda b: b[1:3].t()[0], True),
        (lambda b: b.split(2)[1], True),
        (lambda b: b.detach().view(-1), True),
        (lambda b: b.contiguous(), True),
        (lambda b: b[0].clone(), False),
        (lambda b: b.double(), False),
    ],
)
def test_a_buffer_is_written_through_a_view_and_not_through_a_copy(view, mutated):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.zeros(4, 4))

        def forward(self, x):
            view(self.cache).add_(1)
            return x + self.cache

    program = export(Cache(), (torch.zeros(4, 4),))
    assert snapshot(program).by_name["b_cache"].constant.mutated is mutated
    assert snapshot(program.module()).by_name["cache"].constant.mutated is mutated


@pytest.mark.slow
def test_methods_are_subgraphs_or_picked_by_name(recorded):
    _, manager = recorded("multi_method")
    assert snapshot(manager).methods == ("encode", "decode")
    delegate = snapshot(manager, method="decode").subgraphs["lowered_module_0"]
    assert (delegate.lowered.backend, len(delegate.nodes)) == ("XnnpackBackend", 6)
    with pytest.raises(NotFoundError, match="no method named 'forward'; this program has 'encode'"):
        snapshot(manager, method="forward")


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (nn.ReLU(), "ReLU is not a graph: .*export it first"),
        (torch.ones(2), "Tensor is not a graph: pass a torch.fx Graph"),
        ({}, "dict is not a graph"),
        (None, "NoneType is not a graph"),
    ],
)
def test_what_is_no_graph_is_refused(thing, message):
    with pytest.raises(GraphscopeError, match=message):
        snapshot(thing)
