"""Files that earlier releases and other versions of torch wrote open, without torch."""

import json
import shutil
import subprocess
import sys

import pytest

import graphscope as gs
from graphscope import formats
from tests.explorer.asking import inspect
from tests.formats.samples import FIXTURES, edited, members

PAIRS = ["torch-2.13.0-executorch-1.4.1", "torch-2.15.0-executorch-1.6.0"]

WITHOUT_TORCH = """
import json, sys
sys.modules.update(torch=None, executorch=None, sympy=None, numpy=None)
import graphscope as gs

def targets(graph):
    return [node.target for node in graph.nodes if node.op == "call_function"]
"""


def answer(code, folder):
    program = f"{WITHOUT_TORCH}\n{code}\nprint(json.dumps(answer))"
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.slow
def test_the_files_of_each_supported_pair_open(pair):
    code = """
block, edge, record = map(gs.load, ["block.pt2", "edge.pt2", "split.etrecord"])
answer = {
    "block": [block.steps[0].after["linear"].type, [row.name for row in block.constants]],
    "edge": sorted(map(targets, edge.steps[0].after.subgraphs.values())),
    "steps": [step.name for step in record.steps],
    "delegates": [[row.key, row.backend] for row in record.delegates],
    "inside": [targets(graph) for graph in record.steps[-1].after.subgraphs.values()],
}
"""
    assert answer(code, FIXTURES / pair) == {
        "block": ["f32[s77,6]", ["layers.0.weight", "layers.0.bias", "calls", "offset"]],
        "edge": [["aten.cos.default"], ["aten.sin.default", "aten.sin.default"]],
        "steps": ["exported_program", "edge_dialect_exported_program", "delegates (inferred)"],
        "delegates": [
            ["forward/lowered_module_0", "XnnpackBackend"],
            ["forward/lowered_module_1", "XnnpackBackend"],
        ],
        "inside": [["aten.linear.default", "aten.relu.default"], ["aten.linear.default"]],
    }


@pytest.mark.slow
def test_a_version_1_trace_always_opens_whole():
    """The file is never written again: it stands for every trace that users have kept.

    It is one recording, with value checks, of delegate_info_one_call and then stale_tag_faulty.
    """
    code = """
trace = gs.load("version-1.gscope")
culprit, failed = trace.find("restore_provenance"), trace.steps[116]
linear = trace.steps[48].before._graph.by_name["linear"]
quant = trace.steps[61].after["dequantize_per_channel"].quant[0]
history = trace.history(88, "lowered_module_0/aten_linear_default")
checks = trace._analysis.recording.checks
answer = {
    "steps": [len(trace.steps), culprit.index, culprit.kind, culprit.parent.name],
    "tags": [[row.after.name, row.before.tag, row.after.tag] for row in culprit.diff.changed],
    "findings": [[row.severity, row.rule, row.step.index, row.nodes] for row in trace.findings],
    "failure": [failed.name, failed.error.type, failed.error.root.type],
    "delegates": [[row.key, row.backend, row.size, row.round.index] for row in trace.delegates],
    "info": trace.delegates[1].info["sha256"][:8],
    "refusal": [trace.not_delegated[-1].name, trace.not_delegated[-1].reasons],
    "node": [str(linear.type), linear.args, linear.module, linear.source.code],
    "quant": [quant.granularity, quant.dtype, quant.quant_min, quant.quant_max],
    "origins": [node.name for node in history.origins],
    "sqnr": [round(check.sqnr, 1) for check in checks if check.outcome == "quantized"],
    "drawn": 'data-node="getitem_2"' in culprit.diff.to_svg(),
}
"""
    assert answer(code, FIXTURES) == {
        "steps": [119, 112, "pass", "transform"],
        "tags": [["getitem_2", None, "tag0"], ["getitem_3", None, "tag0"]],
        "findings": [
            ["note", "values-changed", 30, []],
            ["note", "values-changed", 56, []],
            ["error", "stale-delegation-tag", 112, ["getitem_2", "getitem_3"]],
            ["error", "pass-raised", 116, []],
        ],
        "failure": ["XnnpackBackend", "Exception", "AssertionError"],
        "delegates": [
            ["forward/lowered_module_0", "ChecksumBackend", 16, 24],
            ["forward/submodule_1/lowered_module_0", "ChecksumBackend", 33, 24],
            ["forward/lowered_module_0", "XnnpackBackend", 1616, 88],
        ],
        "info": "a4c19eba",
        "refusal": ["aten_mul_tensor", ["not enabled precision types"]],
        "node": [
            "f32[2,8]",
            ["x", "value_weight", "value_bias"],
            ["value"],
            "return self.value(x) * torch.sigmoid(self.gate(x))",
        ],
        "quant": ["channel", "i8", -127, 127],
        "origins": ["linear"],
        "sqnr": [50.5, 50.5],
        "drawn": True,
    }


@pytest.mark.parametrize("member", ["recording.json", "graphs.json", "tables.json"])
def test_a_new_file_has_every_field_of_version_1_under_its_name(member, tmp_path):
    def keeps(old, new):
        if isinstance(old, dict):
            return all(key in new and keeps(item, new[key]) for key, item in old.items())
        if isinstance(old, list):
            return len(old) == len(new) and all(map(keeps, old, new))
        return old == new

    gs.load(FIXTURES / "version-1.gscope").save(tmp_path / "new.gscope")
    old, new = members(FIXTURES / "version-1.gscope"), members(tmp_path / "new.gscope")
    old_content, new_content = json.loads(old[member]), json.loads(new[member])
    if member == "recording.json":
        # A detail that may quote outside words is now saved as `part` and `said`.
        for check in new_content["checks"]:
            if check["said"]:
                check["detail"] = f"{check['part']}: {check['said']}"
    assert keeps(old_content, new_content)


@pytest.mark.gaps
def test_the_failures_in_an_older_file_are_known_as_such(tmp_path):
    failed_hook = "the check Values failed: KeyError: 3"
    message = "graphscope could not finish checking stale-val. Faults. The rule raised KeyError: 4"

    def add_failures(content):
        content["gaps"] = ["another thread was not recorded"]
        content["steps"][0]["gaps"] = [failed_hook]
        content["summary"]["findings"] = [
            {"rule": "stale-val", "severity": "note", "step": 0, "nodes": [], "message": message}
        ]

    path = shutil.copy(FIXTURES / "version-1.gscope", tmp_path)
    recording = formats.load(edited(path, "recording.json", add_failures))
    assert recording.internal_errors == (failed_hook,)
    assert recording.summary.findings == ()
    assert recording.summary.gaps == ("the rule stale-val failed: KeyError: 4",)


def test_an_etrecord_lists_what_stayed_outside_and_each_constant_once():
    trace = gs.load(FIXTURES / PAIRS[0] / "split.etrecord")
    (row,) = trace.not_delegated
    assert row.reasons == ["unknown: the rounds were not recorded"]
    assert inspect(trace, trace.steps[-1], row.path)["Delegation"][-1] == ("reason", row.reasons[0])
    names = [row.name for row in trace.constants]
    assert len(names) == len(set(names)) == 4
