from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import fx, nn

import graphscope as gs
from tests.analysis.random_graphs import aten, build, edit, programs

pytestmark = pytest.mark.slow

seeds = st.integers(0, 2**32).map(Random)


def graph_of(rows, random=None, reorder=False):
    graph, _ = build(rows, random, reorder)
    return graph


def edges(snapshot):
    return {(source.path, node.path) for node in snapshot.nodes for source in node.inputs}


def correspondence(before, diff):
    renamed = {pair.before.path: pair.after.path for pair in diff.renamed}
    removed = {node.path for node in diff.removed}
    kept = [node.path for node in before.nodes if node.path not in removed]
    return {path: renamed.get(path, path) for path in kept}


def assert_accounts_for_everything(before, after, diff):
    same = correspondence(before, diff)
    assert sorted([*same.values(), *(node.path for node in diff.added)]) == sorted(
        node.path for node in after.nodes
    )
    assert set(diff.removed_edges) <= edges(before)
    kept = {(same[source], same[user]) for source, user in edges(before) - set(diff.removed_edges)}
    assert kept.isdisjoint(diff.added_edges)
    assert kept | set(diff.added_edges) == edges(after)
    touched = {pair.after.path for pair in diff.changed} | {user for _, user in diff.added_edges}
    touched |= {same.get(user) for _, user in diff.removed_edges}
    for old, new in same.items():
        if new not in touched and before[old].op == "call_function":
            args = tuple(same[v] if isinstance(v, str) else v for v in before[old].args)
            assert (before[old].target, args) == (after[new].target, after[new].args)


@settings(max_examples=150)
@given(programs(), seeds, st.booleans())
def test_a_diff_is_empty_when_only_names_and_the_schedule_differ(rows, random, reorder):
    diff = gs.diff(graph_of(rows), graph_of(rows, random, reorder))
    assert not diff
    assert (diff.added, diff.removed, diff.changed) == ([], [], [])


@settings(max_examples=200)
@given(programs(), seeds, st.integers(1, 5))
def test_a_diff_accounts_for_every_node_and_edge_without_lineage(rows, random, count):
    before = gs.snapshot(graph_of(rows))
    graph = graph_of(rows, random, reorder=True)
    for _ in range(count):
        edit(graph, random)
    after = gs.snapshot(graph)
    assert_accounts_for_everything(before, after, gs.diff(before, after))


@settings(max_examples=50)
@given(programs(), programs())
def test_a_diff_accounts_for_every_node_and_edge_of_unrelated_graphs(first, second):
    before, after = gs.snapshot(graph_of(first)), gs.snapshot(graph_of(second))
    assert_accounts_for_everything(before, after, gs.diff(before, after))


@settings(max_examples=200)
@given(programs(), seeds)
def test_one_replaced_operator_is_that_one_operator_whatever_the_names(rows, random):
    number = random.choice([n for n, (target, _) in enumerate(rows) if target])
    target, operands = rows[number]
    other = aten.cos.default if len(operands) == 1 else aten.div.Tensor
    graph, nodes = build([*rows[:number], (other, operands), *rows[number + 1 :]], random)
    diff = gs.diff(graph_of(rows), graph)
    assert [node.name for node in diff.added] == [nodes[number].name]
    assert [node.target for node in diff.removed] == [str(target)]
    assert diff.changed == []


@settings(max_examples=40)
@given(programs(), seeds, st.integers(1, 5))
def test_a_recorded_diff_accounts_for_everything_and_keeps_every_surviving_node(
    rows, random, count
):
    module = fx.GraphModule(nn.Module(), graph_of(rows))
    original = list(module.graph.nodes)
    with gs.record() as trace, gs.step("edits", module):
        for _ in range(count):
            edit(module.graph, random)
        survivors = {node.name: node for node in module.graph.nodes if node in original}
        names = [node.name for node in module.graph.nodes]
        for node, name in zip(module.graph.nodes, random.sample(names, len(names)), strict=True):
            node.name = name
    step = trace.find("edits")
    assert_accounts_for_everything(step.before, step.after, step.diff)
    same = correspondence(step.before, step.diff)
    assert {old: same[old] for old in survivors} == {old: n.name for old, n in survivors.items()}
