"""The shortcuts of a recording's reader never give anything else than a first reading would."""

import copy
import dataclasses
import threading

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import fx, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import export

from graphscope.capture.recorder import Recorder
from graphscope.capture.snapshot.reader import SnapshotReader, snapshot
from graphscope.capture.snapshot.targets import live_graph_of

NUMBERS = st.sampled_from([-1, -2, 0, 1, True, 1.0, 0.0, -0.0, None, "a", "1"])
VALUES = st.recursive(
    NUMBERS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from("ab"), inner, max_size=2)
    ),
    max_leaves=3,
)


def set_meta(module, node, value):
    node.meta["own"] = value


def drop_meta(module, node, value):
    node.meta.pop("own", None)


def replace_meta(module, node, value):
    node.meta = {"own": value}


def edit_innermost(module, node, value):
    held = inner = node.meta.get("own")
    while isinstance(inner, list | dict | tuple):
        held = held if isinstance(inner, tuple) else inner
        inner = next(iter(inner.values() if isinstance(inner, dict) else inner), None)
    if isinstance(held, dict):
        held["a"] = value
    elif isinstance(held, list):
        held[:1] = [value]


def edit_module_stack(module, node, value):
    node.meta.setdefault("nn_module_stack", {})["key"] = (repr(value), "Class")


def set_argument(module, node, value):
    if node.op == "call_function":
        node.args = (node.args[0], value)


def set_keyword(module, node, value):
    if node.op == "call_function":
        node.kwargs = {"alpha": value}


def rename(module, node, value):
    node.name += "_"


def list_values(module, node, value):
    with FakeTensorMode():
        node.meta["val"] = [torch.empty(2), value]


def edit_value(module, node, value):
    val = node.meta.get("val")
    if isinstance(val, list):
        val[0].unsqueeze_(0)
        val[1] = value


def edit_weight(module, node, value):
    module.weight.data.add_(1)


def copy_graph(module, node, value):
    module.graph = copy.deepcopy(module.graph)


EDITS = [
    set_meta, set_meta, drop_meta, replace_meta, edit_innermost, edit_innermost, edit_module_stack,
    set_argument, set_keyword, rename, list_values, edit_value, edit_weight, copy_graph,
]  # fmt: skip


def contents(graph):
    """As text, in which 1, 1.0 and True differ."""
    return [repr(vars_of(node)) for node in graph.nodes]


def vars_of(node):
    return [getattr(node, field.name) for field in dataclasses.fields(node)]


@pytest.fixture(scope="module")
def program():
    return export(nn.Linear(2, 2), (torch.ones(2),))


@given(st.lists(st.tuples(st.sampled_from(EDITS), st.integers(2, 3), VALUES), max_size=12))
def test_after_any_edits_a_reader_gives_what_a_new_one_does(program, edits):
    module = program.module(check_guards=False)
    reader = SnapshotReader(lambda what, error: pytest.fail(what))
    for edit, position, value in edits:
        reader.read(live_graph_of(module))
        edit(module, list(module.graph.nodes)[position], copy.deepcopy(value))
        assert contents(reader.read(live_graph_of(module))) == contents(snapshot(module))


def construct(node):
    node.__init__(fx.Graph(), "x", "placeholder", "x", (), {})


def unpickle(node):
    node.__setstate__(fx.Graph().placeholder("x").__getstate__())


def construct_in_another_thread(node):
    thread = threading.Thread(target=construct, args=(node,))
    thread.start()
    thread.join()


@pytest.mark.parametrize("renew", [construct, unpickle, construct_in_another_thread])
def test_a_node_at_the_address_of_a_dead_one_is_another_node(renew):
    """No allocator promises to reuse an address, so one object is brought to life twice."""
    with Recorder() as recorder:
        node = fx.Graph().placeholder("old")
        first = recorder.lineage.id_of(node)
        assert recorder.lineage.id_of(node) == first
        renew(node)
        assert recorder.lineage.id_of(node) != first
