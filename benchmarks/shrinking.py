"""`gs.shrink` beside torch's minifier, on one fault in a small model and in an 8-layer Llama."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from typing import Any

import graphscope as gs
from benchmarks.workloads import Figure, Workloads


def run(workloads: Workloads) -> Iterator[Figure]:
    import torch

    from tests.cases import models, questions

    llama, tokens = models.llama(8)
    planted = llama.model.model.layers[5].mlp
    planted.register_forward_hook(lambda _, __, x: x.relu().clamp(None, 6.0))
    cases = {
        "deep_crash": (questions.six_layers(None), (torch.randn(2, 8),)),
        "Llama-8": (llama, tokens),
    }
    for title, (model, inputs) in cases.items():
        program = torch.export.export(model, inputs)
        repro = gs.shrink(
            program, lambda p: questions.fold_relu_into_clamp(p.module(), p.example_inputs[0])
        )
        ops, (peer_ops, peer_trials) = _ops(repro.program.graph), _minify(program, inputs)
        measured = f"{ops} ops in {repro.trials} trials, against {peer_ops} in {peer_trials}"
        met = ops == 2 and repro.trials < peer_trials
        yield Figure(
            f"shrinking {title}, beside torch's minifier", measured, "2 ops, fewer trials", met
        )


def _ops(graph: Any) -> int:
    return sum(node.op == "call_function" for node in graph.nodes)


def _minify(program: Any, inputs: tuple[Any, ...]) -> tuple[int, int]:
    from torch._functorch.fx_minifier import minifier
    from torch.fx.experimental.proxy_tensor import make_fx

    from tests.cases import questions

    trials = 0

    def fails(module: Any, given: list[Any]) -> bool:
        nonlocal trials
        trials += 1
        try:
            questions.fold_relu_into_clamp(module, tuple(given))
        except Exception as error:  # noqa: BLE001
            return "'>' not supported" in str(error.__cause__)
        return False

    # The minifier takes a flat graph whose weights are inputs.
    state = program.state_dict | program.constants
    targets = [spec.target for spec in program.graph_signature.input_specs if spec.target]
    given = [*(state[target].detach() for target in targets), *inputs]
    flat = make_fx(program.graph_module)(*given)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        smallest, _ = minifier(flat, given, fails, lambda *_: None, save_dir=folder)
    return _ops(smallest.graph), trials
