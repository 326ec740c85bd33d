"""An op that no library has is named, with its line and the step that made it."""

import json
import subprocess
import sys
from unittest import mock

import pytest
import torch
from executorch.exir import to_edge
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass

import graphscope as gs
from tests.analysis.loading import exported, lowered, opened, runtime_log
from tests.cases import RELEASE, loads

pytestmark = pytest.mark.slow

X = torch.ones(2, 4)
HAS_BUCKETIZE = RELEASE >= (1, 6)
LIBRARY = torch.library.Library("loading_tests", "DEF")
LIBRARY.define("triple(Tensor x) -> Tensor")
LIBRARY.define("triple.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
LIBRARY.impl("triple", lambda x: 3 * x, "CompositeExplicitAutograd")


def found(trace):
    findings = [finding for finding in trace.findings if finding.rule != "not-delegated"]
    return [(f.rule, f.severity, f.step.name, f.nodes) for f in findings]


def test_a_decomposition_brings_in_an_op_that_the_user_never_wrote(capfd):
    trace, program = lowered("no_kernel")
    assert found(trace) == [("no-kernel", "error", "run_decompositions", ["sort"])]
    (finding,) = trace.findings
    assert finding.sources == ["loads.py:39"]
    assert finding.message == (
        "No known library has a kernel for aten::sort.values, so the file will not load. "
        "run_decompositions made sort from aten.argsort.default, at loads.py:39. "
        "Loading fails with error 0x14."
    )
    assert "kernel 'aten::sort.values' not found" in runtime_log(capfd, program, X)


@pytest.mark.parametrize(
    "name",
    [
        *("no_kernel_control", "kernel_missing_control", "demanding_inputs"),
        *("quantized_library", "quantized_library_control"),
        *("backend_not_linked", "backend_not_linked_control"),
    ],
)
def test_what_merely_has_to_be_linked_is_no_finding(name, tmp_path):
    trace, program = lowered(name)
    assert found(trace) == found(opened(program, tmp_path)) == []


def test_an_op_is_judged_by_the_executorch_of_the_recording(capfd, tmp_path):
    trace, program = lowered("kernel_missing")
    log = runtime_log(capfd, program, torch.ones(2, 5), torch.linspace(-1, 1, 3))
    if HAS_BUCKETIZE:
        assert (log, found(trace), found(opened(program, tmp_path))) == (None, [], [])
    else:
        assert "Missing operator" in log
        assert found(trace) == [("no-kernel", "error", "export", ["bucketize"])]
        assert "From ExecuTorch 1.6 on, portable_ops_lib has" in trace.findings[0].message
        assert [finding.severity for finding in opened(program, tmp_path).findings] == ["warning"]


ELSEWHERE = """
import json, sys
from importlib import metadata

sys.modules.update(torch=None, executorch=None)
metadata.distributions = lambda **wanted: []
import graphscope as gs

def read(trace):
    findings = [[finding.severity, finding.nodes] for finding in trace.findings]
    return findings, [row.name for row in trace.operators if row.library is None]

print(json.dumps([read(gs.load(path)) for path in sys.argv[1:]]))
"""


def test_files_are_judged_where_neither_torch_nor_executorch_is_installed(tmp_path):
    (tmp_path / "sort.pte").write_bytes(lowered("no_kernel")[1].buffer)
    trace, program = lowered("kernel_missing")
    (tmp_path / "bins.pte").write_bytes(program.buffer)
    trace.save(tmp_path / "bins.gscope", source=False)
    paths = [tmp_path / name for name in ("sort.pte", "bins.pte", "bins.gscope")]
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, *paths], capture_output=True, check=True
    )
    sort, bins, saved = json.loads(done.stdout)
    assert sort == [[["error", ["aten_sort"]]], ["aten::sort.values"]]
    assert bins == [[["note", ["aten_bucketize"]]], []]
    lacking = [[["error", ["bucketize"]]], ["aten::bucketize.Tensor_out"]]
    assert saved == ([[], []] if HAS_BUCKETIZE else lacking)


def test_an_op_in_a_branch():
    trace, _ = lowered("no_kernel_in_branch")
    assert found(trace) == [("no-kernel", "error", "export", ["true_graph_0/avg_pool3d"])]


class PoolTwice(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        if op == ops.edge.aten.relu.default:
            op, args = ops.edge.aten.avg_pool3d.default, (args[0], [1, 1, 1])
        return super().call_operator(op, args, kwargs, meta)


def test_a_pass_answers_for_its_own_op_and_the_export_for_the_models():
    with gs.record() as trace:
        pool = torch.nn.functional.avg_pool3d
        program = exported(lambda x: pool(x, 1).relu(), torch.ones(1, 1, 2, 2, 2))
        to_edge(program).transform([PoolTwice()]).to_executorch()
    assert found(trace) == [
        ("no-kernel", "error", "export", ["avg_pool3d"]),
        ("no-kernel", "error", "PoolTwice", ["aten_avg_pool3d_default_1"]),
    ]


def test_one_method_of_two_is_blamed_once_however_often_it_is_lowered():
    with gs.record() as trace:
        methods = {"good": exported(torch.relu), "bad": exported(lambda x: x.sort().values)}
        to_edge(methods).to_executorch()
        to_edge(methods).to_executorch()
    assert found(trace) == [("no-kernel", "error", "export", ["sort"])]
    assert trace.findings[0].step == [step for step in trace.steps if step.name == "export"][1]


def test_an_op_from_before_the_recording_is_found_in_the_file():
    edge = to_edge(exported(lambda x: x.sort().values))
    with gs.record() as trace:
        edge.to_executorch()
    assert found(trace) == [("no-kernel", "error", "to_executorch", ["aten_sort_default"])]
    assert trace.findings[0].sources[0].startswith("loading.py:")


def test_a_custom_op_is_a_warning_until_its_kernel_is_seen(capfd):
    from executorch.extension.pybindings import portable_lib

    def record():
        with gs.record() as trace:
            program = loads.lower(exported(torch.ops.loading_tests.triple))
        return trace, program

    trace, program = record()
    assert found(trace) == [("no-kernel", "warning", "export", ["triple"])]
    assert "the app must link one of its own" in trace.findings[0].message
    assert "Missing operator" in runtime_log(capfd, program, X)
    names = ["loading_tests::triple.out"]
    with mock.patch.object(portable_lib, "_get_operator_names", return_value=names):
        trace, _ = record()
    assert found(trace) == [("no-kernel", "note", "export", ["triple"])]
