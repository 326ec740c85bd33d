"""What the real runtime logs leads to the node that it is about."""

import pytest
import torch
from executorch.exir import to_edge
from torch import nn
from torch.export import Dim, export

import graphscope as gs
from tests.analysis.loading import Net, exported, lowered, opened, runtime_log
from tests.cases import loads

pytestmark = pytest.mark.slow

X = torch.ones(2, 4)
IDS, IMAGE, SCALE = loads.lookup_inputs()


def paths(trace, log):
    return [node.path for node in trace.locate(log)]


def test_each_line_on_a_missing_kernel_and_the_whole_log(capfd, tmp_path):
    trace, program = lowered("no_kernel")
    log = runtime_log(capfd, program, X)
    (node,) = trace.locate(log)
    assert (node.path, node.source) == ("aten_sort_default", "loads.py:39")
    for words in ("not found", "Missing operator", "There are 1 instr", "Failed to load method"):
        line = next(line for line in log.splitlines() if words in line)
        assert trace.locate(line) == [node]
    assert paths(opened(program, tmp_path), log) == ["aten_sort"]


def test_a_backend_that_is_not_linked(capfd):
    trace, program = lowered("backend_not_linked")
    log = runtime_log(capfd, program, X)
    assert paths(trace, log) == paths(trace, log.splitlines()[-1]) == ["executorch_call_delegate"]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (loads.lookup_inputs(17), ["ids"]),
        ((IDS.int(), IMAGE, SCALE), ["ids"]),
        ((IDS, torch.ones(1, 2, 3, 4), SCALE), ["image"]),
        ((IDS[0], IMAGE, SCALE), ["ids"]),
        ((IDS, IMAGE, 4), ["scale"]),
        ((IDS, IMAGE, IMAGE), ["scale"]),
        ((IDS, IMAGE), ["ids", "image", "scale"]),
        ((IDS + 50, IMAGE, SCALE), ["aten_embedding_default"]),
    ],
)
def test_a_call_that_the_runtime_refuses(inputs, expected, capfd):
    trace, program = lowered("demanding_inputs")
    assert paths(trace, runtime_log(capfd, program, *inputs)) == expected


def test_the_bindings_of_1_4_leave_out_a_space():
    line = "Input 1for method forward should be contiguous or channels-last."
    assert paths(lowered("demanding_inputs")[0], line) == ["image"]


def test_an_instruction_in_a_branch_is_told_from_the_other_calls_of_its_op(capfd, tmp_path):
    def pick(x, index):
        first = x.index_select(0, index * 0)
        return first + torch.cond(x.sum() > 0, lambda: x.index_select(0, index), lambda: -x[:1])

    with gs.record() as trace:
        program = loads.lower(exported(pick, X, torch.tensor([1])))
    log = runtime_log(capfd, program, X, torch.tensor([9]))
    (node,) = trace.locate(log)
    assert node.target == "aten.index_select.out" and "/" in node.path
    assert paths(opened(program, tmp_path), log) == ["aten_index_select_1"]
    (complaint,) = (line for line in log.splitlines() if "op_index_select.cpp" in line)
    assert len(trace.locate(complaint)) == 2


def test_a_delegate_that_fails(capfd):
    def add(x, y):
        return x.abs().erf() + y

    with gs.record() as trace:
        rows = {0: Dim("rows", max=8)}
        inputs = torch.ones(4, 4), torch.ones(4, 4)
        program = export(Net(add), inputs, dynamic_shapes=((rows, rows),))
        program = loads.lower(program, loads.xnnpack())
    first, second = trace.operators[0].nodes
    log = runtime_log(capfd, program, torch.ones(4, 4), torch.ones(3, 4))
    assert paths(trace, log) == [second]
    line = "E 00:00:25.912566 executorch:method.cpp:540] CALL_DELEGATE execute failed at "
    assert paths(trace, f"{line}instruction 0: 0x10") == [first]
    (complaint,) = (line for line in log.splitlines() if "XNNExecutor" in line)
    assert paths(trace, complaint) == [first, second]


def test_weights_whose_file_is_missing(capfd, tmp_path):
    with gs.record() as trace:
        program = loads.lower(export(nn.Linear(4, 3), (X,)), external_constants=True)
    log = runtime_log(capfd, program, X)
    assert paths(trace, log) == ["p_weight", "p_bias"]
    assert paths(opened(program, tmp_path), log) == ["weight", "bias"]
    assert paths(trace, "Cannot retrieve external tensor with fqn: bias. The map") == ["p_bias"]


def test_a_weight_of_a_delegate_goes_by_its_hash(tmp_path):
    trace, program = lowered("backend_not_linked_control")
    key = next(iter(program._named_data.pte_data))
    line = f"[XNNCompiler.cpp:194] Failed to get constant data for key {key} from named_data_map."
    assert paths(trace, line) == ["lowered_module_0/p_0_weight"]
    assert paths(opened(program, tmp_path), line) == ["executorch_call_delegate"]


def test_a_line_fits_several_methods_until_the_log_names_one(capfd):
    with gs.record() as trace:
        program = to_edge({"a": exported(torch.relu), "b": exported(torch.sin)}).to_executorch()
    log = runtime_log(capfd, program, X.double(), method="b")
    assert paths(trace, log) == ["b/inputs_0"]
    assert paths(trace, "Input 0 has unexpected scalar type") == ["a/inputs_0", "b/inputs_0"]


def test_an_operator_without_an_overload_is_logged_with_a_dot():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2, 4))

        def forward(self, x):
            return self.total.add_(x) * x

    with gs.record() as trace:
        loads.lower(export(Counter(), (X,)))
    # The place of the write differs between releases.
    line = "KernelCall failed at instruction 0:{} in operator aten::copy_.: 0x12\n"
    (node,) = trace.locate(line.format(1) + line.format(2))
    assert node.target == "aten.copy_.default"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Model loaded.",
        "KernelCall failed at instruction 0:1 in operator aten::sort.values: 0x12",
        "CALL_DELEGATE execute failed at instruction 2: 0x10",
        "Backend VulkanBackend is not registered.",
        "Error resizing tensor at input 1",
        "a" * 200_000,
    ],
    ids=lambda text: text[:20],
)
def test_a_line_about_another_file_leads_nowhere(text):
    nodes = lowered("no_kernel")[0].locate(text)
    assert nodes == [] and "No line of that text" in nodes._repr_html_()


def test_bytes_are_refused():
    with pytest.raises(gs.GraphscopeError, match="as a str, not a bytes"):
        lowered("no_kernel")[0].locate(b"Missing operator")
