"""Whatever a graph or a file holds, the public objects show it as harmless text."""

import pytest
from torch import fx

import graphscope as gs
from graphscope import formats
from graphscope.model import Failure, FrozenDict, Graph, Node, Recording, Ref, Step, Text

CLEAR = "\x1b[2J"


def graph_with_escapes(input_name, tag):
    source = Node(input_name, "placeholder", input_name)
    meta = FrozenDict(note=Text(CLEAR), origin=Ref(input_name))
    call = Node(f"f{CLEAR}", "call_function", CLEAR, (Ref(input_name),), meta=meta, tag=tag)
    output = Node("output", "output", "output", (Ref(call.name),))
    return Graph((), subgraphs=FrozenDict({f"main{CLEAR}": Graph((source, call, output))}))


@pytest.fixture
def trace(tmp_path):
    before = graph_with_escapes(f"x{CLEAR}", None)
    after = graph_with_escapes(f"y{CLEAR}", CLEAR)
    error = Failure(f"Error{CLEAR}", f"bad{CLEAR}\nsecond line")
    step = Step(0, f"edit{CLEAR}", "pass", before=before, after=after, error=error)
    formats.save(Recording((step,)), tmp_path / "run.gscope")
    return gs.load(tmp_path / "run.gscope")


def test_no_repr_passes_a_terminal_escape_on(trace):
    step = trace.steps[0]
    node = step.after[f"main{CLEAR}/f{CLEAR}"]
    objects = [trace.findings, trace.findings[0], step, step.error, step.after]
    objects += [node, node.args, node.meta, step.diff.changed, step.diff.renamed]
    for shown in objects:
        for text in (repr(shown), str(shown)):
            assert "\x1b" not in text
            assert "\\x1b[2J" in text


def test_a_failure_keeps_its_lines(trace):
    assert str(trace.steps[0].error) == "Error\\x1b[2J: bad\\x1b[2J\nsecond line"


def test_no_error_passes_a_terminal_escape_on(trace, tmp_path):
    with pytest.raises(gs.GraphscopeError) as no_file:
        gs.load(tmp_path / f"no{CLEAR}.gscope")
    with pytest.raises(gs.GraphscopeError) as no_step:
        trace.find("edi")
    assert "no\\x1b[2J" in str(no_file.value)
    assert "edit\\x1b[2J" in str(no_step.value)


def test_the_note_on_an_exception_passes_no_terminal_escape_on():
    module = fx.symbolic_trace(lambda x: x.relu())
    with pytest.raises(ValueError) as raised, gs.record(), gs.step(f"edit{CLEAR}", module):
        raise ValueError("bad")
    assert raised.value.__notes__ == ["graphscope, step 0: edit\\x1b[2J raised ValueError: bad."]


def in_meta(node, number):
    node.meta["count"] = number


def in_nested_meta(node, number):
    node.meta["counts"] = {number: [1, number]}


def in_args(node, number):
    node.args = (node.args[0], number)


def in_a_list_of_kwargs(node, number):
    node.kwargs = {"sizes": [1, -number]}


@pytest.mark.parametrize("put", [in_meta, in_nested_meta, in_args, in_a_list_of_kwargs])
def test_an_integer_too_long_to_print_is_diffed_shown_and_saved(put, tmp_path):
    module = fx.symbolic_trace(lambda x: x + 1)
    _, add, _ = module.graph.nodes
    with gs.record(save=tmp_path / "run.gscope") as recorded:
        for number in (10**5000, 10**5000 + 1, 10**5000 + 1):
            with gs.step("edit", module):
                put(add, number)
    for trace in (recorded, gs.load(tmp_path / "run.gscope")):
        assert [step.changed for step in trace.steps] == [True, True, False]
        diff = trace.steps[1].diff
        assert [change.after.name for change in diff.changed] == ["add"]
        assert "add" in diff.to_text()
        assert "add" in diff.to_svg()
