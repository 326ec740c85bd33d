"""`gs.shrink` beside torch's minifier, and the time of shrinking beside that of one lowering."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import graphscope as gs
from benchmarks.workloads import Figure, Workloads


@dataclass(frozen=True)
class Result:
    ops: int
    trials: int


def run(workloads: Workloads) -> Iterator[Figure]:
    yield from _beside_the_minifier()
    yield from _beside_one_lowering()


def _beside_one_lowering() -> Iterator[Figure]:
    """The lowering that the times are set against is the healthy one, and is not recorded."""
    import torch

    from graphscope.experiments.program_copy import program_copy
    from graphscope.experiments.shrink.pass_cut import smallest_pass_cut
    from tests.cases import models

    healthy = partial(_lower_to_tosa, lambda node: None)
    healthy(torch.export.export(torch.nn.ReLU(), (torch.ones(2),)))  # It pays for the imports.
    program = torch.export.export(*models.llama(1))
    _, lowering = _timed(healthy, program_copy(program))

    def figure(what: str, graph: Any, seconds: float) -> Figure:
        times = f"{seconds:.1f} s against {lowering:.1f} s"
        return Figure(
            f"shrinking a fault in the middle of a Llama's lowering to TOSA, {what}",
            f"{seconds / lowering:.2f} of one lowering ({times}), to {_count_ops(graph)} op",
            "less time than one lowering",
            seconds < lowering,
        )

    for kind, edit in {"an exception": _refuse, "wrong values": _drop}.items():
        lower = partial(_lower_to_tosa, edit)
        with contextlib.suppress(Exception), gs.record(keep="EditRsqrt") as trace:
            lower(program_copy(program))
        shrunk, seconds = _timed(smallest_pass_cut, trace.find("EditRsqrt")._kept)
        yield figure(f"{kind}: the kept step", shrunk.call.module.graph, seconds)
        repro, seconds = _timed(gs.shrink, program, lower)
        what = f"{kind}: all of gs.shrink, with its runs on the whole model"
        yield figure(what, repro.program.graph, seconds)


def _timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def _refuse(node: Any) -> None:
    raise ValueError("no rsqrt")


def _drop(node: Any) -> None:
    node.replace_all_uses_with(node.args[0])
    node.graph.erase_node(node)


def _lower_to_tosa(edit: Callable[[Any], None], program: Any) -> None:
    """A pass in Arm's pipeline calls `edit` on each rsqrt."""
    from executorch.backends.arm._passes import ArmPassManager, RewriteConvPass
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.exir.dialects._ops import ops
    from executorch.exir.pass_base import ExportPass, PassResult

    class EditRsqrt(ExportPass):
        def call(self, module: Any) -> Any:
            target = ops.edge.aten.rsqrt.default
            for node in module.graph.find_nodes(op="call_function", target=target):
                edit(node)
            return PassResult(module, True)

    def insert(manager: Any, exported_program: Any) -> None:
        manager.insert_passes_after(RewriteConvPass, [EditRsqrt()])

    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    with mock.patch.object(ArmPassManager, "_configure_pass_insertions", insert):
        to_edge_transform_and_lower(program, partitioner=[partitioner]).to_executorch()


def _beside_the_minifier() -> Iterator[Figure]:
    import torch

    from tests.cases import models, questions

    llama, tokens = models.llama(8)
    llama.model.model.layers[5].mlp.register_forward_hook(_add_relu_and_clamp)
    programs = {
        "deep_crash": torch.export.export(questions.six_layers(None), (torch.randn(2, 8),)),
        "Llama-8": torch.export.export(llama, tokens),
    }
    for title, program in programs.items():
        ours = _shrink(program)
        peer = _minify(program)
        yield Figure(
            f"shrinking {title}, beside torch's minifier",
            f"{ours.ops} ops in {ours.trials} trials, against {peer.ops} in {peer.trials}",
            "2 ops, fewer trials",
            ours.ops == 2 and ours.trials < peer.trials,
        )


def _add_relu_and_clamp(module: Any, inputs: Any, output: Any) -> Any:
    """The pair of ops on which the faulty pass raises."""
    return output.relu().clamp(None, 6.0)


def _count_ops(graph: Any) -> int:
    return sum(node.op == "call_function" for node in graph.nodes)


def _shrink(program: Any) -> Result:
    from tests.cases import questions

    def lower(cut: Any) -> None:
        args, _ = cut.example_inputs
        questions.fold_relu_into_clamp(cut.module(), args)

    repro = gs.shrink(program, lower)
    return Result(_count_ops(repro.program.graph), repro.trials)


def _minify(program: Any) -> Result:
    from torch._functorch.fx_minifier import minifier
    from torch.fx.experimental.proxy_tensor import make_fx

    from tests.cases import questions

    trials = 0

    def fails(module: Any, given: list[Any]) -> bool:
        nonlocal trials
        trials += 1
        try:
            questions.fold_relu_into_clamp(module, tuple(given))
        except Exception as error:  # noqa: BLE001 - a cut may fail in any other way
            return "'>' not supported" in str(error.__cause__)
        return False

    # The minifier takes a flat graph whose weights are inputs.
    state = program.state_dict | program.constants
    names = [spec.target for spec in program.graph_signature.input_specs if spec.target]
    weights = [state[name].detach() for name in names]
    args, _ = program.example_inputs
    flat = make_fx(program.graph_module)(*weights, *args)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        smallest, _ = minifier(flat, [*weights, *args], fails, lambda *_: None, save_dir=folder)
    return Result(_count_ops(smallest.graph), trials)
