"""Laws that hold for every recorded case, and so for each new case and each new card."""

import base64
import contextlib
import functools
import gzip
import json
import re
from dataclasses import asdict, dataclass, field, replace
from unittest import mock
from xml.etree import ElementTree

import pytest
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.lowered_backend_module import get_lowered_backend_modules
from executorch.exir.program import _program
from markdown_it import MarkdownIt
from torch import nn
from torch.export import ExportedProgram, export

import graphscope as gs
from graphscope.cli import main
from graphscope.explorer.opening import opening
from tests.cases import compiles, faults, lowerings, missed, questions

pytestmark = pytest.mark.slow

CASES = {
    **lowerings.CASES,
    **faults.CASES,
    **missed.CASES,
    **questions.CASES,
    "fx_partitioned": compiles.fx_partitioned,
}
MEASURED = {"outlier_layer": {"verify": True, "profile": True}}
"""The options of the cases that are recorded with more than the defaults."""
ALIGNMENT = 128


class Neighbour(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(x).erf()


def neighbour():
    return export(Neighbour(), (torch.ones(4),))


@dataclass
class Run:
    """A recorded case, with what ExecuTorch was given and what it made."""

    trace: gs.Trace | None = None
    programs: list = field(default_factory=list)
    managers: list = field(default_factory=list)


def record(name, around):
    """Runs a case inside the context manager `around(run)`. A faulty case may raise."""
    run = Run()
    options = MEASURED.get(name, {})
    with gs.record(**options) as run.trace, around(run), contextlib.suppress(Exception):
        CASES[name]()
    return run


@contextlib.contextmanager
def edge_stages_replaced(replacement):
    """`replacement(stage, programs, ...)` stands in for `to_edge` and its sibling."""
    with contextlib.ExitStack() as stack:
        for name in ("to_edge", "to_edge_transform_and_lower"):
            wrapper = functools.partial(replacement, getattr(_program, name))
            stack.enter_context(mock.patch.object(exir, name, wrapper))
        yield


@contextlib.contextmanager
def in_company(run):
    """Lowers another model afterwards, and keeps what the case's own lowering took and made."""
    finish = exir.EdgeProgramManager.to_executorch

    def noting_programs(stage, programs, *args, **kwargs):
        run.programs += programs.values() if isinstance(programs, dict) else [programs]
        return stage(programs, *args, **kwargs)

    def noting_manager(edge, *args, **kwargs):
        run.managers.append(finish(edge, *args, **kwargs))
        return run.managers[-1]

    with (
        edge_stages_replaced(noting_programs),
        mock.patch.object(exir.EdgeProgramManager, "to_executorch", noting_manager),
    ):
        yield
    edge = exir.to_edge_transform_and_lower(neighbour(), partitioner=[XnnpackPartitioner()])
    edge.to_executorch()


@pytest.fixture(scope="session")
def alone(recorded, asked):
    """Gives a case's trace, which other tests share where they can."""

    @functools.cache
    def trace_of(name):
        if name in lowerings.CASES or name in faults.CASES:
            return recorded(name)[0]
        if name in MEASURED:
            return asked(name, **MEASURED[name])[0]
        return record(name, contextlib.nullcontext).trace

    return trace_of


@pytest.fixture(scope="session")
def accompanied():
    return functools.cache(lambda name: record(name, in_company))


def twice_and_among_methods(_):
    """Lowers the case's export once by itself, and then as one method of two."""

    def lower(stage, programs, *args, **kwargs):
        if not isinstance(programs, ExportedProgram):
            return stage(programs, *args, **kwargs)
        with contextlib.suppress(Exception):
            _program.to_edge(programs)
        if "partitioner" in kwargs:
            kwargs["partitioner"] = {"forward": kwargs["partitioner"], "other": []}
        return stage({"forward": programs, "other": neighbour()}, *args, **kwargs)

    return edge_stages_replaced(lower)


def numbers(row, **ignored):
    """Without the name, which depends on the company, and the time, which is never the same."""
    return replace(row, model=None, seconds=row.seconds is not None, **ignored)


@pytest.mark.parametrize("name", CASES)
def test_a_model_has_the_same_figures_in_any_company(name, alone, accompanied):
    """Law 2: alone, beside another model, lowered twice, and as one method of several."""
    expected = alone(name).figures
    *beside, other = accompanied(name).trace.figures
    assert list(map(numbers, beside)) == list(map(numbers, expected))
    assert (other.model, other.delegates, other.ops_outside) == ("Neighbour", 1, 1)
    if len(expected) == 1 and expected[0].delegates is not None and accompanied(name).programs:
        figures = record(name, twice_and_among_methods).trace.figures
        (method,) = (row for row in figures if "Neighbour" in row.model and row.method == "forward")
        # Methods share their file.
        assert numbers(method, bytes=None) == numbers(expected[0], bytes=None)


def written_bytes(count):
    return f"{count} B" if count < 1000 else f"{count / 1000:.1f} kB"


def headlines(row):
    """What the cards must say of a row of figures, worked out here and not by graphscope."""
    said = {}
    if row.ops_delegated:
        percent = 100 * row.ops_delegated // (row.ops_delegated + row.ops_outside)
        said["delegation"] = f"{percent}% of ops in {row.delegates} delegate"
    if row.sqnr is not None:
        said["accuracy"] = f"{row.sqnr:.1f} dB"
    if row.bytes is not None and row.bytes < 10**6:
        said["size"] = written_bytes(row.bytes)
    if row.arena_bytes is not None and row.arena_bytes < 10**6:
        said["memory"] = written_bytes(row.arena_bytes)
    if row.seconds is not None and row.seconds < 1e-3:
        said["time"] = f"{row.seconds * 1e6:.0f} µs"
    return said


def card_texts(card):
    yield f"{card['headline']} {card['caption']}"
    for cells, _, _ in card["rows"]:
        yield from (cell if isinstance(cell, str) else cell["text"] for cell in cells)


def without_spaces(text):
    """A picture breaks its lines where it must."""
    return "".join(text.split())


def rendered(summary):
    html = MarkdownIt("gfm-like", {"linkify": False}).render(str(summary))
    return without_spaces("".join(ElementTree.fromstring(f"<div>{html}</div>").itertext()))


def overview_of_page(trace, path):
    trace.to_html(path)
    packed = re.search(r'id="contents">([^<]*)<', path.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))["opening"]["overview"]


@pytest.mark.parametrize("name", CASES)
def test_every_report_prints_the_same_numbers_and_whole_names(name, alone, tmp_path, capsys):
    """Law 4: the cards, the Markdown, the JSON, the SVG, the page and a comparison."""
    trace = alone(name)
    saved = tmp_path / "run.gscope"
    trace.save(saved)
    capsys.readouterr()
    assert main(["report", str(saved), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["figures"] == [asdict(row) for row in trace.figures]

    overview = json.loads(json.dumps(opening(trace._content(), 0)["overview"]))
    assert overview_of_page(trace, tmp_path / "run.html") == overview
    svg = without_spaces("".join(ElementTree.fromstring(overview["svg"]).itertext()))
    markdown, comparison = rendered(trace.summary), rendered(gs.compare(trace, saved).summary)
    sections = overview["sections"]
    for section in sections:
        cards = {card["topic"]: card for card in section["cards"] if card["headline"]}
        for topic, card in cards.items():
            key = f"{section['name']}: {topic}" if len(sections) > 1 else topic
            assert report["headlines"][key] == next(card_texts(card))
            for text in map(without_spaces, card_texts(card)):
                assert text in markdown and text in comparison
            # In the picture, a name that takes several lines stands apart from its figure.
            for text in (card["headline"], card["caption"], *list(card_texts(card))[1:]):
                assert without_spaces(text) in svg
    for row in trace.figures:
        for topic, headline in headlines(row).items():
            (section,) = (
                section
                for section in sections
                if section["model"] == row.model and section["method"] in (None, row.method)
            )
            (card,) = (card for card in section["cards"] if card["topic"] == topic)
            assert next(card_texts(card)).startswith(headline)


def tensors_of(program):
    return {**program.state_dict, **program.constants}


@pytest.mark.parametrize("name", CASES)
def test_the_parts_of_a_file_agree_with_what_it_was_made_from(name, accompanied):
    """Law 6: weights against the model's tensors, and padding against its alignment."""
    run = accompanied(name)
    finished = [row.model for row in run.trace.figures if row.bytes and row.model != "Neighbour"]
    for model, manager in zip(dict.fromkeys(finished), run.managers, strict=True):
        rows = [row for row in run.trace.size if row.model == model]
        assert sum(row.bytes for row in rows) == len(manager.buffer)
        programs = [manager.exported_program(method) for method in manager.methods]
        delegates = [
            delegate
            for program in programs
            for delegate in get_lowered_backend_modules(program.graph_module)
        ]
        code = sum(map(len, {delegate.processed_bytes for delegate in delegates}))
        assert sum(row.bytes for row in rows if row.kind == "delegate") == code

        holders = [*programs, *(delegate.original_module for delegate in delegates)]
        sizes = {tensor.nbytes for program in holders for tensor in tensors_of(program).values()}
        weights = [row for row in rows if row.kind == "weight"]
        for row in weights:
            assert row.bytes in sizes or row.name.endswith("(made by the backend)")
            named = [tensors_of(p)[row.name] for p in run.programs if row.name in tensors_of(p)]
            # It has its elements, as floats or quantized.
            assert not named or any(row.bytes in (t.nbytes, t.numel()) for t in named)
        outside = sum(row.bytes for row in weights if row.delegate is None)
        assert outside == sum(map(len, stored_outside(programs)))
        padding = sum(row.bytes for row in rows if row.kind == "padding")
        assert padding < ALIGNMENT * (len(rows) - 1)


def stored_outside(programs):
    """The contents of the tensors that no delegate took. ExecuTorch stores equal ones once."""
    contents = set()
    for program in programs:
        signature = program.graph_signature
        mutated = set(signature.buffers_to_mutate.values())
        for spec in signature.input_specs:
            tensor = tensors_of(program).get(spec.target)
            if tensor is not None and spec.target not in mutated:
                contents.add(tensor.detach().numpy().tobytes())
    return contents
