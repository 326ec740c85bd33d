import pytest
import torch
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from graphscope.explorer import messages
from graphscope.explorer.delegate_rows import _shared_note
from graphscope.explorer.opening import first_step, opening
from tests.explorer.asking import ask, of_kind, sections, text


@pytest.fixture
def trace(saved):
    return saved("torch_only")


@pytest.mark.slow
def test_the_tree_names_rounds_tagging_and_delegates(saved):
    trace = saved("backend_xnnpack")
    steps = opening(trace._content(), 0)["steps"]
    labels = [steps[of_kind(trace, k).index]["label"] for k in ("round", "tagging", "preprocess")]
    assert labels == ["round 1 · XnnpackPartitioner", "round 1 tagging", "delegate 0"]
    notes = [steps[of_kind(trace, kind).index]["note"] for kind in ("tagging", "preprocess")]
    assert notes == ["1 tag", "modules 0–3"]
    assert steps[trace.find("FuseActivationPass").index]["counts"][:3] == (0, 2, 2)


@pytest.mark.parametrize(
    ("case", "name", "kind"),
    [
        ("stale_tag_faulty", "restore_provenance", "pass"),
        ("backend_xnnpack", "XnnpackPartitioner", "tagging"),
        ("torch_only", "run_decompositions", "stage"),
    ],
)
@pytest.mark.slow
def test_it_opens_on_the_first_error_or_else_on_a_telling_step(saved, case, name, kind):
    trace = saved(case)
    step = trace.steps[first_step(trace._content())]
    assert (step.name, step.kind) == (name, kind)


def test_a_finding_links_to_its_step_and_its_nodes(saved):
    trace = saved("stale_tag_faulty")
    severity, sentence = opening(trace._content(), 0)["findings"]["rows"][0]
    links = [span for span in sentence if isinstance(span, dict) and "step" in span]
    assert text(severity) == "● error"
    assert [link["text"] for link in links][:3] == ["restore_provenance", "getitem_2", "getitem_3"]
    assert links[-1]["text"] == f"step {trace.find('restore_provenance').index}"
    assert {link["step"] for link in links} == {trace.find("restore_provenance").index}


def test_a_selection_follows_a_replaced_node_both_ways(trace):
    first, last = 0, trace.find("replace_pattern").index
    there = ask(trace, "follow", step=first, node={"after": "relu"}, to={"step": last})
    assert there == {"before": "clamp_default", "after": "clamp_default"}
    assert ask(trace, "follow", step=last, node=there, to={"step": first}) == {"after": "relu"}


def test_a_range_of_steps_is_one_diff(trace):
    first, last = trace.find("remove_clones").index, trace.find("replace_pattern").index
    picture = ask(trace, "picture", step=last, first=first, mode="diff", view={})
    assert {path for path, _ in picture["removed"]} == {"clone", "sigmoid", "mul", "relu"}
    assert picture["about"]["title"] == "remove_clones … replace_pattern"


@pytest.mark.parametrize(
    ("query", "paths"),
    [
        ("SIGMOID", ["sigmoid"]),
        ("aten.addmm", ["addmm"]),
        ("parameter bias", ["p_linear_bias"]),
        ("no such thing", []),
    ],
)
def test_search_finds_by_name_operator_and_constant(trace, query, paths):
    found = ask(trace, "search", step=1, mode="diff", query=query)
    assert [path for _, path, _ in found["hits"]][:1] == paths


def test_search_reaches_into_delegates_by_tag_and_meta(saved):
    trace = saved("backend_xnnpack")
    found = ask(
        trace, "search", step=of_kind(trace, "round").index, mode="after", query="tag0 relu"
    )
    assert "lowered_module_0/aten_relu_default" in [path for _, path, _ in found["hits"]]
    fused = trace.find("FuseActivationPass").index
    assert ask(trace, "search", step=fused, mode="diff", query="xnn_fused")["total"] == 2
    assert ask(trace, "search", step=fused, mode="before", query="aten.relu")["total"] == 2
    assert ask(trace, "search", step=fused, mode="after", query="aten.relu")["total"] == 0


def test_search_ranks_names_and_operators_above_source_lines():
    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.tanh(x.neg().abs()).exp()

    program = torch.export.export(Model(), (torch.ones(2),))
    next(node for node in program.graph.nodes if node.name == "tanh").name = "third"
    found = ask(gs.snapshot(program), "search", step=0, mode="after", query="tanh")
    assert [path for _, path, _ in found["hits"]][:3] == ["third", "neg", "abs_1"]


def test_each_line_of_code_knows_its_node(trace):
    lines = ask(trace, "text", step=trace.find("ReluToClamp").index, mode="diff")
    assert sorted((sign, node) for sign, _, change, node in lines if change) == [
        ("+", {"after": "clamp_default"}),
        ("-", {"before": "relu"}),
    ]


def test_a_failed_step_shows_its_error(saved):
    trace = saved("schema_pass_faulty")
    picture = ask(trace, "picture", step=first_step(trace._content()), mode="diff", view={})
    style, line = picture["banners"][0]
    assert style == "error"
    assert text(line).startswith("● Raised AttributeError")
    assert dict(sections(picture["about"])["Error"])["at node"].endswith("(inferred)")


def test_a_step_shows_its_value_check():
    def negate(module):
        (relu,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default)
        relu.target = torch.ops.aten.neg.default
        return PassResult(module, True)

    with gs.record(verify=True) as trace:
        program = torch.export.export(torch.nn.ReLU(), (torch.ones(2),))
        PassManager([negate])(program.graph_module)
    picture = ask(trace, "picture", step=trace.find("negate").index, mode="diff", view={})
    ((style, line),) = picture["banners"]
    assert style == "error"
    assert text(line).startswith("Values: differs · ")
    assert len(picture["marked"]) == 1


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (KeyboardInterrupt(), "Interrupted."),
        (ValueError("odd"), "graphscope failed here: ValueError: odd"),
    ],
)
def test_the_browser_gets_an_answer_whatever_happens(trace, monkeypatch, fault, said):
    def fail(*_):
        raise fault

    monkeypatch.setitem(messages.ANSWERS, "tables", fail)
    assert messages.reply(trace._content(), "tables", {}) == {"error": said}


def test_a_step_sums_up_its_changes_by_operator(saved):
    trace = saved("backend_xnnpack")
    step = trace.find("FuseActivationPass").index
    about = ask(trace, "picture", step=step, mode="diff", view={})["about"]
    assert sections(about)["Changes"][:2] == [
        ("2 removed", "2 × relu"),
        ("2 changed", "2 × convolution"),
    ]


@pytest.mark.slow
def test_picking_a_method_narrows_the_picture_the_code_and_the_search(saved):
    trace = saved("multi_method")
    where = {"step": trace.find("to_executorch").index, "mode": "after"}
    drawn = ask(trace, "picture", **where, view={"method": "decode"})["nodes"]
    lines = ask(trace, "text", **where, method="decode")
    hits = ask(trace, "search", **where, method="decode", query="aten.linear")["hits"]
    assert {path.partition("/")[0] for path, _ in drawn} == {"decode"}
    assert {node["after"].partition("/")[0] for *_, node in lines if node} == {"decode"}
    assert [path for _, path, _ in hits] == ["decode/lowered_module_0/aten_linear_default"]


def test_delegates_alike_of_different_modules_are_not_named_after_the_first():
    assert _shared_note(["layers.0.mlp", "layers.1.mlp"]) == "layers.*.mlp"
    assert _shared_note(["query", "key", "value"]) == "query … value"
