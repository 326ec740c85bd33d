"""Inductor's passes, kernels and cache, with a real C++ compiler."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters
from torch._functorch import config as aot_config
from torch._inductor import compile_fx, config
from torch._inductor.custom_graph_pass import CustomGraphPass

import graphscope as gs
from graphscope.explorer.ranges import ends
from tests.cases import compiles, models
from tests.cases.compiles import ResNet, ScaledTanh, multiply_for_divide

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error:graphscope"),
    pytest.mark.usefixtures("afresh"),
]
X = torch.arange(32.0).reshape(4, 8) / 10 - 1


def errors(trace):
    return [(f.rule, f.step.name, f.nodes) for f in trace.findings if f.severity != "note"]


def test_a_custom_pass_that_changes_values_is_named_with_its_node():
    with gs.record(verify=True) as trace:
        compiles.compiled_bad_pass()
    assert errors(trace) == [("values-changed", "divide_to_multiply", ["mul_tensor"])]
    step = trace.find("divide_to_multiply")
    assert [node.name for node in trace.history(step, "mul_tensor").origins] == ["truediv"]
    stages = [step.name for step in trace.find("inductor").children if step.kind == "stage"]
    assert stages == ["pre_grad_passes", "AOTAutograd", "joint_graph_passes", "post_grad_passes"]
    with gs.record(verify=True) as trace:
        compiles.compiled_bad_pass_control()
    assert trace.findings == []


class Hasty(CustomGraphPass):
    def __call__(self, graph):
        multiply_for_divide(graph)

    def uuid(self):
        return None


@pytest.mark.parametrize(
    ("option", "nodes"),
    [
        ("pre_grad_custom_pass", ["truediv"]),
        ("joint_custom_pre_pass", ["div"]),
        ("joint_custom_post_pass", ["div"]),
        ("post_grad_custom_pre_pass", ["div", "div"]),  # The backward graph computes it again.
    ],
)
def test_a_faulty_pass_is_named_at_every_stage_of_training(option, nodes):
    with config.patch({option: Hasty()}), gs.record(verify=True) as trace:
        torch.compile(ScaledTanh())(X).sum().backward()
    assert errors(trace) == [("values-changed", "Hasty", [node]) for node in nodes]


@pytest.fixture(scope="module")
def training():
    with gs.record(verify=True) as trace:
        compiles.compiled_training()
    return trace


def test_training_has_its_saved_tensors_and_kernels(training):
    assert errors(training) == []
    assert sorted((row.kind, row.bytes) for row in training.saved_for_backward) == [
        ("activation", 64), ("activation", 256), ("input", 128), ("input", 256), ("parameter", 256),
    ]  # fmt: skip
    backward = training.steps[0].after.subgraphs["backward"]
    kernel = next(row for row in training.kernels if "cos" in row.nodes)
    assert kernel.nodes == ["cos", "mul"]
    assert "cos(" in kernel.code
    assert backward["cos"].tag == backward["mul"].tag == kernel.name
    assert [row.code for row in training.kernels if row.name == "extern_kernels.mm"] == [None] * 5


def test_history_leads_from_a_line_to_its_kernel_across_the_split(training):
    last = training.history("Dynamo", "hidden").events[-1]
    assert (last.kind, last.step.method, last.path) == ("fused", "forward", "sin")
    history = training.history(training.steps[-1], "cos")
    assert [node.name for node in history.origins] == ["hidden"]
    assert history.origins[0].source.startswith("compiles.py:")
    assert [event.kind for event in history.events][-2:] == ["moved", "fused"]
    assert [node.name for node in training.history(training.steps[-1], "mm").origins] == ["linear"]


def test_a_range_may_end_in_a_late_backward(training):
    split = training.find("min_cut_rematerialization_partition")
    _, after = ends(training._analysis, split.index, training.steps[-1].index)
    assert after.graph.subgraphs["backward"].by_name["cos"].tag


def resnet():
    with torch.no_grad():
        torch.compile(ResNet().eval())(torch.randn(2, 3, 8, 8))


def frozen_resnet():
    with config.patch(freezing=True):
        resnet()


def llm():
    model, inputs = models.llama(1)
    with torch.no_grad():
        torch.compile(model)(*inputs)


def training_step():
    model = ResNet()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    @torch.compile
    def step(x):
        model(x).square().mean().backward()
        optimizer.step()

    step(torch.randn(2, 3, 8, 8))


def dynamic_shapes():
    compiled = torch.compile(ScaledTanh(), dynamic=True)
    for rows in (4, 6):
        compiled(torch.randn(rows, 8)).sum().backward()


def autocast():
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        torch.compile(ScaledTanh())(X)


def branches():
    with torch.no_grad():
        torch.compile(lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: -y, (x,)))(X)


HEALTHY = [resnet, frozen_resnet, llm, training_step, dynamic_shapes, autocast, branches]


@pytest.mark.parametrize("case", HEALTHY, ids=lambda case: case.__name__)
def test_a_healthy_compile_has_no_fault_and_its_ops_reach_a_line(case):
    with gs.record(verify=True) as trace:
        case()
    assert errors(trace) == []
    assert any(check.outcome == "same" for check in trace._analysis.recording.checks)
    reached, ops = compiles.reaching_a_line(trace)
    assert ops - 1 <= reached > 0


@pytest.mark.parametrize("faulty", [False, True])
def test_weights_that_freezing_packed_for_mkl_are_checked_without_a_crash(faulty):
    # Whether a copy of a packed matrix works depends on its address, so there are many.
    layers = [torch.nn.Linear(8 * n, 8 * n + 8) for n in range(1, 17)]
    model = torch.nn.Sequential(*layers).eval()
    patch = {"freezing": True, "post_grad_custom_post_pass": Hasty() if faulty else None}
    with gs.record(verify=True) as trace, config.patch(patch), torch.no_grad():
        result = torch.compile(lambda x: model(x) / 4)(X)
    assert errors(trace) == ([("values-changed", "Hasty", ["div"])] if faulty else [])
    torch.testing.assert_close(result, model(X) * (4 if faulty else 0.25))


def kernel_ops(trace):
    return [[path.rpartition("/")[2] for path in row.nodes] for row in trace.kernels]


def test_a_kernel_in_a_branch_is_listed_once():
    with gs.record() as trace:
        branches()
    assert sorted(kernel_ops(trace)) == [["neg"], ["sin"], ["sum_1", "gt"]]


def test_a_kernel_in_a_repeated_region_is_listed_once():
    region = torch.compiler.nested_compile_region(lambda x: x.sin())
    with gs.record() as trace, torch.no_grad():
        torch.compile(lambda x: region(region(x.cos())))(X)
    assert sorted(kernel_ops(trace)) == [["cos"], ["sin"]]


def test_a_graph_that_inductor_pickles_keeps_its_passes_and_kernels(monkeypatch):
    monkeypatch.setattr(compile_fx, "fx_compile_mode", compile_fx.FxCompileMode.SERIALIZE)
    with gs.record(verify=True) as trace:
        branches()
    assert sorted(kernel_ops(trace)) == [["neg"], ["sin"], ["sum_1", "gt"]]
    assert "post_grad_passes" in [step.name for step in trace.steps]
    assert errors(trace) == []


@pytest.mark.gaps
def test_a_compile_in_another_process_is_a_gap(monkeypatch):
    monkeypatch.setattr(compile_fx, "fx_compile_mode", compile_fx.FxCompileMode.SUBPROCESS)
    with pytest.warns(RuntimeWarning, match="another process"), gs.record() as trace:
        torch.compile(lambda x: x.sin())(X)
    (gap,) = trace.gaps
    assert "TORCHINDUCTOR_FX_COMPILE_MODE" in gap


def test_a_module_that_is_compiled_ahead_of_time_has_its_weights_and_kernels():
    model = ScaledTanh()
    with gs.record() as trace, torch.no_grad():
        torch.compile(ScaledTanh.forward, fullgraph=True).aot_compile(((model, X), {}))
    assert [step.name for step in trace.steps[0].children] == ["Dynamo", "inductor"]
    assert [row.name for row in trace.constants] == ["linear.weight", "linear.bias"]
    assert ["div", "tanh", "add"] in kernel_ops(trace)


def test_aotinductor_is_recorded_and_checked(tmp_path):
    with gs.record(verify=True) as trace, config.patch(post_grad_custom_post_pass=Hasty()):
        program = torch.export.export(ScaledTanh().eval(), (X,))
        torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "net.pt2"))
    assert errors(trace) == [("values-changed", "Hasty", ["div"])]
    assert trace.find("post_grad_passes").parent.name == "compile_fx_aot"
    assert [node.name for node in trace.history("codegen", "tanh").origins] == ["tanh"]
    assert "tanh(" in trace.kernels[-1].code


def observed(model):
    """All that Dynamo and Inductor decide for a training step that breaks and recompiles."""
    torch.compiler.reset()
    counters.clear()
    model, guards = copy.deepcopy(model), []

    def keep(found):
        guards.append(sorted((guard.guard_type, guard.name) for guard in found))
        return [True] * len(found)

    compiled = torch.compile(model, options={"guard_filter_fn": keep})
    step = torch.compile(lambda x: compiled(x).backward(), backend="eager")
    torch.manual_seed(1)
    compiled(X).backward(), step(X[:2])
    seen = {kind: dict(counters[kind]) for kind in ("frames", "graph_break", "stats")}
    results = [parameter.grad.numpy().tobytes() for parameter in model.parameters()]
    return seen, [len(of_frame) for of_frame in guards], results, torch.rand(1).item()


def test_recording_changes_no_result_guard_break_or_frame():
    model = compiles.BrokenInTwo()
    plain = observed(model)
    with gs.record(verify=True) as trace:
        recorded = observed(model)
    assert recorded == plain
    assert [step.name for step in trace.steps if "hook" in step.name] == []


def cached():
    torch.compiler.reset()
    counters.clear()
    torch.compile(ScaledTanh())(X).sum().backward()
    return counters["aot_autograd"]["autograd_cache_hit"]


def test_a_cache_hit_is_a_step_and_recording_leaves_the_keys_alone(monkeypatch, tmp_path):
    from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
    from torch._inductor.codecache import FxGraphCache

    for cache in (AOTAutogradCache, FxGraphCache):
        folder = str(tmp_path / cache.__name__)
        monkeypatch.setattr(cache, "_get_tmp_dir", staticmethod(lambda folder=folder: folder))
    with config.patch(fx_graph_cache=True), aot_config.patch(enable_autograd_cache=True):
        with gs.record(verify=True):
            assert cached() == 0
        entries = sorted(tmp_path.rglob("*"))
        assert not any(b"graphscope" in e.read_bytes() for e in entries if e.is_file())
        assert cached() == 1
        with gs.record() as trace:
            assert cached() == 1
        assert [step.name for step in trace.find("inductor").children][-1] == "cache hit"
        assert "fx_graph_cache = False" in str(trace.summary)
        with aot_config.patch(enable_autograd_cache=False), gs.record() as trace:
            cached()
        hits = [step.method for step in trace.steps if step.name == "cache hit"]
        assert hits == ["forward", "backward"]
        assert sorted(tmp_path.rglob("*")) == entries
        with config.patch(fx_graph_cache=False), gs.record() as trace:
            cached()
        assert trace.kernels


WITHOUT_EXECUTORCH = """
import gc, importlib, sys, weakref
sys.modules.update(executorch=None, torchao=None)
import torch, graphscope as gs
from graphscope.capture.recorder import all_hooks
from tests.cases import compiles

with gs.record(verify=True) as trace:
    compiles.compiled_training()
    compiles.fx_partitioned()
assert trace.kernels and trace.graph_breaks, trace
rows = [hook for hook in all_hooks() if hook.module.startswith("torch.")]
for hook in rows:
    function = importlib.import_module(hook.module)
    for name in hook.path.split("."):
        function = getattr(function, name)
    assert "graphscope" not in function.__code__.co_filename, hook
torch.compiler.reset()
graphs = []
def forgetful(module, inputs):
    graphs.append(weakref.ref(module))
    return lambda x: (x,)
with gs.record(verify=True) as trace:
    torch.compile(lambda x: x.sin(), backend=forgetful)(torch.ones(2))
torch.compiler.reset()
gc.collect()
assert graphs[0]() is None
"""


def test_it_needs_no_executorch_and_every_hook_is_there_and_goes():
    command = [sys.executable, "-W", "error:graphscope", "-c", WITHOUT_EXECUTORCH]
    ran = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
