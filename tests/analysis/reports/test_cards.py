"""What reports must not lose or garble: a zero, a module's name, a sign, a missing file."""

import contextlib
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from markdown_it import MarkdownIt
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.analysis.reports.markdown import literal
from graphscope.explorer.opening import opening
from graphscope.model import Accuracy, FrozenDict, Layer, Metric
from graphscope.model.pte import RUN_TIME, TIME

ESCAPE = "\x1b[2J"
LINEAR = torch.ops.aten.linear.default


class Nested(nn.Module):
    def __init__(self, inner_name):
        super().__init__()
        self.fc = nn.Linear(4, 8)
        self.add_module(inner_name, nn.ModuleDict({"fc": nn.Linear(8, 64)}))
        self.inner_name = inner_name

    def forward(self, x):
        return getattr(self, self.inner_name)["fc"](self.fc(x))


@pytest.fixture(scope="module")
def nested():
    with gs.record() as trace:
        name = "an_encoder_with_a_name_that_no_column_is_wide_enough_for"
        to_edge(export(Nested(name), (torch.ones(4),))).to_executorch()
    return trace, name


def measured(trace, **fields):
    recording = replace(trace._analysis.recording, **fields)
    return gs.Trace(lambda: recording)


def with_sqnr(trace, sqnr):
    """Its second layer alone takes the output to `sqnr`."""
    layers = (Layer(("linear",), 40.0, 40.0), Layer(("linear_1",), sqnr, sqnr, None, sqnr, 40.0))
    return measured(trace, accuracies=(Accuracy(0, sqnr, layers),))


def test_modules_that_end_alike_have_a_row_each_under_their_whole_names(nested):
    trace, name = nested
    assert "- fc: 160 B" in str(trace.summary)
    assert f"- {name}.fc: 2.3 kB" in str(trace.summary)
    picture = ElementTree.fromstring(opening(trace._content(), 0)["overview"]["svg"])
    assert f"{name}.fc" in "".join(picture.itertext())


@pytest.mark.parametrize("sqnr", [5.0, 0.0, -3.0])
def test_a_total_loss_is_a_figure_a_finding_and_a_difference(nested, sqnr):
    ruined = with_sqnr(nested[0], sqnr)
    assert ruined.figures[0].sqnr == sqnr
    assert f"**{sqnr} dB** SQNR at the output" in str(ruined.summary)
    assert [finding.nodes for finding in ruined.findings] == [["linear_1"]]
    (difference,) = gs.compare(with_sqnr(nested[0], 35.0), ruined).differences
    assert difference.message == f"The output's SQNR is 35.0 dB in A, and {sqnr} dB in B."


def test_a_layers_sqnr_does_not_pass_for_the_outputs(nested):
    trace = measured(nested[0], accuracies=(Accuracy(0, None, (Layer(("linear",), 9.0, 9.0),)),))
    assert trace.figures[0].sqnr is None
    assert "that of the output is unknown" in str(trace.summary)


def test_a_run_too_short_for_the_clock_takes_no_time(nested):
    step = nested[0].find("to_executorch")

    def timed(seconds):
        calls = Metric(TIME, "s", step.index, FrozenDict(aten_addmm_default=seconds))
        whole = Metric(RUN_TIME, "s", step.index, FrozenDict(output=seconds))
        return measured(nested[0], metrics=(calls, whole))

    assert timed(0.0).figures[0].seconds == 0.0
    (difference,) = gs.compare(timed(0.0), timed(0.002)).differences
    assert difference.message == "A run takes 0 µs in A, and 2.0 ms in B."
    assert "**0.25 µs**" in str(timed(2.5e-7).summary)


@pytest.mark.slow
def test_weights_whose_file_is_missing_are_not_counted(tmp_path):
    edge = to_edge(export(nn.Linear(64, 64), (torch.ones(64),)))
    pte = edge.to_executorch(ExecutorchBackendConfig(external_constants=True)).buffer
    (tmp_path / "model.pte").write_bytes(pte)
    trace = gs.load(tmp_path / "model.pte")
    assert trace.figures[0].bytes is None
    assert "not counted: 2 weights in a .ptd that was not found" in str(trace.summary)
    assert "every byte" not in str(trace.summary)


@pytest.mark.parametrize(
    "text",
    ["a ## b", "@@", "#@x", "a#`b`#", "\\#", "@://x", "www.#", "www.://", "_#_", "1. # 2) &amp;"],
)
def test_signs_read_the_same_once_markdown_is_rendered(text):
    html = MarkdownIt("gfm-like", {"linkify": False}).render(literal(text))
    assert "".join(ElementTree.fromstring(html).itertext()) == text


def test_no_repr_passes_on_a_terminal_escape():
    def record(name):
        with contextlib.suppress(ValueError), gs.record() as trace:
            program = export(Nested(f"enc{ESCAPE}"), (torch.ones(4),))
            with gs.step(f"{name}{ESCAPE}", program):
                node, _ = program.graph.find_nodes(op="call_function", target=LINEAR)
                node.args = node.args[:2]
                raise ValueError(ESCAPE)
        return trace

    trace = record("edit")
    comparison = gs.compare(trace, record("other"))
    shown = [trace, trace.summary, trace.constants, trace.figures, trace.history(-1, "linear")]
    shown += [trace.history(-1, "linear").events, comparison, comparison.summary]
    assert [text for text in map(repr, shown) if "\x1b" in text] == []
    assert "\\x1b[2J" in repr(trace) and "\\x1b[2J" in repr(trace.constants)
