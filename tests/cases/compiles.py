"""Runs of torch.compile and of plain FX partitioners. Each docstring gives the right answer."""

import contextlib
import operator

import torch
from torch import fx, nn

aten = torch.ops.aten


@contextlib.contextmanager
def compiling_afresh(**options):
    """Turns the graph caches off, and keeps the first C++ build short. Needs a C++ compiler."""
    from torch._functorch import config as aot_config
    from torch._inductor import config as inductor_config

    quick = {"cpp.vec_isa_ok": True, "cpp.simdlen": 1, "cpp_cache_precompile_headers": False}
    torch.compiler.reset()
    with (
        aot_config.patch(enable_autograd_cache=False),
        inductor_config.patch(fx_graph_cache=False, compile_threads=1, **quick, **options),
    ):
        yield


class ScaledTanh(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        return (self.linear(x) / 4.0).tanh() + x


def _compile_without_division(factor):
    def divide_to_multiply(graph):
        for node in graph.find_nodes(op="call_function", target=aten.div.Tensor):
            with graph.inserting_before(node):
                x, divisor = node.args
                product = graph.call_function(aten.mul.Tensor, (x, factor(divisor)))
            node.replace_all_uses_with(product, propagate_meta=True)
            graph.erase_node(node)

    torch.manual_seed(0)
    model, inputs = ScaledTanh().eval(), (torch.randn(4, 8),)
    with compiling_afresh(post_grad_custom_post_pass=divide_to_multiply), torch.no_grad():
        eager, compiled = model(*inputs), torch.compile(model)(*inputs)
    return {"inputs": inputs, "eager": eager, "compiled": compiled}


def compiled_bad_pass():
    """divide_to_multiply, the post_grad_custom_post_pass, turns `/ 4.0` into `* 4.0`.

    It replaces the node div (truediv in Dynamo's graph) with mul_tensor; Inductor's passes change
    nothing. The result is off by up to 0.84 (3.3 dB) and is that of the model with `* 4.0` in it.
    """
    return _compile_without_division(lambda divisor: divisor)


def compiled_bad_pass_control():
    """The same edit with `* 0.25`: the result is within 1e-7 of eager's."""
    return _compile_without_division(lambda divisor: 1 / divisor)


class BrokenInTwo(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(8, 16, bias=False)
        self.second = nn.Linear(16, 4, bias=False)

    def forward(self, x):
        hidden = self.first(x).sin()
        torch._dynamo.graph_break()
        return self.second(hidden).tanh().sum()


def compiled_training():
    """Two Dynamo graphs give two joint, two forward and two backward graphs. Nothing is wrong.

        compile id   Dynamo's graph      forward saves         backward's ops
        0/0          linear, sin         x, mm                 cos, mul, permute, mm
        1/0          linear, tanh, sum   weight, hidden, mm    10, among them tanh, computed again

    The backward graphs are compiled inside `backward()`, 1/0 first. The gradients are within 1e-6
    of eager's. Saved tensors are extra outputs of a forward graph: 3 and 4, where Dynamo's graph
    has 1.
    """
    torch.manual_seed(0)
    model, inputs = BrokenInTwo(), (torch.randn(4, 8),)
    parameters = list(model.parameters())
    eager = torch.autograd.grad(model(*inputs), parameters)
    with compiling_afresh():
        torch.compile(model)(*inputs).backward()
    return {"inputs": inputs, "eager": eager, "compiled": tuple(p.grad for p in parameters)}


# Partitioning with torch.fx alone


def _around_cumsum(x, y):
    total = x + y
    gate = torch.relu(total)
    running = torch.cumsum(gate, 0)
    mixed = running * gate
    return torch.relu(mixed - total)


def fx_partitioned():
    """Two ways to cut one graph at cumsum. Both results compute exactly what the function does.

    partition_and_fuse gives fused_1 = {add, relu} and fused_0 = {mul, sub, relu_1}, and leaves
    cumsum between them at top level: one partition would make a cycle. fused_1 runs first and has
    two outputs. split_module gives submod_0 = {add, relu}, submod_1 = {cumsum} and submod_2 =
    {mul, sub, relu_1}.
    """
    from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
    from torch.fx.passes.operator_support import OperatorSupportBase
    from torch.fx.passes.split_module import split_module

    class AllButCumsum(OperatorSupportBase):
        def is_node_supported(self, submodules, node):
            return node.op == "call_function" and node.target is not torch.cumsum

    def stage(node):
        return {"add": 0, "relu": 0, "cumsum": 1}.get(node.name, 2)

    torch.manual_seed(0)
    partitioner = CapabilityBasedPartitioner(fx.symbolic_trace(_around_cumsum), AllButCumsum())
    fused = partitioner.partition_and_fuse()
    whole = fx.symbolic_trace(_around_cumsum)
    split = split_module(whole, whole, stage)
    return {"fused": fused, "split": split, "inputs": (torch.randn(4), torch.randn(4))}


class ResNet(nn.Module):
    """Its batch norms write to their buffers in training, and it has in-place ops and dropout."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4))
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(4, 2))

    def forward(self, x):
        x = self.stem(x)
        y = self.block(x)
        y += x
        return self.head(y.relu().mean((2, 3)))


def multiply_for_divide(graph):
    """A faulty pass for any stage: Dynamo's graph has Python's operator, the others ATen's."""
    wrong = {operator.truediv: operator.mul, aten.div.Tensor: aten.mul.Tensor}
    for node in graph.nodes:
        node.target = wrong.get(node.target, node.target)


def reaching_a_line(trace):
    """How many ops after the post-grad passes have an origin with a source line, of how many."""
    histories = []
    for step in trace.steps:
        if step.name == "post_grad_passes" and step.after is not None:
            ops = [node for node in step.after.nodes if node.op == "call_function"]
            histories += [trace.history(step, node) for node in ops]
    with_a_line = sum(any(node.source for node in history.origins) for history in histories)
    return with_a_line, len(histories)


# Faults that were reported to PyTorch. Each function tells whether the installed one has its fault.


def _is_miscompiled(function, *inputs):
    def results(call):
        own = [tensor.clone() for tensor in inputs]
        return [call(*own), *own]

    with compiling_afresh():
        pairs = zip(results(torch.compile(function)), results(function), strict=True)
        return not all(torch.allclose(compiled, eager, atol=1e-4) for compiled, eager in pairs)


def _noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def attention_with_permuted_key(order=(0, 2, 3, 1)):
    """An attention pattern takes any permute of the key for a transpose. (0, 1, 3, 2) is one."""

    def attend(query, key, value):
        return torch.softmax(query @ key.permute(order) * 0.5, -1) @ value

    return _is_miscompiled(attend, *_noise(3, 1, 4, 4, 4))


def backup_before_update(scale=None):
    """remove_noop_ops drops the copy, so the backup gets the new state. With a scale it is kept."""

    def update(backup, state):
        backup[0:, :] = state[0:, :] if scale is None else state[0:, :] * scale
        return state.mul_(3)

    return _is_miscompiled(update, *_noise(2, 3, 4))


def mirror_added_in_place(writes_a_row=True):
    """One kernel writes x while it reads x's mirror image. Without the row, there are two loops."""

    def update(x, row, values):
        if writes_a_row:
            x[row] = values
        return x.add_(x.flip(0))

    return _is_miscompiled(update, _noise(4, 8), torch.tensor([1]), _noise(1, 8))
