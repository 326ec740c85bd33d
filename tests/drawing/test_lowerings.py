import pytest

from graphscope.analysis.diff.diff import diff
from graphscope.drawing.draw import draw
from graphscope.drawing.view import View
from tests.drawing.geometry import drawn, faults, groups, sides, words

pytestmark = pytest.mark.slow


def changes(recorded, name):
    recording = recorded(name)[0]._analysis.recording
    diffs = ((step, diff(step.before, step.after, recording.lineage)) for step in recording.steps)
    return [(step, change) for step, change in diffs if change]


def first(recorded, name, kind):
    return next(change for step, change in changes(recorded, name) if step.kind == kind)


@pytest.mark.parametrize("name", ["backend_xnnpack", "delegate_info_one_call", "multi_method"])
def test_every_step_of_a_real_lowering_is_drawn_soundly(recorded, name):
    for step, change in changes(recorded, name):
        whole, folded = draw(change, View(expand="all")), draw(change, View())
        assert drawn(whole) == sides(change), step.name
        assert faults(whole) + faults(folded) == [], step.name
        assert folded.changes, step.name


def test_tagging_draws_a_partition_titled_with_round_tag_and_backend(recorded):
    said = words(draw(first(recorded, "backend_xnnpack", "tagging"), View()))
    assert "round 1 · tag0 · XnnpackBackend" in said


def test_a_quantized_net_is_four_ops_with_badges_and_weight_rows(recorded):
    graph = first(recorded, "backend_xnnpack", "tagging").before
    folded, raw = draw(graph, View()), draw(graph, View(inline_constants=False, badges=False))
    assert (words(folded).count("q"), words(folded).count("weight")) == (3, 2)
    assert "i8[8,3,3,3]" in words(folded)
    assert set(folded.nodes) == set(raw.nodes) == set(graph.by_name)
    assert sum(kind == "node" for _, kind in folded.outline) == 2 + 4 + 3
    assert sum(kind == "node" for _, kind in raw.outline) == len(graph.nodes)


def test_a_round_shows_its_delegate_closed_until_it_is_opened_in_place(recorded):
    change = first(recorded, "backend_xnnpack", "round")
    closed = draw(change, View())
    assert groups(closed)["lowered_module_0/"] is False
    assert {"XnnpackBackend", "22 nodes +22"} <= set(words(closed))
    assert "round 1 · tag0 → lowered_module_0" in words(closed)
    opened = draw(change, View(opened=frozenset({"lowered_module_0/"})))
    assert ("lowered_module_0/aten_relu_default", "added") in drawn(opened)
    assert ("aten_relu_default", "removed") in drawn(opened)


def test_an_annotation_is_shown_in_a_few_words_for_each_tensor(recorded):
    steps = changes(recorded, "backend_xnnpack")
    annotated = next(change for step, change in steps if step.name.endswith("annotate"))
    assert {"+ weight quant", "i8 per channel"} <= set(words(draw(annotated, View())))
