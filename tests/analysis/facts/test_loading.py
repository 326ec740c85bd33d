"""What a file needs linked, and what it demands of its inputs."""

import json
from dataclasses import replace

import pytest
import torch
import yaml
from executorch.exir import to_edge

import graphscope as gs
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli import main
from graphscope.formats.pte.program import short_dtype_of
from tests.analysis.loading import exported, lowered, opened
from tests.cases import loads

pytestmark = pytest.mark.slow


def linked(trace):
    return [(row.method, row.name, row.library, row.dtypes) for row in trace.operators]


def card(trace, section=0):
    return analysis_of(trace).sections[section].cards[-1]


def card_rows(trace):
    return [tuple(cell.text for cell in row.cells) for row in card(trace).first_rows]


def test_quantize_ops_outside_a_delegate_name_their_library():
    trace, _ = lowered("quantized_library")
    rows = [row for row in trace.operators if row.library == "quantized_ops_lib"]
    assert [(row.name, row.dtypes, len(row.nodes)) for row in rows] == [
        ("quantized_decomposed::dequantize_per_tensor.out", ["f32", "i8"], 3),
        ("quantized_decomposed::quantize_per_tensor.out", ["f32", "i8"], 2),
    ]
    assert card(trace).caption == "to link: portable_ops_lib, quantized_ops_lib"
    control, _ = lowered("quantized_library_control")
    assert linked(control) == [("forward", "XnnpackBackend", "xnnpack_backend", ["f32"])]


def test_a_backend_has_its_calls_and_the_lines_inside_them():
    trace, _ = lowered("backend_not_linked")
    (row,) = trace.operators
    assert (row.name, row.kind, row.library) == ("VulkanBackend", "backend", "vulkan_backend")
    assert row.nodes == ["executorch_call_delegate"]
    assert [line.partition(":")[0] for line in row.sources] == ["linear.py", "activation.py"]
    assert (card(trace).headline, card(trace).caption) == ("1 backend", "to link: vulkan_backend")
    assert ">vulkan_backend</td>" in trace.operators._repr_html_()


@pytest.mark.parametrize("name", loads.CASES)
def test_a_file_and_a_saved_trace_give_the_rows_of_the_recording(name, tmp_path):
    trace, program = lowered(name)
    trace.save(tmp_path / "run.gscope")
    saved = gs.load(tmp_path / "run.gscope")
    assert (saved.operators, saved.inputs) == (trace.operators, trace.inputs)
    assert linked(opened(program, tmp_path)) == linked(trace)


@pytest.mark.parametrize("name", ["quantized_library", "no_kernel_in_branch", "demanding_inputs"])
def test_the_command_prints_what_gen_oplist_takes_and_finds(name, tmp_path, capsys):
    from executorch.codegen.tools.gen_oplist import gen_oplist

    trace, program = lowered(name)
    (tmp_path / "model.pte").write_bytes(program.buffer)
    capsys.readouterr()
    assert main(["report", str(tmp_path / "model.pte"), "--operators"]) == 0
    printed = capsys.readouterr()
    assert "link portable_ops_lib" in printed.err
    gen_oplist(tmp_path / "ours.yaml", root_ops=printed.out)
    gen_oplist(tmp_path / "theirs.yaml", model_file_path=str(tmp_path / "model.pte"))
    ours, theirs = (
        yaml.safe_load((tmp_path / f"{n}.yaml").read_text()) for n in ("ours", "theirs")
    )
    assert ours["operators"].keys() == theirs["operators"].keys()
    for row in trace.operators:
        tensors = "|".join(
            key.removeprefix("v1/") for key in theirs["et_kernel_metadata"][row.name]
        )
        numbers = {int(tensor.partition(";")[0]) for tensor in tensors.split("|")}
        assert row.dtypes == sorted(map(short_dtype_of, numbers))


def test_the_card_says_what_the_inputs_must_be(tmp_path):
    trace, program = lowered("demanding_inputs")
    assert card_rows(trace)[:3] == [
        ("input 0, ids", "i64[1,≤16] · contiguous"),
        ("input 1, image", "f32[1,2,3,3] · channels-last"),
        ("input 2, scale", "int · always 3"),
    ]
    assert [row.dynamic_dims for row in trace.inputs] == [[1], [], []]
    file = opened(program, tmp_path)
    assert card_rows(file)[0] == ("input 0", "at most i64[1,16] · contiguous")
    assert [row.dynamic_dims for row in file.inputs] == [None, [], []]


def test_many_inputs_that_are_alike_share_a_row():
    with gs.record() as trace:
        to_edge(exported(lambda *xs: sum(xs), *(torch.ones(2) for _ in range(7)))).to_executorch()
    assert card_rows(trace)[0] == ("input 0, inputs_0, and 6 more", "f32[2] · contiguous")
    assert len(trace.inputs) == 7


def test_each_method_and_model_has_its_rows_and_a_build_takes_the_whole_file(tmp_path, capsys):
    with gs.record() as trace:
        to_edge({"a": exported(torch.relu), "b": exported(torch.sin)}).to_executorch()
        loads.no_kernel_control()
    assert [(row.model, row.method, row.name) for row in trace.operators][:3] == [
        ("Net", "a", "aten::relu.out"),
        ("Net", "b", "aten::sin.out"),
        ("TopRanker", "forward", "aten::addmm.out"),
    ]
    assert trace.operators[1].nodes == ["b/aten_sin_default"]
    assert card(trace).note.endswith('_SELECT_OPS_LIST="aten::relu.out,aten::sin.out"')
    trace.save(tmp_path / "run.gscope")
    capsys.readouterr()
    assert main(["report", str(tmp_path / "run.gscope"), "--operators", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)) == 5


def test_a_finding_in_json_has_its_lines(tmp_path, capsys):
    lowered("no_kernel")[0].save(tmp_path / "run.gscope")
    capsys.readouterr()
    assert main(["check", str(tmp_path / "run.gscope"), "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)
    assert (finding["rule"], finding["sources"]) == ("no-kernel", ["loads.py:39"])


def test_a_comparison_says_what_else_must_be_linked():
    comparison = gs.compare(lowered("no_kernel_control")[0], lowered("no_kernel")[0])
    assert "+aten::sort.values, −aten::topk.values" in str(comparison.summary)


def test_an_etrecord_cannot_tell(tmp_path, capsys):
    program = to_edge(exported(torch.relu), generate_etrecord=True).to_executorch()
    program.get_etrecord().save(tmp_path / "etrecord.bin")
    trace = gs.load(tmp_path / "etrecord.bin")
    assert "unknown without a .pte" in trace.operators._repr_html_()
    assert "unknown without a .pte" in card(trace).caption
    capsys.readouterr()
    assert main(["report", str(tmp_path / "etrecord.bin"), "--operators"]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and "does not tell its operators" in printed.err


def test_an_older_trace_has_its_libraries_but_no_dtypes_or_inputs():
    recording = analysis_of(lowered("no_kernel")[0]).recording
    (pte,) = recording.ptes
    plans = tuple(replace(plan, kernels=None, inputs=None) for plan in pte.plans)
    older = replace(recording, ptes=(replace(pte, plans=plans, executorch=""),))
    trace = Trace(lambda: older)
    assert linked(trace) == [
        ("forward", "aten::addmm.out", "portable_ops_lib", None),
        ("forward", "aten::permute_copy.out", "portable_ops_lib", None),
        ("forward", "aten::sort.values", None, None),
    ]
    assert "inputs must be is unknown" in card(trace).note
    assert "unknown" in trace.inputs._repr_html_()
    assert [node.path for node in trace.locate("Error resizing tensor at input 0")] == ["x"]
