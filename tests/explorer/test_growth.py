"""Writing the page and opening the explorer take work in proportion to the trace.

Work is counted in function calls, which do not depend on how busy the machine is.
"""

import cProfile
import pstats

import pytest

from graphscope.analysis.analysis import Analysis
from graphscope.explorer.content import Content
from graphscope.explorer.messages import reply
from graphscope.explorer.offline.page import page
from graphscope.explorer.opening import first_step, opening
from graphscope.model import Check, FrozenDict, Graph, Lowered, Node, Recording, Step
from tests.drawing.graphs import graph, op, source

pytestmark = pytest.mark.slow

FEW = 15
MANY = 8 * FEW


def one_op(activation):
    return graph(source("x"), op("act", activation, "x"))


def methods(count):
    """One pass edits every method, and the values of each then differ."""
    names = [f"method{number}" for number in range(count)]

    def program(activation):
        return Graph((), subgraphs=FrozenDict({name: one_op(activation) for name in names}))

    step = Step(0, "edit", "pass", before=program("relu"), after=program("tanh"))
    checks = tuple(Check(0, "runtime", "differs", nodes=(f"{name}/act",)) for name in names)
    return Recording(steps=(step,), checks=checks)


def delegates(count):
    """One pass edits the graph of every delegate."""

    def program(activation):
        nodes = [source("x")]
        subgraphs = {}
        for number in range(count):
            name = f"lowered_module_{number}"
            call = op(f"call{number}", "executorch_call_delegate", name, nodes[-1].name)
            nodes += [Node(name, "get_attr", name), call]
            subgraphs[name] = Graph(one_op(activation).nodes, lowered=Lowered("Backend"))
        return graph(*nodes, subgraphs=FrozenDict(subgraphs))

    return Recording(
        steps=(Step(0, "edit", "pass", before=program("relu"), after=program("tanh")),)
    )


def models(count):
    """Each model has a step of its own, with a check."""
    steps = [
        Step(index, "edit", "pass", before=one_op("relu"), after=one_op("tanh"))
        for index in range(count)
    ]
    checks = tuple(Check(step.index, "values", "differs", nodes=("act",)) for step in steps)
    return Recording(steps=tuple(steps), checks=checks)


def open_explorer(content):
    start = first_step(content)
    opening(content, start)
    assert "answer" in reply(content, "picture", {"step": start, "mode": "diff", "view": {}})


def calls_of(work, recording):
    content = Content(Analysis(recording))
    with cProfile.Profile() as profile:
        work(content)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("work", [page, open_explorer])
@pytest.mark.parametrize("recording_of", [methods, delegates, models])
def test_eight_times_as_many_take_at_most_ten_times_the_work(recording_of, work):
    calls_of(work, recording_of(2))  # Fills the caches that a process fills only once.
    assert calls_of(work, recording_of(MANY)) <= 10 * calls_of(work, recording_of(FEW))
