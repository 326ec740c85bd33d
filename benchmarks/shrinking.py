"""`gs.shrink` beside torch's minifier, on one fault in a small model and in an 8-layer Llama."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import graphscope as gs
from benchmarks.workloads import Figure, Workloads


@dataclass(frozen=True)
class Result:
    ops: int
    trials: int


def run(workloads: Workloads) -> Iterator[Figure]:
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
