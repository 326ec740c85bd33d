"""A saved trace opens as it was."""

import dataclasses
import functools
import json
import typing

import pytest

from graphscope import GraphscopeError, formats
from graphscope.model import FrozenDict, Graph, Recording, Ref, Step
from tests.formats import samples
from tests.formats.samples import call, described, every_field, members, one_step, write_zip


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.gscope"


def reopened(recording, path):
    formats.save(recording, path)
    return formats.load(path)


def test_every_field_and_all_sharing_survive(path):
    assert described(reopened(every_field(), path)) == described(every_field())


def _fields_of(model, seen):
    """Every field that a Recording can reach, by the annotations."""
    if dataclasses.is_dataclass(model) and model not in seen:
        seen.add(model)
        hints = typing.get_type_hints(model, vars(samples.m))
        for field in dataclasses.fields(model):
            yield model.__name__, field.name
            yield from _fields_of(hints[field.name], seen)
    elif model not in seen:
        for argument in typing.get_args(model):
            yield from _fields_of(argument, seen)


def _fields_set_in(value):
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if getattr(value, field.name) != field.default:
                yield type(value).__name__, field.name
                yield from _fields_set_in(getattr(value, field.name))
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _fields_set_in(item)


def test_the_sample_sets_every_field_so_a_new_one_cannot_be_left_out_of_the_format():
    fields = set(_fields_of(Recording, set()))
    assert ("Constant", "digest") in fields
    assert fields - set(_fields_set_in(every_field())) == set()


def test_a_trace_with_no_steps_opens(path):
    assert reopened(Recording(()), path).steps == ()


@pytest.mark.parametrize(
    "nodes",
    [
        (call("a", "relu", Ref("erased")),),
        (call("a", "relu", Ref("b")), call("b", "relu", Ref("a"))),
        (call("a", "relu", Ref("a")),),
    ],
    ids=["erased input", "cycle", "reads itself"],
)
def test_the_half_edited_graph_of_a_pass_that_raised_opens(nodes, path):
    assert described(reopened(one_step(*nodes), path)) == described(one_step(*nodes))


def test_the_trace_of_a_pass_that_called_itself_without_end_opens(path):
    steps = tuple(Step(n, "Again", "pass", n - 1 if n else None) for n in range(300))
    opened = reopened(Recording(steps), path).steps
    assert [opened[n].parent for n in (99, 100, 299)] == [98, 98, 98]
    assert opened[100].gaps == ("steps nested over 100 deep are saved side by side",)


def nested(depth):
    return functools.reduce(lambda inner, _: (inner,), range(depth), 1)


@pytest.mark.parametrize(
    "value",
    [
        nested(120),
        tuple(f"{number:7}" * 1000 for number in range(3000)),
        "x" * 17_000_000,
        (("x" * 5000,) * 100,) * 100,
    ],
    ids=["deep", "many texts", "one text", "shared"],
)
def test_a_value_past_a_limit_is_cut_and_the_rest_is_saved(value, path):
    node = call("a", "relu", Ref("x"), value, meta=FrozenDict(log=value, kept=(1, "two")))
    opened = reopened(one_step(call("x", "ones"), node), path)
    node = opened.steps[0].after.nodes[1]
    assert (node.operands, node.meta["kept"]) == (("x",), (1, "two"))
    assert "…" in repr(node.args) and "…" in repr(node.meta["log"])
    assert opened.gaps == ("arguments or meta too large or too deep for a file are saved as …",)


def test_a_value_at_the_limit_is_saved_whole(path):
    recording = one_step(call("a", "relu", nested(99), "x" * 15_990_000))
    opened = reopened(recording, path)
    assert opened.steps[0].after.nodes[0].args == recording.steps[0].after.nodes[0].args
    assert opened.gaps == ()


LONG = "x" * 10**7


def within(graph, levels, *names):
    for _ in range(levels):
        graph = Graph((), subgraphs=FrozenDict(dict.fromkeys(names, graph)))
    return Recording((Step(0, "export", "stage", after=graph),))


@pytest.mark.parametrize(
    ("recording", "cause"),
    [
        (within(Graph(()), 101, "branch"), "100 levels of nesting"),
        (within(Graph(()), 20, "left", "right"), "500,000 nodes in one graph"),
        (one_step(*(call(f"n{n}", "f", LONG) for n in range(31))), "all nodes' arg"),
        (one_step(call("a", "f", meta=FrozenDict(log=nested(5000)))), "nested too deeply"),
        (Recording((Step(0, "export", "stage", program=3),)), "there is no program 3"),
    ],
    ids=["subgraphs", "nodes", "arguments", "recursion", "dangling"],
)
def test_what_would_not_open_is_not_saved_and_the_earlier_file_stays(recording, cause, path):
    path.write_text("earlier")
    with pytest.raises(GraphscopeError, match=f"cannot write .*, which would not open: .*{cause}"):
        formats.save(recording, path)
    assert path.read_text() == "earlier"


def test_a_file_is_a_zip_of_strict_json_and_the_same_every_time(path):
    formats.save(every_field(), path)
    first = path.read_bytes()
    files = {
        name: json.loads(data, parse_constant=pytest.fail) for name, data in members(path).items()
    }
    assert files["graphscope.json"] == {"format": "graphscope", "version": 1}
    formats.save(formats.load(path), path)
    assert path.read_bytes() == first


def test_a_graph_that_many_steps_share_is_stored_once(path):
    graph = Graph(tuple(call(f"relu_{n}", "relu", meta=FrozenDict(n=n)) for n in range(500)))
    steps = tuple(Step(n, "Nothing", "pass", before=graph, after=graph) for n in range(500))
    opened = reopened(Recording(steps), path)
    assert opened.steps[0].before is opened.steps[499].after
    assert path.stat().st_size < 12_000


def _reformatted(data):
    text = json.dumps(json.loads(data), indent=2, sort_keys=True)
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


REZIPPED = {
    "in a folder": lambda files: {"run/": b""} | {f"run/{n}": d for n, d in files.items()},
    "on macOS": lambda files: (
        {f"run/{n}": d for n, d in files.items()}
        | {f"__MACOSX/run/._{n}": b"\0\5\26\7" for n in files}
        | {"run/.DS_Store": b"\0"}
    ),
    "on Windows": lambda files: {f"my runs\\run\\{n}": d for n, d in reversed(files.items())},
    "from a dot": lambda files: {f"./{n}": d for n, d in files.items()},
    "after an editor": lambda files: {n: _reformatted(d) for n, d in files.items()},
}


@pytest.mark.parametrize("how", REZIPPED)
def test_a_file_that_was_unzipped_and_zipped_again_opens(how, path):
    formats.save(every_field(), path)
    again = write_zip(path.with_name("RUN.ZIP"), REZIPPED[how](members(path)))
    assert described(formats.load(again)) == described(every_field())


def test_a_field_that_a_later_release_adds_is_passed_over(path):
    formats.save(every_field(), path)
    samples.edited(path, "recording.json", lambda data: data["steps"][0].update(memory=12))
    assert formats.load(path).steps[0].name == "DemoPartitioner"
