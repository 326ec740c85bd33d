"""Laws that hold for every recorded case, and so for each new case and each new card."""

import base64
import contextlib
import functools
import gzip
import json
import re
import time
from collections import Counter
from dataclasses import asdict, replace
from operator import attrgetter
from unittest import mock
from xml.etree import ElementTree

import pytest
import torch
from executorch import exir
from executorch.exir.lowered_backend_module import LoweredBackendModule
from executorch.exir.program import _program
from executorch.exir.serde.export_serialize import SerializeError
from markdown_it import MarkdownIt
from torch import nn
from torch.export import ExportedProgram, export

import graphscope as gs
from graphscope.cli import main
from graphscope.explorer.opening import opening
from tests.cases import compiles, faults, loads, lowerings, missed, questions
from tests.explorer.asking import text
from tests.explorer.links import Browser, distinct, node_links

pytestmark = pytest.mark.slow

CASES = {
    **lowerings.CASES,
    **faults.CASES,
    **missed.CASES,
    **questions.CASES,
    **{
        name: loads.CASES[name] for name in ("no_kernel", "no_kernel_in_branch", "demanding_inputs")
    },
    "fx_partitioned": compiles.fx_partitioned,
}
DISTINCT = [name for name in CASES if not name.endswith("_control")]
"""A control lowers its case's model in the same way, so it is not worth another recording."""
COMPILED = {
    "compiled_bad_pass": compiles.compiled_bad_pass,
    "compiled_training": compiles.compiled_training,
}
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
        start = time.thread_time()
        with gs.record(**MEASURED.get(name, {})) as self.trace:
            with self.standing_in(), contextlib.suppress(Exception):  # A faulty case may raise.
                CASES[name]()
            exir.to_edge(self.neighbour).to_executorch()
        self.cpu_seconds = time.thread_time() - start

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
        methods = {**methods, "other": self.neighbour}
        return stage(methods, *args, generate_etrecord=True, **kwargs)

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
            {**CASES, **COMPILED}[name]()
        return trace

    return trace_of


@pytest.fixture(scope="session")
def in_company():
    return functools.cache(Company)


def check_card(browser, section, card):
    topic = card["topic"]
    for cells, _, _ in card["rows"]:
        for link in node_links(cells):
            arrival = browser.follow(link, topic)
            if section["method"] and arrival.method:
                assert arrival.method == section["method"]
            check_figure(topic, text(cells[1:]), arrival.inspector)
    for link in distinct(node_links(card["chart"])):
        browser.follow(link, topic)
    if topic in section["worst"]:
        blamed = next(cells[0] for cells, _, _ in card["rows"] if isinstance(cells[0], dict))
        path = blamed.get("node", {}).get("after")
        assert section["worst"][topic] == {"step": blamed["step"], "path": path}


def check_figure(topic, said, inspector):
    """A row that adds up several nodes leads to the largest, whose figure is less."""
    measured = inspector.get("Measured", {})
    if topic == "accuracy":
        assert said.startswith(measured["accuracy"])
        assert text(measured.values()).count("accumulated") == 1
    elif topic == "time" and "×" not in said and "delegate" not in inspector.get("Delegation", {}):
        assert measured["time"].startswith(said)
    elif topic == "memory" and " live" in said:
        assert 0 < read_bytes(said) <= read_bytes(measured["memory"])
    elif topic == "size" and "size" in measured:
        # A delegate's call has its code and its weights, which the card has in two rows.
        figures = re.findall(r"[\d.]+ \w?B", measured["size"])
        assert min(map(read_bytes, figures)) <= read_bytes(said)
    elif topic == "delegation":
        assert inspector["Delegation"][""] == "Not delegated"
    elif topic == "loading" and re.match(r"\w+\[[\d,]*\]", said):
        assert inspector["Value"]["type"].startswith(said.partition(" ")[0])


def read_bytes(words):
    number, unit = re.match(r"([\d.]+) (\w?)B", words).groups()
    return float(number) * {"": 1, "k": 1e3, "M": 1e6}[unit]


def check_table(browser, table):
    for row, method in zip(table["rows"], table["methods"], strict=False):
        cells = dict(zip(table["columns"], map(text, row), strict=False))
        first, *others = [browser.follow(link) for link in distinct(node_links(row))] or [None]
        if first is None or table["title"] == "Findings":
            continue
        assert {arrival.method for arrival in (first, *others)} <= {method, None}
        if table["title"] == "Delegates":
            about = first.inspector["Delegation"]
            assert (about["delegate"], about["backend"]) == (cells["key"], cells["backend"])
            assert about["size"].startswith(cells["size"])
        elif table["title"] == "Not delegated":
            assert first.inspector["Value"]["target"].startswith(cells["operator"])
            assert first.inspector.get("Source", {}).get("line", "") == cells.get("source", "")
        else:
            about = first.inspector["Constant"]
            assert (about["name"], about["size"]) == (cells["name"], cells["size"])


def check_links(shown):
    browser = Browser(shown)
    overview = browser.opening["overview"]
    for link in distinct(node_links(overview["alerts"])):
        browser.follow(link)
    for section in overview["sections"]:
        for card in section["cards"]:
            check_card(browser, section, card)
    if overview["passes"]:
        for cells, _, _ in overview["passes"]["rows"]:
            assert text(cells[:1]).startswith(shown.steps[cells[0]["step"]].name)
    for table in (browser.opening["findings"], *browser.ask("tables")):
        check_table(browser, table)


@pytest.mark.parametrize("name", [*CASES, *COMPILED])
def test_every_link_leads_to_its_node_and_its_figure(name, alone):
    """Law 1: the node is drawn and selected, in its own method, and has the row's figure."""
    check_links(alone(name))


@pytest.mark.parametrize("name", DISTINCT)
def test_every_link_leads_to_its_node_in_company_and_in_a_comparison(name, alone, in_company):
    """Law 1, with several models and methods."""
    company = in_company(name).trace
    check_links(company)
    browser = Browser(gs.compare(alone(name), company))
    for link in distinct(node_links(browser.opening["overview"])):
        browser.follow(link)


def agrees(row, recorded):
    """Whether each figure of a file is the recording's, or unknown."""
    expected = asdict(replace(recorded, model=row.model))
    return all(value in (None, expected[name]) for name, value in asdict(row).items())


def linked(rows):
    return {(row.method, row.name, row.library, *row.dtypes) for row in rows}


def counts_of_tables(trace, model=None):
    """By title and method. A table that says why it may lack rows gives no count."""
    counts = {}
    for table in Browser(trace).ask("tables"):
        if not table["unknown"] and table["title"] != "Constants":
            owners = zip(table["models"], table["methods"], strict=True)
            counts[table["title"]] = Counter(m for own, m in owners if model in (own, None))
    return counts


@pytest.mark.parametrize("name", DISTINCT)
def test_a_file_gives_the_figures_of_its_recording_or_unknown(name, in_company, tmp_path):
    """Law 3: a `.pte`, an ETRecord and a saved trace."""
    company = in_company(name)
    company.trace.save(tmp_path / "run.gscope")
    saved = gs.load(tmp_path / "run.gscope")
    assert (saved.figures, saved.passes) == (company.trace.figures, company.trace.passes)
    models = dict.fromkeys(row.model for row in company.trace.figures if row.bytes)
    del models["Neighbour"]
    for model, manager in zip(models, company.managers, strict=True):
        recorded = {row.method: row for row in company.trace.figures if row.model == model}
        counts = counts_of_tables(company.trace, model)
        files = [tmp_path / "model.pte"]
        files[0].write_bytes(manager.buffer)
        if manager._etrecord is not None:
            with contextlib.suppress(SerializeError):  # It takes no graph with a tensor attribute.
                manager.get_etrecord().save(tmp_path / "etrecord.bin")
                files.append(tmp_path / "etrecord.bin")
        for file in files:
            opened = gs.load(file)
            assert {row.method for row in opened.figures} == set(recorded)
            for row in opened.figures:
                assert agrees(row, recorded[row.method]), (file.name, row, recorded[row.method])
            if file.suffix == ".pte":
                own = (row for row in company.trace.operators if row.model == model)
                assert linked(opened.operators) == linked(own)
            assert opened.passes == []
            assert "No partitioner ran" not in str(opened.summary)
            for title, count in counts_of_tables(opened).items():
                assert count == counts.get(title, count), (file.name, title)
            check_links(opened)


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
        said["memory"] = written_bytes(row.arena_bytes + (row.scratch_bytes or 0))
    if row.seconds is not None and 1e-6 <= row.seconds < 1e-3:
        said["time"] = f"{row.seconds * 1e6:.0f} µs"
    return said


def card_texts(card):
    yield f"{card['headline']} {card['caption']}"
    for cells, _, _ in card["rows"][: card["shown"]]:
        yield from (cell if isinstance(cell, str) else cell["text"] for cell in cells)


def without_spaces(words):
    """A picture breaks its lines where it must."""
    return "".join(words.split())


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
    assert report["passes"] == [asdict(row) for row in trace.passes]
    if card := overview["passes"]:
        assert report["headlines"]["passes"] == next(card_texts(card))
        for words in map(without_spaces, (*card_texts(card), card["note"])):
            assert words in markdown and words in svg
        for row, (cells, _, _) in zip(trace.passes, card["rows"], strict=True):
            assert cells[1].endswith(f"changed {row.changed} of {row.runs}")
    sections = overview["sections"]
    for section in sections:
        cards = {card["topic"]: card for card in section["cards"] if card["headline"]}
        for topic, card in cards.items():
            key = f"{section['name']}: {topic}" if len(sections) > 1 else topic
            assert report["headlines"][key] == next(card_texts(card))
            for words in map(without_spaces, card_texts(card)):
                assert words in markdown and words in comparison
            # In the picture, a name that takes several lines stands apart from its figure.
            for words in (card["headline"], card["caption"], *list(card_texts(card))[1:]):
                assert without_spaces(words) in svg
    for row in trace.figures:
        for topic, headline in headlines(row).items():
            (section,) = (
                section
                for section in sections
                if section["model"] == row.model and section["method"] in (None, row.method)
            )
            (card,) = (card for card in section["cards"] if card["topic"] == topic)
            assert next(card_texts(card)).startswith(headline)


def is_in_a_pass(step):
    return step.parent is not None and (step.parent.kind == "pass" or is_in_a_pass(step.parent))


@pytest.mark.parametrize("name", DISTINCT)
def test_the_rows_of_the_passes_add_up_to_their_steps(name, in_company):
    """Law 6: each run and each second counts once, and none of them is more than the block's."""
    company = in_company(name)
    rows = company.trace.passes
    steps = [step for step in company.trace.steps if step.kind == "pass"]
    assert sum(row.runs for row in rows) == len(steps)
    assert sum(row.changed for row in rows) == sum(step.changed for step in steps)
    outermost = sum(step.cpu_seconds for step in steps if not is_in_a_pass(step))
    assert sum(row.seconds for row in rows) == pytest.approx(outermost)
    stages = sum(step.cpu_seconds or 0 for step in company.trace.steps if step.parent is None)
    assert 0 < outermost < stages < company.cpu_seconds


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
        # An Ethos-U delegate has its weights in its own bytes.
        in_code = [row for row in rows if row.name == f"weights of {row.delegate}"]
        rows = [replace(row, kind="delegate") if row in in_code else row for row in rows]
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
