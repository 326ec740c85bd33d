from dataclasses import replace

from graphscope.analysis.diff.diff import diff
from graphscope.drawing.draw import draw
from graphscope.drawing.view import View
from graphscope.model import FrozenDict, Graph
from tests.drawing.geometry import drawn, faults, groups, words
from tests.drawing.graphs import graph, op, source, transformer, weight

LLM = transformer(32)


def gelu_in(*layers):
    return diff(LLM, transformer(32, lambda layer: "gelu" if layer in layers else "relu"))


def test_a_small_graph_opens_whole_and_without_frames():
    picture = draw(transformer(2), View())
    assert len(picture.nodes) == 18
    assert groups(picture) == {}


def test_a_deep_model_opens_on_its_first_layer_with_the_others_as_one_fold():
    picture = draw(LLM, View())
    assert groups(picture)["module:layers.0"]
    assert {"layers.1 … 31", "217 nodes"} <= set(words(picture))
    assert picture.height < 1000


def test_revealing_a_weight_opens_the_way_and_splits_the_run():
    picture = draw(LLM, View(reveal=("w17",)))
    assert "w17" in picture.nodes
    assert {"layers.1 … 16", "layers.17", "layers.18 … 31"} <= set(words(picture))


def test_a_layer_that_the_user_opened_stays_open_in_the_next_step():
    view = View(opened=frozenset({"module:layers.9"}))
    assert "sum9" in draw(LLM, view).nodes
    assert "sum9" in draw(gelu_in(20), view).nodes


def test_a_closed_group_stays_closed_when_all_are_expanded():
    picture = draw(LLM, View(expand="all", closed=frozenset({"module:layers.3"})))
    assert "sum3" not in picture.nodes
    assert "sum4" in picture.nodes


def test_collapsing_all_leaves_no_group_open():
    assert set(groups(draw(LLM, View(expand="none"))).values()) == {False}


def test_a_graph_without_modules_folds_into_bands():
    plain = transformer(200, modules=False)
    picture = draw(plain, View())
    assert list(groups(picture).values()) == [False] * 12
    assert faults(picture) == []
    assert "act150" in draw(plain, View(reveal=("act150",))).nodes


def test_a_diff_opens_on_its_change_with_one_ring_of_context():
    picture = draw(gelu_in(17), View())
    assert {("act17", "added"), ("act17", "removed")} <= drawn(picture)
    assert {"up17", "scaled17"} <= set(picture.nodes)
    assert "act16" not in picture.nodes
    assert {"layers.0 … 16", "layers.18 … 31"} <= set(words(picture))
    assert len(picture.changes) == 1


def test_a_rewrite_in_every_layer_is_shown_once_with_its_count():
    everywhere = gelu_in(*range(32))
    once = words(draw(everywhere, View()))
    assert (once.count("gelu"), once.count("×32")) == (1, 1)
    assert "248 nodes +31 −31" in once
    every_repeat = draw(everywhere, View(repeats_once=False))
    assert words(every_repeat).count("gelu") == 32
    assert len(every_repeat.changes) == 32


def test_the_odd_layer_is_not_hidden_among_the_repeats():
    after = transformer(32, lambda layer: "tanh" if layer == 20 else "gelu")
    assert {"gelu", "×31", "tanh"} <= set(words(draw(diff(LLM, after), View())))


def test_a_value_that_every_layer_reads_becomes_stubs():
    assert words(draw(LLM, View(expand="all"))).count("mask") == 1 + 32
    assert words(draw(LLM, View(expand="all", stubs=False))).count("mask") == 1


def test_parallel_readers_keep_their_edges():
    experts = [op(f"expert{index}", "linear", "x") for index in range(8)]
    routed = graph(source("x"), *experts, op("joined", "cat", *(expert.name for expert in experts)))
    assert words(draw(routed, View())).count("x") == 1


def test_focus_draws_a_neighbourhood_alone():
    picture = draw(LLM, View(focus="act5"))
    assert {"masked5", "up5", "w5", "act5", "scaled5", "sum5"} <= set(picture.nodes)
    assert len(picture.nodes) < 15
    assert groups(picture) == {}


def test_unused_constants_fold_into_one_box_below_the_rest():
    unused = [weight(f"counter{index}") for index in range(50)]
    picture = draw(graph(*unused, source("x"), op("relu", "relu", "x")), View())
    assert set(picture.nodes) == {"x", "relu", "output"}
    assert {"unused constants", "50 nodes"} <= set(words(picture))
    assert picture.groups["unused:"].y > picture.nodes["output"].y


def test_a_partition_with_a_cycle_is_drawn_in_parts():
    first, outside, second = op("a", "sin", "x"), op("b", "cos", "a"), op("c", "add", "a", "b")
    tagged = graph(source("x"), replace(first, tag="tag0"), outside, replace(second, tag="tag0"))
    assert {"tag0 · part 1 of 2", "tag0 · part 2 of 2"} <= set(words(draw(tagged, View())))


def test_one_method_of_several_can_be_chosen():
    program = Graph((), subgraphs=FrozenDict(encode=transformer(1), decode=transformer(1)))
    assert groups(draw(program, View())) == {"encode/": True, "decode/": True}
    chosen = draw(program, View(method="decode"))
    assert {path.partition("/")[0] for path in chosen.nodes} == {"decode"}


def test_a_finding_marks_the_fold_that_hides_its_node():
    picture = draw(LLM, View(marks=(("act17", "error"),)))
    (spot,) = [part.bounds for part in picture.parts if 'data-mark="error"' in part.markup]
    fold = picture.groups["run:module:layers.1..module:layers.31"]
    assert (spot.x + spot.width / 2, spot.y + spot.height / 2) == (fold.x, fold.y)


def test_two_ops_that_a_pass_swapped_are_drawn_without_a_cycle():
    before = graph(source("x"), op("a", "sin", "x"), op("b", "cos", "a"))
    after = graph(source("x"), op("b", "cos", "x"), op("a", "sin", "b"))
    before, after = replace(before, ids=(0, 1, 2, 3)), replace(after, ids=(0, 2, 1, 3))
    picture = draw(diff(before, after, {}), View())
    assert set(picture.nodes) == {"x", "a", "b", "output"}
    # One of the two is also drawn as a stub.
    assert words(picture).count("a") + words(picture).count("b") == 3
    assert faults(picture) == []


def test_a_focus_that_this_step_lacks_is_ignored():
    assert draw(gelu_in(17), View(focus="gone")) == draw(gelu_in(17), View())


def test_a_long_list_of_constants_is_cut_short_until_one_is_wanted():
    weights = [weight(f"w{index}") for index in range(100)]
    joined = graph(*weights, op("joined", "cat", *(constant.name for constant in weights)))
    short = draw(joined, View())
    assert (len(short.nodes), groups(short)) == (2 + 6, {"rows:joined": False})
    assert "94 nodes" in words(short)
    for view in (View(reveal=("w70",)), View(opened=frozenset({"rows:joined"})), View("all")):
        assert len(draw(joined, view).nodes) == 102


def test_the_many_inputs_of_a_cache_fold_into_one_box():
    cache = [source(f"cache{index}") for index in range(64)]
    picture = draw(graph(*cache, op("joined", "cat", *(entry.name for entry in cache))), View())
    assert set(picture.nodes) == {"joined", "output"}
    assert {"inputs", "64 nodes", "64 values"} <= set(words(picture))


def test_the_first_band_of_a_shorter_graph_is_open():
    picture = draw(transformer(20, modules=False), View())
    assert list(groups(picture).values()) == [True, False, False]


def test_a_stack_of_layers_does_not_drift_sideways():
    assert draw(transformer(32), View("all")).width < 400
