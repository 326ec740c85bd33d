"""The overview as Markdown, as a picture, on the command line, and for two lowerings."""

import json
from collections import OrderedDict
from xml.etree import ElementTree

import pytest
import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import to_edge
from markdown_it import MarkdownIt
from torch import nn

import graphscope as gs
from graphscope.cli import main
from graphscope.explorer.opening import opening
from tests.cases import questions
from tests.explorer.asking import ask, sections

HOSTILE = "<b>*x*|[a](http://b) `c` $d$ @e #1"
ANSWERS = ("delegation", "accuracy", "size", "memory", "timing")


def test_the_users_names_stay_text():
    with gs.record() as trace:
        model = nn.Sequential(OrderedDict({HOSTILE: nn.Linear(4, 4)}))
        to_edge(torch.export.export(model, (torch.ones(4),))).to_executorch()
    shown = ElementTree.fromstring(
        f"<p>{MarkdownIt('gfm-like', {'linkify': False}).render(str(trace.summary))}</p>"
    )
    assert HOSTILE in "".join(shown.itertext())
    assert {part.tag for part in shown.iter()} <= {"p", "h2", "h3", "ul", "li", "strong", "code"}
    picture = ElementTree.fromstring(opening(trace._content(), 0)["overview"]["svg"])
    assert "<b>*x*" in "".join(picture.itertext())


@pytest.mark.slow
def test_the_answers_are_the_same_in_a_saved_file_and_on_the_command_line(asked, tmp_path, capsys):
    trace, _ = asked("outlier_layer", verify=True, profile=True)
    path = tmp_path / "run.gscope"
    trace.save(path)
    assert [getattr(gs.load(path), name) for name in ANSWERS] == [
        getattr(trace, name) for name in ANSWERS
    ]
    assert main(["report", str(path)]) == 0
    assert capsys.readouterr().out.strip() == str(trace.summary).strip()
    assert main(["report", str(path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [len(report[name]) for name in ANSWERS] == [len(getattr(trace, n)) for n in ANSWERS]
    assert report["accuracy"][2]["module"] == "blocks.0.down"


def test_an_overlay_prints_its_figures_on_the_step_where_they_were_measured(asked):
    trace, _ = asked("memory_peak")
    step, view = trace.find("to_executorch").index, {"overlay": "memory"}
    drawn = ask(trace, "picture", step=step, mode="after", view=view)
    markup = "".join(part for _, part in drawn["parts"])
    assert ">65.5 kB<" in markup and "≥" in "".join(drawn["frame"])
    elsewhere = ask(trace, "picture", step=0, mode="after", view=view)
    assert "g-heat" not in "".join(part for _, part in elsewhere["parts"])
    panel = ask(trace, "node", step=step, node={"after": "aten_mul_tensor"}, mode="after")
    assert dict(sections(panel)["Measured"])["memory"].startswith("65.5 kB")


def test_a_node_knows_its_module_and_source_line(asked):
    graph = asked("memory_peak")[0].find("to_executorch").after
    line = questions.GatedBottleneck.forward.__code__.co_firstlineno + 2
    node = graph["aten_convolution_default_1"]
    assert (node.module, node.source) == ("expand", f"questions.py:{line}")
    assert (graph["x"].module, graph["x"].source) == (None, None)


def test_a_rename_is_no_change_in_the_text_diff():
    first, second = (torch.fx.symbolic_trace(lambda x: x.sin().cos().relu()) for _ in range(2))
    _, sin, _, relu, _ = second.graph.nodes
    sin.name = "renamed"
    assert gs.diff(first, second).to_text() == ""
    relu.target = "tanh"
    lines = gs.diff(first, second).to_text().splitlines()
    gone, new = (line for line in lines[3:] if line[0] in "+-")
    assert lines[2].startswith("@@") and ".relu(" in gone and ".tanh(" in new


@pytest.mark.slow
def test_a_comparison_says_what_grew_and_since_when(asked):
    pair = gs.compare(asked("weight_stored_twice_control")[0], asked("weight_stored_twice")[0])
    said = {(each.topic, each.module): each for each in pair.differences}
    assert said["delegation", None].topic == pair.differences[0].topic
    assert pair.differences[0].message == "0 delegates against 2."
    (grown,) = (each for each in pair.differences if each.topic == "size")
    assert grown.message.startswith("+131.1 kB in ") and grown.module in ("embed", "head")
    assert "### Size of A" in str(pair.summary) and "### Size of B" in str(pair.summary)


@pytest.mark.slow
def test_a_comparison_names_the_layers_that_stay_float():
    def record(*in_float):
        def is_quantized(node):
            return not any(name in str(node.meta.get("nn_module_stack")) for name in in_float)

        quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
        quantizer.set_filter_function(is_quantized)
        model, inputs = questions.SpareChannelNet().eval(), (torch.ones(2, 16),)
        with gs.record() as trace:
            quantized = questions._quantize(model, inputs, quantizer)
            questions._to_executorch(quantized, inputs, xnnpack=True)
        return trace

    pair = gs.compare(record(), record(".down"))
    (kept,) = (each for each in pair.differences if each.topic == "dtype")
    assert kept.message == "blocks.*.down ×2 stays f32 in B, and is i8 in A."
    assert kept.steps[0].name == "XNNPACKQuantizer.annotate"
