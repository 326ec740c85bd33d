from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphscope.analysis.diff.diff import diff
from graphscope.drawing.draw import draw
from graphscope.drawing.picture import Part
from graphscope.drawing.scene.convex import gather
from graphscope.drawing.scene.counts import count_level
from graphscope.drawing.scene.union import Level
from graphscope.drawing.view import View
from tests.drawing.geometry import drawn, faults, groups, loose_ends, sides, words
from tests.drawing.graphs import edited, graph, op, random_graph, seeds, source

pytestmark = pytest.mark.slow

switches = st.fixed_dictionaries(
    {"inline_constants": st.booleans(), "stubs": st.booleans(), "badges": st.booleans()}
)


def random_diff(seed, most=70):
    random = Random(seed)
    before = random_graph(random, random.randrange(most))
    return diff(before, edited(before, random))


@settings(max_examples=30)
@given(seeds, switches)
def test_a_whole_graph_has_every_node_and_sound_geometry(seed, chosen):
    graph = random_diff(seed).after
    picture = draw(graph, View(expand="all", **chosen))
    assert drawn(picture) == {(path, None) for path, _ in graph.walk()}
    assert set(picture.nodes) == {path for path, _ in graph.walk()}
    assert (faults(picture), picture.notice) == ([], None)


@settings(max_examples=30)
@given(seeds, switches)
def test_a_whole_diff_has_every_node_of_both_sides_and_sound_geometry(seed, chosen):
    change = random_diff(seed)
    picture = draw(change, View(expand="all", **chosen))
    assert drawn(picture) == sides(change)
    assert faults(picture) + loose_ends(picture) == []


@settings(max_examples=30)
@given(seeds, st.sampled_from(["auto", "none"]))
def test_a_folded_diff_loses_no_node_and_reveals_any(seed, expand):
    change = random_diff(seed, 150)
    path, kind = Random(seed).choice(sorted(sides(change), key=str))
    picture = draw(change, View(expand=expand, reveal=(path,)))
    assert path in (picture.removed if kind == "removed" else picture.nodes)
    assert faults(picture) == []
    folded = sum(int(line.split()[0]) for line in words(picture) if " node" in line)
    assert len(drawn(picture)) + folded >= count_level(Level(change)).nodes


@settings(max_examples=20)
@given(seeds)
def test_each_click_on_a_group_toggles_it(seed):
    change = random_diff(seed, 120)
    random = Random(seed)
    view = View()
    is_open = groups(draw(change, view))
    if not is_open:
        return
    for _ in range(6):
        key = random.choice(sorted(is_open))
        was_open = is_open[key]
        if was_open:
            view = View(opened=view.opened - {key}, closed=view.closed | {key})
        else:
            view = View(opened=view.opened | {key}, closed=view.closed - {key})
        is_open = groups(draw(change, view))
        assert is_open.get(key, False) != was_open


@settings(max_examples=20)
@given(seeds)
def test_any_node_can_be_the_focus(seed):
    change = random_diff(seed)
    focus, _ = Random(seed).choice(sorted(sides(change), key=str))
    picture = draw(change, View(focus=focus))
    assert focus in picture.nodes or focus in picture.removed
    assert faults(picture) == []


@given(seeds)
def test_gathered_groups_can_be_drawn_one_after_another(seed):
    random = Random(seed)
    reads = {}
    for vertex in range(30):
        reads[vertex] = random.sample(range(vertex), min(vertex, random.randrange(3)))
    keys = [random.choice([None, "a", "b", "c"]) for _ in reads]
    pieces = gather(list(reads), keys, reads)
    order = [vertex for piece in pieces for vertex in piece.members]
    assert sorted(order) == list(reads)
    for vertex, sources in reads.items():
        assert all(order.index(source) < order.index(vertex) for source in sources)
    assert all(keys[vertex] == piece.key for piece in pieces for vertex in piece.members)


def test_the_geometry_check_sees_a_box_that_is_out_of_place():
    picture = draw(graph(source("x"), op("relu", "relu", "x")), View())
    box = picture.nodes["relu"]
    bounds, markup = next(part for part in picture.parts if 'data-node="relu"' in part.markup)
    moved = Part(bounds.moved(0, -50), markup.replace(f" {box.y})", f" {box.y - 50})"))
    found = " ".join(faults(replace(picture, parts=(*picture.parts, moved))))
    assert "overlaps" in found
    assert "an edge crosses box" in found


def test_the_geometry_check_sees_an_edge_that_leads_nowhere():
    picture = draw(graph(source("x"), op("relu", "relu", "x")), View())
    parts = tuple(part for part in picture.parts if 'data-node="relu"' not in part.markup)
    assert len(loose_ends(replace(picture, parts=parts))) == 2
