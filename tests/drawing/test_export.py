import re
from dataclasses import replace
from xml.etree import ElementTree

import pygraphviz
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphscope.analysis.diff.diff import diff
from graphscope.drawing.dot import to_graphviz
from graphscope.drawing.draw import draw, to_svg
from graphscope.drawing.svg.export import frame
from graphscope.drawing.svg.theme import stylesheet
from graphscope.drawing.view import View
from graphscope.model import FrozenDict, Graph, Node, TensorType
from tests.drawing.geometry import all_elements, faults, words
from tests.drawing.graphs import F32, graph, op, source, transformer, weight

SVG = "{http://www.w3.org/2000/svg}"
ODD = [
    'a->b {c} <script>"d"</script>',
    "back\\slash\\N &amp;",
    "卷积层" * 20,
    "tab\tnul\0\u202e",
    "\ud800",
]


def named(text):
    """A graph with `text` wherever a user's text can be."""
    call = op(text + "1", text, text, text + "2", text + "3", tag=text, module=(text,))
    attribute = Node(text + "3", "get_attr", text)
    inner = FrozenDict({text: graph(source(text))})
    return graph(source(text), weight(text + "2"), attribute, call, subgraphs=inner)


def lines(svg):
    return ["".join(line.itertext()) for line in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_an_exported_diff_stands_alone():
    svg = to_svg(diff(transformer(1), transformer(1, lambda _: "gelu")), View(), "relu → gelu")
    root = ElementTree.fromstring(svg)
    assert root.find(f"{SVG}title").text == "relu → gelu"
    assert lines(svg)[:5] == ["relu → gelu", "+", "added", "−", "removed"]
    assert not re.search(r"var\(|url\(|href|<script|foreignObject|@import", svg)


def test_a_browser_can_put_the_same_file_together():
    picture = draw(transformer(2), View())
    head, tail = frame(picture, "model")
    parts = "".join(markup for _, markup in picture.parts)
    assert head + parts + tail == to_svg(transformer(2), View(), "model")


def test_an_empty_graph_says_so():
    assert lines(to_svg(Graph(()), View(), "nothing")) == ["nothing", "The graph is empty."]


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("colour", ["category", "partition", "dtype"])
def test_every_class_has_a_style(dark, colour):
    change = diff(transformer(20), replace(named("n"), nodes=transformer(9).nodes))
    picture = draw(change, View(colour=colour, marks=(("x", "warning"),)))
    used = set()
    for element in all_elements(picture):
        used.update(element.get("class", "").split())
    assert used <= set(re.findall(r"\.(g-[\w-]+)", stylesheet(dark)))


def test_colouring_by_dtype_names_the_dtypes_in_the_legend():
    mixed = graph(source("x"), op("half", "to", "x", type=TensorType("f16", (2, 8))))
    legend = draw(mixed, View(colour="dtype")).legend
    assert [meaning for _, meaning in legend] == ["f16", "f32", "other or unknown"]


def test_an_edge_gives_the_dim_order_only_where_it_is_not_the_default():
    turned = op("turned", "clone", "x", type=replace(F32, dim_order=(1, 0)))
    said = words(draw(graph(source("x"), turned), View()))
    assert (said.count("f32[2,8]"), said.count("order 1,0")) == (2, 1)


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (2.0, 3.0, "2.0 → 3.0"),
        ((1000,) * 20 + (1, 5), (1000,) * 20 + (2, 5), "…1… → …2…"),
    ],
)
def test_a_changed_argument_is_shown_where_it_differs(before, after, shown):
    old, new = (graph(source("x"), op("m", "mul", "x", value)) for value in (before, after))
    assert shown in words(draw(diff(old, new), View()))


@pytest.mark.parametrize("text", ODD, ids=ascii)
def test_odd_names_stay_text_and_fit(text):
    svg = to_svg(diff(None, named(text)), View(expand="all"), text)
    tags = {
        element.tag.removeprefix(SVG) for element in ElementTree.fromstring(svg.encode()).iter()
    }
    assert tags <= {"svg", "title", "style", "g", "rect", "path", "circle", "text", "tspan"}
    assert faults(draw(named(text), View(expand="all"))) == []


@settings(max_examples=60)
@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]) | st.just("\n"), min_size=1))
def test_a_path_comes_back_from_the_file_as_it_was(text):
    root = ElementTree.fromstring(to_svg(named(text), View(expand="all"), text).encode())
    found = {element.get("data-node") for element in root.iter()} - {None}
    assert found == {path for path, _ in named(text).walk()}


@pytest.mark.parametrize("text", ODD[:2])
def test_graphviz_shows_odd_names_as_they_are(text):
    svg = pygraphviz.AGraph(string=to_graphviz(named(text)).source).draw(format="svg", prog="dot")
    assert text in lines(svg)


def test_the_graphviz_graph_is_the_raw_graph():
    parsed = pygraphviz.AGraph(string=to_graphviz(transformer(1)).source)
    assert (parsed.number_of_nodes(), parsed.number_of_edges()) == (11, 11)
