"""Search puts what was named exactly first, and can list every match."""

from dataclasses import replace

import pytest

from graphscope.analysis.analysis import Analysis
from graphscope.explorer.search import search
from graphscope.explorer.step_graphs import StepGraphs
from graphscope.model import Recording, Step
from tests.drawing.graphs import graph, op, source


def layers():
    """Sixty layers that count down, so that `tag3` comes after `tag39` to `tag30`."""
    nodes = [source("x")]
    for number in reversed(range(60)):
        node = op(f"n{number}", "addmm" if number else "add", nodes[-1].name)
        nodes.append(replace(node, tag=f"tag{number}", module=(f"layers.{number}",)))
    return StepGraphs(Analysis(Recording(steps=(Step(0, "s", "stage", after=graph(*nodes)),))), 0)


@pytest.mark.parametrize(
    ("query", "first", "total"),
    [("tag3", "n3", 11), ("TAG3", "n3", 11), ("n3", "n3", 11), ("layers.3", "n3", 11),
     ("add", "n0", 60)],
)  # fmt: skip
def test_a_whole_tag_name_module_or_op_comes_before_those_that_contain_it(query, first, total):
    found = search(layers(), "after", query)
    _, path, _ = found["hits"][0]
    assert (path, found["exact"], found["total"]) == (first, 1, total)


def test_fifty_matches_are_listed_until_all_are_asked_for():
    first = search(layers(), "after", "tag")["hits"]
    everything = search(layers(), "after", "tag", everything=True)["hits"]
    assert (len(first), len(everything)) == (50, 60)
    assert everything[:50] == first
