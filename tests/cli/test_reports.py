"""The commands that read a trace: steps, diff, html, report and compare."""

import json
from xml.etree import ElementTree

from tests.cli.samples import lowering


def test_steps_are_a_tree_with_their_counts(run):
    assert run("steps", lowering("run.gscope", "gelu")) == (
        0,
        "index  step     kind   method   seconds  result\n"
        "0      to_edge  stage  forward  1.50     +1 −1\n"
        "1        Idle   pass   forward\n"
        "2        Swap   pass   forward           +1 −1\n",
        "",
    )
    stage, swap = json.loads(run("steps", "run.gscope", "--changed", "--json")[1])
    assert stage["parent"] is None
    assert swap == {
        "index": 2,
        "name": "Swap",
        "kind": "pass",
        "parent": 0,
        "method": "forward",
        "seconds": 0.0,
        "cpu_seconds": None,
        "skipped": False,
        "changed": True,
        "counts": {"added": 1, "removed": 1, "changed": 0, "edges": 4},
        "error": None,
    }


def test_a_diff_is_text_json_or_a_picture(run, folder):
    lines = run("diff", lowering("run.gscope", "gelu"), "--step", "Swap")[1].splitlines()
    assert lines[0] == "step 2, Swap: +1 −1"
    assert [line for line in lines if line[0] in "+-"] == [
        "-    relu: f32[2,s0] order 1,0 = aten.relu.default(x)",
        "+    gelu: f32[2,s0] order 1,0 = aten.gelu.default(x)",
    ]
    data = json.loads(run("diff", "run.gscope", "--step", "2", "--json")[1])
    assert data["added"] == [{"path": "gelu", "target": "aten.gelu.default"}]
    assert run("diff", "run.gscope", "--step", "Swap", "-o", "схема 1.svg")[:2] == (0, "")
    drawn = ElementTree.parse(folder / "схема 1.svg").iterfind(".//*[@data-node][@data-change]")
    assert {node.get("data-node"): node.get("data-change") for node in drawn} == {
        "relu": "removed",
        "gelu": "added",
    }


def test_a_page_is_written_beside_the_trace(run, folder):
    assert run("html", lowering("run.gscope", "gelu")) == (0, "", "graphscope: wrote run.html\n")
    assert (folder / "run.html").read_text().lower().startswith("<!doctype html>")


def test_compare_names_the_first_step_that_differs(run):
    a, b = lowering("a.gscope", "gelu"), lowering("b.gscope", "tanh")
    assert run("compare", a, a) == (0, "no difference\n", "")
    assert run("compare", a, b)[1].splitlines()[:3] == [
        "first difference (+1 −1 from A to B):",
        "  A a.gscope: step 2, to_edge > Swap (+1 −1)",
        "  B b.gscope: step 2, to_edge > Swap (+1 −1)",
    ]
    assert json.loads(run("compare", a, b, "--json")[1])["first_difference"]["b"]["name"] == "Swap"
    assert json.loads(run("compare", a, a, "--json")[1]) == {
        "first_difference": None,
        "delegated_differently": [],
        "differences": [],
        "findings_on_one_side": [],
    }
