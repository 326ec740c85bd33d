"""Laws that hold for every recorded case, and so for each new case and each new card."""

import base64
import contextlib
import functools
import gzip
import json
import re
from dataclasses import asdict, replace
from operator import attrgetter
from unittest import mock
from xml.etree import ElementTree

import pytest
import torch
from executorch import exir
from executorch.exir.lowered_backend_module import LoweredBackendModule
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
DISTINCT = [name for name in CASES if not name.endswith("_control")]
"""A control lowers its case's model in the same way, so it is not worth another recording."""
MEASURED = {"outlier_layer": {"verify": True, "profile": True}, "slow_op": {"profile": True}}
"""The options of the cases that are recorded with more than the defaults."""
ASKED = {*MEASURED, "weight_stored_twice", "weight_stored_twice_control", "memory_peak"}
ALIGNMENT = 128


class Neighbour(nn.Module):
    def forward(self, x):
        return x.erf()


class Company:
    """Records a case beside another model, with its export lowered twice, once among methods.

    It keeps the programs that the case gave to ExecuTorch, and the files that it got back.
    """

    def __init__(self, name):
        self.programs, self.managers = [], []
        with gs.record(**MEASURED.get(name, {})) as self.trace:
            with self.standing_in(), contextlib.suppress(Exception):  # A faulty case may raise.
                CASES[name]()
            exir.to_edge(self.neighbour).to_executorch()

    @functools.cached_property
    def neighbour(self):
        """It is exported after the case's own models, so that their results keep their order."""
        return export(Neighbour(), (torch.ones(4),))

    @contextlib.contextmanager
    def standing_in(self):
        edge = exir.EdgeProgramManager
        stand_ins = (
            (exir, "to_edge", self.to_edge),
            (exir, "to_edge_transform_and_lower", self.to_edge),
            (edge, "transform", self.transform),
            (edge, "to_executorch", self.to_executorch),
        )
        with contextlib.ExitStack() as stack:
            for owner, name, stand_in in stand_ins:
                stack.enter_context(mock.patch.object(owner, name, around(owner, name, stand_in)))
            yield

    def to_edge(self, stage, programs, *args, **kwargs):
        methods = {"forward": programs} if isinstance(programs, ExportedProgram) else programs
        self.programs += methods.values()
        with contextlib.suppress(Exception):  # Some exports need a backend's own settings.
            _program.to_edge(programs)
        if kwargs.get("partitioner"):
            kwargs["partitioner"] = {**dict.fromkeys(methods, kwargs["partitioner"]), "other": []}
        return stage({**methods, "other": self.neighbour}, *args, **kwargs)

    def transform(self, stage, edge, passes, *args, **kwargs):
        if "other" in edge.methods and isinstance(passes, list):
            passes = {method: [] if method == "other" else passes for method in edge.methods}
        return stage(edge, passes, *args, **kwargs)

    def to_executorch(self, stage, *args, **kwargs):
        self.managers.append(stage(*args, **kwargs))
        return self.managers[-1]


def around(owner, name, stand_in):
    """A function that calls `stand_in` with the real one and its own arguments."""
    real = getattr(owner, name)
    return lambda *args, **kwargs: stand_in(real, *args, **kwargs)


@pytest.fixture(scope="session")
def alone(recorded, asked):
    """Gives a case's trace, which other tests share where they can."""

    @functools.cache
    def trace_of(name):
        if name in ASKED:
            return asked(name, **MEASURED.get(name, {}))[0]
        if name in lowerings.CASES or name in faults.CASES:
            return recorded(name)[0]
        with gs.record() as trace, contextlib.suppress(Exception):
            CASES[name]()
        return trace

    return trace_of


@pytest.fixture(scope="session")
def in_company():
    return functools.cache(Company)


def numbers(row):
    """The name, the time and the size of a shared file depend on the company."""
    return replace(row, model=None, seconds=row.seconds is not None, bytes=row.bytes is not None)


@pytest.mark.parametrize("name", DISTINCT)
def test_a_model_has_the_same_figures_in_any_company(name, alone, in_company):
    """Law 2: alone, beside another model, lowered twice, and as one method of several."""
    company = in_company(name)
    (neighbour,) = (row for row in company.trace.figures if row.model == "Neighbour")
    assert (neighbour.delegates, neighbour.ops_outside, neighbour.arena_bytes) == (0, 1, 32)
    own = [row for row in company.trace.figures if row != neighbour and row.method != "other"]
    expected = alone(name).figures
    if company.programs:
        # The lowering that came first stopped at `to_edge`.
        own = own[-len(expected) :]
    assert list(map(numbers, own)) == list(map(numbers, expected))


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
    if row.seconds is not None and 1e-6 <= row.seconds < 1e-3:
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
    return {**program.state_dict, **program.constants, **attributes_of(program, torch.Tensor)}


def attributes_of(program, kind):
    """What a program and its branches read as attributes: delegates, and a branch's tensors."""
    found = {}
    for name, module in program.graph_module.named_modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.find_nodes(op="get_attr"):
                value = attrgetter(node.target)(module)
                if isinstance(value, kind):
                    found[f"{name}/{node.target}"] = value
    return found


@pytest.mark.parametrize("name", DISTINCT)
def test_the_parts_of_a_file_agree_with_what_it_was_made_from(name, in_company):
    """Law 6: weights against the model's tensors, and padding against its alignment."""
    company = in_company(name)
    sizes_of_files = {row.model: row.bytes for row in company.trace.figures if row.bytes}
    del sizes_of_files["Neighbour"]
    assert list(sizes_of_files.values()) == [len(manager.buffer) for manager in company.managers]
    for model, manager in zip(sizes_of_files, company.managers, strict=True):
        rows = [row for row in company.trace.size if row.model == model]
        assert sum(row.bytes for row in rows) == len(manager.buffer)
        programs = [manager.exported_program(method) for method in manager.methods]
        delegates = [
            delegate
            for program in programs
            for delegate in attributes_of(program, LoweredBackendModule).values()
        ]
        code = sum(map(len, {delegate.processed_bytes for delegate in delegates}))
        assert sum(row.bytes for row in rows if row.kind == "delegate") == code

        holders = [*programs, *(delegate.original_module for delegate in delegates)]
        sizes = {tensor.nbytes for program in holders for tensor in tensors_of(program).values()}
        weights = [row for row in rows if row.kind == "weight"]
        given = [tensors_of(program) for program in company.programs]
        for row in weights:
            assert row.bytes in sizes or row.name.endswith("(made by the backend)")
            named = [tensors[row.name] for tensors in given if row.name in tensors]
            # It has its elements, as floats or quantized.
            assert not named or any(row.bytes in (t.nbytes, t.numel()) for t in named)
        outside = sum(row.bytes for row in weights if row.delegate is None)
        assert outside == sum(map(len, stored_outside(programs)))
        padding = sum(row.bytes for row in rows if row.kind == "padding")
        assert padding <= ALIGNMENT * (len(rows) - 1)


def stored_outside(programs):
    """The contents of the tensors that no delegate took. ExecuTorch stores equal ones once."""
    contents = set()
    for program in programs:
        signature = program.graph_signature
        mutated = set(signature.buffers_to_mutate.values())
        targets = [spec.target for spec in signature.input_specs] + list(
            attributes_of(program, torch.Tensor)
        )
        for target, tensor in tensors_of(program).items():
            if target in targets and target not in mutated:
                contents.add(tensor.detach().numpy().tobytes())
    return contents
